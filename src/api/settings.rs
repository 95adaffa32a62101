//! Checked settings, and the fit.

use super::model::Model;
use super::rows::Rows;
use super::run::{Watch, run};
use crate::comm::{Comm, usable_cores};
use crate::config::Config;
use crate::error::Result;
use crate::fit::{Estimate, fit};
use crate::memory::on_affordable;
use crate::model::{label_rows, with_rare_groups};
use crate::timing::Progress;
use std::ops::ControlFlow;

/// Settings that have passed [`Options::check`](crate::Options::check).
#[derive(Debug, Clone)]
pub struct Settings {
    pub(super) config: Config,
    pub(super) threads: Option<usize>,
}

impl Settings {
    /// Fits a model on a bounded random sample of the rows.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) for a NaN in the sample, fewer distinct rows than k,
    /// or a fit that the memory cannot hold.
    pub fn fit<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Model> {
        self.fit_with(&rows.into(), None)
    }

    /// Like [`Self::fit`]. It calls `watch` on this thread, about twenty times a second.
    ///
    /// # Errors
    /// Also [`Error::Failure`](crate::Error::Failure), soon after `watch` breaks.
    pub fn fit_watched<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Model> {
        self.fit_with(&rows.into(), Some(&mut watch))
    }

    fn fit_with(&self, rows: &Rows, watch: Watch) -> Result<Model> {
        let config = &self.config;
        let source = rows.source(config.input.missing)?;
        let fitted = run(self.threads.unwrap_or_else(usable_cores), watch, |comm, mut clock| {
            let estimate = Estimate::of(&source, config)?;
            let work = |comm: &Comm| {
                let (mut model, mut summary) = fit(comm, &source, config, &mut clock)?;
                clock.phase("label");
                let ((), groups) =
                    with_rare_groups(comm, &source, &mut model, |model, lookout| {
                        label_rows(comm, &source, model, false, &clock, |batch, labelled| {
                            lookout(batch, labelled);
                            Ok(())
                        })
                    })?;
                summary.count_rare_groups(&groups);
                Ok((model, summary))
            };
            on_affordable(comm, |ranks| estimate.bytes(ranks), work)
        })?;
        let (fitted, summary) = fitted.expect("the root takes part");
        Ok(self.apply_to(Model::new(fitted, Some(summary))))
    }

    /// Makes `model` predict on these threads, and treat missing values as these settings do.
    pub fn apply_to(&self, model: Model) -> Model {
        model.running(self.config.input.missing, self.threads)
    }
}
