//! Projecting rescaled rows on the principal axes. Dense and sparse rows get the same bits.

use crate::linalg::{Padded, Sparse, squared_lengths};
use crate::matrix::{RowSlices, scale_to_one, sum_of_lanes};
use ndarray::Array2;

/// Its methods return the projected rows, and the squared length that the axes miss of each.
#[derive(Clone, Copy)]
pub struct Projection<'a> {
    pub(super) axes: &'a Padded,
    pub(super) keeps_directions: bool,
}

impl Projection<'_> {
    pub fn of_dense(self, rows: &Array2<f32>) -> (Array2<f32>, Vec<f32>) {
        self.finish(self.axes.multiply(rows), squared_lengths(rows))
    }

    pub fn of_sparse(self, rows: &Sparse<f32>) -> (Array2<f32>, Vec<f32>) {
        let before = rows.outer_iterator().map(|row| {
            let mut sums = [0.0; 16];
            row.iter().for_each(|(column, value)| sums[column % 16] += value * value);
            sum_of_lanes(sums)
        });
        self.finish(self.axes.multiply_sparse(rows).unpadded(), before.collect())
    }

    fn finish(self, mut rows: Array2<f32>, before: Vec<f32>) -> (Array2<f32>, Vec<f32>) {
        let lengths = before.into_iter().zip(squared_lengths(&rows));
        if self.keeps_directions {
            rows.each_mut().for_each(scale_to_one);
        }
        (rows, lengths.map(|(before, after)| (before - after).max(0.0)).collect())
    }
}
