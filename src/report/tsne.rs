//! A layout in two dimensions that keeps neighbours together: t-SNE (van der Maaten 2014).

use super::plane::principal_plane;
use crate::error::{Context, Result};
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::Seed;
use crate::search::Search;
use bhtsne::{Neighbor, tSNE};
use ndarray::Array2;
use rand::RngExt;

/// About how many neighbours each row is kept close to. More blurs the small clusters.
const PERPLEXITY: usize = 25;
/// Fewer rows than this have no neighbourhoods to keep.
pub const LEAST_ROWS: usize = 20;
/// Rounds in which neighbours pull extra hard, which gathers the clusters, and rounds in all.
const ROUNDS: (usize, usize) = (60, 200);
/// The learning rate is the number of rows over this. A lower rate needs more rounds.
const ROWS_PER_RATE: f32 = 6.0;
/// Barnes and Hut's opening angle: larger is quicker and rougher.
const THETA: f32 = 0.7;
/// The layout starts from the principal components, shrunk to this size, which keeps the clusters'
/// rough arrangement.
const START_SIZE: f32 = 1e-4;

fn neighbors(points: &Array2<f32>, count: usize) -> Vec<Vec<Neighbor<f32>>> {
    let near = Search::Exhaustive.nearest(points, points, count + 1);
    let of_row = |(row, (indices, squared)): (usize, (&[u32], &[f32]))| {
        let all = indices.iter().map(|&index| index as usize).zip(squared.iter().copied());
        let others = Vec::from_iter(all.filter(|near| near.0 != row).take(count));
        // The affinities stay as they are, but those of a remote row no longer underflow.
        let (least, span) = (others[0].1, (others[count - 1].1 - others[0].1).max(1e-30));
        let scaled = |&(index, squared): &(usize, f32)| Neighbor {
            index,
            distance: ((squared - least) / span).sqrt(),
        };
        others.iter().map(scaled).collect()
    };
    near.index.each().zip(near.squared.each()).enumerate().map(of_row).collect()
}

/// `points` are at least [`LEAST_ROWS`]. The same points always give the same layout.
pub fn lay_out(points: &Array2<f32>) -> Result<Array2<f32>> {
    let perplexity = PERPLEXITY.min((points.nrows() - 1) / 3);
    let neighbors = neighbors(points, 3 * perplexity);
    let plane = principal_plane(points);
    let mut sizes =
        Vec::from_iter(plane.iter().map(|value| value.abs()).filter(|&size| size > 0.0));
    let (typical, mut rng) = (median(&mut sizes).unwrap_or(1.0), Seed(0).rng());
    // Equal rows would never part without a little noise.
    let start =
        plane.mapv(|value| START_SIZE * ((value / typical).asinh() + 0.01 * rng.random::<f32>()));
    let descend = || {
        let mut tsne = tSNE::<f32, _>::new(&neighbors);
        tsne.perplexity(perplexity as f32)
            .learning_rate((points.nrows() as f32 / ROWS_PER_RATE).max(10.0))
            .stop_lying_epoch(ROUNDS.0)
            .momentum_switch_epoch(ROUNDS.0)
            .epochs(ROUNDS.1)
            .initial_embedding(start.flat())
            .barnes_hut_with_neighbors(THETA, &neighbors);
        matrix(tsne.embedding(), 2)
    };
    // On one thread the sums keep their order, and a rank keeps to its core.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    Ok(pool.or_failure(|| "cannot start a thread for the report's map".into())?.install(descend))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    #[test]
    fn groups_stay_together_beside_copies_and_a_wild_row() {
        let mut points = normal_rows(400, 12, 1);
        (0..400).for_each(|row| points[[row, row % 8]] += 12.0);
        (8..400).step_by(8).for_each(|row| points.row_mut(row).fill(-3.0));
        points[[0, 0]] = 1e12;
        let layout = lay_out(&points).unwrap();
        assert_eq!(layout, lay_out(&points).unwrap());
        let near = Search::Exhaustive.nearest(&layout, &layout, 4).index;
        let is_home = |row: &usize| near.at(*row).iter().all(|&at| at as usize % 8 == row % 8);
        assert!((1..400).filter(is_home).count() >= 395);
    }
}
