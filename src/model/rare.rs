//! Rare groups: dense groups among the far rows, which were too small for the fit to see. The label
//! pass sees every row, and keeps a bounded sample of the far ones.

use super::labeller::Labelled;
use super::pass::Batch;
use crate::comm::Comm;
use crate::matrix::{RowSlices, squared};
use crate::rng::mix;
use crate::search::{MAX_TREE_COLUMNS, Search};
use ndarray::Array2;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The most far rows that are kept, and the most values in them.
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_VALUES: usize = 1 << 23;
/// Fewer rows than this are outliers, however close together.
const LEAST_ROWS: usize = 10;
/// The most rows that a search for a group starts from, the most promising first.
const MOST_STARTS: usize = 256;
/// A group's squared distance from the anchors is at least this many times its own squared extent.
const APART: f32 = 2.0;
/// The ball around a group must grow by this factor in volume to hold twice its rows. Chance does
/// that less than once in 10¹¹ times.
const EMPTY_VOLUME: f32 = 50.0;
/// In few columns a long tail is dense with far rows, so only rows this much farther are kept.
const BEYOND_TAILS: f32 = 4.0;

/// A dense group of far rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RareGroup {
    /// About how many rows it has.
    pub rows: usize,
    /// The numbers of a few of them.
    pub examples: Vec<usize>,
    /// Whether k had room for it as a cluster.
    pub is_cluster: bool,
}

/// The far rows whose numbers have the lowest hashes, and so the same ones on any rank count.
pub struct FarSample {
    /// Each row's hash, number, and the bits of its squared distance from the anchors.
    kept: BTreeSet<[u64; 3]>,
    seen: usize,
    most: usize,
    least_score: f32,
}

impl FarSample {
    /// For rows of this many columns before any projection.
    pub fn new(columns: usize, far_beyond: f32) -> Self {
        let least_score = if columns <= MAX_TREE_COLUMNS { BEYOND_TAILS * far_beyond } else { 0.0 };
        Self {
            kept: BTreeSet::new(),
            seen: 0,
            most: SAMPLE_ROWS.min(SAMPLE_VALUES / columns),
            least_score,
        }
    }

    pub fn add(&mut self, batch: &Batch, labelled: &Labelled) {
        for far in labelled.far_rows.iter().filter(|far| far.squared_score > self.least_score) {
            let row = batch.row_number(far.at) as u64;
            self.kept.insert([mix(row), row, far.squared.to_bits().into()]);
            self.seen += 1;
            if self.kept.len() > self.most {
                self.kept.pop_last();
            }
        }
    }

    /// Collective. The kept rows' rising numbers, their squared distances from the anchors, and how
    /// many far rows each stands for. `None` if they are too few for a group.
    pub fn gather(self, comm: &Comm) -> Option<(Vec<usize>, Vec<f32>, f64)> {
        let seen = Some(comm.total(self.seen)).filter(|&seen| seen >= LEAST_ROWS)?;
        let kept = comm.gather(&Vec::from_iter(self.kept));
        let kept = comm.on_root(|| {
            let mut kept = Vec::from_iter(BTreeSet::from_iter(kept).into_iter().take(self.most));
            kept.sort_unstable_by_key(|row| row[1]);
            kept
        });
        let (rows, squared) =
            kept.iter().map(|row| (row[1] as usize, f32::from_bits(row[2] as u32))).unzip();
        Some((rows, squared, seen as f64 / kept.len() as f64))
    }
}

/// The places of each dense group among `rows`, largest first. `from_anchors` holds each row's
/// squared distance from the anchors.
pub fn dense_groups(rows: &Array2<f32>, from_anchors: &[f32]) -> Vec<Vec<usize>> {
    let near = Search::exact(rows.ncols()).nearest(rows, rows, LEAST_ROWS);
    let extent = |row: usize| near.squared[[row, near.squared.ncols() - 1]] / from_anchors[row];
    let mut starts = Vec::from_iter((0..rows.nrows()).filter(|&row| APART * extent(row) <= 1.0));
    starts.sort_by(|&a, &b| extent(a).total_cmp(&extent(b)));
    // In many columns, distances are all alike, and only a clear factor between them means space.
    let empty = EMPTY_VOLUME.powf(2.0 / rows.ncols() as f32).max(APART);

    let (mut is_tried, mut is_taken) = (vec![false; rows.nrows()], vec![false; rows.nrows()]);
    let (mut groups, mut tries) = (Vec::new(), 0);
    for start in starts {
        if is_tried[start] || is_taken[start] || tries == MOST_STARTS {
            continue;
        }
        tries += 1;
        near.index.at(start).iter().for_each(|&row| is_tried[row as usize] = true);
        let distances = rows.each().map(|row| squared(row, rows.at(start)));
        let mut others: Vec<(f32, usize)> = distances.zip(0..).collect();
        others.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        // How far the first `count` rows may extend, to be apart from all else.
        let room = |count: usize| {
            let next = others.get(2 * count - 1).map_or(f32::INFINITY, |row| row.0 / empty);
            next.min(from_anchors[start] / APART)
        };
        let fitting = (LEAST_ROWS..=others.len()).find(|&count| others[count - 1].0 <= room(count));
        let Some(reach) = fitting.map(|count| room(2 * count).min(room(count) * empty.sqrt()))
        else {
            continue;
        };
        let inside = others.iter().take_while(|row| row.0 <= reach).map(|row| row.1);
        let mut group = Vec::from_iter(inside);
        if group.iter().all(|&row| !is_taken[row]) {
            group.iter().for_each(|&row| is_taken[row] = true);
            group.sort_unstable();
            groups.push(group);
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    #[test]
    fn tight_groups_are_found_among_scattered_rows_and_none_without_them() {
        for (columns, seed) in [(1, 0), (2, 1), (4, 2), (30, 3)] {
            let mut rows = normal_rows(1500, columns, seed) * 1e5;
            let from_anchors = |rows: &Array2<f32>| {
                Vec::from_iter(rows.rows().into_iter().map(|row| row.dot(&row)))
            };
            assert!(dense_groups(&rows, &from_anchors(&rows)).is_empty());
            for (row, mut values) in rows.rows_mut().into_iter().take(100).enumerate() {
                values.mapv_inplace(|value| value / 1e5 + if row < 60 { 2e5 } else { -3e5 });
            }
            let groups = dense_groups(&rows, &from_anchors(&rows));
            assert_eq!(groups.len(), 2, "{columns}");
            assert!(groups[0].iter().filter(|&&row| row < 60).count() > 50);
            assert!(groups[1].iter().filter(|row| (60..100).contains(*row)).count() > 32);
            assert!(groups.concat().iter().filter(|&&row| row >= 100).count() <= 4);
        }
    }
}
