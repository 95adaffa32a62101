//! Principal axes by randomized subspace iteration (Halko, Martinsson and Tropp 2011),
//! whose cost is linear in the number of columns.

use crate::comm::{Comm, ExactSum, Spread};
use crate::linalg::{
    Padded, Sparse, largest_eigenpairs, orthonormalize, squared_lengths, vectorized,
};
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::Seed;
use crate::shares::block_share;
use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;

/// Rows are summed in these fixed blocks, and the blocks in fixed point, on any number of ranks.
const BLOCK: usize = 256;
const STEPS: f64 = (1_u64 << 28) as f64;
const POWER_ITERATIONS: usize = 2;
/// The rows that those take at least.
const ROUGH_ROWS: usize = 2048;
/// A row longer than this many median rows is shortened, so that it claims no axis alone.
const LONGEST: f32 = 8.0;

/// Sparse rows' variances fall slowly, which takes more iterations, but each costs little.
const SPARSE_ITERATIONS: usize = 4;
/// An axis with less than this share of the first one's variance is rounding, and is left at zero.
const LEAST_VARIANCE: f64 = 1e-6;

/// An axis keeps its length if this share of its variance lies between columns.
const ENOUGH_SHARED: f32 = 0.5;
/// Less than this much of that is as little as none. Where all axes lack it, they stay in proportion.
const LEAST_SHARED: f32 = 0.3;

/// How many vectors are iterated to find `count` axes.
fn with_spares(count: usize) -> usize {
    (count + 8).next_multiple_of(16)
}

/// [`principal_axes`] for sparse rows on one rank. It iterates on vectors over the rows, so that
/// only the last step holds anything as large as the axes.
pub fn sparse_principal_axes(mut rows: Sparse<f32>, count: usize, seed: Seed) -> Padded {
    let length = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>().sqrt();
    let mut lengths = Vec::from_iter(rows.outer_iterator().map(|row| length(row.data())));
    lengths.retain(|&length| length > 0.0);
    let longest = LONGEST * median(&mut lengths).unwrap_or(1.0);
    for mut row in rows.outer_iterator_mut() {
        let length = longest.max(length(row.data()));
        row.map_inplace(|value| value / length);
    }
    let (total, width) = (rows.rows(), with_spares(count).min(rows.rows()));
    let columns = rows.transpose_into().into_csr();
    // Centring the vectors has the effect of centring the rows, which would fill them.
    let centred = |vectors: Array2<f32>| &vectors - vectors.mean_axis(Axis(0)).expect("some rows");
    let gram_times = |vectors: &Array2<f32>| centred(gram_product(&columns, vectors));

    let mut rng = seed.rng();
    let mut image = gram_times(&centred(Array2::from_shape_simple_fn((total, width), || {
        rng.random::<f32>() - 0.5
    })));
    let mut basis = Array2::zeros((0, 0));
    for _ in 0..SPARSE_ITERATIONS {
        basis = centred(whitened(&image));
        image = gram_times(&basis);
    }
    let projected = basis.t().dot(&image);
    let turn = scaled_eigenvectors(projected.mapv(f64::from), count, LEAST_VARIANCE);
    // Each of its columns has the length 1 / √variance.
    let variances = turn.view().pow2().sum_axis(Axis(0)).mapv(f32::recip).to_vec();
    let mut axes = Padded::new(&turn.multiply(&basis)).multiply_sparse(&columns);
    damp_lone_columns(&mut axes, &columns, &variances);
    axes
}

/// Shortens each axis whose variance is mostly that of single columns, and not of columns that vary
/// together. It only sorts the rows by whether they have some common word.
fn damp_lone_columns(axes: &mut Padded, columns: &Sparse<f32>, variances: &[f32]) {
    let (mut axes, mut alone) = (axes.view_mut(), Array1::<f32>::zeros(variances.len()));
    for (weights, column) in axes.rows().into_iter().zip(columns.outer_iterator()) {
        let (sum, squares) =
            column.data().iter().fold((0.0, 0.0), |(sum, squares), v| (sum + v, squares + v * v));
        let variance = squares - sum * sum / columns.cols() as f32;
        alone.zip_mut_with(&weights, |alone, weight| *alone += weight * weight * variance);
    }
    let factors = alone.iter().zip(variances).map(|(alone, all)| {
        ((1.0 - alone / all.max(1e-30)) / ENOUGH_SHARED).clamp(LEAST_SHARED, 1.0).powi(2)
    });
    axes *= &Array1::from_iter(factors);
}

/// The first `count` eigenvectors of a nearly symmetric matrix, each over the root of its value.
/// Those with `least` of the first one's value, or less, are zero.
fn scaled_eigenvectors(matrix: Array2<f64>, count: usize, least: f64) -> Padded {
    let width = matrix.nrows();
    let pairs = largest_eigenpairs(matrix, count.min(width));
    let mut turn = Array2::zeros((width, count));
    for (axis, &value) in pairs.values.iter().enumerate() {
        if value > least * pairs.values[0].abs() {
            turn.column_mut(axis)
                .assign(&pairs.vectors.column(axis).mapv(|v| (v / value.sqrt()) as f32));
        }
    }
    Padded::new(&turn)
}

/// An orthonormal basis of many long vectors. Their Gram matrix gives it several times sooner than
/// QR would.
fn whitened(vectors: &Array2<f32>) -> Array2<f32> {
    let precise = vectors.mapv(f64::from);
    let least = LEAST_VARIANCE * LEAST_VARIANCE;
    scaled_eigenvectors(precise.t().dot(&precise), vectors.ncols(), least).multiply(vectors)
}

/// `columnsᵀ × columns × vectors`, a column at a time.
fn gram_product(columns: &Sparse<f32>, vectors: &Array2<f32>) -> Array2<f32> {
    /// The sums of this many vectors stay in registers.
    const PANEL: usize = 32;
    let mut product = Array2::zeros(vectors.dim());
    let panels = product.axis_chunks_iter_mut(Axis(1), PANEL);
    for (mut product, own) in panels.zip(vectors.axis_chunks_iter(Axis(1), PANEL)) {
        let [mut values, mut sums] = [0; 2].map(|_| Padded::zeros(own.nrows(), PANEL));
        values.view_mut().slice_mut(s![.., ..own.ncols()]).assign(&own);
        let (rows, out) =
            (values.flat().as_chunks::<PANEL>().0, sums.flat_mut().as_chunks_mut::<PANEL>().0);
        vectorized(
            #[inline(always)]
            || {
                let (ends, indices, data) =
                    (columns.proper_indptr(), columns.indices(), columns.data());
                for ends in ends.windows(2) {
                    let entries = || indices[ends[0]..ends[1]].iter().zip(&data[ends[0]..]);
                    let mut sum = [0.0; PANEL];
                    for (&row, factor) in entries() {
                        sum.iter_mut()
                            .zip(&rows[row as usize])
                            .for_each(|(sum, v)| *sum += factor * v);
                    }
                    for (&row, factor) in entries() {
                        out[row as usize]
                            .iter_mut()
                            .zip(sum)
                            .for_each(|(out, v)| *out += factor * v);
                    }
                }
            },
        );
        product.assign(&sums.view().slice(s![.., ..own.ncols()]));
    }
    product
}

/// Collective. The leading `count` axes, as columns × count, of rows centred near the origin.
pub fn principal_axes(comm: &Comm, rows: Spread<f32>, count: usize, seed: Seed) -> Array2<f32> {
    let (total, columns) = (rows.total, rows.width());
    let own = block_share(total, BLOCK, comm.rank(), comm.size());
    let mut local = rows.redeal(comm, own.clone());
    let lengths = Vec::from_iter(squared_lengths(&local).into_iter().map(f32::sqrt));
    let mut all = comm.all_gather(&lengths);
    all.retain(|&length| length > 0.0);
    let longest = LONGEST * median(&mut all).unwrap_or(1.0);
    for (mut row, length) in local.rows_mut().into_iter().zip(lengths) {
        row /= longest.max(length);
    }
    let sum = |local: &Array2<f32>,
               width,
               one_in: usize,
               term: &dyn Fn(ndarray::ArrayView2<f32>) -> Array2<f32>| {
        let mut sums = vec![ExactSum::ZERO; columns * width];
        let blocks = local.axis_chunks_iter(Axis(0), BLOCK).zip(own.start / BLOCK..);
        for (block, _) in blocks.filter(|(_, number)| number % one_in == 0) {
            let term = term(block);
            vectorized(
                #[inline(always)]
                || {
                    for (sum, &value) in sums.iter_mut().zip(term.flat()) {
                        sum.add((f64::from(value) * STEPS).trunc());
                    }
                },
            );
        }
        comm.sum(&mut sums);
        matrix(sums, width).mapv(|sum| (sum.steps() / STEPS / total as f64) as f32)
    };
    let mean: Array1<f32> =
        sum(&local, 1, 1, &|block| block.sum_axis(Axis(0)).insert_axis(Axis(1)))
            .remove_axis(Axis(1));
    local -= &mean;

    let width = with_spares(count).min(columns);
    let covariance_times = |basis: &Array2<f32>, one_in: usize| {
        let basis = Padded::new(basis);
        sum(&local, width, one_in, &|block| {
            Padded::new(&basis.multiply(&block)).multiply_transposed(&block)
        })
    };
    let mut rng = seed.rng();
    let scale = (columns as f32).sqrt().recip();
    let mut basis =
        Array2::from_shape_simple_fn((columns, width), || (rng.random::<f32>() - 0.5) * scale);
    let from_root = |make: &dyn Fn() -> Array2<f32>| {
        comm.join_rows(if comm.is_root() { make() } else { Array2::zeros((0, width)) })
    };
    // The first steps are rough anyway, and take only some of the blocks.
    for _ in 0..POWER_ITERATIONS {
        let image = covariance_times(&basis, (total / ROUGH_ROWS).max(1));
        basis = from_root(&|| whitened(&image));
    }
    let image = covariance_times(&basis, 1);
    let basis = from_root(&|| orthonormalize(image.clone()));
    let image = covariance_times(&basis, 1);
    comm.on_root(|| {
        let pairs = largest_eigenpairs(basis.t().dot(&image).mapv(f64::from), count);
        Padded::new(&pairs.vectors.mapv(|value| value as f32)).multiply(&basis)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;
    use ndarray_linalg::SVD;

    #[test]
    fn axes_match_a_dense_svd_despite_a_wild_row() {
        let clean =
            normal_rows(900, 4, 1).dot(&normal_rows(4, 120, 2)) + normal_rows(900, 120, 3) * 0.3;
        let exact =
            (&clean - &clean.mean_axis(Axis(0)).unwrap()).svd(false, true).unwrap().2.unwrap();
        let mut rows = clean;
        rows[[5, 7]] = 1e12;
        let sparse = sparse_principal_axes(crate::linalg::entries_of(&rows), 4, Seed(0)).unpadded();
        let dense = principal_axes(&Comm::solo(), Spread::new(&Comm::solo(), rows), 4, Seed(0));
        for (axes, axis) in (0..4).flat_map(|axis| [(&dense, axis), (&sparse, axis)]) {
            let kept = exact.row(axis).dot(axes).mapv(|value| value * value).sum();
            assert!((0.99..1.001).contains(&kept), "axis {axis} keeps {kept}");
        }
    }
}
