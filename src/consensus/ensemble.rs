//! The members' labels as one table, their weights, and their votes.

use super::ballots::Ballots;
use super::three_way::{NO_VOTE, align, plurality};
use crate::comm::Comm;
use crate::graph::{Bipartite, cross_counts, split_by_label};
use crate::linalg::sum_rows;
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
    /// Whether each column holds the rows that its member gave no label. It abstains there.
    is_blank: Vec<bool>,
    /// Each member's mean NMI with the others.
    pub agreement: Vec<f64>,
}

impl Ensemble {
    /// Collective. `labels` is this rank's rows × members, and `blanks` has each member's label
    /// that stands for none.
    pub fn new(comm: &Comm, labels: &ArrayRef2<u32>, blanks: &[Option<usize>]) -> Self {
        let (mut tuples, copies, tuple_of) = distinct(labels);
        let mut largest: Vec<u32> =
            tuples.columns().into_iter().map(|c| c.fold(0, |a, &b| b.max(a))).collect();
        comm.max(&mut largest);
        let mut starts = vec![0];
        largest.iter().for_each(|largest| starts.push(starts[starts.len() - 1] + largest + 1));
        tuples += &ndarray::aview1(&starts[..largest.len()]);
        let mut is_blank = vec![false; starts[largest.len()] as usize];
        for (&start, blank) in starts.iter().zip(blanks) {
            blank.iter().for_each(|blank| is_blank[start as usize + blank] = true);
        }
        let mut ensemble =
            Self { tuples, copies, tuple_of, starts, is_blank, agreement: Vec::new() };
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
        let counts = comm.join_sparse(cross_counts(comm, side, side, Some(&self.copies)));
        let member_of = |column: u32| self.starts.partition_point(|&start| start <= column) - 1;
        // Each member's NMI with the later ones.
        let with_later = comm.each_once(members, |member| {
            let votes = |column: &u32| !self.is_blank[*column as usize];
            let (mut tables, end) =
                (vec![Contingency::default(); members], self.starts[member + 1]);
            for own in (self.starts[member]..end).filter(votes) {
                let row = counts.outer_view(own as usize).expect("a row for each column");
                for (&other, &rows) in row.indices().iter().zip(row.data()) {
                    if other >= end && votes(&other) {
                        tables[member_of(other)].add(own.into(), other.into(), rows);
                    }
                }
            }
            Vec::from_iter(
                tables.iter().map(|table| if table.is_empty() { 0.0 } else { table.nmi() }),
            )
        });
        let with_all =
            |a: usize| (0..members).map(|b| with_later[a][b] + with_later[b][a]).sum::<f64>();
        (0..members).map(|member| with_all(member) / (members - 1).max(1) as f64).collect()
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
        // The floor keeps a member with a vanishing weight above the fixed point's resolution.
        let mut weight =
            Array2::from_shape_fn(column.dim(), |(_, member)| weights[member].max(1e-4) as f32);
        for (weights, columns) in weight.each_mut().zip(column.each()) {
            let is_blank = |column: &u32| self.is_blank[*column as usize];
            // A row that no member labels keeps its links, since it needs some.
            if !columns.iter().all(is_blank) {
                let blank = weights.iter_mut().zip(columns).filter(|link| is_blank(link.1));
                blank.for_each(|(weight, _)| *weight = 0.0);
            }
        }
        let columns = split_by_label(comm, &mut column, self.columns(), &piece, pieces).len();
        (Bipartite { column, weight, columns, copies: Some(copies) }, graph_row)
    }

    /// Collective. The members' labels among the rows of each of `anchors`.
    pub fn ballots(&self, comm: &Comm, anchor_of: &Array2<u32>, anchors: usize) -> Ballots {
        let (tuples, anchor, copies, _) = self.paired_with(anchor_of.flat());
        let (left, right) = ((&*matrix(anchor, 1), anchors), (&*tuples, self.columns()));
        let all = cross_counts(comm, left, right, Some(&copies));
        let rows = all.outer_iterator().map(|own| {
            let (columns, rows) = own.into_raw_storage();
            let entries = columns.iter().zip(rows).map(|(&column, &rows)| (column, rows as u32));
            entries.filter(|entry| !self.is_blank[entry.0 as usize])
        });
        let counts = comm.join_sparse(sum_rows(rows, all.cols()));
        Ballots { counts, starts: self.starts.clone() }
    }

    /// Collective. For each column, the cluster of `reference` that it votes for. Rows whose
    /// reference is [`NO_VOTE`] have no say.
    pub fn alignment(&self, comm: &Comm, reference: &[u32], k: usize) -> Vec<u32> {
        let (tuples, mut labels, mut copies, _) = self.paired_with(reference);
        for (label, copies) in labels.iter_mut().zip(&mut copies).filter(|row| *row.0 == NO_VOTE) {
            (*label, *copies) = (0, 0.0);
        }
        let (left, right) = ((&*tuples, self.columns()), (&*matrix(labels, 1), k));
        align(&comm.join_sparse(cross_counts(comm, left, right, Some(&copies))))
    }

    /// Collective. The three-way ensemble: each row's best cluster of member `reference`, or
    /// [`NO_VOTE`], and the alignment that gave it.
    pub fn vote_on(&self, comm: &Comm, reference: usize) -> (Vec<u32>, Vec<u32>) {
        let (first, end) = (self.starts[reference], self.starts[reference + 1]);
        let unless_blank =
            |column: u32, vote| if self.is_blank[column as usize] { NO_VOTE } else { vote };
        let own = self.tuples.column(reference).mapv(|column| unless_blank(column, column - first));
        let of_rows = |of_tuple: &[u32]| {
            Vec::from_iter(self.tuple_of.iter().map(|&at| of_tuple[at as usize]))
        };
        let alignment = self.alignment(comm, &of_rows(&own.to_vec()), (end - first) as usize);
        let votes = self.tuples.mapv(|column| unless_blank(column, alignment[column as usize]));
        let labels =
            Vec::from_iter(votes.each().zip(own).map(|(votes, own)| plurality(votes, own)));
        (of_rows(&labels), alignment)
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
