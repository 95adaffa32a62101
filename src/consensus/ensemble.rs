//! The members' labels as one table, their weights, and their votes.

use super::three_way::{align, plurality};
use crate::comm::Comm;
use crate::graph::{Bipartite, cross_counts, split_by_label};
use crate::matrix::{RowSlices, arg_max, matrix};
use crate::metrics::Contingency;
use ndarray::{Array2, ArrayRef2};
use serde::{Deserialize, Serialize};

/// How much each member counts in the consensus.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Weighting {
    /// SREC's: the softmax of each member's summed NMI with the others.
    Softmax,
    /// U-SENC's: all alike.
    Equal,
}

/// This rank's distinct label tuples. Each member's clusters have columns of their own.
pub struct Ensemble {
    /// tuples × members
    tuples: Array2<u32>,
    copies: Vec<f64>,
    /// Each of this rank's rows' tuple.
    tuple_of: Vec<u32>,
    /// Each member's first column, then the number of columns.
    starts: Vec<u32>,
    /// Each member's mean NMI with the others.
    pub agreement: Vec<f64>,
}

impl Ensemble {
    /// Collective. `labels` is this rank's rows × members.
    pub fn new(comm: &Comm, labels: &ArrayRef2<u32>) -> Self {
        let (mut tuples, copies, tuple_of) = distinct(labels);
        let mut largest: Vec<u32> =
            tuples.columns().into_iter().map(|c| c.fold(0, |a, &b| b.max(a))).collect();
        comm.max(&mut largest);
        let mut starts = vec![0];
        largest.iter().for_each(|largest| starts.push(starts[starts.len() - 1] + largest + 1));
        tuples += &ndarray::aview1(&starts[..largest.len()]);
        let mut ensemble = Self { tuples, copies, tuple_of, starts, agreement: Vec::new() };
        ensemble.agreement = ensemble.mean_nmi(comm);
        ensemble
    }

    pub fn members(&self) -> usize {
        self.tuples.ncols()
    }

    fn columns(&self) -> usize {
        self.starts[self.members()] as usize
    }

    /// Every pair's contingency table is a block of the columns' co-occurrence counts.
    fn mean_nmi(&self, comm: &Comm) -> Vec<f64> {
        let (side, members) = ((&*self.tuples, self.columns()), self.members());
        cross_counts(comm, side, side, Some(&self.copies), |counts| {
            let member_of = |column: u32| self.starts.partition_point(|&start| start <= column) - 1;
            let mut tables = Array2::<Contingency>::default((members, members));
            for (&rows, (a, b)) in counts.iter().filter(|(_, (a, b))| a < b) {
                tables[[member_of(a), member_of(b)]].add(a.into(), b.into(), rows);
            }
            let mut mean = vec![0.0; members];
            for ((a, b), table) in tables.indexed_iter().filter(|((a, b), _)| a < b) {
                let share = table.nmi() / (members - 1) as f64;
                (mean[a], mean[b]) = (mean[a] + share, mean[b] + share);
            }
            mean
        })
    }

    /// The members' weights, which sum to 1.
    pub fn weights(&self, weighting: Weighting) -> Vec<f64> {
        let others = if weighting == Weighting::Softmax { self.members() - 1 } else { 0 };
        let best = self.agreement[self.best_member()];
        let odds = self.agreement.iter().map(|mean| ((mean - best) * others as f64).exp());
        let total: f64 = odds.clone().sum();
        odds.map(|odds| odds / total).collect()
    }

    pub fn best_member(&self) -> usize {
        arg_max(&self.agreement)
    }

    /// The distinct pairs of a row's tuple and its `label`: their tuples, labels and copies,
    /// and each row's pair.
    fn paired_with(&self, label: &[u32]) -> (Array2<u32>, Vec<u32>, Vec<f64>, Vec<u32>) {
        let pairs = matrix(
            self.tuple_of.iter().zip(label).flat_map(|(&tuple, &label)| [tuple, label]).collect(),
            2,
        );
        let (pairs, copies, pair_of) = distinct(&pairs);
        (
            self.tuples.pick(pairs.each().map(|pair| pair[0] as usize)),
            pairs.column(1).to_vec(),
            copies,
            pair_of,
        )
    }

    /// Collective. The graph from tuples to the members' clusters, which are split by piece,
    /// and each row's place in it.
    pub fn graph(
        &self,
        comm: &Comm,
        weights: &[f64],
        piece_of: &[u32],
        pieces: usize,
    ) -> (Bipartite, Vec<u32>) {
        let (mut column, piece, copies, graph_row) = self.paired_with(piece_of);
        let columns = split_by_label(comm, &mut column, self.columns(), &piece, pieces).len();
        // The floor keeps a member with a vanishing weight above the fixed point's resolution.
        let weight =
            Array2::from_shape_fn(column.dim(), |(_, member)| weights[member].max(1e-4) as f32);
        (Bipartite { column, weight, columns, copies: Some(copies) }, graph_row)
    }

    /// Each row's label in one member.
    fn labels_of(&self, member: usize) -> Vec<u32> {
        self.tuple_of
            .iter()
            .map(|&tuple| self.tuples[[tuple as usize, member]] - self.starts[member])
            .collect()
    }

    /// Collective. Per member, the cluster of `reference` that each of its own clusters votes for.
    pub fn alignment(&self, comm: &Comm, reference: &[u32], k: usize) -> Vec<Vec<u32>> {
        let (tuples, labels, copies, _) = self.paired_with(reference);
        let (left, right) = ((&*tuples, self.columns()), (&*matrix(labels, 1), k));
        let aligned = cross_counts(comm, left, right, Some(&copies), |overlap| align(&overlap));
        self.starts
            .windows(2)
            .map(|own| aligned[own[0] as usize..own[1] as usize].to_vec())
            .collect()
    }

    /// Rows × the first `alignment.len()` members: the cluster that each votes for.
    pub fn votes(&self, alignment: &[Vec<u32>]) -> Array2<u32> {
        let aligned = alignment.concat();
        let shape = (self.tuples.nrows(), alignment.len());
        let by_tuple = Array2::from_shape_fn(shape, |at| aligned[self.tuples[at] as usize]);
        by_tuple.pick(self.tuple_of.iter().map(|&tuple| tuple as usize))
    }

    /// Collective. The three-way ensemble: each row's best cluster of member `reference`,
    /// and the alignment that gave it.
    pub fn vote_on(&self, comm: &Comm, reference: usize) -> (Vec<u32>, Vec<Vec<u32>>) {
        let own = self.labels_of(reference);
        let alignment = self.alignment(
            comm,
            &own,
            (self.starts[reference + 1] - self.starts[reference]) as usize,
        );
        let labels = self
            .votes(&alignment)
            .each()
            .zip(own)
            .map(|(votes, own)| plurality(votes, own))
            .collect();
        (labels, alignment)
    }
}

/// The distinct rows, how often each occurs, and which of them each row is.
fn distinct(labels: &ArrayRef2<u32>) -> (Array2<u32>, Vec<f64>, Vec<u32>) {
    let mut numbers = rustc_hash::FxHashMap::default();
    let (mut tuples, mut copies) = (Vec::new(), Vec::new());
    let number = |row| {
        let tuple = *numbers.entry(row).or_insert_with(|| {
            tuples.extend_from_slice(row);
            copies.push(0.0);
            copies.len() - 1
        });
        copies[tuple] += 1.0;
        tuple as u32
    };
    let tuple_of = labels.each().map(number).collect();
    (matrix(tuples, labels.ncols()), copies, tuple_of)
}
