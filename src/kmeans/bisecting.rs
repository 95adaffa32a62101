//! Bisecting k-means: always make the 2-means split that lowers the squared error most.

use super::{Points, means};
use crate::comm::Comm;
use crate::distance::{RowSlices, arg_max, matrix, squared};
use crate::linalg::vectorized;
use crate::search::Search;
use ndarray::{Array1, Array2, ArrayRef2, Axis};

/// A split is found on at most this many of a cluster's rows, and then applied to all.
const SPLIT_ROWS: usize = 256;
const POWER_ITERATIONS: usize = 4;
const SPLIT_ITERATIONS: usize = 4;

/// A cluster, with the split that it would take.
struct Cluster {
    centre: Vec<f32>,
    halves: Vec<(Vec<f32>, Vec<usize>)>,
    gain: f32,
}

impl Cluster {
    fn new(rows: &ArrayRef2<f32>, centre: Vec<f32>, members: &[usize]) -> Self {
        let whole = Self { centre, halves: Vec::new(), gain: 0.0 };
        if members.len() < 2 {
            return whole;
        }
        let sample = rows.pick(members.iter().copied().step_by(members.len().div_ceil(SPLIT_ROWS)));
        let sides = means(&Comm::solo(), &sample, &sides_of_main_axis(&sample), 2);
        let centres = Points::new(&Search::Exhaustive, &sample, None).refine(
            &Comm::solo(),
            sides,
            SPLIT_ITERATIONS,
        );
        let mut halves: Vec<_> =
            centres.each().map(|centre| (centre.to_vec(), Vec::new())).collect();
        vectorized(
            #[inline(always)]
            || {
                for &row in members {
                    let to = |half: usize| squared(rows.at(row), centres.at(half));
                    halves[usize::from(to(1) < to(0))].1.push(row);
                }
            },
        );
        let balance = (halves[0].1.len() * halves[1].1.len()) as f32 / members.len() as f32;
        Self { gain: balance * squared(centres.at(0), centres.at(1)), halves, ..whole }
    }
}

/// Which side of their mean the rows lie on, along their first principal axis. From a random
/// start, 2-means in many dimensions often peels off one row instead.
fn sides_of_main_axis(rows: &Array2<f32>) -> Vec<u32> {
    let centred = rows - &rows.mean_axis(Axis(0)).expect("at least one row");
    let farthest = arg_max(centred.rows().into_iter().map(|row| row.dot(&row)));
    let unit =
        |vector: Array1<f32>| &vector / vector.fold(f32::MIN_POSITIVE, |a, b| b.abs().max(a));
    let mut along = centred.dot(&unit(centred.row(farthest).to_owned()));
    for _ in 0..POWER_ITERATIONS {
        along = centred.dot(&unit(unit(along).dot(&centred)));
    }
    along.iter().map(|&place| u32::from(place > 0.0)).collect()
}

/// Up to `count` centres of `rows`, which stand in random order.
pub fn bisect(rows: &ArrayRef2<f32>, count: usize) -> Array2<f32> {
    let mean = rows.mean_axis(ndarray::Axis(0)).expect("at least one row").to_vec();
    let mut clusters = vec![Cluster::new(rows, mean, &(0..rows.nrows()).collect::<Vec<_>>())];
    while clusters.len() < count {
        let best = arg_max(clusters.iter().map(|cluster| cluster.gain));
        if clusters[best].gain <= 0.0 {
            break;
        }
        for (centre, members) in clusters.swap_remove(best).halves {
            clusters.push(Cluster::new(rows, centre, &members));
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
        let mut centres = bisect(&matrix(values.to_vec(), 1), 3).flat().to_vec();
        centres.sort_by(f32::total_cmp);
        assert!(
            centres.iter().zip([0.2, 100.0, 110.0]).all(|(a, b)| (a - b).abs() < 1e-4),
            "{centres:?}"
        );
        assert_eq!(bisect(&matrix(values.to_vec(), 1), 50).nrows(), 7);
    }
}
