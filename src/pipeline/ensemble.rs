//! The ensemble methods, SREC and three-way. Everything here is collective.

use super::groups::{Members, Needs, run_members};
use super::levels::number_by_size;
use super::methods::{Clusters, Fit};
use crate::config::{Method, Preset};
use crate::consensus::Ensemble;
use crate::error::{Result, refuse};
use crate::graph::{Bipartite, Embedding};
use crate::io::input::{Cells, Input, Side};
use crate::matrix::side_by_side;
use crate::member::Data;
use crate::model::Voters;
use crate::summary::FitSummary;
use crate::timing::Clock;
use ndarray::Array2;

/// Our members' labels, followed by the label columns from other tools.
pub struct Assembly {
    pub members: Members,
    pub ensemble: Ensemble,
    /// Local fit rows × all voting members.
    table: Array2<u32>,
    /// Each outside column's keys, in the order of its labels.
    outside_keys: Vec<Vec<i64>>,
}

/// Per member, the final cluster that each of its own clusters votes for.
type Alignment = Vec<Vec<u32>>;

impl Fit<'_> {
    pub(super) fn assemble(&self, needs: Needs, clock: &Clock) -> Result<Assembly> {
        let outside = (0..self.input.member_label_columns())
            .map(|column| outside_labels(self.data, self.input, column));
        let (outside_keys, outside): (Vec<_>, Vec<_>) =
            outside.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let mut members =
            run_members(self.data, &self.plan.members, needs, self.seed.stage("members"), clock);
        let labels = [std::mem::take(&mut members.labels), outside].concat();
        if labels.is_empty() {
            refuse!(
                "no member found an exemplar; raise cluster.max_iterations, cluster.damping or cluster.preference"
            );
        }
        let table = side_by_side(&labels);
        Ok(Assembly {
            members,
            ensemble: Ensemble::new(self.data.comm, &table),
            table,
            outside_keys,
        })
    }

    /// SREC's weighted graph, and each local fit row's place in it.
    pub(super) fn consensus_graph(&self, ensemble: &Ensemble) -> (Bipartite, Vec<u32>) {
        ensemble.graph(
            self.data.comm,
            &ensemble.weights(self.plan.weighting),
            self.piece_of,
            self.plan.facts.pieces,
        )
    }

    pub(super) fn ensemble(&self, summary: &mut FitSummary, clock: &mut Clock) -> Result<Voters> {
        let three_way = self.plan.settings.method == Method::ThreeWay;
        let Assembly { members, ensemble, table, outside_keys } =
            self.assemble(Needs { eigenvalues: 0, graphs: self.plan.overcut > 1 }, clock)?;
        summary.members = members.reports;
        let voting = summary.members.iter_mut().filter(|report| report.k > 0);
        for (report, (&agreement, weight)) in
            voting.zip(ensemble.agreement.iter().zip(ensemble.weights(self.plan.weighting)))
        {
            (report.agreement, report.weight) = (Some(agreement), Some(weight));
        }

        clock.phase("consensus");
        let (clusters, alignments) = if three_way {
            let (labels, alignment) = self.three_way(&ensemble);
            (Clusters { labels: vec![labels], embedding: None }, vec![alignment])
        } else {
            let (graph, graph_row) = self.consensus_graph(&ensemble);
            let clusters = self.cut(&graph, &graph_row, Embedding::Directions, &members.graphs);
            let align =
                |labels: &Vec<u32>| ensemble.alignment(self.data.comm, labels, self.count(labels));
            let alignments = clusters.labels.iter().map(align).collect();
            (clusters, alignments)
        };

        clock.phase("model");
        let own_members = table.ncols() - outside_keys.len();
        // With outside columns alone, their votes on the fit rows stand in for rows that lack a label.
        let inside = if own_members > 0 { own_members } else { table.ncols() };
        let votes =
            alignments.iter().map(|alignment| ensemble.votes(&alignment[..inside])).collect();
        let mut voters =
            self.voters(clusters, votes, self.output.member_labels.then_some(&table), summary);
        voters.lists_fringes = three_way;
        for (level, alignment) in voters.levels.iter_mut().zip(&alignments) {
            let by_key = |(keys, votes): (&Vec<i64>, &Vec<u32>)| {
                keys.iter()
                    .copied()
                    .zip(votes.iter().copied())
                    .filter(|vote| vote.0 != Cells::NO_CLASS)
                    .collect()
            };
            level.outside =
                outside_keys.iter().zip(&alignment[own_members..]).map(by_key).collect();
            level.outside_share = 1.0 / table.ncols() as f32;
        }
        Ok(voters)
    }

    fn three_way(&self, ensemble: &Ensemble) -> (Vec<u32>, Alignment) {
        let comm = self.data.comm;
        let reference =
            if self.plan.settings.preset == Preset::Paper { 0 } else { ensemble.best_member() };
        let (mut labels, mut alignment) = ensemble.vote_on(comm, reference);
        // A cluster that wins no row is dropped, and the votes for it follow their own rows.
        let order = number_by_size(comm, &mut labels);
        let fallback = ensemble.alignment(comm, &labels, order.len());
        for (vote, fallback) in alignment.iter_mut().flatten().zip(fallback.concat()) {
            *vote = order
                .iter()
                .position(|&old| old == *vote as usize)
                .map_or(fallback, |new| new as u32);
        }
        (labels, alignment)
    }
}

/// One label column from another tool: its sorted keys among the fit rows, and each
/// local fit row's place among them.
fn outside_labels(data: &Data, input: &Input, column: usize) -> Result<(Vec<i64>, Vec<u32>)> {
    const MOST: usize = 2000;
    let comm = data.comm;
    let own = comm.agree(crate::sampling::read_keys(
        input,
        Side::MemberLabels(column),
        data.fit.origin.local.iter().copied(),
    ))?;
    let distinct =
        |keys: &[i64]| Vec::from_iter(std::collections::BTreeSet::from_iter(keys.iter().copied()));
    let keys = distinct(&comm.all_gather(&distinct(&own)));
    if keys.len() > MOST {
        refuse!(
            "entry {column} of input.member_labels has {} distinct labels, and the limit is {MOST}; is it a column of clusters?",
            keys.len()
        );
    }
    let labels = own.iter().map(|key| keys.partition_point(|other| other < key) as u32).collect();
    Ok((keys, labels))
}
