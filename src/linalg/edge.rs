//! Where a matrix's leading eigenvalues end, without finding them. Lanczos steps from one random
//! vector give a quadrature rule for the number of eigenvalues above any level.

use super::bands::Bands;
use super::dense::largest_eigenpairs;
use crate::rng::Seed;
use ndarray::{Array1, Array2};
use rand::RngExt;

/// More steps would place the edge better than a rough filter needs.
const STEPS: usize = 14;

/// Roughly the `count`-th largest eigenvalue of a symmetric matrix of `size` rows, with its spectrum
/// in [0, 1].
pub fn edge(matrix: &Bands, size: usize, count: usize, seed: Seed) -> f64 {
    let rule = largest_eigenpairs(lanczos(matrix, size, seed), STEPS);
    // A value with the count above it. Half of a node's own weight lies above the node.
    let (mut last, mut above) = ((1.0, 0.0), 0.0);
    for (&value, part) in rule.values.iter().zip(rule.vectors.row(0)) {
        let weight = part * part * size as f64;
        let own = above + weight / 2.0;
        if own >= count as f64 {
            // Eigenvalues crowd ever more, away from the top.
            return last.0 + ((count as f64 - last.1) / (own - last.1)).sqrt() * (value - last.0);
        }
        (last, above) = ((value, own), above + weight);
    }
    last.0
}

/// The matrix in the basis that its powers make from a vector of random signs.
fn lanczos(matrix: &Bands, size: usize, seed: Seed) -> Array2<f64> {
    let mut rng = seed.rng();
    let sign = || (if rng.random() { 1.0 } else { -1.0 }) / (size as f32).sqrt();
    let (mut vector, mut last) = (Array1::from_shape_simple_fn(size, sign), Array1::zeros(size));
    let (mut tridiagonal, mut length) = (Array2::zeros((STEPS, STEPS)), 0.0_f32);
    for step in 0..STEPS {
        let mut next = Array1::from(matrix.times(vector.as_slice().expect("contiguous")));
        let along = (&next * &vector).sum();
        next -= &(&vector * along + last * length);
        let before = step.saturating_sub(1);
        (tridiagonal[[before, step]], tridiagonal[[step, before]]) = (length.into(), length.into());
        tridiagonal[[step, step]] = along.into();
        length = (&next * &next).sum().sqrt();
        last = std::mem::replace(&mut vector, next / length.max(1e-20));
    }
    tridiagonal
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::sum_rows;

    #[test]
    fn a_known_spectrum_has_about_that_many_values_above_the_edge() {
        // As in a graph of 2, 4 and 8 dimensions.
        for power in [1.0, 0.5, 0.25] {
            let values = Vec::from_iter((0..4000).map(|at| 1.0 - (at as f32 / 4000.0).powf(power)));
            let matrix = sum_rows((0..).zip(values.iter().copied()).map(|entry| [entry]), 4000);
            let edge = edge(&Bands::new(&matrix, 0), 4000, 100, Seed(0)) as f32;
            let above = values.iter().filter(|&&value| value > edge).count();
            assert!((50..200).contains(&above), "{above} with the power {power}");
        }
    }
}
