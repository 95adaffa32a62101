//! Graphs between rows and anchors, and their cuts.

mod bipartite;
mod dangling;
mod kernel;
mod pieces;
mod spectrum;
mod transfer_cut;

pub use bipartite::{Bipartite, cross_counts, split_by_label};
pub use kernel::Kernel;
pub use pieces::{Pieces, few_rows, join_nearest};
pub use spectrum::Spectrum;
pub use transfer_cut::{Cut, Embedding};

/// Renumbers `keys` as 0, 1, … in order of first appearance. Returns how many there are.
pub fn renumber(keys: &mut [u32]) -> usize {
    let mut numbers = rustc_hash::FxHashMap::default();
    for key in keys {
        let next = numbers.len() as u32;
        *key = *numbers.entry(*key).or_insert(next);
    }
    numbers.len()
}

/// Each column's total link weight.
fn degrees(affinity: &crate::linalg::Sparse<f64>) -> Vec<f64> {
    affinity.outer_iterator().map(|row| row.data().iter().sum()).collect()
}
