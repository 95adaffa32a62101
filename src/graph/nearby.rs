//! One search for a whole ensemble. Each fit row learns its nearest rows in a pool, and members draw
//! their anchors from that pool. A row's nearest anchors are then among those of its neighbours.

use crate::comm::{Comm, Moves, Spread};
use crate::data::Data;
use crate::kmeans::means;
use crate::linalg::squared_lengths;
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use crate::search::{Neighbors, Queries, nearest_among};
use ndarray::Array2;
use std::hint::select_unpredictable;

/// Each row's neighbours in the pool. With fewer, more rows would miss a near anchor.
const NEIGHBORS: usize = 16;

/// The fit rows in the order of their lists, which keeps near ones in one cache and on one rank.
/// The pool's points are numbered in that order too.
pub struct Nearby {
    /// This rank's share among its group's.
    rows: Array2<f32>,
    squared_lengths: Vec<f32>,
    /// Each row's nearest points, nearest first.
    near: Array2<u32>,
    /// Which of the rows are points, the first one's number, and how many all ranks have.
    points: Spread<u32>,
    /// From the order of the fit rows to this one, among all groups' ranks.
    moves: Moves,
}

impl Nearby {
    /// Collective over all groups. The pool is the first `size` fit rows, at least [`NEIGHBORS`].
    pub fn new(world: &Data, group: &Comm, size: usize) -> Self {
        let (comm, fit) = (world.comm, &world.fit.rows);
        let (moves, groups) = world.queries().groups.united(comm, |_| 1);
        let rows = Spread::new(comm, moves.forth(comm, &fit.local));
        let is_point = matrix(fit.range().map(|row| u8::from(row < size)).collect(), 1);
        let is_point = rows.with(moves.forth(comm, &is_point));
        let marked = |marks: &Array2<u8>| {
            Vec::from_iter((0..marks.len()).filter(|&row| marks.flat()[row] == 1))
        };
        let near = {
            let points = comm.join_rows(rows.local.pick(marked(&is_point.local)));
            let index = world.search.index(comm, &points, NEIGHBORS);
            rows.with(Queries { rows: &rows.local, groups }.search_together(comm, &index).index)
        };
        let own = group.share(fit.total);
        let points = marked(&is_point.redeal(comm, own.clone())).into_iter().map(|row| row as u32);
        let (rows, near) = (rows.redeal(comm, own.clone()), near.redeal(comm, own));
        let points = Spread::new(group, matrix(points.collect(), 1));
        Self { squared_lengths: squared_lengths(&rows), rows, near, points, moves }
    }

    /// Collective over the group. Draws `count` anchors, moves them by one k-means step, and finds
    /// each row's `links` nearest.
    pub fn link(&self, comm: &Comm, count: usize, links: usize, seed: Seed) -> Neighbors {
        let (size, none) = (self.points.total, count as u32);
        let mut anchor_at = vec![none; size];
        rand::seq::index::sample(&mut seed.rng(), size, count)
            .iter()
            .for_each(|at| anchor_at[at] = 0);
        anchor_at
            .iter_mut()
            .filter(|own| **own == 0)
            .zip(0..)
            .for_each(|(own, anchor)| *own = anchor);
        let first_anchor = |near: &[u32]| {
            let anchors = near.iter().rev().map(|&at| anchor_at[at as usize]);
            anchors.fold(none, |later, anchor| select_unpredictable(anchor == none, later, anchor))
        };
        let mut homes = Vec::from_iter(self.near.each().map(first_anchor));
        // A drawn point is its own anchor's, even if another point lies at no distance from it.
        let points = || self.points.local.iter().map(|&row| row as usize);
        for (row, &anchor) in points().zip(&anchor_at[self.points.range()]) {
            homes[row] = select_unpredictable(anchor == none, homes[row], anchor);
        }
        let owners = comm.all_gather(&Vec::from_iter(points().map(|row| homes[row])));
        // A spare anchor takes the rows that have none among their neighbours.
        let anchors = means(comm, &self.rows, self.squared_lengths.clone(), homes, count + 1);
        nearest_among(&self.rows, &self.near, &owners, &anchors.part(0..count), links)
    }

    /// Collective over all groups. From one group's `values` for its rows, to those for this rank's
    /// fit rows.
    pub fn restore(&self, world: &Comm, values: &Spread<u32>) -> Array2<u32> {
        self.moves.back(world, &values.fetch(world, world.share(values.total)))
    }
}
