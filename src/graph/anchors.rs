//! Choosing anchors among the fit rows.

use crate::data::Data;
use crate::kmeans::{Points, bisect};
use crate::rng::Seed;
use ndarray::Array2;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How anchors are chosen.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    /// k-means on one RSP block, as SRC does.
    Rsp,
    /// Random rows.
    Random,
    /// k-means on all fit rows.
    Kmeans,
    /// Bisecting k-means on one RSP block, as FCAPBK does, and then a few k-means steps.
    Bisecting,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Anchors {
    pub count: usize,
    pub selection: Selection,
    pub iterations: usize,
    /// The fit rows are cut into this many RSP blocks, and `block` is the one to use.
    pub blocks: usize,
    pub block: usize,
}

impl Anchors {
    /// Collective. At most `count` anchors, the same on every rank.
    pub fn choose(&self, data: &Data, seed: Seed) -> Array2<f32> {
        let Data { comm, fit, search, .. } = data;
        let block = fit.block(self.block, self.blocks);
        let start = self.start(data, block.clone(), seed);
        match self.selection {
            Selection::Random => start,
            Selection::Rsp | Selection::Bisecting if block.len() < fit.rows.total => {
                let rows = fit.rows.slice(comm, block);
                Points::new(search, &rows.local, None).refine(comm, start, self.iterations)
            }
            _ => Points { queries: data.queries(), weights: None }.refine(
                comm,
                start,
                self.iterations,
            ),
        }
    }

    /// Collective. The anchors before any k-means step, from the rows in `block`.
    fn start(&self, data: &Data, block: Range<usize>, seed: Seed) -> Array2<f32> {
        let Data { comm, fit, .. } = data;
        if self.selection == Selection::Bisecting {
            // The root works alone here, so it takes no more rows than the splits need.
            let some = block.start..block.end.min(block.start + (5 * self.count).max(8192));
            let rows = fit.rows.fetch(comm, if comm.is_root() { some } else { 0..0 });
            return comm.on_root(|| data.search.arrange(&bisect(&rows, None, self.count)));
        }
        let drawn =
            rand::seq::index::sample(&mut seed.rng(), block.len(), self.count.min(block.len()));
        let mut drawn: Vec<usize> = drawn.iter().map(|at| block.start + at).collect();
        drawn.sort_unstable();
        data.arranged(&drawn)
    }
}
