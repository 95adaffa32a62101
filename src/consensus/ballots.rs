//! How the members labelled each anchor's rows. Their votes on any clustering follow from it.

use crate::comm::Comm;
use crate::linalg::{Sparse, sum_rows};
use crate::matrix::arg_max;
use ndarray::Array2;
use std::ops::Range;

#[derive(Clone)]
pub struct Ballots {
    /// anchors × every member's clusters: how many of the anchor's rows are in that cluster.
    pub counts: Sparse<u32>,
    /// Each member's first column, then the number of columns.
    pub starts: Vec<u32>,
}

impl Ballots {
    pub fn members(&self) -> usize {
        self.starts.len() - 1
    }

    /// For each column, the one of `k` clusters that holds most of its rows; the lowest of equals.
    /// `cluster` is each anchor's.
    pub fn alignment(&self, cluster: &[u32], k: usize) -> Vec<u32> {
        largest_in_rows(&self.overlap(&Comm::solo(), cluster, k))
    }

    /// Collective. columns × `k`: the rows that they share.
    fn overlap(&self, comm: &Comm, cluster: &[u32], k: usize) -> Array2<u32> {
        let (mut overlap, own) =
            (Array2::zeros((self.counts.cols(), k)), comm.share(cluster.len()));
        for (counts, &cluster) in
            self.counts.slice_outer(own.clone()).outer_iterator().zip(&cluster[own])
        {
            counts.iter().for_each(|(column, rows)| overlap[[column, cluster as usize]] += rows);
        }
        comm.sum(overlap.as_slice_mut().expect("row-major"));
        overlap
    }

    /// anchors × `k`: the shares of the votes, where the first columns vote as `alignment` says.
    pub fn support(&self, alignment: &[u32], k: usize) -> Sparse<f32> {
        self.shares(0..self.counts.rows(), k, |_, column| alignment.get(column).copied())
    }

    /// Collective. The same for this rank's share of the anchors, on a level of the tree, which can
    /// be finer than the members. A column that holds most of an anchor's `cluster` has nothing
    /// against it, whatever else it holds.
    pub fn support_for(&self, comm: &Comm, cluster: &[u32], k: usize) -> Sparse<f32> {
        let overlap = self.overlap(comm, cluster, k);
        let (alignment, all) =
            (largest_in_rows(&overlap), overlap.mapv(u64::from).sum_axis(ndarray::Axis(0)));
        let votes = Array2::from_shape_fn((k, alignment.len()), |(own, column)| {
            let holds_most =
                2 * self.members() as u64 * u64::from(overlap[[column, own]]) > all[own];
            if holds_most { own as u32 } else { alignment[column] }
        });
        self.shares(comm.share(cluster.len()), k, |anchor, column| {
            Some(votes[[cluster[anchor] as usize, column]])
        })
    }

    /// `vote` gives the cluster that an anchor's rows in a column vote for.
    fn shares(
        &self,
        anchors: Range<usize>,
        k: usize,
        vote: impl Fn(usize, usize) -> Option<u32> + Copy,
    ) -> Sparse<f32> {
        let own = self.counts.slice_outer(anchors.clone());
        let votes = anchors.zip(own.outer_iterator()).map(|(anchor, counts)| {
            let (columns, rows) = counts.into_raw_storage();
            let entries = columns.iter().zip(rows);
            entries.filter_map(move |(&at, &rows)| Some((vote(anchor, at as usize)?, rows as f32)))
        });
        let mut shares = sum_rows(votes, k);
        for mut own in shares.outer_iterator_mut() {
            let total: f32 = own.data().iter().sum();
            own.map_inplace(|rows| rows / total);
        }
        shares
    }

    /// Adds anchors whose rows share a cluster of their own.
    pub fn add_unanimous(&mut self, anchors: usize) {
        let column = self.counts.cols();
        let old = self
            .counts
            .outer_iterator()
            .map(|own| Vec::from_iter(own.iter().map(|(at, &rows)| (at as u32, rows))));
        let new = std::iter::repeat_n(vec![(column as u32, 1)], anchors);
        self.counts = sum_rows(old.chain(new), column + 1);
        *self.starts.last_mut().expect("a member") += 1;
    }

    /// `anchors` × members: each member's commonest label, or `u32::MAX` where it gave none.
    pub fn commonest(&self, anchors: Range<usize>) -> Array2<u32> {
        let mut labels = Array2::from_elem((anchors.len(), self.members()), u32::MAX);
        let own = self.counts.slice_outer(anchors);
        for (mut labels, counts) in labels.rows_mut().into_iter().zip(own.outer_iterator()) {
            let (mut member, mut most) = (0, 0);
            for (column, &rows) in counts.iter() {
                while column as u32 >= self.starts[member + 1] {
                    (member, most) = (member + 1, 0);
                }
                if rows > most {
                    (labels[member], most) = (column as u32 - self.starts[member], rows);
                }
            }
        }
        labels
    }
}

fn largest_in_rows(table: &Array2<u32>) -> Vec<u32> {
    table.rows().into_iter().map(|row| arg_max(row) as u32).collect()
}
