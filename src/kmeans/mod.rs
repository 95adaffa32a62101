//! k-means, for anchors and for embeddings alike.

mod bisecting;
mod seeding;

pub use bisecting::bisect;
use seeding::plus_plus;

use crate::comm::{Comm, ExactSum, REDUCED_ITEMS};
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, matrix, squared};
use crate::rng::Seed;
use crate::search::{Neighbors, Queries, Search, group_by_key};
use ndarray::{Array2, ArrayRef2};

/// Offsets from a centre are rounded to this many steps of the cluster's radius.
const STEPS: f32 = (1 << 21) as f32;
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
            recentre(comm, self.queries.rows, self.weights, &mut centres, &nearest);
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

/// Collective. Moves each centre to the mean of the rows that `nearest` gives it.
pub fn recentre(
    comm: &Comm,
    rows: &ArrayRef2<f32>,
    weights: Option<&[f64]>,
    centres: &mut Array2<f32>,
    nearest: &Neighbors,
) {
    let (count, width) = centres.dim();
    let mut step = vec![0.0_f32; count];
    for (&centre, &squared) in nearest.index.flat().iter().zip(nearest.squared.flat()) {
        step[centre as usize] = step[centre as usize].max(squared);
    }
    comm.max(&mut step);
    step.iter_mut().for_each(|step| *step = (step.sqrt() / STEPS).max(1e-30));

    // Centres are taken a block at a time, so that their sums stay in cache.
    let block = (REDUCED_ITEMS / (width + 1) + 1).ilog2();
    let block_of: Vec<u32> = nearest.index.flat().iter().map(|centre| centre >> block).collect();
    let (order, ranges) = group_by_key(&block_of, count.div_ceil(1 << block));
    let blocks = centres.as_slice_mut().expect("row-major").chunks_mut(width << block);
    for ((centres, step), range) in blocks.zip(step.chunks(1 << block)).zip(ranges) {
        // The last column is the cluster's weight.
        let mut sums = vec![ExactSum::ZERO; step.len() * (width + 1)];
        let (values, index) = (rows.flat(), nearest.index.flat());
        vectorized(
            #[inline(always)]
            || {
                for row in order[range].iter().map(|&row| row as usize) {
                    let centre = index[row] as usize % (1 << block);
                    let weight = weights.map_or(1.0, |weights| weights[row]);
                    let sums = &mut sums[centre * (width + 1)..][..width + 1];
                    let (values, old) =
                        (&values[row * width..][..width], &centres[centre * width..]);
                    let scale = 1.0 / step[centre];
                    for ((sum, value), old) in sums.iter_mut().zip(values).zip(old) {
                        sum.add_times((value - old) * scale, weight);
                    }
                    sums[width].add(weight);
                }
            },
        );
        comm.sum(&mut sums);
        for ((centre, sums), &step) in
            centres.chunks_mut(width).zip(sums.chunks(width + 1)).zip(step)
        {
            let scale = f64::from(step) / sums[width].steps().max(1.0);
            centre
                .iter_mut()
                .zip(sums)
                .for_each(|(value, sum)| *value += (sum.steps() * scale) as f32);
        }
    }
}

/// Collective. The mean row of each of `groups`.
pub fn means(comm: &Comm, rows: &ArrayRef2<f32>, group: &[u32], groups: usize) -> Array2<f32> {
    let mut means = Array2::zeros((groups, rows.ncols()));
    let origin = vec![0.0; rows.ncols()];
    let from_origin = rows.each().map(|row| squared(row, &origin)).collect();
    let nearest = Neighbors { index: matrix(group.to_vec(), 1), squared: matrix(from_origin, 1) };
    recentre(comm, rows, None, &mut means, &nearest);
    means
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
