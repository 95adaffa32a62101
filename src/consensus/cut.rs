//! The transfer cut of the members' graph.

use super::assembly::Assembly;
use crate::comm::Comm;
use crate::data::Data;
use crate::graph::{Bipartite, Cut, Embedding, Spectrum};
use crate::kmeans::Effort;
use crate::linalg::Precision;
use crate::rng::Seed;
use crate::survey::Survey;
use ndarray::Array2;
use std::borrow::Cow;

/// The eigenvectors' allowed residual. A smaller one costs iterations.
const PRECISION: Precision = Precision::Within(0.02);

/// The graph that is cut. Its methods are collective.
pub struct Consensus<'a> {
    graph: Cow<'a, Bipartite>,
    /// Each local fit row's row in `graph`.
    graph_row: Vec<usize>,
    embedding: Embedding,
}

impl<'a> Consensus<'a> {
    /// SREC's weighted graph from the rows to the members' clusters.
    pub fn of_many(comm: &Comm, assembly: &Assembly, survey: &Survey) -> Self {
        let (graph, graph_row) =
            assembly.ensemble.graph(comm, &assembly.weights, &survey.piece_of, survey.pieces);
        let graph_row = graph_row.into_iter().map(|row| row as usize).collect();
        Self { graph: Cow::Owned(graph), graph_row, embedding: Embedding::Directions }
    }

    /// A single run's consensus is its own anchor graph.
    pub fn of_one(graph: &'a Bipartite, embedding: Embedding) -> Self {
        Self { graph: Cow::Borrowed(graph), graph_row: (0..graph.rows()).collect(), embedding }
    }

    /// Each local fit row's part, of about `parts`. A graph with more components gives those.
    pub fn cut(&self, data: &Data, parts: usize, restarts: usize, seed: Seed) -> Vec<u32> {
        let spectrum = Spectrum::of(data.comm, &self.graph, parts, PRECISION, seed);
        // Eigenvalues near 1 belong to no structure.
        let useful = spectrum.values.iter().filter(|&&value| value < 0.999).count();
        let cut = self.settings(useful.max(spectrum.components), restarts);
        let sample = |rows| self.graph_row[data.fit.rows.local_range(0..rows)].to_vec();
        let labels = cut.make(data.comm, &self.graph, &spectrum, sample, seed.index(parts));
        self.graph_row.iter().map(|&row| labels[row]).collect()
    }

    /// The local fit rows in the first `k` eigenvectors.
    pub fn embed(&self, comm: &Comm, k: usize, seed: Seed) -> Array2<f32> {
        let spectrum = Spectrum::of(comm, &self.graph, k, PRECISION, seed);
        self.settings(k, 1).embed(&self.graph, &spectrum, &self.graph_row)
    }

    fn settings(&self, k: usize, restarts: usize) -> Cut {
        Cut { k, embedding: self.embedding, effort: Effort { restarts, iterations: 20 } }
    }
}
