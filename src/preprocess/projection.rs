//! Projecting rescaled rows on the principal axes. Dense and sparse rows get the same bits.

use crate::linalg::{Padded, Sparse, vectorized};
use crate::matrix::RowSlices;
use ndarray::Array2;

/// A row's squares are summed in these fixed lanes.
const LANES: usize = 16;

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
            let mut sums = [0.0; LANES];
            row.iter().for_each(|(column, value)| sums[column % LANES] += value * value);
            sums.iter().sum()
        });
        self.finish(self.axes.multiply_sparse(rows).unpadded(), before.collect())
    }

    fn finish(self, mut rows: Array2<f32>, before: Vec<f32>) -> (Array2<f32>, Vec<f32>) {
        let after = squared_lengths(&rows);
        if self.keeps_directions {
            for (row, squared) in rows.each_mut().zip(&after) {
                let scale = squared.max(1e-30).sqrt().recip();
                row.iter_mut().for_each(|value| *value *= scale);
            }
        }
        (
            rows,
            before
                .into_iter()
                .zip(after)
                .map(|(before, after)| (before - after).max(0.0))
                .collect(),
        )
    }
}

fn squared_lengths(rows: &Array2<f32>) -> Vec<f32> {
    let mut lengths = vec![0.0; rows.nrows()];
    vectorized(
        #[inline(always)]
        || {
            for (length, row) in lengths.iter_mut().zip(rows.each()) {
                let (mut sums, (whole, rest)) = ([0.0; LANES], row.as_chunks::<LANES>());
                for values in whole {
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * value);
                }
                sums.iter_mut().zip(rest).for_each(|(sum, value)| *sum += value * value);
                *length = sums.iter().sum();
            }
        },
    );
    lengths
}
