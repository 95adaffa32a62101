//! Greedy k-means++ (Arthur and Vassilvitskii 2007).

use crate::comm::Comm;
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, arg_max};
use crate::rng::Seed;
use crate::search::Packed;
use crate::shares::block_share;
use ndarray::{Array2, ArrayRef2};
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;

/// Each new centre is the best of this many draws: one tile of the search kernel.
const DRAWS: usize = 6;
/// Costs are summed in these fixed blocks of rows. A draw picks a block, and then a row in it.
const BLOCK: usize = 64;

/// Collective over ranks that all hold the `rows`. Up to `k` distinct points, drawn in proportion to
/// their squared distance from those before.
pub fn plus_plus(
    comm: &Comm,
    rows: &ArrayRef2<f32>,
    weights: Option<&[f64]>,
    k: usize,
    seed: Seed,
) -> Array2<f32> {
    let own = block_share(rows.nrows(), BLOCK, comm.rank(), comm.size());
    let weights = weights.map_or_else(|| vec![1.0; own.len()], |all| all[own.clone()].to_vec());
    let (packed, mut nearest) = (Packed::new(&rows.part(own.clone())), vec![f32::MAX; own.len()]);
    let mut costs = comm.all_gather(&block_costs(&weights, &nearest, &nearest));
    let (mut rng, mut chosen) = (seed.rng(), Vec::new());
    while chosen.len() < k {
        let Ok(blocks) = WeightedIndex::new(&costs) else { break };
        let draw = |_| {
            let (first, within) = (BLOCK * rng.sample(&blocks), Seed(rng.random()));
            let Some(at) = own.contains(&first).then(|| first - own.start) else { return 0 };
            let costs = weights[at..].iter().zip(&nearest[at..]).take(BLOCK);
            let odds =
                WeightedIndex::new(costs.map(|(weight, &squared)| weight * f64::from(squared)));
            first + within.rng().sample(odds.expect("the block has a cost"))
        };
        let mut drawn = Vec::from_iter((0..if chosen.is_empty() { 1 } else { DRAWS }).map(draw));
        comm.max(&mut drawn);
        let table = packed.distances(&rows.pick(drawn.iter().copied()));
        let after = Vec::from_iter(
            (0..drawn.len()).map(|at| block_costs(&weights, &nearest, table.at(at))),
        );
        let by_block =
            (0..after[0].len()).flat_map(|block| after.iter().map(move |costs| costs[block]));
        let after = comm.all_gather(&Vec::from_iter(by_block));
        let costs_after = |draw: usize| after.iter().copied().skip(draw).step_by(drawn.len());
        let best = arg_max((0..drawn.len()).map(|draw| -costs_after(draw).sum::<f64>()));
        nearest.iter_mut().zip(table.at(best)).for_each(|(old, new)| *old = old.min(*new));
        costs = costs_after(best).collect();
        chosen.push(drawn[best]);
    }
    rows.pick(chosen)
}

/// Each block's weighted sum of the lesser of two squared distances.
fn block_costs(weights: &[f64], old: &[f32], new: &[f32]) -> Vec<f64> {
    let mut costs = vec![0.0; weights.len().div_ceil(BLOCK)];
    vectorized(
        #[inline(always)]
        || {
            let blocks = weights.chunks(BLOCK).zip(old.chunks(BLOCK).zip(new.chunks(BLOCK)));
            for (cost, (weights, (old, new))) in costs.iter_mut().zip(blocks) {
                let mut terms = [0.0; BLOCK];
                for ((term, weight), (old, new)) in
                    terms.iter_mut().zip(weights).zip(old.iter().zip(new))
                {
                    *term = weight * f64::from(old.min(*new));
                }
                let lanes: [f64; 8] =
                    std::array::from_fn(|lane| terms[lane..].iter().step_by(8).sum());
                *cost = lanes.iter().sum();
            }
        },
    );
    costs
}
