//! One tree over the seeds, which answers every k.

mod agglomerate;
mod bonds;
mod choose_k;
mod clumps;
mod grow;
mod rivals;
mod settle;
mod shape;
mod stored;
mod ties;
mod web;

pub use choose_k::Candidate;
pub use grow::{Grown, TreeSettings, grow};
pub use rivals::Rivals;
pub use stored::Tree;
