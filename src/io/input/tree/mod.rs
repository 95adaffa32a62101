//! Files that hold a tree of named arrays, and the conventions that are built on such trees:
//! netCDF's, AnnData's, MATLAB's, Loom's and those of 10x. Each is written once, for every format.

mod cells;
mod column;
mod compressed;
mod cube;
mod find;
mod netcdf;
mod node;
mod open;

pub use netcdf::{packing, standard_fill};
pub use node::{Holds, Node, Object, Place};
pub use open::{open, open_labels};
