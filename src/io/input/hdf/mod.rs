//! HDF5 files, as a tree. NetCDF-4, .h5ad, Loom, 10x and MATLAB v7.3 are all such files.

mod attributes;
mod chunks;
mod dataset;
mod handle;
mod heap;
mod object;
mod storage;
mod types;

pub use attributes::read as read_attribute;
pub use dataset::read_texts;
pub use object::with_root;
