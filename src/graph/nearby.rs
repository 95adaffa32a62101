//! One search for a whole ensemble. Each fit row learns its nearest rows in a pool, and members draw
//! their anchors from that pool. A row's nearest anchors are then among those of its neighbours.

use crate::comm::{Comm, Spread};
use crate::data::Data;
use crate::kmeans::recentre;
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use crate::search::{Neighbors, group_by_key, nearest_among};
use ndarray::{Array2, s};
use std::hint::select_unpredictable;

/// Each row's neighbours in the pool. With fewer, more rows would miss a near anchor.
const NEIGHBORS: usize = 16;

/// The last two fields hold this rank's fit rows, and the others are the same on every rank.
pub struct Pool {
    /// The first fit rows, with near ones next to each other.
    points: Array2<f32>,
    /// Each point's nearest points, nearest first, and the same for each fit row.
    of_points: Array2<u32>,
    of_rows: Spread<u32>,
    /// Each fit row's squared distance to the last of them.
    reach: Spread<f32>,
}

/// One rank's fit rows with their neighbours in the pool, in an order that keeps both in cache.
pub struct Nearby<'a> {
    pool: &'a Pool,
    rows: Array2<f32>,
    near: Array2<u32>,
    reach: Array2<f32>,
    /// Each row's local number among the fit rows.
    order: Vec<u32>,
}

impl Pool {
    /// Collective. `size` is at least [`NEIGHBORS`].
    pub fn new(data: &Data, size: usize) -> Self {
        let (points, order) = data.arranged_in_order(&Vec::from_iter(0..size));
        let near = data.queries().nearest(data.comm, &points, NEIGHBORS);
        let reach = data.fit.rows.with(matrix(near.squared.slice(s![.., -1]).to_vec(), 1));
        let of_rows = data.fit.rows.with(near.index);
        Self {
            points,
            of_points: of_rows.replicate(data.comm, 0..size).pick(order),
            of_rows,
            reach,
        }
    }

    /// Collective over `world`. For this rank's `rows`, which its group has dealt anew.
    pub fn around(&self, world: &Comm, rows: &Spread<f32>) -> Nearby<'_> {
        let near = self.of_rows.fetch(world, rows.range());
        let order = group_by_key(&near.column(0).to_vec(), self.points.nrows()).0;
        let in_order = || order.iter().map(|&row| row as usize);
        Nearby {
            pool: self,
            rows: rows.local.pick(in_order()),
            near: near.pick(in_order()),
            reach: self.reach.fetch(world, rows.range()).pick(in_order()),
            order,
        }
    }
}

impl Nearby<'_> {
    /// Collective. Draws `count` anchors, moves them by one k-means step, and finds each row's
    /// `links` nearest.
    pub fn link(&self, comm: &Comm, count: usize, links: usize, seed: Seed) -> Neighbors {
        let Pool { points, of_points, .. } = self.pool;
        let mut drawn = rand::seq::index::sample(&mut seed.rng(), points.nrows(), count).into_vec();
        drawn.sort_unstable();
        let none = count as u32;
        let mut anchor_at = vec![none; points.nrows()];
        drawn.iter().zip(0..).for_each(|(&at, anchor)| anchor_at[at] = anchor);
        let first_anchor = |near: &[u32]| {
            let anchors = near.iter().rev().map(|&at| anchor_at[at as usize]);
            anchors.fold(none, |later, anchor| select_unpredictable(anchor == none, later, anchor))
        };
        // A spare anchor takes the rows that have none among their neighbours.
        let mut anchors = points.pick(drawn.into_iter().chain([0]));
        let index = matrix(self.near.each().map(first_anchor).collect(), 1);
        let homes = Neighbors { index, squared: self.reach.clone() };
        recentre(comm, &self.rows, None, &mut anchors, &homes);
        let owners = Vec::from_iter(of_points.each().map(first_anchor));
        nearest_among(&self.rows, &self.near, &owners, &anchors.part(0..count), links)
    }

    /// Puts one value for each of these rows back in the fit rows' order.
    pub fn restore(&self, values: &[u32]) -> Vec<u32> {
        let mut restored = vec![0; values.len()];
        self.order.iter().zip(values).for_each(|(&row, &value)| restored[row as usize] = value);
        restored
    }
}
