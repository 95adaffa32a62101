//! How far from the anchors a row may lie. A row's outlier score is its distance to the anchors
//! that vote on it, over the distance that is usual there.

use super::labeller::Labeller;
use super::voters::Voters;
use crate::consensus::Anchoring;
use crate::data::Data;
use crate::matrix::{RowSlices, matrix, median};
use crate::search::{Neighbors, group_by_key};
use crate::survey::Seeds;
use ndarray::Array2;
use std::ops::Range;

/// How many fit rows the scores and the vote are checked on.
const CHECKED_ROWS: usize = 4096;
/// A row is far this many steps above the median, where a step is the factor from the median score
/// to the 95th percentile. Gaussian rows reach 3.2 once in a thousand.
const FAR_STEPS: i32 = 4;
/// The least factor above the median squared score. Fit rows score low for being anchors.
const LEAST_FAR: f32 = 2.0;

/// Each anchor's usual squared distance: halfway, in logs, between that around it and that of its
/// whole `cluster`. The first alone would excuse outliers that lie among other outliers.
pub fn around_seeds(
    seeds: &Seeds,
    anchoring: &Anchoring,
    cluster: &[u32],
    voting: usize,
) -> Vec<f32> {
    let near = |seed: usize| 0..voting.min(seeds.near.index.at(seed).len());
    let mean = |seed: usize, value: &dyn Fn(usize) -> f32| {
        near(seed).map(value).sum::<f32>() / near(seed).len() as f32
    };
    let own = |seed: usize| mean(seed, &|at| seeds.near.squared[[seed, at]]).max(1e-30).ln();
    let own = Vec::from_iter((0..seeds.count()).map(own));
    let around = |&seed: &u32| {
        let seed = seed as usize;
        mean(seed, &|at| own[seeds.near.index[[seed, at]] as usize].midpoint(own[seed]))
    };
    let around = Vec::from_iter(anchoring.seed.iter().map(around));
    let (order, ranges) =
        group_by_key(cluster, *cluster.iter().max().expect("an anchor") as usize + 1);
    let usual = |range: Range<usize>| {
        median(&mut Vec::from_iter(order[range].iter().map(|&at: &u32| around[at as usize])))
    };
    let usual = Vec::from_iter(ranges.into_iter().map(usual).map(Option::unwrap_or_default));
    around
        .iter()
        .zip(cluster)
        .map(|(around, &at)| around.midpoint(usual[at as usize]).exp())
        .collect()
}

/// Collective. The same for centres, from the fit rows that `nearest` gives each.
pub fn around_centres(data: &Data, nearest: &Neighbors, centres: usize) -> Vec<f32> {
    let checked = data.fit.rows.local_range(0..CHECKED_ROWS.max(32 * centres));
    let squared = data.comm.all_gather(&nearest.squared.flat()[checked.clone()]);
    let (order, ranges) =
        group_by_key(&data.comm.all_gather(&nearest.index.flat()[checked]), centres);
    let usual = |rows: &mut dyn Iterator<Item = f32>| {
        median(&mut Vec::from_iter(rows.filter(|&row| row > 0.0)))
    };
    let overall = usual(&mut squared.iter().copied()).unwrap_or(1e-30);
    let own = |range: Range<usize>| {
        usual(&mut order[range].iter().map(|&row: &u32| squared[row as usize]))
    };
    ranges.into_iter().map(|range: Range<usize>| own(range).unwrap_or(overall)).collect()
}

impl Voters {
    /// Collective. Sets the score at which a row is far. Returns the share of fit rows whose vote
    /// gives the cluster of their own anchor, which `anchor_of` names.
    pub fn calibrate(&mut self, data: &Data, anchor_of: &Array2<u32>) -> f64 {
        let (comm, fit) = (data.comm, data.fit);
        let checked = fit.distinct.saturating_sub(CHECKED_ROWS)..fit.distinct;
        let rows = fit.rows.slice(comm, checked.clone());
        let labels = anchor_of.iter().map(|&anchor| self.levels[0].cluster[anchor as usize]);
        let labels = fit.rows.with(matrix(labels.collect(), 1)).slice(comm, checked.clone()).local;
        self.filing = Some(self.search.index(comm, &self.anchors, self.neighbors).filing);
        let voted = Labeller::new(comm, self, 0, true).label(comm, &rows.local, &[], &[]);

        let mut scores = comm.all_gather(&voted.outlier_score);
        scores.sort_unstable_by(f32::total_cmp);
        let [usual, high] = [50, 95].map(|percent| scores[scores.len() * percent / 100].powi(2));
        // In a tiny input, every row may be a centre.
        let step = if usual > 0.0 { high / usual } else { 1.0 };
        let factor = step.powi(FAR_STEPS).max(LEAST_FAR);
        self.far_beyond = (usual * factor).clamp(LEAST_FAR, f32::MAX);

        let same = voted.levels[0].labels.iter().zip(&labels).filter(|&(&a, &b)| a as u32 == b);
        comm.total(same.count()) as f64 / checked.len() as f64
    }

    /// Adds the squared length that a projection drops from ordinary rows to what is usual. It
    /// grows where the rows are sparse.
    pub fn allow_for_dropped(&mut self, dropped: f32) {
        let typical = median(&mut self.reach.clone()).expect("an anchor");
        for reach in &mut self.reach {
            *reach = (*reach + dropped * (*reach / typical).max(1.0)).min(f32::MAX);
        }
    }
}
