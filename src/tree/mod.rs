//! One tree over the seeds, which answers every k.

mod agglomerate;
mod bonds;
mod choose_k;
mod clumps;
mod grow;
mod settle;
mod shape;
mod stored;
mod ties;
mod web;

pub use choose_k::Candidate;
pub use grow::{TreeSettings, grow};
pub use stored::Tree;
