//! What the members agree on: their weights, their votes, and a cut of the fit rows.

mod anchoring;
mod assembly;
mod ballots;
mod cut;
mod ensemble;
mod three_way;

pub use anchoring::Anchoring;
pub use assembly::Assembly;
pub use ballots::Ballots;
pub use cut::Consensus;
pub use ensemble::Weighting;
pub use three_way::Thresholds;
