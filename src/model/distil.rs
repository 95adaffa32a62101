//! From the anchors and their clusters to voters, so that labelling takes one search, not one per
//! member.

use super::reach::{around_centres, around_seeds};
use super::voters::{Level, Voters};
use crate::consensus::{Anchoring, Thresholds};
use crate::data::Data;
use crate::search::Search;
use crate::survey::Seeds;
use ndarray::Array2;

/// How many anchors vote on a row.
const VOTING_NEIGHBORS: usize = 5;

impl Voters {
    /// Collective. Voters that give each row to its nearest centre.
    pub fn around(data: &Data, centres: Array2<f32>) -> Self {
        let search = Search::exact(centres.ncols());
        let nearest = search.nearest(&data.fit.rows.local, &centres, 1);
        let level = Level::new((0..centres.nrows() as u32).collect(), None, centres.clone());
        let reach = around_centres(data, &nearest, centres.nrows());
        let mut voters = Self { levels: vec![level], ..Self::new(centres, search, reach) };
        voters.calibrate(data, &nearest.index);
        voters
    }

    /// Voters with no level yet, which take the points and ballots out of `anchoring`. Anchors that
    /// share a `cluster`, or else a label, are of like density.
    pub fn on_anchors(
        data: &Data,
        seeds: &Seeds,
        anchoring: &mut Anchoring,
        cluster: Option<&[u32]>,
    ) -> Self {
        let reach =
            around_seeds(seeds, anchoring, cluster.unwrap_or(&anchoring.label), VOTING_NEIGHBORS);
        Self {
            rows: anchoring.rows.clone(),
            ballots: anchoring.ballots.take(),
            neighbors: VOTING_NEIGHBORS,
            ..Self::new(std::mem::take(&mut anchoring.points), data.search.clone(), reach)
        }
    }

    fn new(anchors: Array2<f32>, search: Search, reach: Vec<f32>) -> Self {
        Self {
            anchors,
            rows: Vec::new(),
            search,
            filing: None,
            neighbors: 1,
            reach,
            far_beyond: f32::MAX,
            thresholds: Thresholds::default(),
            lists_fringes: false,
            tree: None,
            rivals: None,
            room: None,
            ballots: None,
            classes: None,
            levels: Vec::new(),
            embedding: None,
            member_labels: None,
        }
    }
}
