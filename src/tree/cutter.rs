//! From a graph over the fit rows to exactly k clusters, for each k that is wanted.

use super::join::join_nearest;
use super::merge::merge;
use crate::consensus::Ensemble;
use crate::data::Data;
use crate::graph::{Bipartite, Cut, Embedding, Spectrum, cross_counts};
use crate::kmeans::{Effort, bisect};
use crate::matrix::{RowSlices, matrix, side_by_side};
use crate::member::Graphs;
use crate::numbering::number_by_size;
use crate::rng::Seed;
use crate::search::Search;
use ndarray::{Array2, ArrayViewMut2, Axis, s};
use std::ops::Range;

/// A cut is never made finer than this just to be merged again.
const MOST_PARTS: usize = 128;

/// How many parts to cut before merging them into `k`.
pub fn parts(k: usize, overcut: usize) -> usize {
    (k * overcut).min(MOST_PARTS).max(k)
}

/// Its methods are collective.
pub struct Cutter<'a> {
    pub data: &'a Data<'a>,
    pub graph: &'a Bipartite,
    pub spectrum: &'a Spectrum,
    /// Each local fit row's row in `graph`.
    pub graph_row: &'a [u32],
    pub piece_of: &'a [u32],
    pub embedding: Embedding,
    pub overcut: usize,
    /// The anchor graphs, along which parts are merged.
    pub graphs: &'a Graphs,
    pub seed: Seed,
}

impl Cutter<'_> {
    fn cut(&self, k: usize, restarts: usize) -> Cut {
        let effort = Effort { restarts, iterations: 20 };
        Cut { k, embedding: self.embedding, effort }
    }

    /// For a cut into about each number of `parts`, every local fit row's part.
    fn cut_rows(&self, parts: &[usize], restarts: usize, seed: Seed) -> Vec<Vec<u32>> {
        let cuts: Vec<Cut> = parts.iter().map(|&parts| self.cut(parts, restarts)).collect();
        let graph_rows = |rows: Range<usize>| self.graph_row[rows].iter().map(|&row| row as usize);
        let sample = |rows| graph_rows(self.data.fit.rows.local_range(0..rows)).collect();
        let by_graph_row =
            Cut::make_all(&cuts, self.data.comm, self.graph, self.spectrum, sample, seed);
        by_graph_row
            .iter()
            .map(|labels| graph_rows(0..self.graph_row.len()).map(|row| labels[row]).collect())
            .collect()
    }

    /// Cuts into each number of parts, merges each cut down to `k`, and lets the results vote:
    /// one greedy merge can take a wrong turn, but several seldom take the same one.
    fn cut_and_merge(&self, parts: &[usize], k: usize, seed: Seed) -> Vec<u32> {
        let (comm, mut merged) = (self.data.comm, self.cut_rows(parts, 1, seed));
        let counts =
            Vec::from_iter(merged.iter_mut().map(|labels| number_by_size(comm, labels).len()));
        let mut links = self.graphs.links(self.data, &merged, *counts.iter().max().expect("a cut"));
        merged
            .iter()
            .zip(links.outer_iter_mut())
            .for_each(|(labels, links)| self.unlink_pieces(labels, links));
        let numbers = comm.each_once(counts.len(), |cut| {
            merge(links.slice(s![cut, ..counts[cut], ..counts[cut]]).to_owned(), k)
        });
        for (labels, numbers) in merged.iter_mut().zip(numbers) {
            labels.iter_mut().for_each(|label| *label = numbers[*label as usize]);
        }
        let ensemble = Ensemble::new(comm, &side_by_side(&merged));
        ensemble.vote_on(comm, ensemble.best_member()).0
    }

    /// Whether the clusters of `a` lose smaller shares of their links to others than those of `b`.
    fn is_cleaner(&self, a: &[u32], b: &[u32], k: usize) -> bool {
        let links = self.graphs.links(self.data, &[a.to_vec(), b.to_vec()], k);
        let normalized_cut = |cut: usize| {
            let links = links.index_axis(Axis(0), cut);
            (1.0 - &links.diag() / links.sum_axis(Axis(1)).mapv(|volume| volume.max(1.0))).sum()
        };
        normalized_cut(0) < normalized_cut(1)
    }

    /// Whether `a` and `b`, of `k` clusters each, differ only at the clusters' edges.
    fn same_clusters(&self, a: &[u32], b: &[u32], k: usize) -> bool {
        let [a, b] = [a, b].map(|labels| matrix(labels.to_vec(), 1));
        cross_counts(self.data.comm, (&a, k), (&b, k), None, |overlap| {
            let overlap = overlap.to_dense();
            let (in_a, in_b) = (overlap.sum_axis(Axis(1)), overlap.sum_axis(Axis(0)));
            overlap
                .indexed_iter()
                .filter(|&((a, b), &rows)| 4 * rows > 3 * in_a[a].max(in_b[b]))
                .count()
                == k
        })
    }

    /// Each local fit row's cluster, of exactly `k`.
    pub fn labels(&self, k: usize) -> Vec<u32> {
        let (comm, seed) = (self.data.comm, self.seed.index(k));
        // Eigenvalues near 1 belong to no structure.
        let useful = self.spectrum.values.iter().filter(|&&value| value < 0.999).count();
        let finest = parts(k, self.overcut).min(useful.max(self.spectrum.components));
        let mut labels = self.cut_rows(&[k], (400 / k).clamp(2, 10), seed).remove(0);
        let mut count = number_by_size(comm, &mut labels).len();
        if finest > k && self.spectrum.components <= MOST_PARTS {
            let (coarsest, cuts) = ((2 * k).min(k.midpoint(finest) + 1), 2 * (self.overcut - 1));
            let parts = (0..cuts).map(|cut| finest - (finest - coarsest) * cut / (cuts - 1));
            let mut merged = self.cut_and_merge(&parts.collect::<Vec<_>>(), k, seed);
            let merged_count = number_by_size(comm, &mut merged).len();
            // Merging finds the better clusters, but a fine cut can lump outliers from all over
            // into one part. So where both find the same clusters, the cleaner edges win.
            let direct_is_better = (count, merged_count) == (k, k)
                && self.same_clusters(&labels, &merged, k)
                && self.is_cleaner(&labels, &merged, k);
            if !direct_is_better {
                (labels, count) = (merged, merged_count);
            }
        }
        if count > k {
            self.join(&mut labels, count, k);
        }
        (count..k).for_each(|count| self.split_one(&mut labels, count));
        number_by_size(comm, &mut labels);
        labels
    }

    pub fn embed(&self, k: usize) -> Array2<f32> {
        let rows: Vec<usize> = self.graph_row.iter().map(|&row| row as usize).collect();
        self.cut(k, 1).embed(self.graph, self.spectrum, &rows)
    }

    /// A small piece's rows link to other pieces only for want of anchors, so those links go.
    fn unlink_pieces(&self, labels: &[u32], mut links: ArrayViewMut2<f64>) {
        let mut piece = vec![0; links.nrows()];
        for (&label, &own) in labels.iter().zip(self.piece_of) {
            piece[label as usize] = piece[label as usize].max(own);
        }
        self.data.comm.max(&mut piece);
        links
            .indexed_iter_mut()
            .filter(|((a, b), _)| piece[*a] != piece[*b])
            .for_each(|(_, link)| *link = 0.0);
    }

    /// On the root, the first `each` rows of every cluster that is `wanted`, and their clusters.
    fn first_rows(
        &self,
        labels: &[u32],
        each: usize,
        wanted: impl Fn(u32) -> bool,
    ) -> (Array2<f32>, Vec<u32>) {
        let first = |labels: &[u32]| -> Vec<usize> {
            let mut seen = rustc_hash::FxHashMap::<u32, usize>::default();
            let mut is_early =
                |label| *seen.entry(label).and_modify(|count| *count += 1).or_default() < each;
            (0..labels.len()).filter(|&row| wanted(labels[row]) && is_early(labels[row])).collect()
        };
        let (comm, rows, own) = (self.data.comm, &self.data.fit.rows, first(labels));
        let labels = comm.gather(&own.iter().map(|&row| labels[row]).collect::<Vec<_>>());
        let rows = matrix(comm.gather(rows.local.pick(own).flat()), rows.width());
        let kept = first(&labels);
        (rows.pick(kept.iter().copied()), kept.iter().map(|&row| labels[row]).collect())
    }

    /// Joins the clusters that lie nearest, where the graph has no link to go by.
    fn join(&self, labels: &mut [u32], count: usize, k: usize) {
        let (rows, cluster) = self.first_rows(labels, (8192 / count).clamp(1, 512), |_| true);
        let joined = self.data.comm.on_root(|| join_nearest(&rows, &cluster, count, k));
        labels.iter_mut().for_each(|label| *label = joined[*label as usize]);
    }

    /// Halves the largest cluster that can be halved, where the graph gave too few.
    fn split_one(&self, labels: &mut [u32], count: usize) {
        let Data { comm, fit, .. } = self.data;
        number_by_size(comm, labels);
        for cluster in 0..count as u32 {
            let (rows, _) = self.first_rows(labels, 1024, |label| label == cluster);
            let halves = comm.on_root(|| bisect(&rows, None, 2));
            if halves.nrows() == 2 {
                let own: Vec<usize> =
                    (0..labels.len()).filter(|&row| labels[row] == cluster).collect();
                let side = Search::Exhaustive
                    .nearest(&fit.rows.local.pick(own.iter().copied()), &halves, 1)
                    .index;
                own.iter()
                    .zip(&side)
                    .filter(|(_, side)| **side == 1)
                    .for_each(|(&row, _)| labels[row] = count as u32);
                return;
            }
        }
    }
}
