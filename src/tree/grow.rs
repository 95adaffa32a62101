//! The tree stage: seeds gather into clumps, and clumps merge by their ties.

use super::agglomerate::groups_after;
use super::bonds::Bonds;
use super::choose_k::{Candidate, choose_k};
use super::clumps::Clumping;
use super::rivals::Start;
use super::settle::settle;
use super::stored::Tree;
use super::ties::{self, Weights};
use super::web::Web;
use crate::consensus::Anchoring;
use crate::survey::Seeds;
use serde::{Deserialize, Serialize};

pub struct TreeSettings {
    /// The finest level that is kept.
    pub leaves: usize,
    /// The largest k that is asked for.
    pub k: usize,
    /// Whether the consensus's parts are clusters that must stay whole.
    pub keeps_parts: bool,
    /// Fewer rows on their own are outliers.
    pub least_rows: usize,
    /// The rows' intrinsic dimension.
    pub dimension: f32,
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
    let &TreeSettings { leaves, keeps_parts, least_rows, dimension, .. } = settings;
    let web = Web::new(seeds, anchoring, dimension);
    let clumping = Clumping::new(&seeds.points, &web, least_rows, keeps_parts);
    let bonds = Bonds::new(&seeds.points, &web, anchoring, &clumping, keeps_parts);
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
            settle(&web, &clumping, &Tree::new(&all, count, &merges, clumping.tops.len(), &[]));
        seed_of.iter_mut().for_each(|seed| *seed = place[*seed as usize]);
    }
    let ties = Vec::from_iter(splits.iter().map(|split| split.tie));
    let candidates = choose_k(&splits, dimension);
    let rivals = (!keeps_parts).then(|| {
        let top = groups_after(count, &clumping.merges);
        let clump =
            |&seed: &u32| clumping.of_seed[top[seed as usize] as usize].expect("it has rows");
        let clumps = Vec::from_iter(seed_of.iter().map(clump));
        Start::new(&bonds, &upper, &clumps, settings.k.max(candidates[0].k), dimension)
    });
    Grown { tree: Tree::new(&seed_of, count, &merges, leaves, &ties), candidates, rivals }
}
