//! Greedy k-means++ (Arthur and Vassilvitskii 2007).

use crate::comm::Comm;
use crate::matrix::{RowSlices, arg_max, matrix};
use crate::rng::Seed;
use crate::search::distances;
use ndarray::{Array2, ArrayRef2};
use rand::distr::{Distribution, weighted::WeightedIndex};

/// Each new centre is the best of this many draws: one tile of the search kernel.
const DRAWS: usize = 6;

/// Collective over ranks that all hold the `rows`. Up to `k` distinct points, drawn in proportion to their squared distance from those before.
pub fn plus_plus(
    comm: &Comm,
    rows: &ArrayRef2<f32>,
    weights: Option<&[f64]>,
    k: usize,
    seed: Seed,
) -> Array2<f32> {
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let mut rng = seed.rng();
    let mut nearest = vec![f32::MAX; rows.nrows()];
    let mut chosen = Vec::new();
    while chosen.len() < k {
        let costs = nearest.iter().enumerate().map(|(row, &d)| weight(row) * f64::from(d));
        let Ok(odds) = WeightedIndex::new(costs) else { break };
        let draws = if chosen.is_empty() { 1 } else { DRAWS };
        let drawn: Vec<usize> = odds.sample_iter(&mut rng).take(draws).collect();
        let own =
            distances(&rows.part(comm.share(rows.nrows())), &rows.pick(drawn.iter().copied()));
        let by_row =
            Array2::from_shape_fn((own.ncols(), DRAWS), |(row, at)| own[[at.min(draws - 1), row]]);
        let squared = matrix(comm.all_gather(by_row.flat()), DRAWS);
        let mut gains = [0.0; DRAWS];
        for (row, (old, new)) in
            nearest.iter().zip(squared.flat().as_chunks::<DRAWS>().0).enumerate()
        {
            for (gain, new) in gains.iter_mut().zip(new) {
                *gain += weight(row) * f64::from((old - new).max(0.0));
            }
        }
        let best = arg_max(gains);
        nearest.iter_mut().zip(squared.column(best)).for_each(|(old, new)| *old = old.min(*new));
        chosen.push(drawn[best]);
    }
    rows.pick(chosen)
}
