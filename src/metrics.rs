//! Agreement between two labellings: NMI, ARI, ACC and purity.

use crate::comm::Comm;
use crate::error::{Result, refuse};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// ACC needs a dense table and cubic time, so it is left out past this much work.
const MAX_MATCHING_WORK: usize = 1 << 32;
const MAX_CELLS: usize = 1 << 22;

/// How well clusters agree with classes. Each score is 1 for a perfect match.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Mutual information over the geometric mean of the entropies.
    pub nmi: f64,
    /// The adjusted Rand index.
    pub ari: f64,
    /// The share of rows that are right under the best one-to-one matching.
    pub acc: Option<f64>,
    /// The share of rows that are in their cluster's largest class.
    pub purity: f64,
    /// The rows that were scored.
    pub rows: u64,
}

/// Row counts for each pair of (cluster, class).
#[derive(Debug, Clone, Default)]
pub struct Contingency(FxHashMap<(i64, i64), u64>);

impl Contingency {
    pub fn add(&mut self, cluster: i64, class: i64, rows: u64) {
        *self.0.entry((cluster, class)).or_default() += rows;
    }

    pub fn add_pairs(&mut self, pairs: impl Iterator<Item = (i64, i64)>) -> Result<()> {
        // Files are often sorted by class: count a run before touching the table.
        let mut pairs = pairs.peekable();
        while let Some(pair) = pairs.next() {
            let repeats = std::iter::from_fn(|| pairs.next_if_eq(&pair)).count();
            self.add(pair.0, pair.1, 1 + repeats as u64);
        }
        if self.0.len() > MAX_CELLS {
            refuse!(
                "the labels to score have millions of distinct values; name a column of classes"
            );
        }
        Ok(())
    }

    /// Sorted (cluster, class, rows).
    pub fn cells(&self) -> Vec<(i64, i64, u64)> {
        let mut cells: Vec<_> = self.0.iter().map(|(&(a, b), &rows)| (a, b, rows)).collect();
        cells.sort_unstable();
        cells
    }

    /// Collective. The sum of all ranks' tables, on the root; empty elsewhere.
    pub fn gather(&self, comm: &Comm) -> Self {
        let own: Vec<[i64; 3]> =
            self.cells().iter().map(|&(a, b, rows)| [a, b, rows as i64]).collect();
        let mut sum = Self::default();
        comm.gather(&own).iter().for_each(|&[a, b, rows]| sum.add(a, b, rows as u64));
        sum
    }

    fn margins(&self) -> [BTreeMap<i64, u64>; 2] {
        let mut margins = [BTreeMap::new(), BTreeMap::new()];
        for (&(cluster, class), rows) in &self.0 {
            *margins[0].entry(cluster).or_default() += rows;
            *margins[1].entry(class).or_default() += rows;
        }
        margins
    }

    /// Sums `term` over the cells, the clusters and the classes, each in a fixed order.
    fn sums(&self, term: impl Fn(f64) -> f64) -> [f64; 3] {
        let [clusters, classes] = self.margins().map(|m| m.values().map(|&n| term(n as f64)).sum());
        [self.cells().iter().map(|cell| term(cell.2 as f64)).sum(), clusters, classes]
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn rows(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn nmi(&self) -> f64 {
        let rows = self.rows() as f64;
        match self.sums(|n| -n / rows * (n / rows).ln()) {
            [_, 0.0, 0.0] => 1.0,
            [_, 0.0, _] | [_, _, 0.0] => 0.0,
            [joint, a, b] => ((a + b - joint) / (a * b).sqrt()).clamp(0.0, 1.0),
        }
    }

    fn ari(&self) -> f64 {
        let pairs = |n: f64| n * (n - 1.0) / 2.0;
        let [both, a, b] = self.sums(pairs);
        if both == a && both == b {
            return 1.0;
        }
        let chance = a * b / pairs(self.rows() as f64);
        (both - chance) / (a.midpoint(b) - chance)
    }

    /// Rows on the best one-to-one matching, by the Hungarian method.
    fn matched(&self) -> Option<u64> {
        let [clusters, classes] = self.margins().map(|m| m.into_keys().collect::<Vec<_>>());
        let (few, many) = (clusters.len().min(classes.len()), clusters.len().max(classes.len()));
        if few.saturating_mul(few).saturating_mul(many) > MAX_MATCHING_WORK {
            return None;
        }
        let count = |(i, j): (usize, usize)| {
            let (i, j) = if clusters.len() == few { (i, j) } else { (j, i) };
            self.0.get(&(clusters[i], classes[j])).map_or(0, |&rows| rows as i64)
        };
        let table = pathfinding::matrix::Matrix::from_fn(few, many, count);
        Some(pathfinding::kuhn_munkres::kuhn_munkres(&table).0 as u64)
    }

    /// The share of `part`'s rows that are in their cluster's largest class of this table.
    pub fn purity_of(&self, part: &Self) -> Option<f64> {
        let cells = self.cells();
        let largest = cells
            .chunk_by(|a, b| a.0 == b.0)
            .filter_map(|row| row.iter().max_by_key(|cell| cell.2));
        let right: u64 = largest.filter_map(|cell| part.0.get(&(cell.0, cell.1))).sum();
        (!part.0.is_empty()).then(|| right as f64 / part.rows() as f64)
    }

    /// The sorted classes and the table of clusters `0..k`, unless there are over `most` classes.
    pub fn dense(&self, k: usize, most: usize) -> Option<(Vec<i64>, Vec<Vec<u64>>)> {
        let [_, classes] = self.margins().map(|margin| margin.into_keys().collect::<Vec<_>>());
        let row = |cluster| {
            classes
                .iter()
                .map(|&class| self.0.get(&(cluster, class)).copied().unwrap_or(0))
                .collect()
        };
        let table = (classes.len() <= most).then(|| (0..k as i64).map(row).collect())?;
        Some((classes, table))
    }

    /// `None` for an empty table.
    pub fn scores(&self) -> Option<Scores> {
        let rows = Some(self.rows()).filter(|&rows| rows > 0)?;
        Some(Scores {
            nmi: self.nmi(),
            ari: self.ari(),
            acc: self.matched().map(|matched| matched as f64 / rows as f64),
            purity: self.purity_of(self)?,
            rows,
        })
    }
}
