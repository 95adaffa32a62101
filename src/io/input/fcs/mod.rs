//! Flow and mass cytometry files, FCS 2.0 to 3.2.

mod file;
mod signal;

pub use file::File;
