//! What newer rows change about clusters that already have numbers.
//!
//! Where nothing has changed, older and newer rows are evenly mixed. So a place that lacks older
//! rows is a new population, the front of a drifting cluster, or a gap that has filled up.

use super::branches::{Branch, LeafSums, Sketch};
use super::grow::TreeSettings;
use crate::consensus::Anchoring;
use crate::matrix::{RowSlices, arg_max};
use crate::survey::{NEIGHBORS, Seeds};
use ndarray::{Array1, Array2, aview1};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A place is new if it has under this share of the older rows that an even mix would give it.
const OLDER_SHARE: f64 = 0.25;
/// How many older rows it must lack beyond that. Fewer would let chance make clusters.
const LEAST_LACK: f64 = 10.0;
/// With clear space around them, this many newer rows are a population.
const LEAST_ROWS: f64 = 10.0;
/// A cluster has drifted if its newer rows lie this many deviations from its older ones.
const DRIFT: f64 = 0.5;
/// A border that leaks this much is a cut through one lump.
const LUMP_LEAK: f64 = 0.15;
/// A population may be found piece by piece. Pieces whose border leaks this much are joined.
const PIECE_LEAK: f64 = 0.06;
/// Newer rows within this many deviations of a cluster's middle only fill it in.
const LEAST_APART: f64 = 1.0;
/// A branch that leaks more than this is only the rim of its cluster.
const RIM_LEAK: f32 = 0.5;
/// How firmly an old row holds its seed to its cluster. Less mends more borders, and moves more rows.
const HOLD: f32 = 0.1;
/// The lead in votes that takes an old row to another cluster.
const LEAD: f32 = 0.3;
const MENDING_ROUNDS: usize = 8;
/// How many of a cluster's latest rows show where it was.
const LAST_ROWS: usize = 30;
/// A population that came within this many updates may still have rows in other clusters.
const YOUNG_SPAN: u32 = 8;
/// It takes them in up to this many steps, each as far as this share of the votes reaches.
const GROWING_STEPS: usize = 6;
const LEAST_VOTES: f32 = 0.1;

/// One row of an update, old or new.
pub struct Witness<'a> {
    pub point: &'a [f32],
    /// `None` if it was left out of the fit.
    pub anchor: Option<u32>,
    /// The old model's cluster for it, counted without gaps.
    pub cluster: u32,
    /// How many updates ago it came; 0 for this one.
    pub age: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    /// Each witness's cluster. New ones follow the old.
    pub cluster: Vec<u32>,
    /// Each cluster that has moved, with the distance in its deviations.
    pub drifted: Vec<(u32, f64)>,
}

struct Scene<'a> {
    sketch: Sketch<'a>,
    rows: &'a [Witness<'a>],
    /// Each row's seed, and its cluster so far.
    seed: Vec<Option<usize>>,
    cluster: Vec<u32>,
    clusters: usize,
}

/// `rows` are in `clusters` old clusters, of which the first `fitted` come from the fit.
pub fn changes(
    seeds: &Seeds,
    anchoring: &Anchoring,
    settings: &TreeSettings,
    rows: &[Witness],
    [fitted, clusters]: [usize; 2],
) -> Changes {
    let sketch = Sketch::new(seeds, anchoring, settings);
    let seed_of = |row: &Witness| row.anchor.map(|at| sketch.web.seed_of[at as usize] as usize);
    let (seed, cluster) = rows.iter().map(|row| (seed_of(row), row.cluster)).unzip();
    let mut scene = Scene { sketch, rows, seed, cluster, clusters };

    // A population that came a few rows at a time shows only against much older rows.
    let oldest = rows.iter().map(|row| row.age).max().unwrap_or(0);
    let mut spans =
        Vec::from_iter((0..32).map(|power| 1 << power).take_while(|&span| span < oldest));
    spans.push(oldest.max(1));
    spans.iter().for_each(|&span| scene.find_populations(span, settings.leaves));
    scene.grow_young(fitted);
    scene.mend_borders(fitted);
    let drifted = (0..clusters as u32).filter_map(|cluster| Some((cluster, scene.drift(cluster)?)));
    let mut drifted = Vec::from_iter(drifted);
    spans.iter().for_each(|&span| scene.merge(span, fitted, settings.dimension.into()));
    drifted.retain(|drift| scene.cluster.contains(&drift.0));
    Changes { cluster: scene.cluster, drifted }
}

/// The mean of some points, of which there is at least one.
fn mean(points: &[&[f32]]) -> Array1<f64> {
    let mut sum = Array1::zeros(points[0].len());
    points.iter().for_each(|point| sum.zip_mut_with(&aview1(point), |sum, &at| *sum += at as f64));
    sum / points.len() as f64
}

/// How far `later` lies from `earlier` on the way to `towards`, in deviations of `earlier`.
fn shift(earlier: &[&[f32]], later: &[&[f32]], towards: &[&[f32]]) -> f64 {
    let from = mean(earlier);
    let axis = mean(towards) - &from;
    let along = |point: &&[f32]| -> f64 {
        point
            .iter()
            .zip(&from)
            .zip(&axis)
            .map(|((&at, from), axis)| (at as f64 - from) * axis)
            .sum()
    };
    let variance = earlier.iter().map(|at| along(at).powi(2)).sum::<f64>() / earlier.len() as f64;
    later.iter().map(along).sum::<f64>() / later.len() as f64 / variance.sqrt().max(1e-30)
}

impl Scene<'_> {
    fn leaf(&self, row: usize) -> Option<usize> {
        self.sketch.leaf[self.seed[row]?]
    }

    fn points(&self, keep: impl Fn(usize) -> bool) -> Vec<&[f32]> {
        (0..self.rows.len()).filter(|&row| keep(row)).map(|row| self.rows[row].point).collect()
    }

    /// For each row, its cluster's share of rows that are at least `span` updates old.
    fn older_shares(&self, span: u32) -> Vec<f64> {
        let mut counts = vec![[0.0; 2]; self.clusters];
        for (row, &cluster) in self.rows.iter().zip(&self.cluster) {
            counts[cluster as usize][usize::from(row.age < span)] += 1.0;
        }
        let share = |[older, newer]: [f64; 2]| older / (older + newer);
        self.cluster.iter().map(|&cluster| share(counts[cluster as usize])).collect()
    }

    /// Makes a cluster of each branch that the last `span` updates brought, up to `most` clusters.
    fn find_populations(&mut self, span: u32, most: usize) {
        let (tree, expected) = (&self.sketch.tree, self.older_shares(span));
        let sums = |value: &dyn Fn(usize) -> f64| {
            let rows = 0..self.rows.len();
            LeafSums::new(tree, rows.filter_map(|row| Some((self.leaf(row)?, value(row)))))
        };
        let older = sums(&|row| f64::from(self.rows[row].age >= span));
        let (expected, all) = (sums(&|row| expected[row]), sums(&|_| 1.0));
        let lack = |branch: &Branch| {
            expected.over(&branch.leaves) - older.over(&branch.leaves) / OLDER_SHARE
        };
        let is_new = |branch: &&Branch| {
            lack(branch) >= LEAST_LACK
                || branch.is_clear
                    && lack(branch) >= LEAST_LACK / 2.0
                    && all.over(&branch.leaves) >= LEAST_ROWS
        };
        let mut branches = Vec::from_iter(self.sketch.branches.iter().filter(is_new));
        // Two populations with clear space between them are no single one.
        let sides = branches.clone();
        branches.retain(|whole| {
            let [start, end] = [whole.leaves.start, whole.leaves.end];
            let inner = |side: &&&Branch| side.is_clear && side.k > whole.k;
            !sides
                .iter()
                .filter(inner)
                .filter(|left| left.leaves.start == start)
                .any(|left| sides.iter().any(|right| right.leaves == (left.leaves.end..end)))
        });
        branches.sort_by(|a, b| lack(b).total_cmp(&lack(a)));

        let mut found = vec![None; tree.leaves()];
        let mut clusters = self.clusters;
        for branch in branches {
            let is_free = found[branch.leaves.clone()].iter().all(Option::is_none);
            if is_free && clusters < most && self.is_population(branch, span, &found) {
                found[branch.leaves.clone()].fill(Some(clusters as u32));
                clusters += 1;
            }
        }
        for row in 0..self.rows.len() {
            self.cluster[row] =
                self.leaf(row).and_then(|at| found[at]).unwrap_or(self.cluster[row]);
        }
        self.clusters = clusters;
    }

    /// Whether a branch of newer rows is a population of its own, and not its cluster moving on.
    fn is_population(&self, branch: &Branch, span: u32, found: &[Option<u32>]) -> bool {
        let is_inside = |row| self.leaf(row).is_some_and(|leaf| branch.leaves.contains(&leaf));
        let mut rows = vec![0; self.clusters];
        let own = (0..self.rows.len()).filter(|&row| is_inside(row));
        own.for_each(|row| rows[self.cluster[row] as usize] += 1);
        let host = arg_max(&rows) as u32;
        let rest = |is_newer: bool| {
            self.points(|row| {
                self.cluster[row] == host
                    && (self.rows[row].age < span) == is_newer
                    && !is_inside(row)
                    && self.leaf(row).is_some_and(|leaf| found[leaf].is_none())
            })
        };
        let of_host = || (0..self.rows.len()).filter(|&row| self.cluster[row] == host);
        let arrivals = of_host().filter(|&row| self.rows[row].age == 0 && !is_inside(row));
        if arrivals.count() < LEAST_ROWS as usize {
            // Nothing came to the old place. It was a step if the cluster's last rows were here
            // already, however thin its trail has become.
            let mut last = Vec::from_iter(of_host().filter(|&row| self.rows[row].age > 0));
            last.sort_by_key(|&row| self.rows[row].age);
            last.truncate(LAST_ROWS);
            let here = last.iter().filter(|&&row| is_inside(row)).count();
            return span == 1 && branch.is_real && 10 * here <= last.len();
        }
        let (older, newer) = (rest(false), rest(true));
        if branch.is_clear || older.len().min(newer.len()) < LEAST_ROWS as usize {
            return branch.is_clear;
        }
        let own = self.points(is_inside);
        let [moved, apart] = [&newer, &own].map(|later| shift(&older, later, &own));
        moved < DRIFT && apart > LEAST_APART && branch.leak < RIM_LEAK
    }

    /// For each seed, the shares of its rows in each cluster.
    fn shares(&self) -> Array2<f32> {
        let mut shares = Array2::<f32>::zeros((self.sketch.leaf.len(), self.clusters));
        for (seed, &cluster) in self.seed.iter().zip(&self.cluster) {
            seed.iter().for_each(|&seed| shares[[seed, cluster as usize]] += 1.0);
        }
        for shares in shares.each_mut() {
            let total = shares.iter().sum::<f32>().max(1.0);
            shares.iter_mut().for_each(|share| *share /= total);
        }
        shares
    }

    /// Lets each young population take in the newer rows around it, up to where older rows lie.
    fn grow_young(&mut self, fitted: usize) {
        let mut ages = vec![Vec::new(); self.clusters];
        self.rows.iter().zip(&self.cluster).for_each(|(row, &at)| ages[at as usize].push(row.age));
        // A few older rows lie in any population.
        let span_of = |ages: &mut Vec<u32>| {
            ages.sort_unstable();
            ages.get(ages.len() * 17 / 20).map(|age| age + 1).filter(|&span| span <= YOUNG_SPAN)
        };
        let spans = Vec::from_iter(ages.iter_mut().map(span_of));
        let Some(&span) = spans[fitted..].iter().flatten().max() else { return };
        let is_young = |cluster: usize| cluster >= fitted && spans[cluster].is_some();
        let seeds = self.sketch.leaf.len();
        for _ in 0..GROWING_STEPS {
            let (older, mut votes) =
                (self.older_shares(span), Array2::zeros((seeds, self.clusters)));
            for (at, row) in self.rows.iter().enumerate() {
                let (Some(seed), cluster) = (self.seed[at], self.cluster[at] as usize) else {
                    continue;
                };
                // In any other cluster, the older rows vote for the newer ones too.
                let weight = match is_young(cluster) || older[at] == 0.0 {
                    true => 1.0,
                    false => f32::from(row.age >= span) / older[at] as f32,
                };
                votes[[seed, cluster]] += weight / self.sketch.web.rows[seed].max(1.0);
            }
            let votes = self.sketch.web.smooth(&votes, &vec![0.0; seeds], MENDING_ROUNDS);
            for ((row, seed), cluster) in self.rows.iter().zip(&self.seed).zip(&mut self.cluster) {
                let Some(votes) = seed.map(|seed| votes.at(seed)) else { continue };
                let best = arg_max(votes);
                if row.age < span && is_young(best) && votes[best] >= LEAST_VOTES {
                    *cluster = best as u32;
                }
            }
        }
    }

    /// New rows follow their neighbours. An old row does only where they clearly outvote it.
    fn mend_borders(&mut self, fitted: usize) {
        let mut held = vec![0.0; self.sketch.leaf.len()];
        for (row, seed) in self.rows.iter().zip(&self.seed) {
            seed.iter().filter(|_| row.age > 0).for_each(|&seed| held[seed] = HOLD);
        }
        let shares = self.sketch.web.smooth(&self.shares(), &held, MENDING_ROUNDS);
        for ((row, seed), cluster) in self.rows.iter().zip(&self.seed).zip(&mut self.cluster) {
            let Some(shares) = seed.map(|seed| shares.at(seed)) else { continue };
            let best = arg_max(shares);
            // A young cluster takes back the rows that came before it was found.
            let is_settled = row.age > 0 && best < fitted;
            if shares[best] > shares[*cluster as usize] + if is_settled { LEAD } else { 0.0 } {
                *cluster = best as u32;
            }
        }
    }

    /// How far this update's rows of a cluster lie from its older ones, if they have drifted.
    fn drift(&self, cluster: u32) -> Option<f64> {
        let [older, newer] = [false, true].map(|is_newer| {
            self.points(|row| self.cluster[row] == cluster && (self.rows[row].age == 0) == is_newer)
        });
        if older.len().min(newer.len()) < LEAST_ROWS as usize {
            return None;
        }
        // One half of the rows gives the direction and the other the distance, or else chance
        // would look like drift in many dimensions.
        let (towards, later) = newer.split_at(newer.len() / 2);
        let chance = 3.0 * (1.0 / later.len() as f64 + 1.0 / older.len() as f64).sqrt();
        Some(shift(&older, later, towards)).filter(|&moved| moved > DRIFT.max(chance))
    }

    /// Joins `fitted` clusters between which the last `span` updates have filled the gap, and
    /// later ones that are pieces of one population.
    fn merge(&mut self, span: u32, fitted: usize, dimension: f64) {
        let (web, expected) = (&self.sketch.web, self.older_shares(span));
        let cluster_of = Vec::from_iter(self.shares().each().map(arg_max));
        // For each seed: its rows, its older rows, and those that an even mix would give it.
        let mut held = vec![[0.0; 3]; cluster_of.len()];
        for ((row, seed), expected) in self.rows.iter().zip(&self.seed).zip(expected) {
            let Some([all, older, even]) = seed.map(|seed| &mut held[seed]) else { continue };
            (*all, *older, *even) =
                (*all + 1.0, *older + f64::from(row.age >= span), *even + expected);
        }
        let (mut rows, mut seeds) = (vec![0.0; self.clusters], vec![0.0; self.clusters]);
        for (&cluster, &own) in cluster_of.iter().zip(&web.rows).filter(|seed| *seed.1 > 0.0) {
            (rows[cluster], seeds[cluster]) =
                (rows[cluster] + f64::from(own), seeds[cluster] + 1.0);
        }
        let mut borders = BTreeMap::<[usize; 2], [f64; 2]>::new();
        for strand in web.strands() {
            let [a, b] = [strand.from, strand.to].map(|seed| cluster_of[seed as usize]);
            if a != b && (a < fitted) == (b < fitted) {
                let [link, lack] = borders.entry([a.min(b), a.max(b)]).or_default();
                let [all, older, even] = held[strand.from as usize];
                *link += f64::from(strand.rows);
                *lack += 2.0 * f64::from(strand.rows) * (even - older / OLDER_SHARE) / all.max(1.0);
            }
        }
        let mut into = Vec::from_iter(0..self.clusters as u32);
        for ([a, b], [link, lack]) in borders {
            let through_lump = (NEIGHBORS as f64 / (seeds[a] + seeds[b])).powf(dimension.recip());
            let leak = link * (rows[a].recip() + rows[b].recip()) / through_lump;
            let is_filled = leak >= LUMP_LEAK && lack >= LEAST_LACK / 2.0;
            if is_filled || a >= fitted && leak >= PIECE_LEAK {
                let [kept, gone] = [into[a].min(into[b]), into[a].max(into[b])];
                into.iter_mut().filter(|at| **at == gone).for_each(|at| *at = kept);
            }
        }
        self.cluster.iter_mut().for_each(|cluster| *cluster = into[*cluster as usize]);
    }
}
