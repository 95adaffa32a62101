//! The tree stage: seeds gather into clumps, and clumps merge by their ties.

use super::bonds::Bonds;
use super::choose_k::{Candidate, choose_k};
use super::clumps::Clumping;
use super::settle::settle;
use super::stored::Tree;
use super::ties::{self, Weights};
use super::web::Web;
use crate::consensus::Anchoring;
use crate::survey::Seeds;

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

/// The tree over the anchors, and its levels that are worth a look, the best first.
pub fn grow(
    seeds: &Seeds,
    anchoring: &Anchoring,
    settings: &TreeSettings,
) -> (Tree, Vec<Candidate>) {
    let &TreeSettings { leaves, keeps_parts, least_rows, dimension, .. } = settings;
    let web = Web::new(seeds, anchoring, dimension);
    let clumping = Clumping::new(&seeds.points, &web, least_rows, keeps_parts);
    let bonds = Bonds::new(&seeds.points, &web, anchoring, &clumping, keeps_parts);
    let (upper, mut splits) = ties::merge(bonds, Weights::USUAL, dimension, keeps_parts);
    let upper = upper.into_iter().map(|pair| pair.map(|clump| clumping.tops[clump as usize]));
    let merges = Vec::from_iter(clumping.merges.iter().copied().chain(upper));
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
    (Tree::new(&seed_of, count, &merges, leaves, &ties), choose_k(&splits, dimension))
}
