//! The upper merges under pairs. Pairs that can all be kept move the largest groups that do it;
//! otherwise they are weighed against the borders.

use super::agglomerate::groups_after;
use super::bonds::Bonds;
use super::pairs::{Pair, Sway};
use super::stored::Tree;
use super::ties::{self, Split};
use crate::matrix::arg_max;
use crate::numbering::renumber;

/// Up to this many pairs were chosen one by one, and each is worth a worse border.
const FEW_PAIRS: usize = 12;
/// More pairs move groups outright only down to this many for each cluster.
const GROUPS_PER_CLUSTER: usize = 3;
/// How much of the pairs that chance alone would keep is not counted for a level.
const CHANCE: f32 = 0.8;

/// Merges of the clumps in order, each with its split.
pub type Merges = (Vec<[u32; 2]>, Vec<Split>);

pub struct Swayed<'a> {
    pub bonds: &'a Bonds,
    /// Between clumps.
    pub pairs: Vec<Pair>,
    /// The level that was asked for, or else the one that the rows suggest.
    pub k: usize,
    pub is_open: bool,
    pub dimension: f32,
    pub keeps_parts: bool,
}

impl Swayed<'_> {
    /// The merges that replace the `plain` ones, and the first level.
    pub fn merge(&self, plain: &Merges) -> (Merges, usize) {
        let (clumps, are_few) = (self.bonds.groups.len(), self.pairs.len() <= FEW_PAIRS);
        let gentle = Bonds { sway: Sway::gentle(&self.pairs), ..self.bonds.clone() };
        let gentle = ties::merge(gentle, self.dimension, self.keeps_parts);
        let finest = if are_few { clumps } else { clumps.min(GROUPS_PER_CLUSTER * self.k) };
        let finer =
            |&groups: &usize| (groups < finest).then(|| finest.min(groups + 1 + groups / 4));
        let mut best: Option<(Merges, usize, usize)> = None;
        for groups in std::iter::successors(Some(self.k.min(clumps)), finer) {
            let firm = self.firmly(plain, groups);
            let (k, broken) = self.judge(&firm.0);
            if broken == 0 {
                return (firm, k);
            }
            if are_few && best.as_ref().is_none_or(|best| broken < best.2) {
                best = Some((firm, k, broken));
            }
        }
        let (k, broken) = self.judge(&gentle.0);
        // Some of many pairs are always broken, and that count varies by its root.
        let (plain_k, plainly_broken) = self.judge(&plain.0);
        if !are_few && broken > 0 && plainly_broken <= broken + plainly_broken.isqrt() {
            return (plain.clone(), plain_k);
        }
        best.filter(|best| best.2 <= broken).map_or((gentle, k), |(firm, k, _)| (firm, k))
    }

    /// The `plain` merges down to so many `groups`, and from there those that the pairs demand.
    fn firmly(&self, plain: &Merges, groups: usize) -> Merges {
        let clumps = self.bonds.groups.len();
        let (made, splits) = (&plain.0[..clumps - groups], &plain.1[..clumps - groups]);
        let tops = groups_after(clumps, made);
        let (mut group_of, mut top_of) = (tops.clone(), vec![0; groups]);
        renumber(&mut group_of);
        group_of.iter().zip(tops).for_each(|(&group, top)| top_of[group as usize] = top);
        let bonds = Bonds { sway: Sway::FIRM, ..self.bonds.after(made, &group_of) };
        let rest = ties::merge(bonds, self.dimension, self.keeps_parts);
        let merges = rest.0.iter().map(|pair| pair.map(|group| top_of[group as usize]));
        (made.iter().copied().chain(merges).collect(), [splits, &rest.1].concat())
    }

    /// The first level of these merges, and how many pairs it breaks. An open k moves from the
    /// level that the rows suggest, if another keeps more pairs than chance would.
    fn judge(&self, merges: &[[u32; 2]]) -> (usize, usize) {
        let (groups, pairs) = (&self.bonds.groups, &self.pairs);
        let (all, most) =
            (Vec::from_iter(0..groups.len() as u32), self.k + pairs.len().min(3 * self.k));
        let tree = Tree::new(&all, groups.len(), merges, most, &[]);
        let (k, total) = (self.k.min(tree.leaves()), groups.iter().map(|at| at.rows).sum::<f32>());
        // How many pairs a level breaks, and the chance that two rows share a cluster.
        let level = |k: usize| {
            let (cluster, mut rows) = (tree.clusters(k), vec![0.0; k]);
            cluster.iter().zip(groups).for_each(|(&at, group)| rows[at as usize] += group.rows);
            let is_broken = |Pair { ends: [a, b], together }: &&Pair| {
                (cluster[*a as usize] == cluster[*b as usize]) != *together
            };
            let shared: f32 = rows.iter().map(|rows| (rows / total).powi(2)).sum();
            (pairs.iter().filter(is_broken).count(), shared)
        };
        if !self.is_open {
            return (k, level(k).0);
        }
        let levels = Vec::from_iter((1..=tree.leaves()).map(level));
        let surplus: f32 = pairs.iter().map(|pair| if pair.together { 1.0 } else { -1.0 }).sum();
        // A level twice or half as fine must keep this many more pairs. Counts vary by their root.
        let price = 0.3 * (levels[k - 1].0 as f32).sqrt().max(1.0);
        let worth = |(at, &(broken, shared)): (usize, &(usize, f32))| {
            let away = ((at + 1) as f32 / k as f32).log2().abs();
            -(broken as f32) - CHANCE * surplus * shared - price * away
        };
        let best = arg_max(levels.iter().enumerate().map(worth));
        (best + 1, levels[best].0)
    }
}
