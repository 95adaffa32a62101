//! Points rounded to one byte a column, with a bound on what that does to their distances.
//!
//! A point outside the grid moves to its edge, which brings no two points farther apart. So two
//! points are at least their bytes' distance apart, less the error of each.

use crate::matrix::{RowSlices, median};
use bytemuck::{cast, cast_slice};
use ndarray::ArrayRef2;
use pulp::f32x16;
use std::arch::x86_64::*;

pub const LANES: usize = 16;
/// Points are taken this many at a time: a vector of 16-bit scores.
pub const BLOCK: usize = 2 * LANES;
/// Steps from the grid's centre to its edge.
const EDGE: f32 = 127.0;
/// The edge lies this many times as far out as the usual row's farthest column.
const ROOM: f32 = 2.5;
/// The grid is placed by about this many rows.
const SAMPLE: usize = 16;

pub struct Grid {
    centre: Vec<f32>,
    step: f32,
}

impl Grid {
    /// A grid for these rows, unless its squared steps would leave f32's normal range.
    #[inline(always)]
    pub fn around(rows: &ArrayRef2<f32>, numbers: &[u32]) -> Option<Self> {
        let sample = numbers.iter().step_by(numbers.len().div_ceil(SAMPLE));
        let sample = Vec::from_iter(sample.map(|&row| rows.at(row as usize)));
        let (mut centre, share) = (vec![0.0; rows.ncols()], (sample.len() as f32).recip());
        for row in &sample {
            centre.iter_mut().zip(*row).for_each(|(mean, value)| *mean += share * value);
        }
        // The bits of lengths rise as they do, and their maximum vectorises.
        let mut farthest = vec![0; sample.len()];
        for (farthest, row) in farthest.iter_mut().zip(sample) {
            let offsets = row.iter().zip(&centre).map(|(value, mean)| (value - mean).abs());
            *farthest = offsets.map(f32::to_bits).fold(0, u32::max);
        }
        let step = ROOM * f32::from_bits(median(&mut farthest)?) / EDGE;
        (1e-12..1e12).contains(&step).then_some(Self { centre, step })
    }

    /// A squared distance that f32 sums give no two points that are over `steps` apart.
    #[inline(always)]
    pub fn squared_below(&self, steps: f32) -> f32 {
        ((0.999 * steps - 0.01).max(0.0) * self.step).powi(2)
    }
}

/// Blocks of points, each point in a lane.
#[derive(Default)]
pub struct Bytes {
    /// For each block, an entry for every four columns.
    pub words: Vec<[__m512i; 2]>,
    /// Each point's squared length, in steps.
    pub squared: Vec<__m512i>,
    /// The sum of each point's bytes.
    sums: Vec<__m512i>,
    /// How far the rounding moved each point, in steps.
    pub error: Vec<__m512>,
}

impl Bytes {
    pub fn clear(&mut self) {
        self.words.clear();
        self.squared.clear();
        self.sums.clear();
        self.error.clear();
    }

    /// Adds a packed block.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
    pub fn push(&mut self, grid: &Grid, columns: &[[f32x16; 2]]) {
        // Adding this rounds to a whole number, and leaves it in the low bits.
        let shift = _mm512_set1_ps(12_582_912.0);
        let [scale, low, high] = [grid.step.recip(), -EDGE, EDGE].map(|all| _mm512_set1_ps(all));
        let [mut squared, mut sums] = [[_mm512_setzero_si512(); 2]; 2];
        let mut error = [_mm512_setzero_ps(); 2];
        for (columns, centre) in columns.chunks(4).zip(grid.centre.chunks(4)) {
            let mut words = [_mm512_setzero_si512(); 2];
            for (column, &centre) in columns.iter().zip(centre) {
                for half in 0..2 {
                    let offset = _mm512_sub_ps(cast(column[half]), _mm512_set1_ps(centre));
                    let steps =
                        _mm512_min_ps(_mm512_max_ps(_mm512_mul_ps(offset, scale), low), high);
                    let shifted = _mm512_add_ps(steps, shift);
                    let rest = _mm512_sub_ps(steps, _mm512_sub_ps(shifted, shift));
                    error[half] = _mm512_fmadd_ps(rest, rest, error[half]);
                    let byte = _mm512_and_si512(cast(shifted), _mm512_set1_epi32(0xff));
                    words[half] = _mm512_or_si512(_mm512_slli_epi32::<8>(words[half]), byte);
                }
            }
            for half in 0..2 {
                let size = _mm512_abs_epi8(words[half]);
                squared[half] = _mm512_dpbusd_epi32(squared[half], size, size);
                sums[half] = _mm512_dpbusd_epi32(sums[half], _mm512_set1_epi8(1), words[half]);
            }
            self.words.push(words);
        }
        self.squared.extend(squared);
        self.sums.extend(sums);
        self.error.extend([_mm512_sqrt_ps(error[0]), _mm512_sqrt_ps(error[1])]);
    }

    /// What to add to a point's product with another's bytes plus 128, so that the sum is half of
    /// the other's squared length less their squared distance.
    pub fn starts(&self) -> Vec<i32> {
        let [squared, sums] = [&self.squared, &self.sums].map(|all| cast_slice::<_, i32>(all));
        Vec::from_iter(squared.iter().zip(sums).map(|(squared, sum)| -squared / 2 - 128 * sum))
    }
}
