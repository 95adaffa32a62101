//! Eigenproblems and matrix products.

mod bands;
mod dense;
mod edge;
mod product;
mod sparse;
mod team;
mod threading;

pub use bands::{Bands, Panel, panels_of, rows_of};
pub use dense::{Eigenpairs, largest_eigenpairs, orthonormalize};
pub use product::{Padded, Sparse, entries_of, squared_lengths, sum_rows, vectorized};
pub use sparse::{Precision, SharedPairs, largest_sparse_eigenpairs};
pub use team::Team;
pub use threading::{BLAS_BUFFER_BYTES, OneBlasThread, claim_blas_buffer, end_blas_threads};
