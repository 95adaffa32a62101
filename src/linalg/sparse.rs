//! Leading eigenvectors of a sparse matrix, by Chebyshev-filtered subspace iteration.
//! Unlike single-vector Lanczos, a block method finds repeated eigenvalues.

use super::dense::{Eigenpairs, largest_eigenpairs};
use super::product::{Padded, Sparse};
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use bytemuck::Pod;
use ndarray::{Array2, s};
use pulp::{Arch, Simd, WithSimd};
use rand::RngExt;
use std::borrow::Cow;
use std::ops::Range;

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
const MAX_DEGREE: usize = 400;
const MAX_ROUNDS: usize = 30;
/// The next round is taken to gain this many times what the last two suggest.
const CAUTION: f64 = 4.0;
/// The block's rows are summed in this many fixed parts, which the ranks share out.
const ROW_PARTS: usize = 12;

/// Spare vectors push the unwanted part of the spectrum away from the wanted one.
pub fn block_width(count: usize) -> usize {
    (count + 4 + count / 6).next_multiple_of(16)
}

/// Ranks that solve one problem together, each with some of the block's columns. No result
/// depends on how many they are.
pub trait Team {
    fn size(&self) -> usize;
    /// Rank `rank`'s part of `0..total`, or without it this rank's.
    fn part(&self, total: usize, rank: Option<usize>) -> Range<usize>;
    /// Collective. Every rank's values, in rank order.
    fn join<T: Pod>(&self, own: &[T]) -> Vec<T>;
}

/// The most ranks that can share the search for `count` pairs.
pub fn largest_team(count: usize) -> usize {
    block_width(count) / 16
}

/// Collective. The block of `width` columns of which each rank has its `own`.
fn whole<'a>(team: &impl Team, own: &'a Padded, width: usize) -> Cow<'a, Padded> {
    if team.size() == 1 {
        return Cow::Borrowed(own);
    }
    let (rows, lines) = (own.view().nrows(), width / 16);
    let (joined, mut block) = (team.join(&own.lines), Padded::zeros(rows, width));
    for part in (0..team.size()).map(|rank| team.part(lines, Some(rank))) {
        let pieces = joined[rows * part.start..].chunks_exact(part.len());
        for (row, piece) in block.lines.chunks_exact_mut(lines).zip(pieces) {
            row[part.clone()].copy_from_slice(piece);
        }
    }
    Cow::Owned(block)
}

/// Collective. The `count` largest pairs of a symmetric matrix with its spectrum in [0, 1], and with
/// at least [`block_width`] rows.
/// It stops when another round would move the sum of `1 − λ` by less than the share `tolerance`.
pub fn largest_sparse_eigenpairs(
    team: &impl Team,
    matrix: &Sparse<f32>,
    count: usize,
    tolerance: f64,
    seed: Seed,
) -> Eigenpairs {
    let (size, width) = (matrix.rows(), block_width(count));
    let own = team.part(width / 16, None);
    let own = 16 * own.start..16 * own.end;
    let [mut block, mut spare] = [0; 2].map(|_| Padded::zeros(size, own.len()));
    let (mut rng, mut drawn) = (seed.rng(), vec![0.0; width]);
    for row in block.flat_mut().chunks_exact_mut(own.len()) {
        drawn.fill_with(|| rng.random::<f32>() - 0.5);
        row.copy_from_slice(&drawn[own.clone()]);
    }
    let (mut cutoff, mut last_energy, mut last_fall) = (0.8, f64::INFINITY, f64::INFINITY);
    for round in 1.. {
        filter(matrix, &mut block, &mut spare, cutoff);
        product(matrix, &block, &mut spare);
        let all = whole(team, &block, width);
        let Eigenpairs { mut values, vectors } =
            rayleigh_ritz(team, &all, &whole(team, &spare, width));
        let turn = vectors.slice(s![.., own.clone()]).mapv(|v| v as f32);
        Padded::new(&turn).multiply_into(&all.view(), &mut spare);
        std::mem::swap(&mut block, &mut spare);
        cutoff = values[width - 1].clamp(0.05, 1.0 - 1e-5);
        values.truncate(count);
        let energy = values.iter().map(|value| 1.0 - value).sum::<f64>();
        let fall = last_energy - energy;
        // The falls shrink by a steady factor, which foretells the next one.
        let shrink = if round > 2 { (CAUTION * fall / last_fall).clamp(0.0, 1.0) } else { 1.0 };
        if fall * shrink <= tolerance * energy + 1e-7 * count as f64 || round == MAX_ROUNDS {
            let vectors = whole(team, &block, width).view().slice(s![.., ..count]).mapv(f64::from);
            return Eigenpairs { values, vectors };
        }
        (last_energy, last_fall) = (energy, fall);
    }
    unreachable!("the last round returns")
}

/// Applies a Chebyshev polynomial that stays small on [0, cutoff] and grows fast above it.
fn filter(matrix: &Sparse<f32>, current: &mut Padded, other: &mut Padded, cutoff: f64) {
    let degree = (GAIN.acosh() / (2.0 / cutoff - 1.0).acosh()) as usize;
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
fn rayleigh_ritz(team: &impl Team, block: &Padded, image: &Padded) -> Eigenpairs {
    const TILE: usize = 256;
    let (block, image) = (block.view(), image.view());
    let (rows, width) = block.dim();
    let mut own = Vec::new();
    for part in team.part(ROW_PARTS, None) {
        let [mut projected, mut gram] = [0; 2].map(|_| Array2::zeros((width, width)));
        for first in (part * TILE..rows).step_by(ROW_PARTS * TILE) {
            let tile = s![first..rows.min(first + TILE), ..];
            let [block, image] = [block, image].map(|all| all.slice(tile).mapv(f64::from));
            ndarray::linalg::general_mat_mul(1.0, &block.t(), &image, 1.0, &mut projected);
            ndarray::linalg::general_mat_mul(1.0, &block.t(), &block, 1.0, &mut gram);
        }
        own.extend(projected.into_iter().chain(gram));
    }
    let parts = team.join(&own);
    // One rank solves, so that all go on from the same bits.
    let solve = |_| {
        let sums = matrix(parts.clone(), 2 * width * width).sum_axis(ndarray::Axis(0));
        let sums = matrix(sums.to_vec(), width);
        let (projected, mut gram) = (sums.part(0..width), sums.part(width..2 * width).to_owned());
        // Keeps the Gram matrix definite if the filter has made columns dependent.
        gram.diag_mut().mapv_inplace(|value| value * (1.0 + 1e-11) + 1e-30);
        let pairs = largest_eigenpairs((&projected + &projected.t()) / 2.0, gram, width);
        [pairs.vectors.flat(), &pairs.values].concat()
    };
    let mut vectors = team.join(&team.part(1, None).map(solve).next().unwrap_or_default());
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
            let solve =
                |comm: &Comm| Ok(largest_sparse_eigenpairs(comm, &matrix, 15, 1e-4, Seed(0)));
            on_threads(ranks, &Stop::default(), solve).unwrap()
        };
        let pairs = on(1);
        assert_eq!(pairs.vectors, on(2).vectors);
        for (index, value) in pairs.values.iter().enumerate() {
            let wave = ((index + 3) / 6) as f64;
            let exact = 0.5 + 0.5 * (std::f64::consts::TAU * wave / len as f64).cos();
            assert!((value - exact).abs() < 2e-6, "{index}: {value} against {exact}");
        }
        let error = pairs.vectors.t().dot(&pairs.vectors) - Array2::<f64>::eye(15);
        assert!(error.iter().all(|value| value.abs() < 1e-3));
    }
}
