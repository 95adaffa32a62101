//! Eigenproblems and matrix products.

mod dense;
mod edge;
mod product;
pub mod sparse;
mod team;
mod threading;

pub use dense::{Eigenpairs, largest_eigenpairs, orthonormalize};
pub use product::{Padded, Sparse, entries_of, vectorized};
pub use sparse::{Precision, largest_sparse_eigenpairs, sum_rows};
pub use team::Team;
pub use threading::{BLAS_BUFFER_BYTES, OneBlasThread, claim_blas_buffer, end_blas_threads};
