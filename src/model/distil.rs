//! From the anchors and their clusters to voters, so that labelling takes one search, not one per
//! member.

use super::reach::{around_centres, around_seeds};
use super::voters::{Level, Voters};
use crate::consensus::{Anchoring, Thresholds};
use crate::data::Data;
use crate::kmeans::bisect;
use crate::search::Search;
use crate::survey::Seeds;
use ndarray::Array2;

/// How many anchors vote on a row.
const VOTING_NEIGHBORS: usize = 5;
/// Lists get a hub for every this many centres, if that makes at least so many hubs.
const CENTRES_PER_HUB: usize = 9;
const LEAST_HUBS: usize = 20;

/// Collective. The fit's search, made quicker for the many rows of the label pass.
fn with_hubs(data: &Data) -> Search {
    match data.search {
        Search::Lists(lists) if lists.centres.nrows() >= LEAST_HUBS * CENTRES_PER_HUB => {
            let count = lists.centres.nrows() / CENTRES_PER_HUB;
            let hubs = data.comm.on_root(|| bisect(&lists.centres, None, count));
            Search::lists(lists.centres.clone(), Some(hubs))
        }
        search => search.clone(),
    }
}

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

    /// Collective. Voters with no level yet. Anchors that share a `cluster` are of like density.
    pub fn on_anchors(data: &Data, seeds: &Seeds, anchoring: &Anchoring, cluster: &[u32]) -> Self {
        let reach = around_seeds(seeds, anchoring, cluster, VOTING_NEIGHBORS);
        Self {
            rows: anchoring.rows.clone(),
            ballots: anchoring.ballots.clone(),
            neighbors: VOTING_NEIGHBORS,
            ..Self::new(anchoring.points.clone(), with_hubs(data), reach)
        }
    }

    fn new(anchors: Array2<f32>, search: Search, reach: Vec<f32>) -> Self {
        Self {
            anchors,
            rows: Vec::new(),
            search,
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
