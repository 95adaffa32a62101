//! The matrix B of the papers, with a fixed number of entries in each row, and its products.

use crate::comm::Comm;
use crate::linalg::Sparse;
use crate::matrix::RowSlices;
use crate::search::group_by_key;
use ndarray::{Array2, ArrayRef2};
use serde::{Serialize, de::DeserializeOwned};
use std::convert::identity;

/// This rank's rows of B.
#[derive(Clone)]
pub struct Bipartite {
    /// rows × entries
    pub column: Array2<u32>,
    /// rows × entries, each at most 1
    pub weight: Array2<f32>,
    pub columns: usize,
    /// How many equal rows each row stands for; without it, one.
    pub copies: Option<Vec<f64>>,
}

impl Bipartite {
    pub fn rows(&self) -> usize {
        self.column.nrows()
    }

    /// Collective. How many rows have each column as their first.
    pub fn nearest_rows(&self, comm: &Comm) -> Vec<usize> {
        let mut rows = vec![0; self.columns];
        self.column.each().for_each(|columns| rows[columns[0] as usize] += 1);
        comm.sum(&mut rows);
        rows
    }

    /// Collective. E = Bᵀ D⁻¹ B on the root, where D holds B's row sums.
    pub(super) fn affinity(&self, comm: &Comm) -> Option<Sparse<f64>> {
        let rows = self.copies.as_ref().map_or(self.rows(), |c| c.iter().sum::<f64>() as usize);
        // The finest fixed point whose products cannot overflow when summed over all rows.
        let unit = (1_u64 << ((62 - comm.total(rows).max(1).ilog2()) / 2)) as f32;
        let mut steps = Array2::zeros(self.weight.dim());
        for (steps, weights) in steps.each_mut().zip(self.weight.each()) {
            let scale = unit / weights.iter().sum::<f32>().sqrt();
            steps
                .iter_mut()
                .zip(weights)
                .for_each(|(step, weight)| *step = (weight * scale) as u32);
        }
        let side = Side { column: &self.column, steps: Some(&steps), columns: self.columns };
        let product = cross(comm, side, side, self.copies.as_deref())?;
        Some(product.map(|&sum| sum as f64 / f64::from(unit).powi(2)))
    }
}

/// Collective. Gives each (column, row's label) pair that occurs a column of its own.
/// Returns the pairs, in the new columns' order.
pub fn split_by_label(
    comm: &Comm,
    column: &mut Array2<u32>,
    columns: usize,
    labels: &[u32],
    k: usize,
) -> Vec<(u32, u32)> {
    let by_row = crate::matrix::matrix(labels.to_vec(), 1);
    let counts = cross_counts(comm, (column, columns), (&by_row, k), None, identity);
    for (row, &label) in column.each_mut().zip(labels) {
        row.iter_mut().for_each(|c| {
            *c = counts.nnz_index(*c as usize, label as usize).expect("counted").0 as u32
        });
    }
    counts.iter().map(|(_, pair)| pair).collect()
}

/// Collective. Counts the rows that have both left column i and right column j, and gives every
/// rank what the root's `digest` makes of the counts.
pub fn cross_counts<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    (left, left_columns): (&ArrayRef2<u32>, usize),
    (right, right_columns): (&ArrayRef2<u32>, usize),
    copies: Option<&[f64]>,
    digest: impl FnOnce(Sparse<u64>) -> T,
) -> T {
    let left = Side { column: left, steps: None, columns: left_columns };
    let counts =
        cross(comm, left, Side { column: right, steps: None, columns: right_columns }, copies);
    comm.on_root(|| digest(counts.expect("the root has the counts")))
}

/// A sparse matrix of whole numbers; without `steps`, of ones.
#[derive(Clone, Copy)]
struct Side<'a> {
    column: &'a ArrayRef2<u32>,
    steps: Option<&'a ArrayRef2<u32>>,
    columns: usize,
}

/// Leftᵀ · right over all ranks' rows, on the root. Integers make the sum exact in any order.
fn cross(comm: &Comm, left: Side, right: Side, copies: Option<&[f64]>) -> Option<Sparse<u64>> {
    // The product jumps between rows, so it takes as many at a time as stay in cache.
    const BLOCK: usize = 1 << 17;
    let rows = left.column.nrows();
    let block = |first: usize| cross_rows(left, right, copies, first..rows.min(first + BLOCK));
    sum_on_root(
        comm,
        (BLOCK..rows).step_by(BLOCK).fold(block(0), |sum, first| &sum + &block(first)),
    )
}

fn cross_rows(
    left: Side,
    right: Side,
    copies: Option<&[f64]>,
    rows: std::ops::Range<usize>,
) -> Sparse<u64> {
    let (entries, groups) = group_by_key(left.column.part(rows.clone()).flat(), left.columns);
    let (left_width, width) = (left.column.ncols(), right.column.ncols());
    let left_steps = left.steps.map(|steps| &steps.flat()[rows.start * left_width..]);
    let (right_steps, right_columns) = (right.steps.map(|steps| steps.flat()), right.column.flat());
    let mut builder = RowBuilder::new(right.columns);
    for group in groups {
        for &entry in &entries[group] {
            let row = rows.start + (entry / left_width as u32) as usize;
            let factor = u64::from(left_steps.map_or(1, |steps| steps[entry as usize]))
                * copies.map_or(1, |copies| copies[row] as u64);
            if factor == 0 {
                continue;
            }
            let span = row * width..(row + 1) * width;
            let columns = &right_columns[span.clone()];
            match right_steps {
                Some(steps) => {
                    builder.add(columns, steps[span].iter().map(|&own| factor * u64::from(own)))
                }
                None => builder.add(columns, std::iter::repeat(factor)),
            }
        }
        builder.end_row();
    }
    builder.finish()
}

/// Sums up a binary tree of ranks.
fn sum_on_root(comm: &Comm, mut sum: Sparse<u64>) -> Option<Sparse<u64>> {
    for level in 0..comm.size().next_power_of_two().ilog2() {
        let starts = comm.hand_up(level, &sum.proper_indptr());
        let (columns, values) =
            (comm.hand_up(level, sum.indices()), comm.hand_up(level, sum.data()));
        if !starts.is_empty() {
            sum = &sum + &Sparse::new(sum.shape(), starts, columns, values);
        }
    }
    comm.is_root().then_some(sum)
}

/// Builds a sparse matrix row by row, summing entries that meet.
struct RowBuilder {
    sums: Vec<u64>,
    /// The open row's columns are `touched[..open]`; one spare slot lets `add` skip a branch.
    touched: Vec<u32>,
    open: usize,
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<u64>,
}

impl RowBuilder {
    fn new(columns: usize) -> Self {
        let (sums, touched) = (vec![0; columns], vec![0; columns + 1]);
        Self { sums, touched, open: 0, starts: vec![0], columns: Vec::new(), values: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, columns: &[u32], values: impl Iterator<Item = u64>) {
        let (sums, touched, mut open) = (&mut self.sums[..], &mut self.touched[..], self.open);
        for (&column, value) in columns.iter().zip(values) {
            let sum = sums[column as usize];
            (sums[column as usize], touched[open]) = (sum + value, column);
            open += usize::from((sum == 0) & (value != 0));
        }
        self.open = open;
    }

    fn end_row(&mut self) {
        let touched = &mut self.touched[..std::mem::take(&mut self.open)];
        touched.sort_unstable();
        self.columns.extend_from_slice(touched);
        self.values.extend(touched.iter().map(|&c| std::mem::take(&mut self.sums[c as usize])));
        self.starts.push(self.columns.len());
    }

    fn finish(self) -> Sparse<u64> {
        Sparse::new(
            (self.starts.len() - 1, self.sums.len()),
            self.starts,
            self.columns,
            self.values,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_span_blocks_of_rows() {
        let table = |modulus: usize| {
            Array2::from_shape_fn((300_000, 2), |(row, at)| ((row * row + at) % modulus) as u32)
        };
        let (left, right) = (table(7), table(11));
        let mut expected = Array2::<u64>::zeros((7, 11));
        for (a, b) in left.each().zip(right.each()) {
            a.iter().for_each(|&a| b.iter().for_each(|&b| expected[[a as usize, b as usize]] += 1));
        }
        assert_eq!(
            cross_counts(&Comm::solo(), (&left, 7), (&right, 11), None, identity).to_dense(),
            expected
        );
    }
}
