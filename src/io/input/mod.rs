//! One row source behind every input format.

mod binary;
mod columns;
mod files;
mod hdf;
mod limits;
mod npy;
mod part;
mod pool;
mod scratch;
mod settings;
mod stack;
mod text;
mod tile;
mod tree;

pub use files::open_labels;
pub use limits::MAX_COLUMNS;
pub use part::{Column, Side};
pub use settings::{InputSettings, Missing};
pub use stack::Input;
pub use tile::{Cells, Element, Tile, plain_integer};
