//! Rival trees: the top of the tree grown again with its links shaken, as another run would have
//! them. A merge that the rivals undo was a close call, and its rows get less confidence.

use super::agglomerate::groups_after;
use super::bonds::Bonds;
use super::stored::Tree;
use super::ties;
use crate::comm::Comm;
use crate::numbering::renumber;
use crate::rng::Seed;
use ndarray::Array2;
use rand::RngExt;
use serde::{Deserialize, Serialize};

/// Each one's vote is this small a share of the confidence.
const RIVALS: usize = 24;
/// The deviation of a link's log. It is what makes a confidence come true between seeds.
const SHAKE: f32 = 0.85;
/// The rivals start from this many groups, or from three for each cluster.
const LEAST_GROUPS: usize = 64;

#[derive(Clone)]
pub struct Rivals {
    /// The group of each anchor that the fit made.
    pub group: Vec<u32>,
    /// They have the groups as their anchors.
    pub trees: Vec<Tree>,
}

/// The groups that all rivals start from.
#[derive(Serialize, Deserialize)]
pub struct Start {
    group: Vec<u32>,
    bonds: Bonds,
    dimension: f32,
}

impl Start {
    /// `upper` merges the clumps of `bonds`, and `clump` is each anchor's.
    pub(super) fn new(
        bonds: &Bonds,
        upper: &[[u32; 2]],
        clump: &[u32],
        k: usize,
        dimension: f32,
    ) -> Self {
        let made = &upper[..bonds.groups.len().saturating_sub(LEAST_GROUPS.max(3 * k))];
        let mut group_of = groups_after(bonds.groups.len(), made);
        renumber(&mut group_of);
        let group = clump.iter().map(|&clump| group_of[clump as usize]).collect();
        Self { group, bonds: bonds.after(made, &group_of), dimension }
    }

    /// Collective.
    pub fn grow(self, comm: &Comm, seed: Seed) -> Rivals {
        let count = self.bonds.groups.len();
        let rival = |index: usize| {
            let mut bonds = self.bonds.clone();
            for (own, links) in bonds.links.iter_mut().enumerate() {
                for (other, bond) in links {
                    // Both ends of a link must draw the same number.
                    let (low, high) = (own.min(*other as usize), own.max(*other as usize));
                    let mut rng = seed.index(index).index(low * count + high).rng();
                    bond.scale((SHAKE * rng.sample::<f32, _>(rand_distr::StandardNormal)).exp());
                }
            }
            let merges = ties::merge(bonds, self.dimension, false).0;
            Tree::new(&Vec::from_iter(0..count as u32), count, &merges, count, &[])
        };
        Rivals { trees: comm.each_once(RIVALS, rival), group: self.group }
    }
}

impl Rivals {
    /// groups × rivals: the cluster, of `k`, that the rival's own cluster stands for, if any.
    /// `cluster` and `rows` are the anchors'. A level as fine as the groups has no rivals.
    pub fn votes(&self, cluster: &[u32], rows: &[u64], k: usize) -> Option<Array2<Option<u32>>> {
        let fitted = &cluster[..self.group.len()];
        let (groups, own_k) = (self.trees[0].leaves(), renumber(&mut fitted.to_vec()));
        if own_k >= groups {
            return None;
        }
        let mut held = vec![(0, 0); groups];
        for ((&group, &cluster), rows) in self.group.iter().zip(fitted).zip(rows) {
            held[group as usize] = (cluster, held[group as usize].1 + rows);
        }
        let mut votes = Array2::from_elem((groups, self.trees.len()), None);
        for (tree, mut votes) in self.trees.iter().zip(votes.columns_mut()) {
            let level = tree.level(own_k);
            let own = || tree.leaf.iter().map(|&leaf| level[leaf as usize] as usize);
            let mut overlaps = std::collections::BTreeMap::<_, u64>::new();
            own()
                .zip(&held)
                .for_each(|(own, held)| *overlaps.entry((own, held.0)).or_default() += held.1);
            // Clusters are matched one to one, the largest overlaps first.
            let mut overlaps = Vec::from_iter(overlaps);
            overlaps.sort_by_key(|overlap| std::cmp::Reverse(overlap.1));
            let (mut matched, mut is_taken) = (vec![None; own_k], vec![false; k]);
            for ((own, cluster), _) in overlaps {
                if matched[own].is_none()
                    && !std::mem::replace(&mut is_taken[cluster as usize], true)
                {
                    matched[own] = Some(cluster);
                }
            }
            votes.iter_mut().zip(own()).for_each(|(vote, own)| *vote = matched[own]);
        }
        Some(votes)
    }

    /// Whether stored rivals fit a model of this many anchors.
    pub fn are_whole(&self, anchors: usize) -> bool {
        let groups = self.trees.first().map_or(0, Tree::leaves);
        (1..=anchors).contains(&self.group.len())
            && self.group.iter().all(|&group| (group as usize) < groups)
            && self.trees.iter().all(|tree| tree.leaves() == groups && tree.is_whole(groups))
    }
}
