//! Sums that are the same however the rows are dealt to ranks.

use super::transport::Number;
use bytemuck::{Pod, Zeroable};

/// A sum of real values in fixed point. The caller picks the size of a step, and each term is
/// rounded to whole steps. Below 2⁵³ steps no addition rounds, so their order does not matter.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct ExactSum(f64);

impl ExactSum {
    pub const ZERO: Self = Self(0.0);

    #[inline(always)]
    pub fn add(&mut self, steps: f64) {
        self.0 += steps.round_ties_even();
    }

    /// Adds a term a whole number of `times`.
    #[inline(always)]
    pub fn add_times(&mut self, steps: f32, times: f64) {
        self.0 += times * f64::from(steps.round_ties_even());
    }

    #[inline(always)]
    pub fn join(&mut self, other: Self) {
        self.0 += other.0;
    }

    #[inline(always)]
    pub fn steps(self) -> f64 {
        self.0
    }
}

/// What ranks may sum: integers and [`ExactSum`], but no plain float.
pub trait Exact: Pod {
    /// The number that it is sent as.
    type Stored: Number;
}

impl Exact for ExactSum {
    type Stored = f64;
}

impl Exact for u32 {
    type Stored = Self;
}

impl Exact for u64 {
    type Stored = Self;
}

impl Exact for usize {
    type Stored = Self;
}
