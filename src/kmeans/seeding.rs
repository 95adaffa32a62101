//! Greedy k-means++ (Arthur and Vassilvitskii 2007).

use crate::matrix::{RowSlices, arg_max};
use crate::rng::Seed;
use crate::search::distances;
use ndarray::{Array2, ArrayRef2};
use rand::distr::{Distribution, weighted::WeightedIndex};

/// Each new centre is the best of this many draws: one tile of the search kernel.
const DRAWS: usize = 6;

/// Up to `k` distinct points, drawn in proportion to their squared distance from those before.
pub fn plus_plus(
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
        let squared = distances(rows, &rows.pick(drawn.iter().copied()));
        let gain = |squared: &[f32]| -> f64 {
            let gains = nearest.iter().zip(squared).map(|(old, new)| (old - new).max(0.0));
            gains.enumerate().map(|(row, gain)| weight(row) * f64::from(gain)).sum()
        };
        let best = arg_max(squared.each().map(gain));
        nearest.iter_mut().zip(squared.at(best)).for_each(|(old, new)| *old = old.min(*new));
        chosen.push(drawn[best]);
    }
    rows.pick(chosen)
}
