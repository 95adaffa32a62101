//! The result file. It is built under a temporary name, and renamed only when it is whole.
//!
//! Rank 0 lays out the HDF5 file. Per-row datasets are contiguous, so each rank then writes its
//! own rows straight to their place, and no row passes through rank 0.

mod draft;
mod export;
mod netcdf;
pub mod ours;
mod parquet;
mod rows;
mod store;
mod values;

pub use draft::{Draft, discard_unfinished, share_unfinished};
pub use export::Export;
pub use hdf5::H5Type as Storable;
pub use rows::{BLOCK_ROWS, RowWriter, Slot};
pub use store::Store;
pub use values::Values;
