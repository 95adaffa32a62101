//! Bisecting k-means: always make the 2-means split that lowers the squared error most.

use super::{Effort, Problem};
use crate::comm::Comm;
use crate::distance::{RowSlices, arg_max, matrix, squared};
use crate::rng::Seed;
use ndarray::{Array2, ArrayRef2};

/// A split is found on at most this many of a cluster's rows, and then applied to all.
const SPLIT_ROWS: usize = 256;
const SPLIT_EFFORT: Effort = Effort { restarts: 1, iterations: 6 };

/// A cluster, with the split that it would take.
struct Cluster {
    centre: Vec<f32>,
    halves: Vec<(Vec<f32>, Vec<usize>)>,
    gain: f32,
}

impl Cluster {
    fn new(rows: &ArrayRef2<f32>, centre: Vec<f32>, members: &[usize], seed: Seed) -> Self {
        if members.len() < 2 {
            return Self { centre, halves: Vec::new(), gain: 0.0 };
        }
        let sample = rows.pick(members.iter().copied().step_by(members.len().div_ceil(SPLIT_ROWS)));
        let split = Problem { points: sample.view(), weights: None, k: 2, effort: SPLIT_EFFORT };
        let centres = split.solve(&Comm::solo(), seed);
        let mut halves: Vec<_> =
            centres.each().map(|centre| (centre.to_vec(), Vec::new())).collect();
        crate::linalg::vectorized(
            #[inline(always)]
            || {
                for &row in members {
                    let to = |half: usize| squared(rows.at(row), centres.at(half));
                    halves[usize::from(centres.nrows() > 1 && to(1) < to(0))].1.push(row);
                }
            },
        );
        let gain = match &halves[..] {
            [(a, in_a), (b, in_b)] => {
                (in_a.len() * in_b.len()) as f32 / members.len() as f32 * squared(a, b)
            }
            _ => 0.0,
        };
        Self { centre, halves, gain }
    }
}

/// Up to `count` centres of `rows`, which stand in random order.
pub fn bisect(rows: &ArrayRef2<f32>, count: usize, seed: Seed) -> Array2<f32> {
    let mean = rows.mean_axis(ndarray::Axis(0)).expect("at least one row").to_vec();
    let mut clusters = vec![Cluster::new(rows, mean, &(0..rows.nrows()).collect::<Vec<_>>(), seed)];
    while clusters.len() < count {
        let best = arg_max(clusters.iter().map(|cluster| cluster.gain));
        if clusters[best].gain <= 0.0 {
            break;
        }
        let seed = seed.index(clusters.len());
        for (side, (centre, members)) in clusters.swap_remove(best).halves.into_iter().enumerate() {
            clusters.push(Cluster::new(rows, centre, &members, seed.index(side)));
        }
    }
    matrix(clusters.into_iter().flat_map(|cluster| cluster.centre).collect(), rows.ncols())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wide pair gains more from a split than the larger but tight group.
    #[test]
    fn splits_where_the_error_falls_most() {
        let values = [0.0, 0.1, 0.2, 0.3, 0.4, 100.0, 110.0];
        let mut centres = bisect(&matrix(values.to_vec(), 1), 3, Seed(1)).flat().to_vec();
        centres.sort_by(f32::total_cmp);
        assert!(
            centres.iter().zip([0.2, 100.0, 110.0]).all(|(a, b)| (a - b).abs() < 1e-4),
            "{centres:?}"
        );
        assert_eq!(bisect(&matrix(values.to_vec(), 1), 50, Seed(1)).nrows(), 7);
    }
}
