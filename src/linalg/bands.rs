//! A sparse matrix laid out for products with a panel: sixteen vectors side by side. Taking one
//! panel at a time keeps the work in cache.

use super::product::{Line, Padded, Sparse};
use bytemuck::{Pod, Zeroable};
use ndarray::Array2;
use pulp::{Arch, Simd, WithSimd};
use std::array::from_fn;
use std::ops::Range;

/// The rows that are summed together. One alone would wait for each addition.
const ROWS: usize = 4;
/// A band takes rows of like length from among this many. More would lie farther apart in memory.
const WINDOW: usize = 128;

/// A line for each row.
pub type Panel = Vec<Line>;

/// The columns of `values`, sixteen at a time.
pub fn panels_of(values: &Padded) -> Vec<Panel> {
    let panel = |at: usize| (0..values.rows()).map(|row| values.row(row)[at]).collect();
    (0..values.columns().div_ceil(16)).map(panel).collect()
}

/// These rows of the `panels`, side by side.
pub fn rows_of(panels: &[Panel], rows: Range<usize>) -> Array2<f32> {
    let mut values = Vec::with_capacity(16 * rows.len() * panels.len());
    rows.for_each(|row| panels.iter().for_each(|panel| values.extend(panel[row].0)));
    crate::matrix::matrix(values, 16 * panels.len())
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    rows: [u32; ROWS],
    length: u32,
}

/// One entry of each row in a band.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entries {
    columns: [u32; ROWS],
    values: [f32; ROWS],
}

/// Some rows of a square matrix. Two sets join by joining their fields.
#[derive(Default)]
pub struct Bands {
    pub(super) bands: Vec<Band>,
    pub(super) entries: Vec<Entries>,
}

impl Bands {
    /// From the matrix's rows `first..`.
    pub fn new(own: &Sparse<f32>, first: usize) -> Self {
        let (ends, columns, values) = (own.proper_indptr(), own.indices(), own.data());
        let (length, mut all) = (|row: &usize| ends[row + 1] - ends[*row], Self::default());
        all.entries.reserve(own.nnz() / (ROWS - 1));
        for window in Vec::from_iter(0..own.rows()).chunks_mut(WINDOW) {
            window.sort_unstable_by_key(length);
            for rows in window.chunks(ROWS) {
                let rows: [usize; ROWS] = from_fn(|at| rows[at.min(rows.len() - 1)]);
                let (numbers, start) = (rows.map(|row| (first + row) as u32), all.entries.len());
                let longest = length(&rows[ROWS - 1]);
                all.bands.push(Band { rows: numbers, length: longest as u32 });
                all.entries.resize(start + longest, Entries { columns: numbers, values: [0.0; _] });
                for (slot, row) in rows.into_iter().enumerate() {
                    for (entries, at) in
                        all.entries[start..].iter_mut().zip(ends[row]..ends[row + 1])
                    {
                        (entries.columns[slot], entries.values[slot]) = (columns[at], values[at]);
                    }
                }
            }
        }
        all
    }

    #[inline(always)]
    fn each(&self) -> impl Iterator<Item = ([u32; ROWS], &[Entries])> {
        let mut rest = &self.entries[..];
        let entries = move |band: &Band| {
            (band.rows, rest.split_off(..band.length as usize).expect("counted"))
        };
        self.bands.iter().map(entries)
    }

    pub fn times(&self, vector: &[f32]) -> Vec<f32> {
        let mut image = vec![0.0; vector.len()];
        for (rows, entries) in self.each() {
            let mut sums = [0.0; ROWS];
            for Entries { columns, values } in entries {
                sums = from_fn(|at| sums[at] + values[at] * vector[columns[at] as usize]);
            }
            rows.into_iter().zip(sums).for_each(|(row, sum)| image[row as usize] = sum);
        }
        image
    }

    /// `image ← self · panel`.
    pub fn product(&self, panel: &[Line], image: &mut [Line]) {
        image.fill(Line::zeroed());
        self.step([1.0, 0.0], panel, image);
    }

    /// `other ← scale · self · current + shift · current − other`.
    pub(super) fn step(&self, [scale, shift]: [f32; 2], current: &[Line], other: &mut [Line]) {
        Arch::new().dispatch(Step { matrix: self, scale, shift, current, other });
    }
}

struct Step<'a> {
    matrix: &'a Bands,
    scale: f32,
    shift: f32,
    current: &'a [Line],
    other: &'a mut [Line],
}

impl WithSimd for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { matrix, current, other, .. } = self;
        let (scale, shift) = (simd.splat_f32s(self.scale), simd.splat_f32s(self.shift));
        for (rows, entries) in matrix.each() {
            let mut sums = [[simd.splat_f32s(0.0); 16]; ROWS];
            for Entries { columns, values } in entries {
                for at in 0..ROWS {
                    let line = S::as_simd_f32s(&current[columns[at] as usize].0).0;
                    for (sum, &vector) in sums[at].iter_mut().zip(line) {
                        *sum = simd.mul_add_e_f32s(simd.splat_f32s(values[at]), vector, *sum);
                    }
                }
            }
            // All are read before any is written, since a band may repeat a row.
            let mut lines = [Line::zeroed(); ROWS];
            for at in 0..ROWS {
                lines[at] = other[rows[at] as usize];
                let own = S::as_simd_f32s(&current[rows[at] as usize].0).0;
                let line = S::as_mut_simd_f32s(&mut lines[at].0).0;
                for ((other, &own), &sum) in line.iter_mut().zip(own).zip(&sums[at]) {
                    let new = simd.mul_add_e_f32s(scale, sum, simd.mul_f32s(shift, own));
                    *other = simd.sub_f32s(new, *other);
                }
            }
            for at in 0..ROWS {
                other[rows[at] as usize] = lines[at];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::entries_of;
    use crate::rng::normal_rows;

    #[test]
    fn products_match_dense_ones_in_f64() {
        for size in [1, 6, 301] {
            let dense = normal_rows(size, size, 1).mapv(|value| (value - 0.8).max(0.0));
            let (matrix, vectors) = (Bands::new(&entries_of(&dense), 0), normal_rows(size, 16, 2));
            let (panel, mut image) =
                (panels_of(&Padded::new(&vectors)).remove(0), vec![Line([9.0; 16]); size]);
            matrix.product(&panel, &mut image);
            let exact = dense.mapv(f64::from).dot(&vectors.mapv(f64::from));
            let errors = rows_of(&[image], 0..size).mapv(f64::from) - &exact;
            assert!(errors.iter().all(|error| error.abs() < 1e-4));
            let first = matrix.times(&vectors.column(0).to_vec());
            assert!(
                first
                    .into_iter()
                    .zip(exact.column(0))
                    .all(|(a, b)| (f64::from(a) - b).abs() < 1e-4)
            );
        }
    }
}
