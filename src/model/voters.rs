//! The model's parts.

use super::kept::{Classes, Reservoir};
use crate::consensus::{Ballots, Thresholds};
use crate::linalg::Sparse;
use crate::preprocess::Preparation;
use crate::search::{Filing, Search};
use crate::tree::{Rivals, Tree};
use ndarray::Array2;

#[derive(Clone)]
pub struct Model {
    pub preparation: Preparation,
    pub column_names: Option<Vec<String>>,
    pub voters: Voters,
    /// Only the methods that cut keep one, and format version 1 has none.
    pub reservoir: Option<Reservoir>,
}

/// One anchor set, shared by all members and levels.
#[derive(Clone)]
pub struct Voters {
    /// anchors × prepared columns
    pub anchors: Array2<f32>,
    /// How many drawn rows each anchor stands for. Empty for centres, and in format version 1.
    pub rows: Vec<u64>,
    pub search: Search,
    /// The anchors' shortlists, if a fit has made them already.
    pub filing: Option<Filing>,
    /// How many anchors vote on a row.
    pub neighbors: usize,
    /// The squared distance to the voting anchors that is usual around each anchor, with what the
    /// projection drops. Empty in format version 1.
    pub reach: Vec<f32>,
    /// The squared outlier score from which a row is far. In format version 1, the squared distance
    /// to the nearest anchor, plus any unusual squared length that the projection drops.
    pub far_beyond: f32,
    pub thresholds: Thresholds,
    /// Whether to list every fringe that a row lies in.
    pub lists_fringes: bool,
    /// What any level is made from. Only the methods that cut have a tree.
    pub tree: Option<Tree>,
    pub rivals: Option<Rivals>,
    /// Only a fresh fit has it.
    pub room: Option<Room>,
    pub ballots: Option<Ballots>,
    pub classes: Option<Classes>,
    pub levels: Vec<Level>,
    /// anchors × k: the mean spectral embedding of each anchor's rows.
    pub embedding: Option<Array2<f32>>,
    /// anchors × members: each member's commonest label among each anchor's rows.
    pub member_labels: Option<Array2<u32>>,
}

/// What a fit leaves for rare groups.
#[derive(Clone, Copy)]
pub struct Room {
    /// The clusters that the tree found real. A k above that has room.
    pub real_clusters: usize,
    /// The most clusters that there may be.
    pub most: usize,
    /// Whether k was left open, and so grows with each group.
    pub is_open: bool,
}

/// The anchors' votes for one number of clusters.
#[derive(Clone)]
pub struct Level {
    /// Each anchor's cluster.
    pub cluster: Vec<u32>,
    /// anchors × clusters: the share of the members' votes. `None` for a method with no vote.
    pub support: Option<Sparse<f32>>,
    /// clusters × prepared columns: the mean of each cluster's fit rows.
    pub centres: Array2<f32>,
    /// For each label column from another tool, the cluster that each of its keys votes for.
    pub outside: Vec<rustc_hash::FxHashMap<i64, u32>>,
    /// The share of the votes that one such column has.
    pub outside_share: f32,
}

impl Level {
    pub(super) fn new(
        cluster: Vec<u32>,
        support: Option<Sparse<f32>>,
        centres: Array2<f32>,
    ) -> Self {
        Self { cluster, support, centres, outside: Vec::new(), outside_share: 0.0 }
    }

    pub fn k(&self) -> usize {
        self.centres.nrows()
    }
}
