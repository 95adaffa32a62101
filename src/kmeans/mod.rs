//! k-means, for anchors and for embeddings alike.

mod bisecting;
mod means;
mod seeding;

pub use bisecting::bisect;
pub use means::{Grouped, means};
use seeding::plus_plus;

use crate::comm::Comm;
use crate::matrix::RowSlices;
use crate::rng::Seed;
use crate::search::{Queries, Search};
use ndarray::{Array2, ArrayRef2};

/// A single start is shared by a rank for every this many points. With fewer, messages cost more than they save.
const POINTS_PER_RANK: usize = 512;
/// The most ranks that share a single start. Each needs a copy of all the points.
const MOST_RANKS: usize = 16;

/// This rank's part of the points to cluster.
pub struct Points<'a> {
    pub queries: Queries<'a>,
    /// Whole numbers; without them each row counts once.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Points<'a> {
    pub fn new(search: &Search, rows: &'a ArrayRef2<f32>, weights: Option<&'a [f64]>) -> Self {
        Self { queries: search.queries(rows), weights }
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Collective. Lloyd's iterations, until no row moves. An empty cluster keeps its centre.
    pub fn refine(&self, comm: &Comm, mut centres: Array2<f32>, iterations: usize) -> Array2<f32> {
        let mut last = None;
        for _ in 0..iterations {
            let nearest = self.queries.roughly_nearest(comm, &centres);
            if comm.total(usize::from(last.as_ref() != Some(&nearest.index))) == 0 {
                break;
            }
            let (rows, weights, count) = (self.queries.rows, self.weights, centres.nrows());
            centres = Grouped { rows, weights, nearest: &nearest, count }
                .means(comm, |at| centres.at(at));
            last = Some(nearest.index);
        }
        centres
    }

    /// The weighted squared error of this rank's rows.
    pub fn error(&self, centres: &ArrayRef2<f32>) -> f64 {
        let squared = self.queries.nearest(&Comm::solo(), centres, 1).squared;
        squared
            .iter()
            .enumerate()
            .map(|(row, &squared)| self.weight(row) * f64::from(squared))
            .sum()
    }
}

/// Points to be put in `k` clusters. The first [`Effort::ranks`] must hold them in full.
pub struct Problem<'a> {
    pub points: &'a ArrayRef2<f32>,
    pub weights: Option<&'a [f64]>,
    pub k: usize,
    pub effort: Effort,
}

impl Problem<'_> {
    /// Collective. The centres: the best of several k-means++ starts, which the ranks share out.
    /// There are fewer than `k` centres if fewer points differ.
    pub fn solve(self, comm: &Comm, seed: Seed) -> Array2<f32> {
        let Self { points: rows, weights, k, effort } = self;
        let run = |comm: &Comm, start: usize| {
            let own = comm.share(rows.nrows());
            let (own_rows, own_weights) = (rows.part(own.clone()), weights.map(|all| &all[own]));
            let centres = plus_plus(comm, rows, weights, k, seed.index(start));
            Points::new(&Search::Exhaustive, &own_rows, own_weights).refine(
                comm,
                centres,
                effort.iterations,
            )
        };
        if effort.restarts == 1 {
            let ranks = rows.nrows().div_ceil(POINTS_PER_RANK).clamp(1, MOST_RANKS);
            let centres = comm.on_first(ranks, |few| Ok(run(few, 0))).expect("no rank fails");
            return comm.on_root(|| centres.expect("the root took part"));
        }
        let runs = comm.each_once(effort.restarts, |start| {
            let centres = run(&Comm::solo(), start);
            (Points::new(&Search::Exhaustive, rows, weights).error(&centres), centres)
        });
        runs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("at least one start").1
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Effort {
    pub restarts: usize,
    pub iterations: usize,
}

impl Effort {
    /// The most ranks that work on a [`Problem`].
    pub fn ranks(self) -> usize {
        if self.restarts == 1 { MOST_RANKS } else { self.restarts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    #[test]
    fn centres_are_the_weighted_means_of_separated_blobs() {
        let mut rows = normal_rows(600, 5, 1);
        rows.each_mut().enumerate().for_each(|(row, values)| values[row % 3] += 1000.0);
        let weights: Vec<f64> = (0..600).map(|row| f64::from(1 + row % 7)).collect();
        let effort = Effort { restarts: 2, iterations: 10 };
        let centres = Problem { points: &rows, weights: Some(&weights), k: 3, effort }
            .solve(&Comm::solo(), Seed(0));
        for centre in centres.each() {
            let members = || (crate::matrix::arg_max(centre)..600).step_by(3);
            for (column, &value) in centre.iter().enumerate() {
                let sum: f64 =
                    members().map(|row| weights[row] * f64::from(rows[[row, column]])).sum();
                let mean = sum / members().map(|row| weights[row]).sum::<f64>();
                assert!((f64::from(value) - mean).abs() < 1e-4);
            }
        }
    }

    #[test]
    fn equal_points_give_fewer_centres() {
        let rows = Array2::from_shape_fn((50, 2), |(row, _)| (row % 2) as f32);
        assert_eq!(plus_plus(&Comm::solo(), &rows, None, 5, Seed(0)).nrows(), 2);
    }
}
