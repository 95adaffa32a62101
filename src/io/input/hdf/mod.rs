//! HDF5 files, as a tree. NetCDF-4, .h5ad, Loom, 10x and MATLAB v7.3 are all such files.

mod attributes;
mod chunks;
mod dataset;
mod handle;
mod heap;
mod object;
mod storage;
mod types;

pub use object::with_root;
