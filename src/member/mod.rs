//! Base clusterers. Each runs on a group of ranks that holds all the fit rows.

mod affinity;
mod spectral;

pub use affinity::{Affinity, Exemplars};
pub use spectral::Spectral;

use crate::comm::Comm;
use crate::data::Data;
use crate::graph::Nearby;
use crate::kmeans::{Effort, Points, Problem};
use crate::rng::Seed;
use crate::search::Search;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone)]
pub enum Clusterer {
    Spectral(Spectral),
    /// The same, with anchors from the ensemble's pool.
    Pooled(Spectral),
    Affinity(Affinity),
    Kmeans,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub clusterer: Clusterer,
    /// Only affinity propagation can do without.
    pub k: Option<usize>,
}

/// What one member did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MemberReport {
    /// The clusters that it found.
    pub k: usize,
    /// Its anchors, or the rows that affinity propagation ran on.
    pub anchors: Option<usize>,
    /// Its mean NMI with the other members.
    pub agreement: Option<f64>,
    /// Its weight in the consensus.
    pub weight: Option<f64>,
    /// Affinity propagation's iterations.
    pub iterations: Option<usize>,
    /// Whether affinity propagation converged.
    pub converged: Option<bool>,
}

/// One member's answer for this rank's rows.
pub struct Partition {
    /// Empty if the member found no cluster.
    pub labels: Vec<u32>,
    pub report: MemberReport,
}

/// Collective. k-means centres: the best of several starts on a block, refined on all rows.
pub fn kmeans(data: &Data, k: usize, effort: Effort, seed: Seed) -> Array2<f32> {
    let block = data.fit.rows.replicate(data.comm, 0..(64 * k).max(8192));
    let search = Search::exact(block.ncols());
    let centres = Problem { points: &block, weights: None, k, effort }.solve(data.comm, seed);
    Points::new(&search, &data.fit.rows.local, None).refine(data.comm, centres, effort.iterations)
}

/// Collective. Affinity propagation on the first distinct fit rows, which are a random sample.
pub fn propagate(data: &Data, settings: &Affinity, k: Option<usize>) -> (Exemplars, MemberReport) {
    let Data { comm, fit, .. } = data;
    let points = fit.rows.replicate(comm, 0..settings.points);
    let copies = Search::exact(points.ncols()).nearest(
        &fit.rows.local_part(fit.distinct..usize::MAX),
        &points,
        1,
    );
    let mut counts = vec![0_u32; points.nrows()];
    for (&point, &squared) in copies.index.iter().zip(&copies.squared) {
        counts[point as usize] += u32::from(squared == 0.0);
    }
    comm.sum(&mut counts);
    let weights: Vec<f32> = counts.into_iter().map(|copies| 1.0 + copies as f32).collect();
    let found = settings.run(comm, &points, &weights, k);
    let report = MemberReport {
        k: found.chosen.len(),
        anchors: Some(points.nrows()),
        iterations: Some(found.iterations),
        converged: Some(found.converged),
        ..MemberReport::default()
    };
    (found, report)
}

impl Member {
    /// Whether it draws its anchors from the ensemble's pool.
    pub fn is_pooled(&self) -> bool {
        matches!(self.clusterer, Clusterer::Pooled(_))
    }

    /// Roughly its nanoseconds on `rows` rows, for sharing members out. No result depends on it.
    pub fn cost(&self, rows: usize) -> usize {
        let k = self.k.unwrap_or(0);
        match &self.clusterer {
            Clusterer::Kmeans => 10 * rows * k,
            Clusterer::Affinity(settings) => 100 * settings.points.pow(2),
            Clusterer::Spectral(Spectral { anchors, neighbors, precision, .. }) => {
                let block = precision.block_width(k);
                40 * rows * neighbors + anchors.count * (4000 + block * (40 + block / 2))
            }
            Clusterer::Pooled(Spectral { anchors, neighbors, precision, .. }) => {
                rows * (250 + 16 * neighbors * neighbors)
                    + 20 * anchors.count * precision.block_width(k)
                    + 6000 * k * k
            }
        }
    }

    /// Collective. A pooled member needs `nearby`, and labels its rows. The others need `data`.
    pub fn run(
        &self,
        comm: &Comm,
        data: Option<&Data>,
        nearby: Option<&Nearby>,
        seed: Seed,
    ) -> Partition {
        let data = || data.expect("the group has the fit rows");
        let k = || self.k.expect("the plan gives this member a k");
        let around = |centres: Array2<f32>, report| {
            let labels = if centres.is_empty() { Vec::new() } else { data().assign(&centres) };
            Partition { labels, report }
        };
        let of_cut = |settings: &Spectral, (labels, k)| {
            let anchors = Some(settings.anchors.count);
            Partition { labels, report: MemberReport { k, anchors, ..MemberReport::default() } }
        };
        match &self.clusterer {
            Clusterer::Kmeans => {
                let centres = kmeans(data(), k(), Effort { restarts: 1, iterations: 20 }, seed);
                let report = MemberReport { k: centres.nrows(), ..MemberReport::default() };
                around(centres, report)
            }
            Clusterer::Affinity(settings) => {
                let (found, report) = propagate(data(), settings, self.k);
                around(data().fit.rows.replicate_rows(comm, &found.chosen), report)
            }
            Clusterer::Spectral(settings) => {
                let sampled = |rows| if settings.samples_rows { rows } else { 0 };
                let sample = |rows| data().fit.rows.local_range(0..sampled(rows)).collect();
                of_cut(
                    settings,
                    settings.cut(comm, &settings.graph(data(), seed), k(), sample, seed),
                )
            }
            Clusterer::Pooled(settings) => {
                let graph =
                    settings.graph_from_pool(comm, nearby.expect("the plan has a pool"), seed);
                of_cut(settings, settings.cut(comm, &graph, k(), |_| Vec::new(), seed))
            }
        }
    }
}
