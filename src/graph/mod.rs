//! Anchors, the graphs between rows and anchors, and their cuts.

mod anchors;
mod bipartite;
mod kernel;
mod nearby;
mod spectrum;
mod transfer_cut;

pub use anchors::{Anchors, Selection};
pub use bipartite::{Bipartite, cross_counts, split_by_label};
pub use kernel::Kernel;
pub use nearby::{Nearby, Pool};
pub use spectrum::Spectrum;
pub use transfer_cut::{Cut, Embedding};
