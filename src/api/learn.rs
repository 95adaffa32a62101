//! Making a model, and then showing it every row, which may add rare groups to it.

use super::clustering::Clustering;
use super::run::{Watch, run};
use crate::comm::{Comm, usable_cores};
use crate::error::Result;
use crate::fit::Estimate;
use crate::io::source::Source;
use crate::model::{Model, label_rows, with_rare_groups};
use crate::summary::FitSummary;
use crate::timing::Clock;
use std::sync::Mutex;

/// What to keep of each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    Labels,
    LabelsAndScores,
}

impl Keep {
    pub fn labels(with_scores: bool) -> Self {
        if with_scores { Self::LabelsAndScores } else { Self::Labels }
    }
}

/// `make` is collective. The clustering is empty if nothing is kept.
pub fn learn(
    (source, estimate): (&(dyn Source + Sync), Estimate),
    (threads, keep): (Option<usize>, Keep),
    watch: Watch,
    make: impl Fn(&Comm, &mut Clock) -> Result<(Model, FitSummary)> + Sync,
) -> Result<(Model, FitSummary, Clustering)> {
    let (found, scores) = (Mutex::new(None), keep == Keep::LabelsAndScores);
    let work = |comm: &Comm, mut clock: Clock| {
        let (mut model, mut summary) = make(comm, &mut clock)?;
        clock.phase("label");
        let ((), groups) = with_rare_groups(comm, source, &mut model, |model, lookout| {
            let blank = || Clustering::blank(&model.voters.levels, source.rows(), scores);
            label_rows(comm, source, model, scores, &clock, |batch, labelled| {
                lookout(batch, labelled);
                if keep != Keep::Nothing {
                    let mut found = found.lock().expect("never poisoned");
                    found.get_or_insert_with(blank).put(&model.voters.levels, batch, labelled);
                }
                Ok(())
            })
        })?;
        summary.count_rare_groups(&groups, &model.voters);
        Ok((model, summary))
    };
    let learnt = run(threads.unwrap_or_else(usable_cores), watch, |comm, clock| {
        estimate.run(comm, |comm| work(comm, clock))
    })?;
    let (model, summary) = learnt.expect("the root takes part");
    Ok((model, summary, found.into_inner().expect("never poisoned").unwrap_or_default()))
}
