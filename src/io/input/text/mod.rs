//! CSV, TSV and other delimited text.

mod cell;
mod file;
mod head;
mod header;
mod index;
mod layout;
mod source;
mod split;

pub use file::{open, open_column};
