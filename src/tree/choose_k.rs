//! Choosing k from gaps in the spectra: k clusters show as k small eigenvalues and then a jump.

use serde::{Deserialize, Serialize};

/// Eigenvalues below these are as good as zero, so the ratios between them are noise.
const GRAPH_FLOOR: f64 = 1e-6;
const CONSENSUS_FLOOR: f64 = 3e-3;

/// One possible number of clusters.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// The number of clusters.
    pub k: usize,
    /// The log of the jump after the k-th of the anchor graphs' mean eigenvalues.
    pub graph_gap: f64,
    /// The same for the consensus graph; 0 in a single run.
    pub consensus_gap: f64,
    /// The evidence for this k. The highest wins.
    pub score: f64,
}

/// Every k in `range`, best first. Eigenvalues rise; an empty list is all zeros.
pub fn rank_candidates(
    graphs: &[Vec<f64>],
    consensus: &[f64],
    range: std::ops::RangeInclusive<usize>,
) -> Vec<Candidate> {
    let mean = |at: usize| {
        graphs.iter().filter_map(|values| values.get(at)).sum::<f64>() / graphs.len() as f64
    };
    let graph: Vec<f64> = (0..graphs.iter().map(Vec::len).max().unwrap_or(0)).map(mean).collect();
    let gap = |values: &[f64], k: usize, floor: f64| match values.get(k - 1..=k) {
        Some([last, next]) => ((next + floor) / (last + floor)).ln(),
        _ => 0.0,
    };
    let candidate = |k: usize| {
        let (graph_gap, consensus_gap) =
            (gap(&graph, k, GRAPH_FLOOR), gap(consensus, k, CONSENSUS_FLOOR));
        // Even without clusters the k-th gap shrinks as k grows; the root makes up for part of that.
        Candidate {
            k,
            graph_gap,
            consensus_gap,
            score: (graph_gap + 1.5 * consensus_gap) * (k as f64).sqrt(),
        }
    };
    let mut candidates: Vec<Candidate> = range.map(candidate).collect();
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates
}
