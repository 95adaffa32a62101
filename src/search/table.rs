//! Every squared distance between some rows and some anchors.

use super::kernel::{TILE, tile_sums};
use super::pack::Pack;
use crate::matrix::RowSlices;
use bytemuck::cast_slice;
use ndarray::{Array2, ArrayRef2};
use pulp::{Arch, Simd, WithSimd};

/// All squared distances, as anchors × rows.
pub fn distances(rows: &ArrayRef2<f32>, anchors: &ArrayRef2<f32>) -> Array2<f32> {
    Packed::new(rows).distances(anchors)
}

/// Rows in the kernel's layout, for any number of anchor sets.
pub struct Packed {
    rows: usize,
    values: Vec<f32>,
}

impl Packed {
    pub fn new(rows: &ArrayRef2<f32>) -> Self {
        Self { rows: rows.nrows(), values: Arch::new().dispatch(Packing(rows)) }
    }

    /// anchors × rows
    pub fn distances(&self, anchors: &ArrayRef2<f32>) -> Array2<f32> {
        Arch::new().dispatch(Table { packed: self, anchors })
    }
}

struct Packing<'a>(&'a ArrayRef2<f32>);

impl WithSimd for Packing<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<f32> {
        let (mut pack, mut values) = (Pack::<S, 2>::new(simd, self.0), Vec::new());
        values.reserve(self.0.nrows().next_multiple_of(2 * S::F32_LANES) * self.0.ncols());
        for rows in Vec::from_iter(0..self.0.nrows() as u32).chunks(2 * S::F32_LANES) {
            values.extend_from_slice(cast_slice(pack.fill(simd, rows)));
        }
        values
    }
}

struct Table<'a> {
    packed: &'a Packed,
    anchors: &'a ArrayRef2<f32>,
}

impl WithSimd for Table<'_> {
    type Output = Array2<f32>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Array2<f32> {
        let ((count, width), length) = (self.anchors.dim(), self.packed.rows);
        let (mut table, step) = (vec![0.0; count * length], 2 * S::F32_LANES);
        let packs = S::as_simd_f32s(&self.packed.values).0.as_chunks::<2>().0.chunks(width);
        for (pack, row) in packs.zip((0..length).step_by(step)) {
            let rows = step.min(length - row);
            for first in (0..count).step_by(TILE) {
                let ids = std::array::from_fn(|slot| (first + slot).min(count - 1) as u32);
                let sums = tile_sums(simd, pack, self.anchors.flat(), ids);
                for (slot, anchor) in (first..count).take(TILE).enumerate() {
                    table[anchor * length + row..][..rows]
                        .copy_from_slice(&cast_slice(&[sums[0][slot], sums[1][slot]])[..rows]);
                }
            }
        }
        Array2::from_shape_vec((count, length), table).expect("whole rows")
    }
}
