//! The tree stage: seeds gather into clumps, and clumps merge by their ties.

use super::agglomerate::groups_after;
use super::bonds::Bonds;
use super::choose_k::{Candidate, choose_k};
use super::clumps::Clumping;
use super::pairs::{Pair, Sway, broken_by_level, heed};
use super::rivals::Start;
use super::settle::settle;
use super::stored::Tree;
use super::ties::{self, Split, Weights};
use super::web::Web;
use crate::consensus::Anchoring;
use crate::survey::Seeds;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub struct TreeSettings<'a> {
    /// The finest level that is kept.
    pub leaves: usize,
    /// The largest k that is asked for.
    pub k: usize,
    /// The k of the first level, unless it is left open.
    pub first_k: Option<usize>,
    /// Whether the consensus's parts are clusters that must stay whole.
    pub keeps_parts: bool,
    /// Fewer rows on their own are outliers.
    pub least_rows: usize,
    /// The rows' intrinsic dimension.
    pub dimension: f32,
    pub pairs: &'a [Pair],
}

#[derive(Serialize, Deserialize)]
pub struct Grown {
    pub tree: Tree,
    /// The levels that are worth a look, the best first.
    pub candidates: Vec<Candidate>,
    /// Parts that stay whole leave nothing for rivals to undo.
    pub rivals: Option<Start>,
}

pub fn grow(seeds: &Seeds, anchoring: &Anchoring, settings: &TreeSettings) -> Grown {
    grow_on(&Web::new(seeds, anchoring, settings.dimension), seeds, anchoring, settings).0
}

/// Also returns the splits between clumps, from the root down.
pub(super) fn grow_on(
    web: &Web,
    seeds: &Seeds,
    anchoring: &Anchoring,
    settings: &TreeSettings,
) -> (Grown, Vec<Split>) {
    let (pairs, with) = (settings.pairs, |sway| grow_with(web, seeds, anchoring, settings, sway));
    let broken = |Grown { tree, candidates, .. }: &Grown| {
        let k = settings.first_k.unwrap_or(candidates[0].k);
        broken_by_level(tree, pairs)[k.min(tree.leaves()) - 1]
    };
    let gentle = with(Sway::gentle(pairs));
    let gently_broken = broken(&gentle.0);
    let firm = (gently_broken > 0).then(|| with(Sway::FIRM));
    firm.filter(|firm| Sway::prefers_firm(pairs.len(), gently_broken, broken(&firm.0)))
        .unwrap_or(gentle)
}

fn grow_with(
    web: &Web,
    seeds: &Seeds,
    anchoring: &Anchoring,
    settings: &TreeSettings,
    sway: Sway,
) -> (Grown, Vec<Split>) {
    let &TreeSettings { leaves, keeps_parts, least_rows, dimension, pairs, .. } = settings;
    let clumping = Clumping::new(&seeds.points, web, least_rows, keeps_parts);
    let bonds = Bonds::new(&seeds.points, web, anchoring, &clumping, keeps_parts, pairs);
    let bonds = Bonds { sway, ..bonds };
    let (upper, mut splits) = ties::merge(bonds.clone(), Weights::USUAL, dimension, keeps_parts);
    let of_seeds = upper.iter().map(|pair| pair.map(|clump| clumping.tops[clump as usize]));
    let merges = Vec::from_iter(clumping.merges.iter().copied().chain(of_seeds));
    splits.reverse();
    splits.truncate(leaves - 1);

    let (count, mut seed_of) = (seeds.count(), web.seed_of.clone());
    // Seeds that move leave fewer levels.
    if !keeps_parts && 4 * settings.k <= count {
        let all = Vec::from_iter(0..count as u32);
        let place =
            settle(web, &clumping, &Tree::new(&all, count, &merges, clumping.tops.len(), &[]));
        seed_of.iter_mut().for_each(|seed| *seed = place[*seed as usize]);
    }
    let ties = Vec::from_iter(splits.iter().map(|split| split.tie));
    let tree = Tree::new(&seed_of, count, &merges, leaves, &ties);
    let mut candidates = choose_k(&splits, dimension);
    if !pairs.is_empty() {
        heed(&tree, pairs, &mut candidates);
    }
    let rivals = (!keeps_parts).then(|| {
        let top = groups_after(count, &clumping.merges);
        let clump =
            |&seed: &u32| clumping.of_seed[top[seed as usize] as usize].expect("it has rows");
        let clumps = Vec::from_iter(seed_of.iter().map(clump));
        Start::new(&bonds, &upper, &clumps, settings.k.max(candidates[0].k), dimension)
    });
    (Grown { tree, candidates, rivals }, splits)
}
