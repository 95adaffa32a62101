//! From members' labels and links to one partition.

mod choose_k;
mod ensemble;
mod merge;
mod three_way;

pub use choose_k::{Candidate, rank_candidates};
pub use ensemble::{Ensemble, Weighting};
pub use merge::merge;
pub use three_way::{Thresholds, align};
