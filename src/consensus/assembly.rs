//! All who vote on the fit rows: our members, and then the label columns from other tools.

use super::ensemble::{Ensemble, Weighting};
use crate::comm::Comm;
use crate::matrix::side_by_side;
use crate::numbering::{count_clusters, number_by_size};
use ndarray::Array2;

/// Per member, the final cluster that each of its own clusters votes for.
pub type Alignment = Vec<Vec<u32>>;

/// Its methods are collective.
pub struct Assembly {
    pub ensemble: Ensemble,
    pub weights: Vec<f64>,
    /// Local fit rows × all voting members.
    pub table: Array2<u32>,
    /// Each outside column's keys, in the order of its labels.
    pub outside_keys: Vec<Vec<i64>>,
}

impl Assembly {
    /// `labels` has a list for each member, and ends with one for each of `outside_keys`.
    pub fn new(
        comm: &Comm,
        labels: &[Vec<u32>],
        outside_keys: Vec<Vec<i64>>,
        weighting: Weighting,
    ) -> Self {
        let table = side_by_side(labels);
        let ensemble = Ensemble::new(comm, &table);
        Self { weights: ensemble.weights(weighting), ensemble, table, outside_keys }
    }

    pub fn alignment(&self, comm: &Comm, labels: &[u32]) -> Alignment {
        self.ensemble.alignment(comm, labels, count_clusters(comm, labels))
    }

    /// The three-way vote on the clusters of member `reference`.
    pub fn vote(&self, comm: &Comm, reference: usize) -> (Vec<u32>, Alignment) {
        let ensemble = &self.ensemble;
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
