//! Clumps of outliers that a graph barely holds on to. Each would take an eigenvector, and so a
//! cluster, of its own.

use super::bipartite::{Bipartite, degrees};
use crate::comm::Comm;
use petgraph::unionfind::UnionFind;

/// A link counts if it carries this share of the lighter column's weight.
const FIRM: f64 = 1e-5;

impl Bipartite {
    /// Collective. The columns that remain without the clumps that weigh under `least_rows` and
    /// are firmly linked to nothing else; `None` if there is no such clump, or little else.
    pub fn without_dangling(&self, comm: &Comm, least_rows: usize) -> Option<Vec<usize>> {
        if self.nearest_rows(comm).iter().all(|&rows| rows >= least_rows) {
            return None;
        }
        let affinity = self.affinity(comm);
        comm.on_root(|| {
            let affinity = affinity.expect("the root has E");
            let degree = degrees(&affinity);
            let mut sets = UnionFind::new(self.columns);
            for (&link, (a, b)) in &affinity {
                if link > FIRM * degree[a as usize].min(degree[b as usize]) {
                    sets.union(a, b);
                }
            }
            let (set, mut weight) = (sets.into_labeling(), vec![0.0; self.columns]);
            set.iter().zip(degree).for_each(|(&set, degree)| weight[set as usize] += degree);
            let kept: Vec<usize> = (0..self.columns)
                .filter(|&column| weight[set[column] as usize] >= least_rows as f64)
                .collect();
            (self.columns / 2..self.columns).contains(&kept.len()).then_some(kept)
        })
    }
}
