//! From the consensus to clusters, at each level that is wanted.

mod choose_k;
mod cutter;
mod join;
mod merge;

pub use choose_k::Candidate;

use crate::comm::Comm;
use crate::consensus::Consensus;
use crate::data::Data;
use crate::graph::Spectrum;
use crate::member::Graphs;
use crate::rng::Seed;
use cutter::{Cutter, parts};
use ndarray::Array2;
use std::ops::RangeInclusive;

/// The eigenvectors' allowed residual. A smaller one costs iterations.
const TOLERANCE: f64 = 0.02;

pub struct TreeSettings<'a> {
    /// The numbers of clusters. There is at least one.
    pub levels: &'a [usize],
    /// A level is cut into this many times its clusters, and merged again.
    pub overcut: usize,
    pub keeps_embedding: bool,
}

/// The local fit rows' clusters at each level.
pub struct Tree {
    pub labels: Vec<Vec<u32>>,
    pub embedding: Option<Array2<f32>>,
}

impl Tree {
    /// Collective. The transfer cut at each level.
    pub fn cut(
        data: &Data,
        piece_of: &[u32],
        consensus: &Consensus,
        graphs: &Graphs,
        settings: &TreeSettings,
        seed: Seed,
    ) -> Self {
        let Consensus { graph, graph_row, embedding } = consensus;
        let &TreeSettings { levels, overcut, keeps_embedding } = settings;
        let finest = parts(*levels.iter().max().expect("a level"), overcut);
        let spectrum = &Spectrum::of(data.comm, graph, finest, TOLERANCE, seed);
        let embedding = *embedding;
        let cutter =
            Cutter { data, graph, spectrum, graph_row, piece_of, embedding, overcut, graphs, seed };
        Self {
            labels: levels.iter().map(|&k| cutter.labels(k)).collect(),
            embedding: keeps_embedding.then(|| cutter.embed(levels[0])),
        }
    }
}

/// Collective. A number of clusters, and the evidence for each in `range`. The choice lies above
/// the range if the consensus has that many components. `of_members` holds the eigenvalues of an
/// ensemble's members.
pub fn choose_k(
    comm: &Comm,
    consensus: &Consensus,
    of_members: Option<&[Vec<f64>]>,
    range: RangeInclusive<usize>,
    seed: Seed,
) -> (usize, Vec<Candidate>) {
    let most = *range.end();
    let Spectrum { values, components, .. } =
        Spectrum::of(comm, &consensus.graph, most + 1, TOLERANCE, seed);
    let candidates = match of_members {
        Some(graphs) => choose_k::rank_candidates(graphs, &values, range),
        None => choose_k::rank_candidates(&[values], &[], range),
    };
    let best = candidates.first().map_or(1, |candidate| candidate.k);
    (if components > most { components } else { best }, candidates)
}
