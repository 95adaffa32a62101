//! The hot loop: a register tile of squared distances, with the top K taken inside the tile.
//!
//! Rows lie in the vector lanes, so each distance is summed column by column whatever the tile.
//! It subtracts before it squares: GEMM's |x|² − 2x·a + |a|² cancels for distant clusters.

use super::pack::Pack;
use crate::matrix::RowSlices;
use bytemuck::cast_slice;
use ndarray::{Array2, ArrayRef2};
use pulp::{Simd, WithSimd};
use std::slice::from_ref;

/// Anchors per tile. Twelve sums and their operands fill AVX2's sixteen registers.
pub(super) const TILE: usize = 6;

/// Each row's nearest anchors, nearest first. In an exact search, ties go to the lower index.
#[derive(Clone)]
pub struct Neighbors {
    /// rows × count
    pub index: Array2<u32>,
    /// rows × count squared distances
    pub squared: Array2<f32>,
}

impl Neighbors {
    pub(super) fn blank(rows: usize, count: usize) -> Self {
        Self { index: Array2::zeros((rows, count)), squared: Array2::zeros((rows, count)) }
    }

    /// Copies the lanes of `best`, which has an entry for each place, to these rows.
    #[inline(always)]
    pub(super) fn put<S: Simd>(&mut self, rows: &[u32], best: &[(S::f32s, S::u32s)]) {
        let all_index = self.index.as_slice_mut().expect("row-major");
        let all_squared = self.squared.as_slice_mut().expect("row-major");
        for (lane, &row) in rows.iter().enumerate() {
            let first = row as usize * best.len();
            let places = all_squared[first..].iter_mut().zip(&mut all_index[first..]);
            for ((squared, index), best) in places.zip(best) {
                *squared = cast_slice(from_ref(&best.0))[lane];
                *index = cast_slice(from_ref(&best.1))[lane];
            }
        }
    }
}

/// Finds the nearest of `shortlist` for the rows in `group`.
pub struct Scan<'a> {
    pub rows: &'a ArrayRef2<f32>,
    pub group: &'a [u32],
    pub anchors: &'a ArrayRef2<f32>,
    pub shortlist: &'a [u32],
    pub found: &'a mut Neighbors,
}

impl WithSimd for Scan<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let last = self.group.len() % (2 * S::F32_LANES);
        let paired = self.group.len() - if last <= S::F32_LANES { last } else { 0 };
        self.scan::<S, 2>(simd, &self.group[..paired]);
        if paired < self.group.len() {
            self.scan::<S, 1>(simd, &self.group[paired..]);
        }
    }
}

impl Scan<'_> {
    /// Takes `N` vectors of rows at a time.
    #[inline(always)]
    fn scan<S: Simd, const N: usize>(&mut self, simd: S, group: &[u32]) {
        let (count, lanes) = (self.found.index.ncols(), S::F32_LANES);
        let anchors = self.anchors.flat();
        let empty = (simd.splat_f32s(f32::INFINITY), simd.splat_u32s(0));
        let (mut best, mut pack) = (vec![empty; N * count], Pack::<S, N>::new(simd, self.rows));
        for (rows, block) in group.chunks(N * lanes).zip(1..) {
            pack.expect(group, block * N * lanes);
            let pack = pack.fill(simd, rows);
            best.fill(empty);
            for tile in self.shortlist.chunks(TILE) {
                let mut ids = [tile[0]; TILE];
                tile.iter().zip(&mut ids).for_each(|(&id, slot)| *slot = id);
                let sums = tile_sums(simd, pack, anchors, ids);
                for vector in 0..N {
                    let best = &mut best[vector * count..][..count];
                    keep_nearest(simd, best, sums[vector], ids, tile.len());
                }
            }
            for (rows, best) in rows.chunks(lanes).zip(best.chunks_exact(count)) {
                self.found.put::<S>(rows, best);
            }
        }
    }
}

/// Squared distances from the packed rows to the anchors `ids`.
#[inline(always)]
pub(super) fn tile_sums<S: Simd, const N: usize>(
    simd: S,
    pack: &[[S::f32s; N]],
    anchors: &[f32],
    ids: [u32; TILE],
) -> [[S::f32s; TILE]; N] {
    let (width, mut sums) = (pack.len(), [[simd.splat_f32s(0.0); TILE]; N]);
    let mut tile = [&anchors[..width]; TILE];
    for (anchor, id) in tile.iter_mut().zip(ids) {
        *anchor = &anchors[id as usize * width..][..width];
    }
    for (column, &rows) in (0..width).zip(pack) {
        for (slot, anchor) in tile.iter().enumerate() {
            let value = simd.splat_f32s(anchor[column]);
            for (sums, row) in sums.iter_mut().zip(rows) {
                let difference = simd.sub_f32s(row, value);
                sums[slot] = simd.mul_add_e_f32s(difference, difference, sums[slot]);
            }
        }
    }
    sums
}

/// Inserts a tile's first `used` anchors, unless no lane would keep any.
#[inline(always)]
fn keep_nearest<S: Simd>(
    simd: S,
    best: &mut [(S::f32s, S::u32s)],
    mut squared: [S::f32s; TILE],
    ids: [u32; TILE],
    used: usize,
) {
    let mut least = squared[0];
    for (slot, squared) in squared.iter_mut().enumerate() {
        if slot >= used {
            *squared = simd.splat_f32s(f32::INFINITY);
        }
        least = simd.min_f32s(least, *squared);
    }
    let worst = best[best.len() - 1].0;
    if simd.first_true_m32s(simd.less_than_f32s(least, worst)) >= S::F32_LANES {
        return;
    }
    let mut carried = [(least, simd.splat_u32s(0)); TILE];
    for slot in 0..TILE {
        carried[slot] = (squared[slot], simd.splat_u32s(ids[slot]));
    }
    insert(simd, best, carried);
}

/// Inserts (squared distance, anchor) pairs into each lane's sorted list. Ties keep their order.
#[inline(always)]
pub(super) fn insert<S: Simd, const N: usize>(
    simd: S,
    best: &mut [(S::f32s, S::u32s)],
    new: [(S::f32s, S::u32s); N],
) {
    let mut carried = new;
    for place in best {
        let mut held = *place;
        for (carried, new) in carried.iter_mut().zip(&new) {
            // Comparing the new distance, not the carried one, shifts all later places down.
            let swap = simd.less_than_f32s(new.0, held.0);
            (held, *carried) = (
                (
                    simd.select_f32s(swap, carried.0, held.0),
                    simd.select_u32s(swap, carried.1, held.1),
                ),
                (
                    simd.select_f32s(swap, held.0, carried.0),
                    simd.select_u32s(swap, held.1, carried.1),
                ),
            );
        }
        *place = held;
    }
}
