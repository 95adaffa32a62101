//! The members stage: the plan's members run, and other tools' labels join them.

use super::groups::run_members;
use super::plan::Plan;
use crate::comm::Comm;
use crate::consensus::{Assembly, Consensus};
use crate::data::Data;
use crate::error::{Result, refuse};
use crate::graph::{Bipartite, Embedding, split_by_label};
use crate::io::input::{Cells, Side};
use crate::io::source::Source;
use crate::matrix::matrix;
use crate::member::{Clusterer, MemberReport};
use crate::numbering::count_clusters;
use crate::rng::Seed;
use crate::sampling::read_keys;
use crate::survey::Survey;
use crate::timing::Clock;

/// What the members found.
pub struct Members {
    outcome: Outcome,
    pub reports: Vec<MemberReport>,
}

enum Outcome {
    /// A single run leaves only its graph.
    Graph(Bipartite, Embedding),
    Labels(Assembly),
}

impl Members {
    /// Collective. `source` is where the fit rows come from, if it is one place.
    pub fn run(
        data: &Data,
        survey: &Survey,
        source: Option<&dyn Source>,
        plan: &Plan,
        seed: Seed,
        clock: &Clock,
    ) -> Result<Self> {
        let seed = seed.stage("members");
        if let Some(Clusterer::Spectral(settings)) = plan.single().map(|member| &member.clusterer) {
            let mut graph = settings.graph(data, seed.index(0));
            if survey.pieces > 1 {
                let (piece_of, pieces) = (&survey.piece_of, survey.pieces);
                graph.columns =
                    split_by_label(data.comm, &mut graph.column, graph.columns, piece_of, pieces)
                        .len();
            }
            return Ok(Self {
                outcome: Outcome::Graph(graph, settings.embedding),
                reports: Vec::new(),
            });
        }

        let outside = source.into_iter().flat_map(|source| {
            (0..source.member_label_columns())
                .map(move |column| outside_labels(data, source, column))
        });
        let (outside_keys, outside): (Vec<_>, Vec<_>) = outside.collect::<Result<_>>()?;
        let mut own = run_members(data, &plan.members, plan.pool(), seed, clock);
        // A piece too small for a member's anchors is still none of the clusters nearby.
        for labels in own.labels.iter_mut().filter(|_| survey.pieces > 1 && !plan.keeps_parts) {
            let (count, mut column) =
                (count_clusters(data.comm, labels), matrix(labels.clone(), 1));
            split_by_label(data.comm, &mut column, count, &survey.piece_of, survey.pieces);
            *labels = column.into_raw_vec_and_offset().0;
        }
        own.labels.extend(outside);
        if own.labels.is_empty() {
            refuse!(
                "no member found an exemplar; raise cluster.max_iterations, cluster.damping or cluster.preference"
            );
        }
        let assembly = Assembly::new(data.comm, &own.labels, outside_keys, plan.weighting);
        let voting = own.reports.iter_mut().filter(|report| report.k > 0);
        for (member, report) in voting.enumerate() {
            report.agreement = Some(assembly.ensemble.agreement[member]);
            report.weight = Some(assembly.weights[member]);
        }
        Ok(Self { outcome: Outcome::Labels(assembly), reports: own.reports })
    }

    /// `None` in a single run.
    pub fn assembly(&self) -> Option<&Assembly> {
        match &self.outcome {
            Outcome::Labels(assembly) => Some(assembly),
            Outcome::Graph(..) => None,
        }
    }

    /// Collective.
    pub fn consensus(&self, comm: &Comm, survey: &Survey) -> Consensus<'_> {
        match &self.outcome {
            Outcome::Labels(assembly) => Consensus::of_many(comm, assembly, survey),
            Outcome::Graph(graph, embedding) => Consensus::of_one(graph, *embedding),
        }
    }
}

/// One label column from another tool: its sorted keys among the fit rows, and each
/// local fit row's place among them.
fn outside_labels(data: &Data, source: &dyn Source, column: usize) -> Result<(Vec<i64>, Vec<u32>)> {
    const MOST: usize = 2000;
    let comm = data.comm;
    let own = comm.agree(read_keys(
        source,
        Side::MemberLabels(column),
        data.fit.origin.local.iter().copied(),
    ))?;
    let distinct =
        |keys: &[i64]| Vec::from_iter(std::collections::BTreeSet::from_iter(keys.iter().copied()));
    let keys = distinct(&comm.all_gather(&distinct(&own)));
    if keys == [Cells::NO_CLASS] {
        refuse!("entry {column} of input.member_labels labels none of the fit rows; leave it out");
    }
    if keys.len() > MOST {
        refuse!(
            "entry {column} of input.member_labels has {} distinct labels, and the limit is {MOST}; is it a column of clusters?",
            keys.len()
        );
    }
    let labels = own.iter().map(|key| keys.partition_point(|other| other < key) as u32).collect();
    Ok((keys, labels))
}
