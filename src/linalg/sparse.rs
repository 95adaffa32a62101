//! Leading eigenvectors of a sparse matrix, by Chebyshev-filtered subspace iteration.
//! Unlike single-vector Lanczos, a block method finds repeated eigenvalues.

use super::dense::{Eigenpairs, largest_eigenpairs};
use super::edge::edge;
use super::product::{Padded, Sparse};
use super::team::{Split, Team};
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use ndarray::{Array2, s};
use pulp::{Arch, Simd, WithSimd};

/// The matrix with these rows of `(column, value)` entries. Those that meet are summed, in order.
pub fn sum_rows<T: Copy + std::iter::Sum>(
    rows: impl Iterator<Item = impl IntoIterator<Item = (u32, T)>>,
    columns: usize,
) -> Sparse<T> {
    let (mut starts, mut indices, mut values, mut entries) =
        (vec![0], Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        entries.clear();
        entries.extend(row);
        entries.sort_by_key(|entry| entry.0);
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            indices.push(same[0].0);
            values.push(same.iter().map(|entry| entry.1).sum());
        }
        starts.push(indices.len());
    }
    Sparse::new((starts.len() - 1, columns), starts, indices, values)
}

/// How much one filter may favour the top eigenvector. More would drown the others in f32.
const GAIN: f64 = 2000.0;
/// The same for rough vectors. Each factor of two costs a tenth more products.
const ROUGH_GAIN: f64 = 500.0;
const MAX_DEGREE: usize = 400;
const MAX_ROUNDS: usize = 30;
/// The next round is taken to gain this many times what the last two suggest.
const CAUTION: f64 = 4.0;

/// How far the eigenvectors are worked out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Precision {
    /// Until another round would move the sum of `1 − λ` by less than this share.
    Within(f64),
    /// One round, with a filter that is placed by an estimate.
    Rough,
}

impl Precision {
    /// Spare vectors push the unwanted part of the spectrum away from the wanted one.
    pub fn block_width(self, count: usize) -> usize {
        let spare = if self == Self::Rough { 0 } else { 4 + count / 6 };
        (count + spare).next_multiple_of(16)
    }
}

/// Collective. The `count` largest values of the root's symmetric `matrix`, and their vectors as
/// columns. It has its spectrum in [0, 1], and `size` rows, which is at least the block's width.
pub fn largest_sparse_eigenpairs(
    team: &impl Team,
    (matrix, size): (Option<Sparse<f32>>, usize),
    count: usize,
    precision: Precision,
    seed: Seed,
) -> (Vec<f64>, Array2<f32>) {
    let width = precision.block_width(count);
    let gain = if precision == Precision::Rough { ROUGH_GAIN } else { GAIN };
    let split = Split { team, rows: size, width };
    let first_cutoff = matrix.as_ref().map(|matrix| match precision {
        Precision::Within(_) => 0.8,
        Precision::Rough => edge(matrix, 2 * count, seed.stage("edge")),
    });
    let (mut cutoff, matrix) = (team.join(first_cutoff.as_slice())[0], split.deal(matrix));
    let own = split.columns(team.rank());
    let [mut block, mut spare] = [0; 2].map(|_| Padded::zeros(size, own.len()));
    for (row, lines) in block.lines.chunks_exact_mut(own.len().div_ceil(16).max(1)).enumerate() {
        for (line, first) in lines.iter_mut().zip(own.clone().step_by(16)) {
            let bits = seed.index(row * width + first).0;
            line.0 = std::array::from_fn(|at| (bits >> (4 * at) & 15) as f32 / 16.0 - 15.0 / 32.0);
        }
    }
    let (mut last_energy, mut last_fall) = (f64::INFINITY, f64::INFINITY);
    for round in 1.. {
        if let Some(matrix) = &matrix {
            filter(matrix, &mut block, &mut spare, cutoff.clamp(0.05, 1.0 - 1e-5), gain);
            product(matrix, &block, &mut spare);
        }
        let (rows, mut image) = (split.by_rows(block), split.by_rows(spare));
        let Eigenpairs { mut values, vectors } = rayleigh_ritz(&split, &rows, &image);
        Padded::new(&vectors.mapv(|value| value as f32)).multiply_into(&rows.view(), &mut image);
        cutoff = values[width - 1];
        values.truncate(count);
        let energy = values.iter().map(|value| 1.0 - value).sum::<f64>();
        let fall = last_energy - energy;
        // The falls shrink by a steady factor, which foretells the next one.
        let shrink = if round > 2 { (CAUTION * fall / last_fall).clamp(0.0, 1.0) } else { 1.0 };
        let is_enough = match precision {
            Precision::Within(share) => fall * shrink <= share * energy + 1e-7 * count as f64,
            Precision::Rough => true,
        };
        if is_enough || round == MAX_ROUNDS {
            let own = Vec::from_iter(image.flat().chunks_exact(width).map(|row| &row[..count]));
            return (values, crate::matrix::matrix(team.join(&own.concat()), count));
        }
        (last_energy, last_fall) = (energy, fall);
        (block, spare) = (split.by_columns(image), rows.resized(size, own.len()));
    }
    unreachable!("the last round returns")
}

/// Applies a Chebyshev polynomial that stays small on [0, cutoff] and grows to `gain` at 1.
fn filter(matrix: &Sparse<f32>, current: &mut Padded, other: &mut Padded, cutoff: f64, gain: f64) {
    let degree = (gain.acosh() / (2.0 / cutoff - 1.0).acosh()) as usize;
    other.flat_mut().fill(0.0);
    for step in 0..degree.clamp(1, MAX_DEGREE) {
        let twice = if step == 0 { 1.0 } else { 2.0 };
        let (scale, shift) = ((twice * 2.0 / cutoff) as f32, -twice as f32);
        Arch::new().dispatch(Step { matrix, scale, shift, current, other });
        std::mem::swap(current, other);
    }
}

pub fn product(matrix: &Sparse<f32>, current: &Padded, image: &mut Padded) {
    image.flat_mut().fill(0.0);
    Arch::new().dispatch(Step { matrix, scale: 1.0, shift: 0.0, current, other: image });
}

/// Collective. The best approximations within the block's span, as combinations of its columns.
/// `block` and `image` hold this rank's rows.
fn rayleigh_ritz(split: &Split<impl Team>, block: &Padded, image: &Padded) -> Eigenpairs {
    const TILE: usize = 256;
    let (&Split { team, width, .. }, block, image) = (split, block.view(), image.view());
    let mut own = Vec::new();
    for part in split.own_parts() {
        let [mut projected, mut gram] = [0; 2].map(|_| Array2::zeros((width, width)));
        for first in part.clone().step_by(TILE) {
            let tile = s![first..part.end.min(first + TILE), ..];
            let [block, image] = [block, image].map(|all| all.slice(tile).mapv(f64::from));
            ndarray::linalg::general_mat_mul(1.0, &block.t(), &image, 1.0, &mut projected);
            ndarray::linalg::general_mat_mul(1.0, &block.t(), &block, 1.0, &mut gram);
        }
        own.extend(projected.into_iter().chain(gram));
    }
    let parts = team.join(&own);
    // One rank solves, so that all go on from the same bits.
    let solve = || {
        let sums = matrix(parts, 2 * width * width).sum_axis(ndarray::Axis(0));
        let sums = matrix(sums.to_vec(), width);
        let (projected, mut gram) = (sums.part(0..width), sums.part(width..2 * width).to_owned());
        // Keeps the Gram matrix definite if the filter has made columns dependent.
        gram.diag_mut().mapv_inplace(|value| value * (1.0 + 1e-11) + 1e-30);
        let pairs = largest_eigenpairs((&projected + &projected.t()) / 2.0, gram, width);
        [pairs.vectors.flat(), &pairs.values].concat()
    };
    let mut vectors = team.join(&(team.rank() == 0).then(solve).unwrap_or_default());
    Eigenpairs { values: vectors.split_off(width * width), vectors: matrix(vectors, width) }
}

/// `other ← scale · matrix · current + shift · current − other`.
struct Step<'a> {
    matrix: &'a Sparse<f32>,
    scale: f32,
    shift: f32,
    current: &'a Padded,
    other: &'a mut Padded,
}

impl WithSimd for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let width = 16 * self.current.lines_per_row / S::F32_LANES;
        let mut first = 0;
        while first < width {
            first += match width - first {
                1 => self.panel::<S, 1>(simd, width, first),
                2 => self.panel::<S, 2>(simd, width, first),
                3 => self.panel::<S, 3>(simd, width, first),
                4..8 => self.panel::<S, 4>(simd, width, first),
                _ => self.panel::<S, 8>(simd, width, first),
            };
        }
    }
}

impl Step<'_> {
    /// Updates `N` vectors of each row, from vector `first` on. Returns `N`.
    #[inline(always)]
    fn panel<S: Simd, const N: usize>(&mut self, simd: S, width: usize, first: usize) -> usize {
        let current = S::as_simd_f32s(self.current.flat()).0;
        let other = S::as_mut_simd_f32s(self.other.flat_mut()).0;
        let (scale, shift) = (simd.splat_f32s(self.scale), simd.splat_f32s(self.shift));
        let (starts, columns, values) =
            (self.matrix.proper_indptr(), self.matrix.indices(), self.matrix.data());
        for (row, ends) in starts.windows(2).enumerate() {
            let mut sums = [simd.splat_f32s(0.0); N];
            for (&column, &value) in columns[ends[0]..ends[1]].iter().zip(&values[ends[0]..ends[1]])
            {
                let at = column as usize * width + first;
                for (sum, &vector) in sums.iter_mut().zip(&current[at..at + N]) {
                    *sum = simd.mul_add_e_f32s(simd.splat_f32s(value), vector, *sum);
                }
            }
            let at = row * width + first;
            for ((other, &own), sum) in other[at..at + N].iter_mut().zip(&current[at..]).zip(sums) {
                *other = simd
                    .sub_f32s(simd.mul_add_e_f32s(scale, sum, simd.mul_f32s(shift, own)), *other);
            }
        }
        N
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::{Comm, Stop, on_threads};

    /// Lazy walks on equal rings have known eigenvalues, each repeated many times.
    #[test]
    fn finds_the_repeated_eigenvalues_of_three_rings() {
        let (rings, len) = (3, 200);
        let mut entries = sprs::TriMatI::<f32, u32>::new((rings * len, rings * len));
        for node in 0..rings * len {
            let next = node / len * len + (node + 1) % len;
            entries.add_triplet(node, node, 0.5);
            entries.add_triplet(node, next, 0.25);
            entries.add_triplet(next, node, 0.25);
        }
        let matrix = entries.to_csr();
        let on = |ranks| {
            let solve = |comm: &Comm| {
                let own = (comm.is_root().then(|| matrix.clone()), rings * len);
                Ok(largest_sparse_eigenpairs(comm, own, 15, Precision::Within(1e-4), Seed(0)))
            };
            on_threads(ranks, &Stop::default(), solve).unwrap()
        };
        let (values, vectors) = on(1);
        [2, 5, 30].into_iter().for_each(|ranks| assert_eq!(vectors, on(ranks).1));
        for (index, value) in values.iter().enumerate() {
            let wave = ((index + 3) / 6) as f64;
            let exact = 0.5 + 0.5 * (std::f64::consts::TAU * wave / len as f64).cos();
            assert!((value - exact).abs() < 2e-6, "{index}: {value} against {exact}");
        }
        let error = vectors.t().dot(&vectors) - Array2::<f32>::eye(15);
        assert!(error.iter().all(|value| value.abs() < 1e-3));
    }
}
