//! Products of two tables of columns over all ranks' rows. Integers make them exact in any order.

use crate::comm::Comm;
use crate::linalg::Sparse;
use crate::matrix::RowSlices;
use crate::search::group_by_key;
use crate::shares::share;
use ndarray::ArrayRef2;

/// Collective. Counts the rows that have both left column i and right column j, for this rank's
/// share of the left columns.
pub fn cross_counts(
    comm: &Comm,
    (left, left_columns): (&ArrayRef2<u32>, usize),
    (right, right_columns): (&ArrayRef2<u32>, usize),
    copies: Option<&[f64]>,
) -> Sparse<u64> {
    let left = Side { column: left, steps: None, columns: left_columns };
    cross(comm, left, Side { column: right, steps: None, columns: right_columns }, copies)
}

/// A sparse matrix of whole numbers; without `steps`, of ones.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub column: &'a ArrayRef2<u32>,
    pub steps: Option<&'a ArrayRef2<u32>>,
    pub columns: usize,
}

/// Collective. This rank's share of the rows of leftᵀ · right.
pub(super) fn cross(comm: &Comm, left: Side, right: Side, copies: Option<&[f64]>) -> Sparse<u64> {
    // The product jumps between rows, so it takes as many at a time as stay in cache.
    const BLOCK: usize = 1 << 17;
    let rows = left.column.nrows();
    let block = |first: usize| cross_rows(left, right, copies, first..rows.min(first + BLOCK));
    sum_in_shares(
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
            let span = row * width..(row + 1) * width;
            let columns = right_columns[span.clone()].iter().copied();
            match right_steps {
                Some(steps) => {
                    builder.add(columns.zip(steps[span].iter().map(|&own| factor * u64::from(own))))
                }
                None => builder.add(columns.map(|column| (column, factor))),
            }
        }
        builder.end_row();
    }
    builder.finish()
}

/// Collective. This rank's share of the rows of the ranks' summed matrices.
fn sum_in_shares(comm: &Comm, own: Sparse<u64>) -> Sparse<u64> {
    if comm.size() == 1 {
        return own;
    }
    let ends = own.proper_indptr();
    let for_rank = |rank: usize| {
        let mut entries = Vec::new();
        let rows = share(own.rows(), rank, comm.size());
        for (at, row) in rows.enumerate().take_while(|_| rank != comm.rank()) {
            let entry = |entry: usize| {
                [(at as u64) << 32 | u64::from(own.indices()[entry]), own.data()[entry]]
            };
            entries.extend((ends[row]..ends[row + 1]).map(entry));
        }
        entries
    };
    let arrived = comm.exchange(&Vec::from_iter((0..comm.size()).map(for_rank)));
    let row_of = Vec::from_iter(arrived.iter().map(|entry| (entry[0] >> 32) as u32));
    let (rows, mut builder) = (comm.share(own.rows()), RowBuilder::new(own.cols()));
    let (order, groups) = group_by_key(&row_of, rows.len());
    for (row, group) in rows.zip(groups) {
        let local = (ends[row]..ends[row + 1]).map(|at| (own.indices()[at], own.data()[at]));
        builder.add(local);
        builder.add(
            order[group].iter().map(|&at| arrived[at as usize]).map(|[key, sum]| (key as u32, sum)),
        );
        builder.end_row();
    }
    builder.finish()
}

/// Builds a sparse matrix row by row, summing entries that meet.
struct RowBuilder {
    sums: Vec<u64>,
    /// A bit for each of the open row's columns, and one for each of those words that has any.
    touched: Vec<u64>,
    touched_words: Vec<u64>,
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<u64>,
}

impl RowBuilder {
    fn new(columns: usize) -> Self {
        Self {
            sums: vec![0; columns],
            touched: vec![0; columns.div_ceil(64)],
            touched_words: vec![0; columns.div_ceil(64 * 64)],
            starts: vec![0],
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    #[inline(always)]
    fn add(&mut self, entries: impl Iterator<Item = (u32, u64)>) {
        let (sums, touched, words) =
            (&mut self.sums[..], &mut self.touched[..], &mut self.touched_words[..]);
        for (column, value) in entries {
            let (column, word) = (column as usize, column as usize / 64);
            sums[column] += value;
            touched[word] |= 1 << (column % 64);
            words[word / 64] |= 1 << (word % 64);
        }
    }

    fn end_row(&mut self) {
        for at in 0..self.touched_words.len() {
            for word in take_bits(&mut self.touched_words, at) {
                for column in take_bits(&mut self.touched, word) {
                    if let sum @ 1.. = std::mem::take(&mut self.sums[column]) {
                        self.columns.push(column as u32);
                        self.values.push(sum);
                    }
                }
            }
        }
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

/// Clears one word of a set of bits, and returns the rising numbers of those that it had.
fn take_bits(words: &mut [u64], word: usize) -> impl Iterator<Item = usize> + use<> {
    let mut bits = std::mem::take(&mut words[word]);
    std::iter::from_fn(move || {
        let lowest = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(64 * word + lowest as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::{Stop, on_threads};
    use ndarray::Array2;

    #[test]
    fn counts_span_blocks_of_rows_and_ranks() {
        let table = |modulus: usize| {
            Array2::from_shape_fn((300_000, 2), |(row, at)| ((row * row + at) % modulus) as u32)
        };
        let (left, right) = (table(7), table(11));
        let mut expected = Array2::<u64>::zeros((7, 11));
        for (a, b) in left.each().zip(right.each()) {
            a.iter().for_each(|&a| b.iter().for_each(|&b| expected[[a as usize, b as usize]] += 1));
        }
        let count = |comm: &Comm| {
            let [left, right] = [&left, &right].map(|all| all.part(comm.share(all.nrows())));
            Ok(comm.join_sparse(cross_counts(comm, (&left, 7), (&right, 11), None)).to_dense())
        };
        for ranks in [1, 2, 9] {
            assert_eq!(on_threads(ranks, &Stop::default(), count).unwrap(), expected);
        }
    }
}
