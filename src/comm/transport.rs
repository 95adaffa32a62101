//! The few primitives that each back end supplies.

use bytemuck::Pod;
use std::ops::Add;

#[cfg(feature = "mpi")]
use mpi::traits::Equivalence as Sendable;
#[cfg(not(feature = "mpi"))]
use std::marker::Copy as Sendable;

/// MPI's reduction copies what it sends, so it goes in parts that stay in cache.
#[cfg(any(test, feature = "mpi"))]
pub const REDUCED_ITEMS: usize = 1 << 16;

/// What ranks can reduce.
pub trait Number: Pod + PartialOrd + Add<Output = Self> + Sendable {}

impl<T: Pod + PartialOrd + Add<Output = T> + Sendable> Number for T {}

#[derive(Clone, Copy)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

/// A rank's link to the others. All but the first two methods are collective, and mean what
/// `Comm`'s of the same name do.
pub trait Transport {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn split(&self, group: usize) -> Self;
    fn reduce<T: Number>(&self, values: &mut [T], reduction: Reduction);
    fn total_before(&self, count: usize) -> usize;
    fn exchange<T: Pod>(&self, outgoing: &[&[T]]) -> Vec<T>;
    fn gather<T: Pod>(&self, values: &[T]) -> Vec<T>;
    fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<T>;
    fn broadcast(&self, sender: usize, bytes: Vec<u8>) -> Vec<u8>;
    /// Sends `values` to rank `to`, or receives those of rank `from`, or does neither.
    fn hand_over<T: Pod>(&self, values: &[T], to: Option<usize>, from: Option<usize>) -> Vec<T>;
}

/// What ranks can compare. MPICH 4.0 compares unsigned integers as if they had a sign, so they
/// travel as signed ones in the same order.
pub trait Ordered: Pod {
    type Signed: Number;

    /// Turns the bits into those of the signed number, or back.
    fn flip(&mut self) {}
}

macro_rules! ordered {
    ($($signed:ty),*; $($unsigned:ty as $stored:ty),*) => {
        $(impl Ordered for $signed {
            type Signed = Self;
        })*
        $(impl Ordered for $unsigned {
            type Signed = $stored;

            fn flip(&mut self) {
                *self ^= 1 << (Self::BITS - 1);
            }
        })*
    };
}

ordered!(f32, f64, i32, i64; u8 as i8, u32 as i32, u64 as i64, usize as isize);
