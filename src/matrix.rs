//! Row-major matrices as plain slices, and the distance between two rows.

use ndarray::{ArrayRef2, ArrayView2, s};
use std::ops::Range;
use std::slice::{ChunksExact, ChunksExactMut};

/// Slice access to a standard-layout matrix: hot loops vectorise over slices, not over views.
pub trait RowSlices<T> {
    fn flat(&self) -> &[T];
    fn at(&self, row: usize) -> &[T];
    fn each(&self) -> ChunksExact<'_, T>;
    fn each_mut(&mut self) -> ChunksExactMut<'_, T>;
    fn part(&self, rows: Range<usize>) -> ArrayView2<'_, T>;
    /// A row-major copy of the given rows.
    fn pick(&self, rows: impl IntoIterator<Item = usize>) -> ndarray::Array2<T>;
}

impl<T: Copy> RowSlices<T> for ArrayRef2<T> {
    #[inline(always)]
    fn flat(&self) -> &[T] {
        self.as_slice().expect("matrices are row-major")
    }

    #[inline(always)]
    fn at(&self, row: usize) -> &[T] {
        self.row(row).to_slice().expect("matrices are row-major")
    }

    #[inline(always)]
    fn each(&self) -> ChunksExact<'_, T> {
        self.flat().chunks_exact(self.ncols().max(1))
    }

    #[inline(always)]
    fn each_mut(&mut self) -> ChunksExactMut<'_, T> {
        let width = self.ncols().max(1);
        self.as_slice_mut().expect("matrices are row-major").chunks_exact_mut(width)
    }

    fn part(&self, rows: Range<usize>) -> ArrayView2<'_, T> {
        self.slice(s![rows, ..])
    }

    fn pick(&self, rows: impl IntoIterator<Item = usize>) -> ndarray::Array2<T> {
        let rows = rows.into_iter();
        let mut values = Vec::with_capacity(rows.size_hint().0 * self.ncols());
        rows.for_each(|row| values.extend_from_slice(self.at(row)));
        matrix(values, self.ncols())
    }
}

/// Shapes row-major `values` into rows of `width`.
pub fn matrix<T>(values: Vec<T>, width: usize) -> ndarray::Array2<T> {
    ndarray::Array2::from_shape_vec((values.len() / width.max(1), width), values)
        .expect("whole rows")
}

/// The matrix whose columns are these equally long lists, of which there is at least one.
pub fn side_by_side<T: Copy>(columns: &[Vec<T>]) -> ndarray::Array2<T> {
    ndarray::Array2::from_shape_fn((columns[0].len(), columns.len()), |(row, at)| columns[at][row])
}

/// Squared Euclidean distance, summed in a fixed order that the compiler can vectorise.
#[inline(always)]
pub fn squared(a: &[f32], b: &[f32]) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(x, y)| (x - y) * (x - y)).sum();
    if a_chunks.is_empty() {
        return rest;
    }
    let mut lanes = [0.0; 16];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..16 {
            lanes[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]);
        }
    }
    rest + sum_of_lanes(lanes)
}

/// The squared length of a row, summed in fixed lanes: column c goes to lane c % 16.
#[inline(always)]
pub fn squared_length(row: &[f32]) -> f32 {
    let (mut sums, (whole, rest)) = ([0.0; 16], row.as_chunks::<16>());
    for values in whole {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * value);
    }
    sums.iter_mut().zip(rest).for_each(|(sum, value)| *sum += value * value);
    sum_of_lanes(sums)
}

/// Adds halves, so that no addition waits for more than three others.
#[inline(always)]
pub fn sum_of_lanes(lanes: [f32; 16]) -> f32 {
    let eight: [f32; 8] = std::array::from_fn(|at| lanes[at] + lanes[at + 8]);
    let four: [f32; 4] = std::array::from_fn(|at| eight[at] + eight[at + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

/// Gives a row the length 1, unless it is zero.
#[inline(always)]
pub fn scale_to_one(row: &mut [f32]) {
    let scale = squared_length(row).max(1e-30).sqrt().recip();
    row.iter_mut().for_each(|value| *value *= scale);
}

/// The index of the largest value; the first of equals.
pub fn arg_max<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> usize {
    let best = values.into_iter().enumerate().reduce(|a, b| if b.1 > a.1 { b } else { a });
    best.map_or(0, |(index, _)| index)
}

/// The lower median, which is always one of the values. Reorders them.
pub fn median<T: PartialOrd + Copy>(values: &mut [T]) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, |a, b| a.partial_cmp(b).expect("no NaN")).1)
}
