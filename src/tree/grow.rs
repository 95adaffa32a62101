//! The tree stage: seeds gather into clumps, and clumps merge by their ties.

use super::agglomerate::groups_after;
use super::bonds::Bonds;
use super::choose_k::{Candidate, choose_k};
use super::clumps::{Clumping, gather};
use super::pairs::Pair;
use super::rivals::Start;
use super::settle::{doubted, settle};
use super::stored::Tree;
use super::swayed::Swayed;
use super::ties::{self, Split};
use super::web::Web;
use crate::comm::Comm;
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
    /// Parts that stay whole, and pairs, leave nothing for rivals to undo.
    pub rivals: Option<Start>,
}

/// Collective.
pub fn grow(comm: &Comm, seeds: &Seeds, anchoring: &Anchoring, settings: &TreeSettings) -> Grown {
    let web = Web::new(comm, seeds, anchoring, settings.dimension);
    let grown = grow_on(comm, &web, anchoring, settings);
    comm.on_root(|| grown.expect("the root has the tree").0)
}

/// Collective, and only the root gets the tree. Also returns the splits between clumps, from the top.
pub(super) fn grow_on(
    comm: &Comm,
    web: &Web,
    anchoring: &Anchoring,
    settings: &TreeSettings,
) -> Option<(Grown, Vec<Split>)> {
    let &TreeSettings { leaves, keeps_parts, least_rows, dimension, pairs, .. } = settings;
    let (seeds, lower) = (web.seeds, gather(comm, web, keeps_parts));
    let clumping = Clumping::new(web, lower, least_rows, keeps_parts);
    let top = groups_after(seeds.count(), &clumping.merges);
    // An outlier goes with its nearest clump.
    let clump = |seed: u32| clumping.of_seed[top[seed as usize] as usize].expect("it has rows");
    let of_clumps =
        |pair: &Pair| Pair { ends: pair.ends.map(|at| clump(web.seed_of[at as usize])), ..*pair };
    let pairs = Vec::from_iter(pairs.iter().map(of_clumps));
    // Seeds that move leave fewer levels.
    let doubted =
        (!keeps_parts && 4 * settings.k <= seeds.count()).then(|| doubted(comm, web, &top));
    let bonds = Bonds::new(comm, web, anchoring, &clumping, keeps_parts, &pairs)?;
    let mut upper = ties::merge(bonds.clone(), dimension, keeps_parts);
    let from_root =
        |splits: &[Split]| Vec::from_iter(splits.iter().rev().take(leaves - 1).copied());
    let mut candidates = choose_k(&from_root(&upper.1), dimension);
    let is_swayed = !pairs.is_empty();
    if is_swayed {
        let (k, is_open) =
            (settings.first_k.unwrap_or(candidates[0].k), settings.first_k.is_none());
        let swayed = Swayed { bonds: &bonds, pairs, k, is_open, dimension, keeps_parts };
        let (merges, k) = swayed.merge(&upper);
        (upper, candidates) = (merges, vec![Candidate { k: k.min(leaves), score: 0.0 }]);
    }
    let (upper, splits) = (upper.0, from_root(&upper.1));
    let of_seeds = upper.iter().map(|pair| pair.map(|clump| clumping.tops[clump as usize]));
    let merges = Vec::from_iter(clumping.merges.iter().copied().chain(of_seeds));

    let (count, mut seed_of) = (seeds.count(), web.seed_of.clone());
    if let Some(doubted) = doubted {
        let all = Vec::from_iter(0..count as u32);
        let place =
            settle(web, &doubted, &Tree::new(&all, count, &merges, clumping.tops.len(), &[]));
        seed_of.iter_mut().for_each(|seed| *seed = place[*seed as usize]);
    }
    let ties = Vec::from_iter(splits.iter().map(|split| split.tie));
    let tree = Tree::new(&seed_of, count, &merges, leaves, &ties);
    let rivals = (!keeps_parts && !is_swayed).then(|| {
        let clumps = Vec::from_iter(seed_of.iter().copied().map(clump));
        Start::new(&bonds, &upper, &clumps, settings.k.max(candidates[0].k), dimension)
    });
    Some((Grown { tree, candidates, rivals }, splits))
}
