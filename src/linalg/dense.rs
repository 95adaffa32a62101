//! Dense factorisations, on LAPACK.

use crate::matrix::matrix;
use ndarray::{Array2, s};
use ndarray_linalg::QRInto;
use serde::{Deserialize, Serialize};

// Fortran takes each string's length as a hidden last argument, which lapack-sys leaves out.
#[rustfmt::skip]
unsafe extern "C" {
    fn dsygvx_(
        itype: &i32, jobz: &u8, range: &u8, uplo: &u8, n: &i32,
        a: *mut f64, lda: &i32, b: *mut f64, ldb: &i32,
        vl: &f64, vu: &f64, il: &i32, iu: &i32, abstol: &f64,
        m: &mut i32, w: *mut f64, z: *mut f64, ldz: &i32,
        work: *mut f64, lwork: &i32, iwork: *mut i32, ifail: *mut i32, info: &mut i32,
        jobz_len: usize, range_len: usize, uplo_len: usize,
    );
}

/// Eigenvalues in falling order, and their vectors as the columns of a row-major matrix.
#[derive(Serialize, Deserialize)]
pub struct Eigenpairs {
    pub values: Vec<f64>,
    pub vectors: Array2<f64>,
}

/// The `count` largest pairs of `a v = λ b v`, with `vᵀ b v = 1`.
/// Both matrices are symmetric, and `b` is positive definite.
pub fn largest_eigenpairs(mut a: Array2<f64>, mut b: Array2<f64>, count: usize) -> Eigenpairs {
    let size = a.nrows();
    assert!(a.is_square() && a.dim() == b.dim() && (1..=size).contains(&count));
    let diagonals = (a.diag().to_owned(), b.diag().to_owned());
    let pairs = solve(&mut a, &mut b, b'L', count).or_else(|_| {
        // Bisection can miss tied eigenvalues. All pairs are found by QR iteration instead,
        // from the triangle that the first try left alone.
        a.diag_mut().assign(&diagonals.0);
        b.diag_mut().assign(&diagonals.1);
        solve(&mut a, &mut b, b'U', size)
    });
    let (values, vectors) = pairs.unwrap_or_else(|info| panic!("dsygvx returned {info}"));
    Eigenpairs {
        values: values.into_iter().rev().take(count).collect(),
        vectors: vectors
            .slice(s![-(count as isize)..;-1, ..])
            .t()
            .as_standard_layout()
            .into_owned(),
    }
}

/// The `count` largest values, rising, with their vectors as rows; or else LAPACK's INFO.
/// Overwrites `triangle` of both matrices, with its diagonal.
fn solve(
    a: &mut Array2<f64>,
    b: &mut Array2<f64>,
    triangle: u8,
    count: usize,
) -> Result<(Vec<f64>, Array2<f64>), i32> {
    let size = a.nrows();
    let n = i32::try_from(size).expect("dense problems are small");
    // When bisection fails, a newer LAPACK writes up to n + 3 vectors. Unused pages cost nothing.
    let (mut values, mut vectors) = (vec![0.0; size], vec![0.0; size * (size + 3)]);
    // LAPACK asks for at least 8n, and (block size + 3) n for speed.
    let mut work = vec![0.0; 67 * size];
    let (mut integers, mut unconverged) = (vec![0; 5 * size], vec![0; size]);
    let (mut found, mut info) = (0, 0);
    // SAFETY: every buffer has at least the length that dsygvx documents for RANGE = 'I'.
    unsafe {
        dsygvx_(
            &1,
            &b'V',
            &b'I',
            &triangle,
            &n,
            a.as_slice_memory_order_mut().expect("contiguous").as_mut_ptr(),
            &n,
            b.as_slice_memory_order_mut().expect("contiguous").as_mut_ptr(),
            &n,
            &0.0,
            &0.0,
            &(n - count as i32 + 1),
            &n,
            &0.0,
            &mut found,
            values.as_mut_ptr(),
            vectors.as_mut_ptr(),
            &n,
            work.as_mut_ptr(),
            &(work.len() as i32),
            integers.as_mut_ptr(),
            unconverged.as_mut_ptr(),
            &mut info,
            1,
            1,
            1,
        );
    }
    values.truncate(count);
    vectors.truncate(size * count);
    if info == 0 && found as usize == count {
        Ok((values, matrix(vectors, size)))
    } else {
        Err(info)
    }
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
            let a = Array2::ones((size, size)) + Array2::<f64>::eye(size) * 3.0;
            let b = Array2::eye(size) * (size + 3) as f64;
            for count in 1..=size.min(6) {
                let Eigenpairs { values, vectors } =
                    largest_eigenpairs(a.clone(), b.clone(), count);
                let residual = a.dot(&vectors) - b.dot(&vectors) * ndarray::aview1(&values);
                let overlap = vectors.t().dot(&b).dot(&vectors) - Array2::<f64>::eye(count);
                assert!((values[0] - 1.0).abs() < 1e-9);
                assert!(residual.iter().chain(&overlap).all(|error| error.abs() < 1e-9));
            }
        }
    }
}
