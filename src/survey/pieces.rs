//! Groups of rows with clear space between them, which eigenvectors cannot rank.

use crate::matrix::{RowSlices, median};
use crate::numbering::renumber;
use crate::search::distances;
use ndarray::ArrayRef2;
use petgraph::unionfind::UnionFind;
use serde::{Deserialize, Serialize};

/// Touching cells lie two radii apart. Past this many, there is clear space between them.
const GAP: f32 = 5.0;
/// A radius is trusted once it holds this many rows, and a smaller piece is a stray.
const FEW_ROWS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Pieces {
    /// Each anchor's piece; `None` for a stray.
    pub of_anchor: Vec<Option<u32>>,
    pub count: usize,
}

impl Pieces {
    /// `rows` and `radius` give each anchor's number of nearest rows and distance to the farthest.
    pub fn find(
        anchors: &ArrayRef2<f32>,
        rows: &[usize],
        radius: &[f32],
        k: Option<usize>,
    ) -> Self {
        let apart = distances(anchors, anchors).mapv_into(f32::sqrt);
        let mut filled: Vec<f32> = radius.iter().copied().filter(|&radius| radius > 0.0).collect();
        let typical = median(&mut filled).unwrap_or(f32::INFINITY);
        let total: usize = rows.iter().sum();
        let enough = few_rows(total, k.unwrap_or(2));
        let reach = |anchor: usize| {
            let own = radius[anchor].max(typical);
            GAP * own.max(distance_to_rows(apart.at(anchor), rows, enough))
        };
        let reach: Vec<f32> = (0..rows.len()).map(reach).collect();

        let mut sets = UnionFind::new(rows.len());
        for ((a, b), &distance) in apart.indexed_iter() {
            if a < b && distance <= reach[a].min(reach[b]) {
                sets.union(a as u32, b as u32);
            }
        }
        let mut piece = sets.into_labeling();
        let mut sizes = vec![0; renumber(&mut piece)];
        piece.iter().zip(rows).for_each(|(&piece, rows)| sizes[piece as usize] += rows);

        // Small groups get clusters of their own only where that accounts for k exactly.
        let with_at_least = |least: usize| sizes.iter().filter(|&&size| size >= least).count();
        let least = if enough > 3 && Some(with_at_least(3)) == k { 3 } else { enough.max(1) };
        let least = least.min(sizes.iter().copied().max().unwrap_or(0));
        let number =
            |piece: u32| sizes[..piece as usize].iter().filter(|&&size| size >= least).count();
        let kept = |&piece: &u32| (sizes[piece as usize] >= least).then(|| number(piece) as u32);
        Self { of_anchor: piece.iter().map(kept).collect(), count: with_at_least(least) }
    }
}

/// A group below this size is a stray, where `rows` make `k` clusters.
pub fn few_rows(rows: usize, k: usize) -> usize {
    FEW_ROWS.min(rows / (4 * k))
}

/// How far from an anchor one must go to have passed `enough` rows.
fn distance_to_rows(apart: &[f32], rows: &[usize], enough: usize) -> f32 {
    let mut near: Vec<(f32, usize)> = apart.iter().copied().zip(rows.iter().copied()).collect();
    let by_distance = |a: &(f32, usize), b: &(f32, usize)| a.0.total_cmp(&b.0);
    let few = (2 * FEW_ROWS).min(near.len() - 1);
    near.select_nth_unstable_by(few, by_distance);
    near[..few].sort_unstable_by(by_distance);
    let mut passed = 0;
    let last = near[..=few].iter().find(|(_, rows)| {
        passed += rows;
        passed >= enough
    });
    last.unwrap_or(&near[few]).0
}
