//! One row source behind every input format.

mod axes;
mod binary;
mod categories;
mod columns;
mod fcs;
mod files;
mod grid;
mod hdf;
mod limits;
mod matlab;
mod netcdf3;
mod npy;
mod pairs;
mod parquet;
mod part;
mod paths;
mod periods;
mod pool;
mod scratch;
mod settings;
mod side;
mod stack;
mod text;
mod tile;
mod tree;
mod writers;
mod zarr;

pub use files::open_labels;
pub use grid::{Attribute, Positions};
pub use limits::MAX_COLUMNS;
pub use pairs::{MAX_PAIRS, Pairs};
pub use part::{Channel, Column, Origin, Side};
pub use settings::{InputSettings, Missing};
pub use stack::Input;
pub use tile::{Cells, Element, Tile, plain_integer};
