//! Zarr 2 and 3, in a folder or a zip, as a tree.

mod object;
mod store;

pub use object::root;
pub use store::is_store;
