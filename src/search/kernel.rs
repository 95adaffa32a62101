//! The hot loop: a register tile of squared distances, with the top K taken inside the tile.
//!
//! Rows lie in the vector lanes, so each distance is summed column by column whatever the tile.
//! It subtracts before it squares: GEMM's |x|² − 2x·a + |a|² cancels for distant clusters.

use super::Neighbors;
use crate::distance::RowSlices;
use crate::linalg::Padded;
use ndarray::ArrayRef2;
use pulp::{Simd, WithSimd};

/// Rows that are transposed together: two of the widest vectors.
pub const PACK: usize = 32;
/// Anchors per tile. Twelve sums and their operands fill AVX2's sixteen registers.
const TILE: usize = 6;

/// Copies each pack of rows as columns × [`PACK`]. Unused lanes are zero.
pub fn pack(rows: &ArrayRef2<f32>, packs: &[&[u32]]) -> Padded {
    let (values, width) = (rows.flat(), rows.ncols());
    let mut packed = Padded::zeros(packs.len() * width, PACK);
    let columns = packed.flat_mut().as_chunks_mut::<PACK>().0;
    for (columns, pack) in columns.chunks_exact_mut(width).zip(packs) {
        for (lane, &row) in (0..PACK).zip(*pack) {
            for (column, &value) in columns.iter_mut().zip(&values[row as usize * width..]) {
                column[lane] = value;
            }
        }
    }
    packed
}

/// Finds the nearest of `shortlist` for the packed `rows`.
pub struct Scan<'a> {
    pub packs: &'a [f32],
    pub rows: &'a [u32],
    pub anchors: &'a ArrayRef2<f32>,
    pub shortlist: &'a [u32],
    pub found: &'a mut Neighbors,
}

impl WithSimd for Scan<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (width, count, lanes) = (self.anchors.ncols(), self.found.index.ncols(), S::F32_LANES);
        let anchors = self.anchors.flat();
        let found_index = self.found.index.as_slice_mut().expect("row-major");
        let found_squared = self.found.squared.as_slice_mut().expect("row-major");
        let empty = (simd.splat_f32s(f32::INFINITY), simd.splat_u32s(0));
        let mut best = vec![empty; 2 * count];
        for (pack, rows) in self.packs.chunks_exact(PACK * width).zip(self.rows.chunks(PACK)) {
            let pack = S::as_simd_f32s(pack).0;
            for (pair, rows) in rows.chunks(2 * lanes).enumerate() {
                best.fill(empty);
                for tile in self.shortlist.chunks(TILE) {
                    let mut ids = [tile[0]; TILE];
                    tile.iter().zip(&mut ids).for_each(|(&id, slot)| *slot = id);
                    let sums = distances(simd, pack, 2 * pair, anchors, width, ids);
                    let (first, second) = best.split_at_mut(count);
                    keep_nearest(simd, first, sums[0], ids, tile.len());
                    keep_nearest(simd, second, sums[1], ids, tile.len());
                }
                for (rows, best) in rows.chunks(lanes).zip(best.chunks_exact(count)) {
                    for (place, (squared, index)) in best.iter().enumerate() {
                        let squared: &[f32] = bytemuck::cast_slice(std::slice::from_ref(squared));
                        let index: &[u32] = bytemuck::cast_slice(std::slice::from_ref(index));
                        for ((&row, &squared), &index) in rows.iter().zip(squared).zip(index) {
                            found_squared[row as usize * count + place] = squared;
                            found_index[row as usize * count + place] = index;
                        }
                    }
                }
            }
        }
    }
}

/// Fills `table` (anchors × rows) with every squared distance.
pub struct Table<'a> {
    pub packs: &'a [f32],
    pub rows: Vec<&'a [u32]>,
    pub anchors: &'a ArrayRef2<f32>,
    pub table: &'a mut ArrayRef2<f32>,
}

impl WithSimd for Table<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (count, width) = self.anchors.dim();
        for first in (0..count).step_by(TILE) {
            let ids = std::array::from_fn(|slot| (first + slot).min(count - 1) as u32);
            for (pack, rows) in self.packs.chunks_exact(PACK * width).zip(&self.rows) {
                let pack = S::as_simd_f32s(pack).0;
                for (pair, rows) in rows.chunks(2 * S::F32_LANES).enumerate() {
                    let sums = distances(simd, pack, 2 * pair, self.anchors.flat(), width, ids);
                    for (slot, anchor) in (first..count).take(TILE).enumerate() {
                        let (line, sums) =
                            (self.table.at_mut(anchor), [sums[0][slot], sums[1][slot]]);
                        for (&row, &sum) in rows.iter().zip(bytemuck::cast_slice(&sums)) {
                            line[row as usize] = sum;
                        }
                    }
                }
            }
        }
    }
}

/// Squared distances from the pack's vectors `first` and `first + 1` to the anchors `ids`.
#[inline(always)]
fn distances<S: Simd>(
    simd: S,
    pack: &[S::f32s],
    first: usize,
    anchors: &[f32],
    width: usize,
    ids: [u32; TILE],
) -> [[S::f32s; TILE]; 2] {
    let mut sums = [[simd.splat_f32s(0.0); TILE]; 2];
    let mut tile = [&anchors[..width]; TILE];
    for (anchor, id) in tile.iter_mut().zip(ids) {
        *anchor = &anchors[id as usize * width..][..width];
    }
    for (column, vectors) in (0..width).zip(pack.chunks_exact(PACK / S::F32_LANES)) {
        let rows = [vectors[first], vectors[first + 1]];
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

/// Inserts a tile's first `used` anchors into each lane's sorted list. Ties keep their order.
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
    for place in best {
        let mut held = *place;
        for (carried, &new) in carried.iter_mut().zip(&squared) {
            // Comparing the new distance, not the carried one, shifts all later places down.
            let swap = simd.less_than_f32s(new, held.0);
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
