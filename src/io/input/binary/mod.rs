//! Arrays of fixed-size values, which all binary formats share.

mod array;
mod cache;
mod chunked;
mod dense;
mod field;
mod geometry;
mod number;
mod packing;
mod pieces;
mod raw;
mod sparse;
mod table;
mod texts;
mod transpose;

pub use array::{Array, Blocks, Storage, Stream};
pub use cache::BUDGET_BYTES;
pub use chunked::{bytes_in, read_by_chunks};
pub use field::{Field, Kind};
pub use geometry::Geometry;
pub use number::{Class, Number, Target};
pub use packing::Packing;
pub use pieces::{expect_inflated, open_shelf, rows_to_hold, share_through, shelve};
pub use raw::RawFile;
pub use sparse::Sparse;
pub use table::{Entry, Table};
pub use texts::Texts;
