//! What the members agree on: their weights, their votes, and one graph over the fit rows.

mod assembly;
mod ensemble;
mod three_way;

pub use assembly::{Alignment, Assembly};
pub use ensemble::{Ensemble, Weighting};
pub use three_way::{Thresholds, align};

use crate::comm::Comm;
use crate::graph::{Bipartite, Embedding};
use crate::survey::Survey;
use std::borrow::Cow;

/// The graph that the clusters are cut from.
pub struct Consensus<'a> {
    pub graph: Cow<'a, Bipartite>,
    /// Each local fit row's row in `graph`.
    pub graph_row: Vec<u32>,
    pub embedding: Embedding,
}

impl<'a> Consensus<'a> {
    /// Collective. SREC's weighted graph from the rows to the members' clusters.
    pub fn of_many(comm: &Comm, assembly: &Assembly, survey: &Survey) -> Self {
        let (graph, graph_row) =
            assembly.ensemble.graph(comm, &assembly.weights, &survey.piece_of, survey.pieces);
        Self { graph: Cow::Owned(graph), graph_row, embedding: Embedding::Directions }
    }

    /// A single run's consensus is its own anchor graph.
    pub fn of_one(graph: &'a Bipartite, embedding: Embedding) -> Self {
        let graph_row = (0..graph.rows() as u32).collect();
        Self { graph: Cow::Borrowed(graph), graph_row, embedding }
    }
}
