//! Parquet files. The parquet crate decodes the pages of each column, with no Arrow in between.

mod cursor;
mod leaf;
mod pages;
mod table;

pub use table::{open, table};
