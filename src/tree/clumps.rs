//! The tree's lower merges: seeds gather into clumps, which follow the consensus's parts but
//! never span a gap that the cut overlooked.

use super::agglomerate::{Linkage, agglomerate, groups_after};
use super::web::Web;
use crate::matrix::RowSlices;
use crate::search::Search;
use ndarray::Array2;

/// A group whose links to others hold under this share of its rows may be a cluster already.
const LOOSE: f32 = 0.15;
/// A partner needs this share of the group's links to others.
const LEAST_SHARE: f32 = 0.02;
/// A group under this share of a part's mean size may leave its part, if nothing else takes it.
const FRAGMENT: f32 = 0.125;
/// How much less a link counts across parts.
const ACROSS: f32 = 0.01;

struct Clumps {
    rows: Vec<f32>,
    outward: Vec<f32>,
    part: Vec<u32>,
    fragment_rows: f32,
}

pub struct Clumping {
    /// In order. They leave one group for each clump.
    pub merges: Vec<[u32; 2]>,
    /// The seed that stands for each clump in the merges.
    pub tops: Vec<u32>,
    /// Each seed's clump; `None` for a stray or an outlier, which has no say in the upper merges.
    pub of_seed: Vec<Option<u32>>,
}

impl Clumping {
    /// A clump has at least `least_rows`. With `keeps_parts`, none spans two parts.
    pub fn new(points: &Array2<f32>, web: &Web, least_rows: usize, keeps_parts: bool) -> Self {
        let (count, mut merges) = (points.nrows(), gather(web, keeps_parts));
        let (top_of, mut rows) = (groups_after(count, &merges), vec![0.0; count]);
        top_of.iter().zip(&web.rows).for_each(|(&top, own)| rows[top as usize] += own);
        let largest = rows.iter().copied().fold(0.0, f32::max);
        let least = if keeps_parts { 1.0 } else { (least_rows as f32).clamp(1.0, largest) };
        let tops = Vec::from_iter((0..count as u32).filter(|&top| rows[top as usize] >= least));
        let clump = |top| tops.binary_search(top).ok().map(|at| at as u32);
        let of_seed = Vec::from_iter(top_of.iter().map(clump));

        // Outliers are often nearest to each other, and would chain from cluster to cluster. So
        // each goes with the nearest seed that is in a clump.
        let (inside, outliers): (Vec<_>, Vec<_>) = (0..count)
            .filter(|&seed| web.rows[seed] > 0.0)
            .partition(|&seed| of_seed[seed].is_some());
        merges.retain(|merge| of_seed[merge[0] as usize].is_some());
        if !outliers.is_empty() {
            let [from, to] = [&outliers, &inside].map(|seeds| points.pick(seeds.iter().copied()));
            let nearest = Search::exact(points.ncols()).nearest(&from, &to, 1).index;
            let pairs = nearest.iter().zip(outliers);
            merges.splice(..0, pairs.map(|(&at, seed)| [inside[at as usize] as u32, seed as u32]));
        }
        Self { merges, tops, of_seed }
    }
}

fn gather(web: &Web, keeps_parts: bool) -> Vec<[u32; 2]> {
    let count = web.rows.len();
    let (mut links, mut outward) = (vec![Vec::with_capacity(48); count], vec![0.0; count]);
    for strand in &web.strands {
        for (from, to) in [(strand.from, strand.to), (strand.to, strand.from)] {
            links[from as usize].push((to, strand.rows));
            outward[from as usize] += strand.rows;
        }
    }
    let parts = rustc_hash::FxHashSet::from_iter(&web.part).len();
    let mean_rows = web.rows.iter().sum::<f32>() / parts as f32;
    let fragment_rows = if keeps_parts { 0.0 } else { FRAGMENT * mean_rows };
    let (rows, part) = (web.rows.clone(), web.part.clone());
    agglomerate(&mut Clumps { rows, outward, part, fragment_rows }, links)
}

impl Linkage for Clumps {
    type Link = f32;

    fn score(&self, a: usize, b: usize, &link: &f32) -> Option<f32> {
        let small = if (self.rows[a], a) < (self.rows[b], b) { a } else { b };
        let (rows, outward) = (self.rows[small], self.outward[small]);
        let weight = match self.part[a] == self.part[b] {
            true => 1.0,
            false if rows < self.fragment_rows => ACROSS,
            false => return None,
        };
        (outward >= LOOSE * rows && link >= LEAST_SHARE * outward)
            .then(|| weight * link / (self.rows[a] * self.rows[b]))
    }

    fn join(&mut self, kept: usize, gone: usize, link: &f32) {
        if self.rows[gone] > self.rows[kept] {
            self.part[kept] = self.part[gone];
        }
        self.rows[kept] += self.rows[gone];
        self.outward[kept] += self.outward[gone] - 2.0 * link;
    }
}
