//! Arrays of fixed-size values, which HDF5 and .npy files share.

mod array;
mod cache;
mod field;
mod number;
mod table;
mod transpose;

pub use array::{Array, Blocks, Geometry, RawFile, Storage, corners, strides};
pub use field::{Field, Kind, Packing};
pub use number::{Class, Number, Target};
pub use table::{Entry, Table};
