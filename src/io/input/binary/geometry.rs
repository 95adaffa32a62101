//! The shape of an array, and the order in which its values are stored.

use crate::error::{Result, refuse};
use crate::io::input::limits::{MAX_ROW_BYTES, MAX_ROWS};
use std::ops::Range;

/// Every index of a box, in row-major order.
pub fn corners(block: &[Range<usize>]) -> impl Iterator<Item = Vec<usize>> {
    let lens: Vec<usize> = block.iter().map(Range::len).collect();
    let steps = strides(&lens, 1);
    (0..lens.iter().product()).map(move |number: usize| {
        block
            .iter()
            .zip(&steps)
            .map(|(axis, step)| axis.start + number / step % axis.len())
            .collect()
    })
}

/// The distance between neighbours along each axis of a row-major array.
pub fn strides(shape: &[usize], item: usize) -> Vec<usize> {
    (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>() * item).collect()
}

#[derive(Clone)]
pub struct Geometry {
    /// As the user sees it, with at least one axis.
    pub shape: Vec<usize>,
    /// The axes of `shape` as they are stored, from the outermost to the innermost.
    pub order: Vec<usize>,
    /// Bytes in one value or record.
    pub item: usize,
}

impl Geometry {
    pub fn new(shape: Vec<usize>, column_major: bool, item: usize) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if column_major {
            order.reverse();
        }
        Self { shape, order, item }
    }

    /// The same values, seen with their axes in the order `axes`.
    pub fn turned(&self, axes: &[usize]) -> Self {
        let place = |old: &usize| axes.iter().position(|axis| axis == old).expect("every axis");
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        Self { shape, order: self.order.iter().map(place).collect(), item: self.item }
    }

    /// Whether the values are stored in row-major order.
    pub fn is_in_order(&self) -> bool {
        self.order.iter().filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }

    /// A float, as a damaged header can claim more than any integer holds.
    pub fn bytes(&self) -> f64 {
        self.shape.iter().map(|&len| len as f64).product::<f64>() * self.item as f64
    }

    /// Refuses sizes that would overflow, or that no buffer should be made for.
    pub fn check(&self, name: &str) -> Result<()> {
        let extent = |axes: &[usize]| axes.iter().map(|&len| len.max(1) as f64).product::<f64>();
        let rows = extent(&self.shape[..self.shape.len().max(2) - 1]);
        if rows > MAX_ROWS as f64 || extent(&self.shape) * self.item as f64 > 2e18 {
            let shape = &self.shape;
            refuse!("{name} claims the shape {shape:?}, past the limit of {MAX_ROWS} rows");
        }
        if !(1..=MAX_ROW_BYTES).contains(&self.item) {
            refuse!("{name} claims values of {} bytes; the limit is {MAX_ROW_BYTES}", self.item);
        }
        Ok(())
    }

    /// Turns something per axis from the user's order to the stored one.
    pub fn stored<T: Clone>(&self, axes: &[T]) -> Vec<T> {
        self.order.iter().map(|&axis| axes[axis].clone()).collect()
    }

    /// Turns something per axis from the stored order to the user's.
    pub fn seen(&self, stored: &[usize]) -> Vec<usize> {
        let mut seen = stored.to_vec();
        self.order.iter().zip(stored).for_each(|(&axis, &value)| seen[axis] = value);
        seen
    }
}
