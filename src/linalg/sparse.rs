//! Leading eigenvectors of a sparse matrix, by Chebyshev-filtered subspace iteration.
//! Unlike single-vector Lanczos, a block method finds repeated eigenvalues.

use super::bands::{Bands, Panel, panels_of, rows_of};
use super::dense::{Eigenpairs, largest_eigenpairs};
use super::edge::edge;
use super::product::{Line, Padded};
use super::team::{Split, Team};
use crate::matrix::{RowSlices, matrix};
use crate::rng::Seed;
use ndarray::{Array2, Axis, LinalgScalar, linalg::general_mat_mul, s};
use std::ops::Range;

/// How much one filter may favour the top eigenvector. More would drown the others in f32.
const GAIN: f64 = 2000.0;
/// The same for rough vectors. Each factor of two costs a tenth more products.
const ROUGH_GAIN: f64 = 500.0;
const MAX_DEGREE: usize = 400;
const MAX_ROUNDS: usize = 30;
/// The next round is taken to gain this many times what the last two suggest.
const CAUTION: f64 = 4.0;
/// Dense products take this many rows at a time.
const TILE: usize = 256;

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

/// Eigenvalues in falling order, and some rows of their vectors.
pub struct SharedPairs {
    pub values: Vec<f64>,
    /// They follow those of the rank before.
    pub rows: Range<usize>,
    pub vectors: Padded,
}

/// Collective. The `count` largest pairs of a symmetric matrix, of which each rank has its `own`
/// rows. It has its spectrum in [0, 1], and `size` rows, which is at least the block's width.
pub fn largest_sparse_eigenpairs(
    team: &impl Team,
    (own, size): (Bands, usize),
    count: usize,
    precision: Precision,
    seed: Seed,
) -> SharedPairs {
    let width = precision.block_width(count);
    let gain = if precision == Precision::Rough { ROUGH_GAIN } else { GAIN };
    let split = Split { team, rows: size, panels: width / 16 };
    let (matrix, rows) = (split.whole(own), split.rows(team.rank()));
    let first_cutoff = (team.rank() == 0).then(|| match precision {
        Precision::Within(_) => 0.8,
        Precision::Rough => edge(&matrix, size, 2 * count, seed.stage("edge")),
    });
    let random_line = |number: usize| {
        let bits = seed.index(number).0;
        Line(std::array::from_fn(|at| (bits >> (4 * at) & 15) as f32 / 16.0 - 15.0 / 32.0))
    };
    let random =
        |panel: usize| (0..size).map(|row| random_line(row * width + 16 * panel)).collect();
    let mut block: Vec<Panel> = split.own_panels().map(random).collect();
    let mut cutoff = team.join(first_cutoff.as_slice())[0];
    let (mut last_energy, mut last_fall) = (f64::INFINITY, f64::INFINITY);
    for round in 1.. {
        let image = block.iter_mut().map(|panel| filter(&matrix, panel, cutoff, gain)).collect();
        let (basis, image) = (split.by_rows(block), split.by_rows(image));
        let Eigenpairs { mut values, vectors } = match precision {
            Precision::Within(_) => rayleigh_ritz::<f64>(&split, &basis, image),
            Precision::Rough => rayleigh_ritz::<f32>(&split, &basis, image),
        };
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
        let turned = |columns: usize| {
            let turn = Padded::new(&vectors.slice(s![.., ..columns]).mapv(|value| value as f32));
            let mut lines = Vec::with_capacity(rows.len() * columns.div_ceil(16));
            for tile in tiles(0..rows.len()) {
                lines.extend_from_slice(turn.multiply_padded(&rows_of(&basis, tile)).lines());
            }
            Padded::from_lines(lines, columns)
        };
        if is_enough || round == MAX_ROUNDS {
            return SharedPairs { values, vectors: turned(count), rows };
        }
        (last_energy, last_fall) = (energy, fall);
        block = split.by_panels(panels_of(&turned(width)));
    }
    unreachable!("the last round returns")
}

fn tiles(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(TILE).map(move |first| first..rows.end.min(first + TILE))
}

/// Applies a Chebyshev polynomial that stays small on [0, cutoff] and grows to `gain` at 1. Returns
/// the matrix times the result.
fn filter(matrix: &Bands, current: &mut Panel, cutoff: f64, gain: f64) -> Panel {
    let cutoff = cutoff.clamp(0.05, 1.0 - 1e-5);
    let degree = (gain.acosh() / (2.0 / cutoff - 1.0).acosh()) as usize;
    let mut other = bytemuck::zeroed_vec(current.len());
    for step in 0..degree.clamp(1, MAX_DEGREE) {
        let twice = if step == 0 { 1.0 } else { 2.0 };
        matrix.step([(twice * 2.0 / cutoff) as f32, -twice as f32], current, &mut other);
        std::mem::swap(current, &mut other);
    }
    matrix.product(current, &mut other);
    other
}

/// Collective. The best approximations within the span of `basis`, as combinations of its columns.
/// It and its `image` hold this rank's rows, whose products are summed as `T`.
fn rayleigh_ritz<T: LinalgScalar + From<f32> + Into<f64>>(
    split: &Split<impl Team>,
    basis: &[Panel],
    image: Vec<Panel>,
) -> Eigenpairs {
    let (team, width, mut own) = (split.team, 16 * split.panels, Vec::new());
    for part in split.own_parts() {
        let [mut projected, mut gram] = [0; 2].map(|_| Array2::zeros((width, width)));
        for tile in tiles(part) {
            let [basis, image] =
                [basis, &image].map(|all| rows_of(all, tile.clone()).mapv_into_any(T::from));
            general_mat_mul(T::one(), &basis.t(), &image, T::one(), &mut projected);
            general_mat_mul(T::one(), &basis.t(), &basis, T::one(), &mut gram);
        }
        own.extend(projected.into_iter().chain(gram).map(T::into));
    }
    let parts = split.send(|rank| (rank == 0).then_some(&own[..]));
    // One rank solves, so that all go on from the same bits.
    let solve = || {
        let sums = matrix(matrix(parts, 2 * width * width).sum_axis(Axis(0)).to_vec(), width);
        let (projected, gram) = (sums.part(0..width), sums.part(width..2 * width));
        let lengths = gram.diag().mapv(|squared| squared.max(1e-30).sqrt());
        let unit = (&gram / &lengths).reversed_axes() / &lengths;
        let Eigenpairs { values, vectors } = largest_eigenpairs(unit, width);
        // A direction that the filter has all but wiped out is rounding, and gets a value near 0.
        let least = values[0] * if size_of::<T>() == 4 { 1e-6 } else { 1e-11 };
        let sizes = ndarray::aview1(&values).mapv(|value| value.max(least).sqrt());
        let whitening = vectors / sizes / lengths.insert_axis(Axis(1));
        let pairs = largest_eigenpairs(whitening.t().dot(&projected).dot(&whitening), width);
        Vec::from_iter(whitening.dot(&pairs.vectors).into_iter().chain(pairs.values))
    };
    let mut vectors = team.join(&(team.rank() == 0).then(solve).unwrap_or_default());
    Eigenpairs { values: vectors.split_off(width * width), vectors: matrix(vectors, width) }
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
                let rows = comm.share(rings * len);
                let own = Bands::new(&matrix.slice_outer(rows.clone()).to_owned(), rows.start);
                let (precision, whole) = (Precision::Within(1e-4), (own, rings * len));
                let pairs = largest_sparse_eigenpairs(comm, whole, 15, precision, Seed(0));
                Ok((pairs.values, comm.join_rows(pairs.vectors.unpadded())))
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
