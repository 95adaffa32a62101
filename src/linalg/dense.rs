//! Dense factorisations, on LAPACK.

use crate::distance::matrix;
use ndarray::{Array2, s};
use ndarray_linalg::QRInto;
use serde::{Deserialize, Serialize};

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
    let n = i32::try_from(size).expect("dense problems are small");
    let (mut values, mut vectors) = (vec![0.0; size], vec![0.0; size * count]);
    // LAPACK asks for at least 8n, and (block size + 3) n for speed.
    let mut work = vec![0.0; 67 * size];
    let (mut integers, mut unconverged) = (vec![0; 5 * size], vec![0; size]);
    let (mut found, mut info) = (0, 0);
    let letter = |letter: u8| letter as std::ffi::c_char;
    // SAFETY: every buffer has the length that dsygvx documents for RANGE = 'I'.
    unsafe {
        lapack_sys::dsygvx_(
            &1,
            &letter(b'V'),
            &letter(b'I'),
            &letter(b'L'),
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
        );
    }
    // 1..=n counts vectors whose inverse iteration stopped early, as it may among equal
    // eigenvalues. Each holds its latest approximation, which is ample for clustering.
    assert!((0..=n).contains(&info) && found as usize == count, "dsygvx returned {info}");
    let vectors = matrix(vectors, size);
    Eigenpairs {
        values: values[..count].iter().rev().copied().collect(),
        vectors: vectors.slice(s![..;-1, ..]).t().as_standard_layout().into_owned(),
    }
}

/// An orthonormal basis of the columns of a tall matrix.
pub fn orthonormalize(columns: Array2<f32>) -> Array2<f32> {
    columns.qr_into().expect("QR cannot fail on finite values").0.as_standard_layout().into_owned()
}
