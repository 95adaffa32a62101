//! Bisecting k-means: always make the 2-means split that lowers the squared error most.

use crate::matrix::{RowSlices, arg_max, matrix};
use ndarray::{Array1, Array2, ArrayRef2};

/// A split is found on at most this many of a cluster's rows, and then applied to all.
const SPLIT_ROWS: usize = 256;
const SPLIT_ITERATIONS: usize = 10;

/// A cluster, with the split that it would take.
struct Cluster {
    centre: Array1<f32>,
    halves: [Vec<usize>; 2],
    gain: f32,
}

/// The plane halfway between two centres, for rows that are taken from their mean.
struct Boundary {
    axis: Array1<f32>,
    offset: f32,
    /// The squared distance between the centres.
    span: f32,
}

impl Cluster {
    fn new(rows: &ArrayRef2<f32>, weights: Option<&[f64]>, members: &[usize]) -> Self {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row] as f32);
        let sampled = members.iter().copied().step_by(members.len().div_ceil(SPLIT_ROWS));
        let (mut sample, mut shares) =
            (rows.pick(sampled.clone()), Array1::from_iter(sampled.map(weight)));
        shares /= shares.sum();
        let centre = shares.dot(&sample);
        sample -= &centre;
        let mut halves = [Vec::new(), Vec::new()];
        let Some(Boundary { axis, offset, span }) = two_means(&sample, &shares) else {
            return Self { centre, halves, gain: 0.0 };
        };
        let (offset, mut sizes) = (offset + centre.dot(&axis), [0.0; 2]);
        for &row in members {
            let half = usize::from(rows.row(row).dot(&axis) > offset);
            halves[half].push(row);
            sizes[half] += weight(row);
        }
        Self { centre, halves, gain: sizes[0] * sizes[1] / (sizes[0] + sizes[1]) * span }
    }
}

/// Scales a vector so that products with it cannot overflow.
fn tame(vector: Array1<f32>) -> Array1<f32> {
    &vector / vector.fold(f32::MIN_POSITIVE, |a, b| b.abs().max(a))
}

/// 2-means on rows whose mean, weighed by `shares`, is zero; `None` if they are all alike.
/// It starts from their first principal axis: from a random start, in many dimensions, it often
/// peels off one row instead.
fn two_means(rows: &Array2<f32>, shares: &Array1<f32>) -> Option<Boundary> {
    let farthest = arg_max(rows.rows().into_iter().map(|row| row.dot(&row)));
    let mut along = rows.dot(&tame(rows.row(farthest).to_owned()));
    // The more rows, the less a start from one of them says about the axis.
    for _ in 0..rows.nrows().isqrt() * 2 / 3 {
        along = rows.dot(&tame((tame(along) * shares).dot(rows)));
    }
    let (mut beyond, mut found) = (along.mapv(|place| f32::from(place > 0.0)) * shares, None);
    for _ in 0..SPLIT_ITERATIONS {
        let (upper, lower) = (beyond.sum(), (shares - &beyond).sum());
        if upper * lower == 0.0 {
            break;
        }
        // The halves' sums cancel, so both centres lie on the line of this one.
        let sum = beyond.dot(rows);
        let (apart, axis) = (&sum * (1.0 / upper + 1.0 / lower), tame(sum.clone()));
        let offset = sum.dot(&axis) * (0.5 / upper - 0.5 / lower);
        let next = rows.dot(&axis).mapv(|place| f32::from(place > offset)) * shares;
        found = Some(Boundary { axis, offset, span: apart.dot(&apart) });
        if std::mem::replace(&mut beyond, next) == beyond {
            break;
        }
    }
    found
}

/// Up to `count` centres of `rows`, whose `weights` are positive.
pub fn bisect(rows: &ArrayRef2<f32>, weights: Option<&[f64]>, count: usize) -> Array2<f32> {
    let mut clusters = vec![Cluster::new(rows, weights, &Vec::from_iter(0..rows.nrows()))];
    while clusters.len() < count {
        let best = arg_max(clusters.iter().map(|cluster| cluster.gain));
        if clusters[best].gain <= 0.0 {
            break;
        }
        let halves = clusters.swap_remove(best).halves;
        clusters.extend(halves.map(|members| Cluster::new(rows, weights, &members)));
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
        let mut centres = bisect(&matrix(values.to_vec(), 1), None, 3).flat().to_vec();
        centres.sort_by(f32::total_cmp);
        assert!(
            centres.iter().zip([0.2, 100.0, 110.0]).all(|(a, b)| (a - b).abs() < 1e-4),
            "{centres:?}"
        );
        assert_eq!(bisect(&matrix(values.to_vec(), 1), None, 50).nrows(), 7);
    }

    #[test]
    fn a_weight_counts_as_that_many_rows() {
        let rows = matrix(vec![0.0, 1.0, 100.0, 102.0], 1);
        let mut centres = bisect(&rows, Some(&[50.0, 50.0, 3.0, 1.0]), 3).flat().to_vec();
        centres.sort_by(f32::total_cmp);
        assert_eq!(centres, [0.0, 1.0, 100.5]);
    }
}
