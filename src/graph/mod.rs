//! Anchors, the graphs between rows and anchors, and their cuts.

mod anchors;
mod bipartite;
mod components;
mod cross;
mod kernel;
mod nearby;
mod spectrum;
mod transfer_cut;

pub use anchors::{Anchors, Selection};
pub use bipartite::{Bipartite, split_by_label};
pub use components::components;
pub use cross::cross_counts;
pub use kernel::Kernel;
pub use nearby::Nearby;
pub use spectrum::Spectrum;
pub use transfer_cut::{Cut, Embedding};
