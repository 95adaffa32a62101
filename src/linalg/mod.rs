//! Eigenproblems and matrix products.

mod dense;
mod product;
pub mod sparse;

pub use dense::{Eigenpairs, largest_eigenpairs, orthonormalize};
pub use product::{Padded, vectorized};
pub use sparse::{Sparse, largest_sparse_eigenpairs};

use openblas_src as _;

unsafe extern "C" {
    safe fn openblas_set_num_threads(threads: std::ffi::c_int);
}

/// One rank is one core, and a threaded BLAS would also sum in another order.
pub fn use_one_thread() {
    openblas_set_num_threads(1);
}
