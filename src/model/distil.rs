//! From the anchors and their clusters to voters, so that labelling takes one search, not one per
//! member.

use super::labeller::Labeller;
use super::voters::{Level, Voters};
use crate::consensus::{Anchoring, Thresholds};
use crate::data::Data;
use crate::matrix::{RowSlices, matrix};
use crate::search::Search;
use ndarray::Array2;

/// A row is far beyond this many times the distance within which nearly all fit rows lie.
const FAR: f32 = 3.0;
/// How many anchors vote on a row.
const VOTING_NEIGHBORS: usize = 5;
/// How many fit rows the vote is checked on.
const CHECKED_ROWS: usize = 4096;

/// These are all collective.
impl Voters {
    /// Voters that give each row to its nearest centre.
    pub fn around(data: &Data, centres: Array2<f32>) -> Self {
        let search = Search::exact(centres.ncols());
        let squared = search.nearest(&data.fit.rows.local, &centres, 1).squared;
        let level = Level::new((0..centres.nrows() as u32).collect(), None, centres.clone());
        Self { levels: vec![level], ..Self::new(centres, search, nearly_all(data, squared.flat())) }
    }

    /// Voters with no level yet.
    pub fn on_anchors(data: &Data, anchoring: &Anchoring) -> Self {
        let usual = nearly_all(data, anchoring.of_row.squared.flat())
            .max(nearly_all(data, &spacing(data, &anchoring.points)));
        Self {
            rows: anchoring.rows.clone(),
            ballots: anchoring.ballots.clone(),
            neighbors: VOTING_NEIGHBORS,
            ..Self::new(anchoring.points.clone(), data.search.clone(), usual)
        }
    }

    fn new(anchors: Array2<f32>, search: Search, usual_squared: f32) -> Self {
        Self {
            anchors,
            rows: Vec::new(),
            search,
            neighbors: 1,
            far_beyond: (FAR * FAR * usual_squared).min(f32::MAX),
            thresholds: Thresholds::default(),
            lists_fringes: false,
            tree: None,
            ballots: None,
            levels: Vec::new(),
            embedding: None,
            member_labels: None,
        }
    }

    /// The share of fit rows whose vote gives their own anchor's cluster, judged on the last.
    pub fn agreement(&self, data: &Data, anchor_of: &Array2<u32>) -> f64 {
        let checked = data.fit.distinct.saturating_sub(CHECKED_ROWS)..data.fit.distinct;
        let rows = data.fit.rows.slice(data.comm, checked.clone());
        let labels = anchor_of.iter().map(|&anchor| self.levels[0].cluster[anchor as usize]);
        let labels = data.fit.rows.with(matrix(labels.collect(), 1));
        let labels = labels.slice(data.comm, checked.clone()).local;
        let voted = Labeller::new(data.comm, self, 0).label(&rows.local, &[], &[]);
        let same = voted.levels[0].labels.iter().zip(&labels).filter(|&(&a, &b)| a as u32 == b);
        data.comm.total(same.count()) as f64 / checked.len() as f64
    }
}

/// For this rank's share of some anchors, the squared distance to the next anchor.
fn spacing(data: &Data, anchors: &Array2<f32>) -> Vec<f32> {
    let some = anchors.pick((0..anchors.nrows()).step_by(anchors.nrows().div_ceil(256)));
    let near =
        Search::exact(some.ncols()).nearest(&some.part(data.comm.share(some.nrows())), anchors, 2);
    near.squared.each().map(|pair| pair[pair.len() - 1]).collect()
}

/// The value that all but a thousandth of the ranks' `values` lie below.
fn nearly_all(data: &Data, values: &[f32]) -> f32 {
    crate::comm::nth_smallest(data.comm, values, data.comm.total(values.len()) * 999 / 1000)
}
