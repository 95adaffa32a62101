//! What holds for every stored tree.

use super::stored::Tree;
use crate::rng::seeded_cases;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use std::collections::BTreeSet;

/// Random merges of items, some with several anchors and some with none, and then random grafts.
#[derive(Debug)]
struct Growth {
    merges: Vec<[Index; 2]>,
    anchors: Vec<Index>,
    leaves: usize,
    ties: Vec<f32>,
    grafts: Vec<[Index; 2]>,
}

prop_compose! {
    fn growths()(
        merges in vec(any::<[Index; 2]>(), 0..40),
        anchors in vec(any::<Index>(), 1..80),
        leaves in 1..50_usize,
        ties in vec(-30.0..30.0_f32, 0..40),
        grafts in vec(any::<[Index; 2]>(), 0..4),
    ) -> Growth {
        Growth { merges, anchors, leaves, ties, grafts }
    }
}

fn grow(Growth { merges, anchors, leaves, ties, grafts }: Growth) -> Tree {
    let items = merges.len() + 1;
    let mut alive = Vec::from_iter(0..items as u32);
    let merge = |[gone, kept]: &[Index; 2]| {
        let gone = alive.swap_remove(gone.index(alive.len()));
        [*kept.get(&alive), gone]
    };
    let merges = Vec::from_iter(merges.iter().map(merge));
    let item_of = Vec::from_iter(anchors.iter().map(|anchor| anchor.index(items) as u32));
    let mut tree = Tree::new(&item_of, items, &merges, leaves, &ties);
    for [beside, level] in grafts {
        tree.graft(beside.index(tree.leaf.len()) as u32, 2 + level.index(tree.leaves()), 2);
    }
    tree
}

/// The sets of places that have the same label.
fn groups(labels: &[u32]) -> BTreeSet<BTreeSet<usize>> {
    let group = |label: &u32| (0..labels.len()).filter(|&at| labels[at] == *label).collect();
    labels.iter().map(group).collect()
}

proptest! {
    #![proptest_config(seeded_cases(200))]

    #[test]
    fn level_k_has_k_clusters_that_lie_within_those_of_the_level_above(growth in growths()) {
        let tree = grow(growth);
        prop_assert!(tree.is_whole(tree.leaf.len()));
        for k in 1..=tree.leaves() {
            let (own, above) = (tree.clusters(k), tree.clusters(k - 1));
            prop_assert!(BTreeSet::from_iter(own.clone()).into_iter().eq(0..k as u32));
            prop_assert_eq!(BTreeSet::from_iter(own.iter().zip(&above)).len(), k);
        }
    }

    #[test]
    fn the_linkage_rises_and_its_merges_give_each_level(growth in growths()) {
        let tree = grow(growth);
        let (linkage, leaves) = (tree.linkage(), tree.leaves());
        prop_assert_eq!(linkage.dim(), (leaves - 1, 4));
        let mut nodes = Vec::from_iter((0..leaves).map(|leaf| Some(BTreeSet::from([leaf]))));
        let mut height = 0.0;
        for (row, k) in linkage.rows().into_iter().zip((1..leaves).rev()) {
            let mut take = |side: usize| nodes[row[side] as usize].take().expect("used once");
            let joined = &take(0) | &take(1);
            prop_assert!(row[2] > height && row[3] == joined.len() as f64);
            height = row[2];
            nodes.push(Some(joined));
            let alive = BTreeSet::from_iter(nodes.iter().flatten().cloned());
            prop_assert_eq!(alive, groups(&tree.level(k)));
        }
    }

    /// Whole weights, so that no sum rounds.
    #[test]
    fn the_winner_is_on_the_heavier_side_of_each_split_in_any_order(
        growth in growths(),
        votes in vec((any::<Index>(), 1..6_u8), 1..9),
    ) {
        let tree = grow(growth);
        let vote = |&(at, weight): &(Index, u8)| (at.index(tree.leaf.len()) as u32, weight.into());
        let votes: Vec<(u32, f32)> = votes.iter().map(vote).collect();
        let winner = tree.winner(&mut votes.clone());
        prop_assert!(votes.iter().any(|vote| vote.0 == winner));
        let backwards = tree.winner(&mut Vec::from_iter(votes.iter().rev().copied()));
        prop_assert_eq!(tree.leaf[backwards as usize], tree.leaf[winner as usize]);
        let weight = |k| -> f32 {
            let cluster = tree.clusters(k);
            let is_with = |vote: &&(u32, f32)| cluster[vote.0 as usize] == cluster[winner as usize];
            votes.iter().filter(is_with).map(|vote| vote.1).sum()
        };
        for k in 2..=tree.leaves() {
            prop_assert!(2.0 * weight(k) >= weight(k - 1));
        }
    }
}
