//! What a model says about rows.

use crate::model::{Batch, Labelled, Level};

/// The same values that the program writes for the same rows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Clustering {
    /// The number of clusters; the first, if a list was given.
    pub k: usize,
    /// Each row's cluster, from 0 to k − 1, or −1 for a skipped row.
    pub labels: Vec<i32>,
    /// Each row's share of the votes. Empty for `kmeans` and `ap`.
    pub confidence: Vec<f32>,
    /// 0 for a row in its cluster's core, and 1 in the fringe. Empty for `kmeans` and `ap`.
    pub region: Vec<u8>,
    /// 1 for a row that lies far from all that was fitted. Empty in the other levels.
    pub far: Vec<u8>,
    /// Higher for a row less like its neighbourhood, and NaN for a skipped row. Empty unless it
    /// was asked for, and in the other levels.
    pub outlier_score: Vec<f32>,
    /// The clusterings for the rest of a list of k.
    pub other_levels: Vec<Clustering>,
}

impl Clustering {
    pub(super) fn blank(levels: &[Level], rows: usize, scores: bool) -> Self {
        let mut levels = levels.iter().map(|level| {
            let voted = if level.support.is_some() { rows } else { 0 };
            Self {
                labels: vec![0; rows],
                confidence: vec![0.0; voted],
                region: vec![0; voted],
                ..Self::default()
            }
        });
        let first = levels.next().expect("a model has a level");
        let outlier_score = vec![0.0; if scores { rows } else { 0 }];
        Self { far: vec![0; rows], outlier_score, other_levels: levels.collect(), ..first }
    }

    /// `levels` gave the answers. A second pass can have more clusters than the first.
    pub(super) fn put(&mut self, levels: &[Level], batch: &Batch, labelled: &Labelled) {
        put(&mut self.far, batch, &labelled.far, 0);
        put(&mut self.outlier_score, batch, &labelled.outlier_score, f32::NAN);
        for (at, answers) in labelled.levels.iter().enumerate() {
            let level = if at == 0 { &mut *self } else { &mut self.other_levels[at - 1] };
            level.k = levels[at].k();
            put(&mut level.labels, batch, &answers.labels, -1);
            put(&mut level.confidence, batch, &answers.confidence, 0.0);
            put(&mut level.region, batch, &answers.region, 1);
        }
    }
}

/// Puts a batch's values in their place in `all`, unless that is not kept.
fn put<T: Copy>(all: &mut [T], batch: &Batch, values: &[T], skipped: T) {
    if let Some(place) = all.get_mut(batch.rows.clone()) {
        place.copy_from_slice(&batch.with_skipped(values, 1, skipped));
    }
}
