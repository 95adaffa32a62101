//! The tree as the model keeps it: leaves in a row, and the level at which neighbours part.

use super::agglomerate::groups_after;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// Each cluster of each level is a run of consecutive leaves.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    /// Each anchor's leaf.
    pub leaf: Vec<u32>,
    /// The least k at which leaves i and i + 1 are in different clusters. Each k from 2 on is here
    /// once.
    pub parted_at: Vec<u32>,
    /// The height of the split that makes level k, at k − 2. They fall.
    pub heights: Vec<f64>,
}

impl Tree {
    /// The top `leaves` of the tree in which `merges` join all the items that `item_of` gives the
    /// anchors. `ties` holds the ties of the first splits from the root.
    pub(super) fn new(
        item_of: &[u32],
        items: usize,
        merges: &[[u32; 2]],
        leaves: usize,
        ties: &[f32],
    ) -> Self {
        let merges = between_used(item_of, items, merges);
        let (below, above) = merges.split_at(merges.len().saturating_sub(leaves - 1));
        let group = groups_after(items, below);
        // Undoing a merge puts the group that had gone right after the one that took it in.
        let mut order = vec![(above.last().map_or(group[item_of[0] as usize], |last| last[0]), 1)];
        for (&[kept, gone], k) in above.iter().rev().zip(2..) {
            let at = order.iter().position(|leaf| leaf.0 == kept).expect("it is on top");
            order.insert(at + 1, (gone, k));
        }
        let mut place = vec![0; items];
        order.iter().zip(0..).for_each(|(leaf, at)| place[leaf.0 as usize] = at);

        let (mut heights, mut height) = (vec![0.0; above.len()], 0.0_f64);
        for at in (0..above.len()).rev() {
            let own = ties.get(at).map_or(0.0, |&tie| f64::from(-tie).exp().ln_1p());
            // No two are equal, so that a cut by height reaches every level.
            height = own.max(height + 1e-6);
            heights[at] = height;
        }
        Self {
            leaf: item_of.iter().map(|&item| place[group[item as usize] as usize]).collect(),
            parted_at: order[1..].iter().map(|leaf| leaf.1).collect(),
            heights,
        }
    }

    pub fn leaves(&self) -> usize {
        self.parted_at.len() + 1
    }

    /// Each leaf's cluster at level `k`, numbered from the left.
    pub fn level(&self, k: usize) -> Vec<u32> {
        let later = self.parted_at.iter().scan(0, |cluster, &parted| {
            *cluster += u32::from(parted as usize <= k);
            Some(*cluster)
        });
        std::iter::once(0).chain(later).collect()
    }

    /// Each anchor's cluster at level `k`, numbered from the left.
    pub fn clusters(&self, k: usize) -> Vec<u32> {
        let of_leaf = self.level(k);
        self.leaf.iter().map(|&leaf| of_leaf[leaf as usize]).collect()
    }

    /// Adds a leaf of `count` new anchors, which parts from the cluster of anchor `beside` at
    /// level `k`. That is at most one past the finest.
    pub fn graft(&mut self, beside: u32, k: usize, count: usize) {
        let from = self.leaf[beside as usize] as usize;
        let last = from
            + self.parted_at[from..].iter().take_while(|&&parted| parted as usize >= k).count();
        self.parted_at.iter_mut().for_each(|parted| *parted += u32::from(*parted as usize >= k));
        self.parted_at.insert(last, k as u32);
        self.leaf.iter_mut().for_each(|leaf| *leaf += u32::from(*leaf as usize > last));
        self.leaf.extend(std::iter::repeat_n(last as u32 + 1, count));
        let below = self.heights.get(k - 2).copied().unwrap_or(0.0);
        let above = k.checked_sub(3).map_or(below + 2.0, |at| self.heights[at]);
        // Near the one above, which leaves room for the next graft.
        self.heights.insert(k - 2, above - (above - below) / 100.0);
    }

    /// The anchor that wins a vote of `(anchor, weight)` pairs, which it reorders. From the root
    /// down, the heavier side of each split wins, so a row's clusters nest as the levels do.
    pub fn winner(&self, mut votes: &mut [(u32, f32)]) -> u32 {
        let leaf = |vote: &(u32, f32)| self.leaf[vote.0 as usize] as usize;
        votes.sort_by_key(leaf);
        while leaf(&votes[0]) < leaf(&votes[votes.len() - 1]) {
            let parted = |at: &usize| {
                let between = &self.parted_at[leaf(&votes[at - 1])..leaf(&votes[*at])];
                between.iter().fold(u32::MAX, |least, &k| least.min(k))
            };
            let first = (1..votes.len()).min_by_key(parted).expect("two votes");
            let (left, right) = votes.split_at_mut(first);
            let weight = |side: &[(u32, f32)]| side.iter().map(|vote| vote.1).sum::<f32>();
            votes = if weight(right) > weight(left) { right } else { left };
        }
        votes[0].0
    }

    /// SciPy's linkage matrix: each row joins two nodes, at a height, into one of so many leaves.
    pub fn linkage(&self) -> Array2<f64> {
        let mut gaps = Vec::from_iter(0..self.parted_at.len());
        gaps.sort_unstable_by_key(|&gap| std::cmp::Reverse(self.parted_at[gap]));
        // At both ends of each run of leaves: its node, and its other end.
        let mut ends = Vec::from_iter((0..self.leaves()).map(|leaf| (leaf, leaf)));
        let mut rows = Vec::new();
        for (gap, node) in gaps.into_iter().zip(self.leaves()..) {
            let ((left, first), (right, last)) = (ends[gap], ends[gap + 1]);
            (ends[first], ends[last]) = ((node, last), (node, first));
            let height = self.heights[self.parted_at[gap] as usize - 2];
            rows.extend([left as f64, right as f64, height, (last + 1 - first) as f64]);
        }
        crate::matrix::matrix(rows, 4)
    }

    /// Whether a stored tree over this many anchors can be used.
    pub fn is_whole(&self, anchors: usize) -> bool {
        let (mut levels, mut leaves) = (self.parted_at.clone(), self.leaf.clone());
        levels.sort_unstable();
        leaves.sort_unstable();
        leaves.dedup();
        self.leaf.len() == anchors
            && self.heights.len() == levels.len()
            && levels.into_iter().eq(2..=self.leaves() as u32)
            && leaves.into_iter().eq(0..self.leaves() as u32)
    }
}

/// The same tree without the items that no anchor has.
fn between_used(item_of: &[u32], items: usize, merges: &[[u32; 2]]) -> Vec<[u32; 2]> {
    let mut used = vec![None; items];
    item_of.iter().for_each(|&item| used[item as usize] = Some(item));
    let keep = |&[kept, gone]: &[u32; 2]| {
        let pair = (used[kept as usize], used[gone as usize]);
        used[kept as usize] = pair.0.or(pair.1);
        Some([pair.0?, pair.1?])
    };
    merges.iter().filter_map(keep).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numbering::renumber;
    use crate::rng::Seed;
    use rand::RngExt;

    fn random_merges(items: usize, seed: u64) -> Vec<[u32; 2]> {
        let (mut rng, mut alive) = (Seed(seed).rng(), Vec::from_iter(0..items as u32));
        let merge = |_| {
            let gone = alive.swap_remove(rng.random_range(0..alive.len()));
            [alive[rng.random_range(0..alive.len())], gone]
        };
        (1..items).map(merge).collect()
    }

    #[test]
    fn every_level_is_the_partition_after_that_many_merges() {
        for (items, leaves) in [(1, 5), (2, 5), (40, 12), (40, 99)] {
            let merges = random_merges(items, leaves as u64);
            let tree = Tree::new(&Vec::from_iter(0..items as u32), items, &merges, leaves, &[]);
            assert!(tree.is_whole(items) && tree.leaves() == leaves.min(items));
            for k in 1..=tree.leaves() {
                let (level, mut expected) =
                    (tree.level(k), groups_after(items, &merges[..items - k]));
                let mut found = Vec::from_iter(tree.leaf.iter().map(|&leaf| level[leaf as usize]));
                assert_eq!((renumber(&mut found), renumber(&mut expected)), (k, k));
                assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn a_graft_is_a_cluster_from_its_level_on_and_moves_nothing_else() {
        let old = Tree::new(&Vec::from_iter(0..20), 20, &random_merges(20, 3), 20, &[]);
        for (beside, level) in [(0, 2), (7, 5), (19, 21)] {
            let mut new = old.clone();
            new.graft(beside, level, 1);
            assert!(new.is_whole(21) && new.heights.is_sorted_by(|a, b| a > b));
            for k in 1..=21 {
                let (mut found, mut expected) =
                    (new.clusters(k), old.clusters(k - usize::from(k >= level)));
                expected.push(if k >= level { 99 } else { expected[beside as usize] });
                assert_eq!(renumber(&mut found), renumber(&mut expected));
                assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn a_cluster_with_most_of_the_weight_wins_at_every_level() {
        let tree = Tree::new(&Vec::from_iter(0..30), 30, &random_merges(30, 1), 30, &[]);
        let mut rng = Seed(2).rng();
        for _ in 0..300 {
            let votes: [(u32, f32); 5] = [0; 5].map(|_| (rng.random_range(0..30), rng.random()));
            let winner = tree.winner(&mut votes.clone());
            for level in (1..=30).map(|k| tree.level(k)) {
                let cluster = |anchor: u32| level[tree.leaf[anchor as usize] as usize];
                for (anchor, _) in votes {
                    let side = |vote: &(u32, f32)| match cluster(vote.0) == cluster(anchor) {
                        true => vote.1,
                        false => -vote.1,
                    };
                    let lead: f32 = votes.iter().map(side).sum();
                    assert!(lead <= 0.0 || cluster(winner) == cluster(anchor));
                }
            }
        }
    }
}
