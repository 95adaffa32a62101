//! Files: the inputs that rows come from, and the result.

mod hdf5_turn;
pub mod input;
pub mod output;
pub mod source;
mod words;

pub use hdf5_turn::{hdf5_turn, keep_hdf5_silent};
pub use words::{agreeing, counted};

use std::path::Path;

/// Options for any HDF5 file that we touch. Parallel file systems often refuse locks.
fn hdf5_options() -> hdf5::FileBuilder {
    let mut options = hdf5::File::with_options();
    options.with_fapl(|access| access.file_locking(false));
    options
}

/// Opens an HDF5 file to read.
fn open_hdf5(path: &Path) -> hdf5::Result<hdf5::File> {
    hdf5_options().open(path)
}

pub fn hdf5_version() -> String {
    let (major, minor, patch) = hdf5::library_version();
    format!("{major}.{minor}.{patch}")
}
