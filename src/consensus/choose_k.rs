//! Choosing k from gaps in the spectra: k clusters show as k small eigenvalues and then a jump.

use crate::knob;
use serde::{Deserialize, Serialize};

/// One possible number of clusters.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// The number of clusters.
    pub k: usize,
    /// The log of the jump after the k-th eigenvalue of the anchor graphs, as a mean over them.
    pub graph_gap: f64,
    /// The same for the consensus graph; 0 in a single run.
    pub consensus_gap: f64,
    /// The evidence for this k. The highest wins.
    pub score: f64,
}

/// Every k from 2 to `largest`, best first. Eigenvalues rise; an empty list is all zeros.
pub fn rank_candidates(graphs: &[Vec<f64>], consensus: &[f64], largest: usize) -> Vec<Candidate> {
    let gap = |values: &[f64], k: usize, floor: f64| match values.get(k - 1..=k) {
        Some([last, next]) => ((next + floor) / (last + floor)).ln(),
        _ => 0.0,
    };
    if let Ok(p) = std::env::var("DUMP") {
        std::fs::write(p, serde_json::to_string(&(graphs, consensus)).unwrap()).unwrap();
    }
    let candidate = |k: usize| {
        let graph_gap = graphs.iter().map(|values| gap(values, k, knob("E1", 1e-4))).sum::<f64>()
            / graphs.len().max(1) as f64;
        let consensus_gap = gap(consensus, k, knob("E2", 0.02));
        Candidate {
            k,
            graph_gap,
            consensus_gap,
            score: (graph_gap + consensus_gap) * (k as f64).powf(knob("KP", 0.4)),
        }
    };
    let mut candidates: Vec<Candidate> = (2..=largest).map(candidate).collect();
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates
}
