//! Turning a few rows on their side, so that each lies in one vector lane. That costs little
//! beside a scan, so no transposed copy of the data is kept.

use crate::matrix::RowSlices;
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use ndarray::ArrayRef2;
use pulp::Simd;

/// The lanes of the widest vector.
const MOST_LANES: usize = 16;

/// `N` vectors for each column.
pub struct Pack<'a, S: Simd, const N: usize> {
    values: &'a [f32],
    columns: Vec<[S::f32s; N]>,
}

impl<'a, S: Simd, const N: usize> Pack<'a, S, N> {
    #[inline(always)]
    pub fn new(simd: S, rows: &'a ArrayRef2<f32>) -> Self {
        Self { values: rows.flat(), columns: vec![[simd.splat_f32s(0.0); N]; rows.ncols()] }
    }

    /// Asks for the rows that follow the `done` first `numbers`, which lie all over memory.
    #[inline(always)]
    pub fn expect(&self, numbers: &[u32], done: usize) {
        #[cfg(target_arch = "x86_64")]
        for &number in numbers.iter().skip(done).take(N * S::F32_LANES) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            let row = &self.values[number as usize * self.columns.len()..][..self.columns.len()];
            for value in row.iter().step_by(16).take(4).chain(row.last()) {
                // SAFETY: every x86-64 CPU has the instruction, which reads nothing.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast()) };
            }
        }
    }

    /// Packs the rows with these numbers. Spare lanes hold other rows.
    #[inline(always)]
    pub fn fill(&mut self, simd: S, numbers: &[u32]) -> &[[S::f32s; N]] {
        let width = self.columns.len();
        for (vector, numbers) in numbers.chunks(S::F32_LANES).enumerate() {
            if width < 4 {
                for (column, packed) in self.columns.iter_mut().enumerate() {
                    let lanes: &mut [f32] = cast_slice_mut(&mut packed[vector..=vector]);
                    for (lane, &number) in lanes.iter_mut().zip(numbers) {
                        *lane = self.values[number as usize * width + column];
                    }
                }
                continue;
            }
            let mut rows = [&self.values[..width]; MOST_LANES];
            for (&place, &number) in
                cast_slice::<_, f32>(&[shuffled_order(simd)]).iter().zip(numbers)
            {
                rows[place as usize] = &self.values[number as usize * width..][..width];
            }
            for first in (0..width).step_by(4) {
                let first = first.min(width - 4);
                let mut fours = [S::f32s::zeroed(); 4];
                for (four, row) in cast_slice_mut::<_, [f32; 4]>(&mut fours).iter_mut().zip(&rows) {
                    four.copy_from_slice(&row[first..first + 4]);
                }
                let turned = simd.deinterleave_shfl_f32s(fours);
                for (packed, column) in self.columns[first..first + 4].iter_mut().zip(turned) {
                    packed[vector] = column;
                }
            }
        }
        &self.columns
    }
}

/// Which row the shuffle puts in each lane: it differs between instruction sets.
#[inline(always)]
fn shuffled_order<S: Simd>(simd: S) -> S::f32s {
    let mut fours = [S::f32s::zeroed(); 4];
    for (place, four) in cast_slice_mut::<_, [f32; 4]>(&mut fours).iter_mut().enumerate() {
        *four = [place as f32; 4];
    }
    simd.deinterleave_shfl_f32s(fours)[0]
}
