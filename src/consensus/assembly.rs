//! All who vote on the fit rows: our members, and then the label columns from other tools.

use super::ensemble::{Ensemble, Weighting};
use super::three_way::NO_VOTE;
use crate::comm::Comm;
use crate::data::Data;
use crate::io::input::Cells;
use crate::matrix::{RowSlices, matrix, side_by_side};
use crate::numbering::number_by_size;
use crate::search::Search;

/// The most voted rows that lend their clusters to rows with no vote.
const LENDING_ROWS: usize = 20_000;

/// Its methods are collective.
pub struct Assembly {
    pub ensemble: Ensemble,
    pub weights: Vec<f64>,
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
        let mut blanks = vec![None; labels.len() - outside_keys.len()];
        blanks.extend(outside_keys.iter().map(|keys| keys.binary_search(&Cells::NO_CLASS).ok()));
        let ensemble = Ensemble::new(comm, &side_by_side(labels), &blanks);
        Self { weights: ensemble.weights(weighting), ensemble, outside_keys }
    }

    /// The three-way vote on the clusters of member `reference`: each local fit row's cluster, and
    /// the cluster that each of the members' own votes for.
    pub fn vote(&self, data: &Data, reference: usize) -> (Vec<u32>, Vec<u32>) {
        let (comm, ensemble) = (data.comm, &self.ensemble);
        let (mut labels, mut alignment) = ensemble.vote_on(comm, reference);
        fill_from_nearest(data, &mut labels);
        // A cluster that wins no row is dropped, and the votes for it follow their own rows.
        let order = number_by_size(comm, &mut labels);
        let fallback = ensemble.alignment(comm, &labels, order.len());
        for (vote, fallback) in alignment.iter_mut().zip(fallback) {
            *vote = order
                .iter()
                .position(|&old| old == *vote as usize)
                .map_or(fallback, |new| new as u32);
        }
        (labels, alignment)
    }
}

/// Collective. A row on which every column abstains takes the cluster of the nearest voted row.
fn fill_from_nearest(data: &Data, labels: &mut [u32]) {
    let (comm, rows) = (data.comm, &data.fit.rows);
    let open = Vec::from_iter((0..labels.len()).filter(|&row| labels[row] == NO_VOTE));
    if comm.total(open.len()) == 0 {
        return;
    }
    let is_voted = |row: usize| labels[row] != NO_VOTE;
    let lenders = rows.filter(comm, is_voted).replicate(comm, 0..LENDING_ROWS);
    let lent = rows.with(matrix(labels.to_vec(), 1)).filter(comm, is_voted);
    let lent = lent.replicate(comm, 0..LENDING_ROWS);
    let nearest =
        Search::exact(rows.width()).nearest(&rows.local.pick(open.iter().copied()), &lenders, 1);
    open.iter().zip(&nearest.index).for_each(|(&row, &at)| labels[row] = lent.flat()[at as usize]);
}
