//! Covering the fit rows with anchors, closely enough to see the space between pieces.

use super::pieces::Pieces;
use crate::data::Data;
use crate::graph::{Anchors, Selection};
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use ndarray::Array2;

const ANCHORS: usize = 400;
/// Each round gives anchors to this many of the rows that lie farthest from any.
const REMOTE_ROWS: usize = 48;
const REMOTE_ROUNDS: usize = 4;

/// Collective. The number of pieces, and each local row's piece; `None` for a stray row.
pub fn find_pieces(data: &Data, k: Option<usize>, seed: Seed) -> (usize, Vec<Option<u32>>) {
    let Data { comm, fit, .. } = data;
    let count = (fit.distinct / 8).clamp(1, ANCHORS.max(4 * k.unwrap_or(0)));
    let blocks = (fit.distinct / (10 * count)).max(1);
    let mut anchors = Anchors { count, selection: Selection::Rsp, iterations: 2, blocks, block: 0 }
        .choose(data, seed);
    let mut nearest = data.queries().nearest(comm, &anchors, 1);
    for _ in 0..REMOTE_ROUNDS {
        let remote =
            remote_rows(data, nearest.index.flat(), nearest.squared.flat(), anchors.nrows());
        if remote.is_empty() {
            break;
        }
        let new = data.queries().nearest(comm, &remote, 1);
        ndarray::azip!((old in &mut nearest.index, least in &mut nearest.squared, &index in &new.index, &squared in &new.squared) {
            if squared < *least {
                (*old, *least) = (anchors.nrows() as u32 + index, squared);
            }
        });
        anchors = matrix([anchors.flat(), remote.flat()].concat(), anchors.ncols());
    }

    let (mut rows, mut radius) = (vec![0; anchors.nrows()], vec![0.0_f32; anchors.nrows()]);
    for (&anchor, squared) in nearest.index.iter().zip(&nearest.squared) {
        rows[anchor as usize] += 1;
        radius[anchor as usize] = radius[anchor as usize].max(squared.sqrt());
    }
    comm.sum(&mut rows);
    comm.max(&mut radius);
    let pieces = comm.on_root(|| Pieces::find(&anchors, &rows, &radius, k));
    (pieces.count, nearest.index.iter().map(|&anchor| pieces.of_anchor[anchor as usize]).collect())
}

/// Collective. The farthest row of each anchor whose rows reach unusually far: there a small
/// distant group, or a stray row, has no anchor of its own.
fn remote_rows(data: &Data, anchor_of: &[u32], squared: &[f32], anchors: usize) -> Array2<f32> {
    // A distance's bits sort as it does, so one maximum finds both it and its row.
    let mut farthest = vec![0_u64; anchors];
    for ((&anchor, squared), row) in anchor_of.iter().zip(squared).zip(data.fit.rows.range()) {
        let key = u64::from(squared.to_bits() >> 8) << 40 | row as u64;
        farthest[anchor as usize] = farthest[anchor as usize].max(key);
    }
    data.comm.max(&mut farthest);
    farthest.retain(|key| key >> 40 > 0);
    farthest.sort_unstable_by(|a, b| b.cmp(a));
    let squared = |key: &u64| f32::from_bits((key >> 40 << 8) as u32);
    let usual = farthest.get(farthest.len() / 2).map_or(0.0, squared);
    let remote = farthest.iter().take(REMOTE_ROWS).filter(|key| squared(key) > 4.0 * usual);
    let mut rows: Vec<usize> = remote.map(|key| (key & ((1 << 40) - 1)) as usize).collect();
    rows.sort_unstable();
    data.fit.rows.replicate_rows(data.comm, &rows)
}
