//! Spectral clustering on an anchor graph: SRC with one layer of anchors, FCAPBK with several.

use crate::comm::Comm;
use crate::data::Data;
use crate::graph::{Anchors, Bipartite, Cut, Embedding, Kernel, Nearby, Spectrum};
use crate::kmeans::{Effort, Points, bisect};
use crate::linalg::Precision;
use crate::matrix::RowSlices;
use crate::rng::Seed;
use crate::search::Search;
use ndarray::Array2;

#[derive(Debug, Clone)]
pub struct Spectral {
    pub anchors: Anchors,
    /// Anchors in each layer above the first.
    pub upper_layers: Vec<usize>,
    pub neighbors: usize,
    pub kernel: Kernel,
    pub embedding: Embedding,
    /// Whether a member's rows join the embedding's k-means, which otherwise sees only the anchors.
    pub samples_rows: bool,
    pub precision: Precision,
    /// The most k-means steps in the embedding.
    pub iterations: usize,
}

impl Spectral {
    /// Collective. This rank's rows' clusters in `graph`, and their number. `sample` gives
    /// the local ones among so many random rows.
    pub fn cut(
        &self,
        comm: &Comm,
        graph: &Bipartite,
        k: usize,
        sample: impl FnOnce(usize) -> Vec<usize>,
        seed: Seed,
    ) -> (Vec<u32>, usize) {
        let spectrum = Spectrum::of(comm, graph, k, self.precision, seed);
        let effort = Effort { restarts: 1, iterations: self.iterations };
        let cut = Cut { k, embedding: self.embedding, effort };
        let labels = cut.make(comm, graph, &spectrum, sample, seed.stage("cut"));
        (labels, k.max(spectrum.components))
    }

    /// Collective. The links from the `nearby` rows, in their order.
    pub fn graph_from_pool(&self, comm: &Comm, nearby: &Nearby, seed: Seed) -> Bipartite {
        let count = self.anchors.count;
        let nearest = |links| nearby.link(comm, count, links, seed.stage("anchors"));
        self.kernel.link_by(comm, nearest, count, self.neighbors)
    }

    /// Collective. The links from this rank's rows to the top layer of anchors.
    pub fn graph(&self, data: &Data, seed: Seed) -> Bipartite {
        let mut anchors = self.anchors.choose(data, seed.stage("anchors"));
        let mut graph = self.kernel.link(data.comm, &data.queries(), &anchors, self.neighbors);
        for &count in &self.upper_layers {
            // An anchor stands for its rows, so the squared error that falls is theirs.
            let rows = graph.nearest_rows(data.comm);
            let weights = Vec::from_iter(rows.into_iter().map(|rows| rows.max(1) as f64));
            let above = Points::new(&Search::Exhaustive, &anchors, Some(&weights)).refine(
                &Comm::solo(),
                bisect(&anchors, Some(&weights), count),
                self.anchors.iterations,
            );
            let links = self.kernel.link(
                &Comm::solo(),
                &data.search.queries(&anchors),
                &above,
                self.neighbors,
            );
            (graph, anchors) = (compose(data.comm, &graph, &links), above);
        }
        graph
    }
}

/// Collective. The product of two layers' links. Short rows are padded with zero weights.
fn compose(comm: &Comm, lower: &Bipartite, upper: &Bipartite) -> Bipartite {
    let (mut entries, mut ends) = (Vec::<(u32, f32)>::new(), vec![0]);
    let mut slot_of = vec![usize::MAX; upper.columns];
    for (columns, weights) in lower.column.each().zip(lower.weight.each()) {
        let start = entries.len();
        for (&middle, weight) in columns.iter().zip(weights) {
            for (&column, above) in
                upper.column.at(middle as usize).iter().zip(upper.weight.at(middle as usize))
            {
                let slot = &mut slot_of[column as usize];
                if !(start..entries.len()).contains(slot) {
                    *slot = entries.len();
                    entries.push((column, 0.0));
                }
                entries[*slot].1 += weight * above;
            }
        }
        ends.push(entries.len());
    }
    let width = comm.largest(ends.windows(2).map(|w| w[1] - w[0]).max().unwrap_or(1));
    let entry = |(row, at): (usize, usize)| {
        let own = &entries[ends[row]..ends[row + 1]];
        own.get(at).copied().unwrap_or((own[0].0, 0.0))
    };
    let shape = (lower.rows(), width);
    Bipartite {
        column: Array2::from_shape_fn(shape, |at| entry(at).0),
        weight: Array2::from_shape_fn(shape, |at| entry(at).1),
        columns: upper.columns,
        copies: None,
    }
}
