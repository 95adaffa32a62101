//! Products of rows with a narrow matrix. Each sum runs in a fixed order, so a row's result
//! does not depend on its neighbours in the tile, as it would with BLAS.

use crate::matrix::{RowSlices, squared_length};
use ndarray::{Array2, ArrayRef2};
use pulp::{Arch, Simd, WithSimd};

pub type Sparse<T> = sprs::CsMatI<T, u32, usize>;

/// The values of `rows` that are not zero, NaN included.
pub fn entries_of<T: Copy + Default + PartialEq>(rows: &ArrayRef2<T>) -> Sparse<T> {
    let count = rows.flat().iter().filter(|&&value| value != T::default()).count();
    // A spare place lets the loop do without a branch.
    let (mut columns, mut values) = (vec![0; count + 1], vec![T::default(); count + 1]);
    let (mut ends, mut end) = (vec![0], 0);
    for row in rows.each() {
        for (column, &value) in (0..).zip(row) {
            (columns[end], values[end]) = (column, value);
            end += usize::from(value != T::default());
        }
        ends.push(end);
    }
    columns.truncate(count);
    values.truncate(count);
    Sparse::new(rows.dim(), ends, columns, values)
}

/// The matrix with these rows of `(column, value)` entries, which are few or nearly in order. Those
/// that meet are summed, in order.
pub fn sum_rows<T: Copy + std::ops::AddAssign>(
    rows: impl Iterator<Item = impl IntoIterator<Item = (u32, T)>>,
    columns: usize,
) -> Sparse<T> {
    let (mut ends, mut indices, mut values) = (vec![0], Vec::new(), Vec::<T>::new());
    for row in rows {
        let start = indices.len();
        row.into_iter().for_each(|(column, value)| {
            let later = indices[start..].iter().rev().take_while(|&&other| other > column).count();
            let at = indices.len() - later;
            if at > start && indices[at - 1] == column {
                values[at - 1] += value;
            } else {
                indices.insert(at, column);
                values.insert(at, value);
            }
        });
        ends.push(indices.len());
    }
    Sparse::new((ends.len() - 1, columns), ends, indices, values)
}

/// Runs `work` compiled for this CPU's widest vectors. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

pub fn squared_lengths(rows: &ArrayRef2<f32>) -> Vec<f32> {
    let mut lengths = vec![0.0; rows.nrows()];
    vectorized(
        #[inline(always)]
        || {
            for (length, row) in lengths.iter_mut().zip(rows.each()) {
                *length = squared_length(row);
            }
        },
    );
    lengths
}

/// One cache line: a whole number of vectors on any CPU.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; 16]);

/// A matrix whose rows are aligned and padded with zeros to whole cache lines.
#[derive(Debug, Clone)]
pub struct Padded {
    lines: Vec<Line>,
    lines_per_row: usize,
    columns: usize,
}

impl Padded {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::from_lines(bytemuck::zeroed_vec(rows * columns.div_ceil(16)), columns)
    }

    pub fn from_lines(lines: Vec<Line>, columns: usize) -> Self {
        Self { lines, lines_per_row: columns.div_ceil(16), columns }
    }

    pub fn new(values: &ArrayRef2<f32>) -> Self {
        let mut padded = Self::zeros(values.nrows(), values.ncols());
        if !values.is_empty() {
            padded.view_mut().assign(values);
        }
        padded
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn into_lines(self) -> Vec<Line> {
        self.lines
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Line] {
        &self.lines[row * self.lines_per_row..][..self.lines_per_row]
    }

    /// All values, the padding included.
    pub fn flat(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }

    pub fn flat_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    pub fn rows(&self) -> usize {
        self.lines.len() / self.lines_per_row.max(1)
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    fn shape(&self) -> ndarray::StrideShape<ndarray::Ix2> {
        use ndarray::ShapeBuilder;
        let rows = self.rows();
        // With no rows, ndarray takes no step along them either.
        (rows, self.columns).strides((16 * self.lines_per_row, rows.min(1)))
    }

    pub fn view(&self) -> ndarray::ArrayView2<'_, f32> {
        ndarray::ArrayView2::from_shape(self.shape(), self.flat()).expect("whole rows")
    }

    pub fn view_mut(&mut self) -> ndarray::ArrayViewMut2<'_, f32> {
        ndarray::ArrayViewMut2::from_shape(self.shape(), self.flat_mut()).expect("whole rows")
    }

    /// `rows × self`.
    pub fn multiply(&self, rows: &ArrayRef2<f32>) -> Array2<f32> {
        self.multiply_padded(rows).unpadded()
    }

    pub(super) fn multiply_padded(&self, rows: &ArrayRef2<f32>) -> Self {
        let mut product = Self::zeros(rows.nrows(), self.columns);
        Arch::new().dispatch(Multiply { left: rows, right: self, product: &mut product });
        product
    }

    /// `rows × self`, with the bits that [`Self::multiply`] gives for the same rows made dense.
    pub fn multiply_sparse(&self, rows: &Sparse<f32>) -> Self {
        let mut product = Self::zeros(rows.rows(), self.columns);
        Arch::new().dispatch(MultiplySparse { left: rows, right: self, product: &mut product });
        product
    }

    pub fn unpadded(&self) -> Array2<f32> {
        let mut values = Vec::with_capacity(self.lines.len() / self.lines_per_row * self.columns);
        let padded_rows = self.flat().chunks_exact(16 * self.lines_per_row);
        padded_rows.for_each(|row| values.extend_from_slice(&row[..self.columns]));
        crate::matrix::matrix(values, self.columns)
    }

    /// `rowsᵀ × self`, on BLAS: its last bits depend on the shapes.
    pub fn multiply_transposed(&self, rows: &ArrayRef2<f32>) -> Array2<f32> {
        let mut product = Array2::zeros((rows.ncols(), self.columns));
        ndarray::linalg::general_mat_mul(1.0, &rows.t(), &self.view(), 0.0, &mut product);
        product
    }
}

struct MultiplySparse<'a> {
    left: &'a Sparse<f32>,
    right: &'a Padded,
    product: &'a mut Padded,
}

impl WithSimd for MultiplySparse<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let right = S::as_simd_f32s(self.right.flat()).0;
        let width = 16 * self.right.lines_per_row / S::F32_LANES;
        let product = S::as_mut_simd_f32s(self.product.flat_mut()).0;
        for (sums, row) in product.chunks_exact_mut(width).zip(self.left.outer_iterator()) {
            for (column, &factor) in row.iter() {
                for (sum, &vector) in sums.iter_mut().zip(&right[column * width..]) {
                    *sum = simd.mul_add_e_f32s(simd.splat_f32s(factor), vector, *sum);
                }
            }
        }
    }
}

struct Multiply<'a> {
    left: &'a ArrayRef2<f32>,
    right: &'a Padded,
    product: &'a mut Padded,
}

/// Rows of the left matrix that share each load of the right one.
const ROWS: usize = 6;

impl WithSimd for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let right = S::as_simd_f32s(self.right.flat()).0;
        let width = 16 * self.right.lines_per_row / S::F32_LANES;
        let product = S::as_mut_simd_f32s(self.product.flat_mut()).0;
        for (tile, product) in product.chunks_mut(ROWS * width).enumerate() {
            let last = self.left.nrows() - 1;
            let left = std::array::from_fn(|row| self.left.at((tile * ROWS + row).min(last)));
            let mut first = 0;
            while first < width {
                first += match width - first {
                    1 => panel::<S, 1>(simd, left, right, product, width, first),
                    3 | 5.. if S::REGISTER_COUNT > 16 => {
                        panel::<S, 3>(simd, left, right, product, width, first)
                    }
                    _ => panel::<S, 2>(simd, left, right, product, width, first),
                };
            }
        }
    }
}

/// Fills `N` vectors of each product row, from vector `first` on. Returns `N`.
#[inline(always)]
fn panel<S: Simd, const N: usize>(
    simd: S,
    left: [&[f32]; ROWS],
    right: &[S::f32s],
    product: &mut [S::f32s],
    width: usize,
    first: usize,
) -> usize {
    let mut sums = [[simd.splat_f32s(0.0); N]; ROWS];
    let (inner, mut left) = (left[0].len(), left);
    left.iter_mut().for_each(|row| *row = &row[..inner]);
    for (column, right) in (0..inner).zip(right.chunks_exact(width)) {
        let right = &right[first..first + N];
        for (sums, row) in sums.iter_mut().zip(left) {
            let factor = row[column];
            for (sum, &vector) in sums.iter_mut().zip(right) {
                *sum = simd.mul_add_e_f32s(simd.splat_f32s(factor), vector, *sum);
            }
        }
    }
    for (row, sums) in product.chunks_exact_mut(width).zip(sums) {
        row[first..first + N].copy_from_slice(&sums);
    }
    N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    #[test]
    fn products_match_f64_and_ignore_the_tile() {
        for (rows, inner, columns) in [(1, 1, 1), (7, 33, 48), (10, 100, 50), (5, 9, 81)] {
            let (left, right) = (normal_rows(rows, inner, 1), normal_rows(inner, columns, 2));
            let product = Padded::new(&right).multiply(&left);
            let exact = left.mapv(f64::from).dot(&right.mapv(f64::from));
            assert!((product.mapv(f64::from) - exact).iter().all(|error| error.abs() < 1e-4));
            let alone = Padded::new(&right).multiply(&left.part(rows - 1..rows));
            assert_eq!(alone.at(0), product.at(rows - 1));
            let holed = left.mapv(|value| value.max(0.0));
            let (right, sparse) = (Padded::new(&right), entries_of(&holed));
            assert_eq!(right.multiply_sparse(&sparse).unpadded(), right.multiply(&holed));
        }
    }
}
