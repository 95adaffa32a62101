//! Dense factorisations, on LAPACK.

use crate::matrix::matrix;
use ndarray::{Array2, s};
use ndarray_linalg::QRInto;
use serde::{Deserialize, Serialize};

// Fortran takes each string's length as a hidden last argument, which lapack-sys leaves out.
#[rustfmt::skip]
unsafe extern "C" {
    fn dsyevx_(
        jobz: &u8, range: &u8, uplo: &u8, n: &i32, a: *mut f64, lda: &i32,
        vl: &f64, vu: &f64, il: &i32, iu: &i32, abstol: &f64,
        m: &mut i32, w: *mut f64, z: *mut f64, ldz: &i32,
        work: *mut f64, lwork: &i32, iwork: *mut i32, ifail: *mut i32, info: &mut i32,
        jobz_len: usize, range_len: usize, uplo_len: usize,
    );
    fn dsyevd_(
        jobz: &u8, uplo: &u8, n: &i32, a: *mut f64, lda: &i32, w: *mut f64,
        work: *mut f64, lwork: &i32, iwork: *mut i32, liwork: &i32, info: &mut i32,
        jobz_len: usize, uplo_len: usize,
    );
}

/// Eigenvalues in falling order, and their vectors as the columns of a row-major matrix.
#[derive(Serialize, Deserialize)]
pub struct Eigenpairs {
    pub values: Vec<f64>,
    pub vectors: Array2<f64>,
}

/// Bisection is the quicker way to fewer than one pair in this many.
const FEW_PAIRS: usize = 8;

/// Eigenvalues in rising order, and their vectors one after another.
type Rising = (Vec<f64>, Vec<f64>);

/// The `count` largest pairs of a matrix that is symmetric but for rounding.
pub fn largest_eigenpairs(symmetric: Array2<f64>, count: usize) -> Eigenpairs {
    let size = symmetric.nrows();
    assert!(symmetric.is_square() && (1..=size).contains(&count));
    let values = Vec::from_iter(symmetric);
    let few = (FEW_PAIRS * count < size).then(|| by_bisection(values.clone(), size, count));
    let (values, vectors) = few.flatten().unwrap_or_else(|| all_pairs(values, size));
    let vectors = matrix(vectors, size);
    Eigenpairs {
        values: values.into_iter().rev().take(count).collect(),
        vectors: vectors
            .slice(s![-(count as isize)..;-1, ..])
            .t()
            .as_standard_layout()
            .into_owned(),
    }
}

fn integer(size: usize) -> i32 {
    i32::try_from(size).expect("dense problems are small")
}

/// The `count` largest pairs, unless bisection misses tied ones.
fn by_bisection(mut symmetric: Vec<f64>, size: usize, count: usize) -> Option<Rising> {
    // When bisection fails, a newer LAPACK writes up to n + 3 vectors. Unused pages cost nothing.
    let (mut values, mut vectors) = (vec![0.0; size], vec![0.0; size * (size + 3)]);
    // LAPACK asks for at least 8n, and (block size + 3) n for speed.
    let mut work = vec![0.0; 67 * size];
    let (mut integers, mut unconverged) = (vec![0; 5 * size], vec![0; size]);
    let (n, mut found, mut info) = (integer(size), 0, 0);
    // SAFETY: every buffer has at least the length that dsyevx documents for RANGE = 'I'.
    #[rustfmt::skip]
    unsafe {
        dsyevx_(
            &b'V', &b'I', &b'L', &n, symmetric.as_mut_ptr(), &n,
            &0.0, &0.0, &integer(size - count + 1), &n, &0.0,
            &mut found, values.as_mut_ptr(), vectors.as_mut_ptr(), &n,
            work.as_mut_ptr(), &integer(work.len()), integers.as_mut_ptr(), unconverged.as_mut_ptr(),
            &mut info, 1, 1, 1,
        );
    };
    values.truncate(count);
    vectors.truncate(size * count);
    (info == 0 && found as usize == count).then_some((values, vectors))
}

fn all_pairs(mut symmetric: Vec<f64>, size: usize) -> Rising {
    // The 64n beyond what LAPACK asks for lets it work in blocks.
    let (mut work, mut integers) =
        (vec![0.0; 1 + 70 * size + 2 * size * size], vec![0; 3 + 5 * size]);
    let (n, mut values, mut info) = (integer(size), vec![0.0; size], 0);
    // SAFETY: every buffer has at least the length that dsyevd documents for JOBZ = 'V'.
    #[rustfmt::skip]
    unsafe {
        dsyevd_(
            &b'V', &b'L', &n, symmetric.as_mut_ptr(), &n, values.as_mut_ptr(),
            work.as_mut_ptr(), &integer(work.len()), integers.as_mut_ptr(), &integer(integers.len()),
            &mut info, 1, 1,
        );
    };
    assert_eq!(info, 0, "dsyevd failed");
    (values, symmetric)
}

/// An orthonormal basis of the columns of a tall matrix.
pub fn orthonormalize(columns: Array2<f32>) -> Array2<f32> {
    columns.qr_into().expect("QR cannot fail on finite values").0.as_standard_layout().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tied_eigenvalues_give_true_pairs() {
        for size in 3..60 {
            // A complete graph with loops: all values but the first are equal.
            let a =
                (Array2::ones((size, size)) + Array2::<f64>::eye(size) * 3.0) / (size + 3) as f64;
            for count in 1..=size.min(6) {
                let Eigenpairs { values, vectors } = largest_eigenpairs(a.clone(), count);
                let residual = a.dot(&vectors) - &vectors * &ndarray::aview1(&values);
                let overlap = vectors.t().dot(&vectors) - Array2::<f64>::eye(count);
                assert!((values[0] - 1.0).abs() < 1e-9);
                assert!(residual.iter().chain(&overlap).all(|error| error.abs() < 1e-9));
            }
        }
    }
}
