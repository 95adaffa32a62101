//! One tree over the seeds, which answers every k.

mod agglomerate;
mod bonds;
mod branches;
mod changes;
mod choose_k;
mod classes;
mod clumps;
mod grow;
mod pairs;
#[cfg(test)]
mod properties;
mod rivals;
mod settle;
mod shape;
mod stored;
mod swayed;
mod ties;
mod web;

pub use changes::{Witness, changes};
pub use choose_k::Candidate;
pub use classes::by_classes;
pub use grow::{Grown, TreeSettings, grow};
pub use pairs::Pair;
pub use rivals::Rivals;
pub use stored::Tree;
