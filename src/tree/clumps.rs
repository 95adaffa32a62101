//! The tree's lower merges: seeds gather into clumps, which follow the consensus's parts but
//! never span a gap that the cut overlooked.

use super::agglomerate::{Linkage, agglomerate, groups_after, links_of};
use super::web::Web;
use crate::comm::Comm;
use crate::matrix::RowSlices;
use crate::search::{Search, group_by_key};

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
    /// For each merge, the least score so far.
    scores: Vec<f32>,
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
    /// `merges` come from [`gather`]. A clump has at least `least_rows`, unless it `keeps_parts`.
    pub fn new(web: &Web, mut merges: Vec<[u32; 2]>, least_rows: usize, keeps_parts: bool) -> Self {
        let (points, count) = (&web.seeds.points, web.seeds.count());
        let top_of = groups_after(count, &merges);
        let rows = rows_of(web, &top_of);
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
        let is_inside = |seed: &&u32| of_seed[**seed as usize].is_some();
        let linked = |&seed: &usize| web.seeds.near.index.at(seed).iter().find(is_inside).copied();
        let remote = Vec::from_iter(outliers.iter().copied().filter(|seed| linked(seed).is_none()));
        let searched = (!remote.is_empty()).then(|| {
            let [from, to] = [&remote, &inside].map(|seeds| points.pick(seeds.iter().copied()));
            Search::exact(points.ncols()).nearest(&from, &to, 1).index
        });
        let mut searched = searched.into_iter().flatten().map(|at| inside[at as usize] as u32);
        let pair = |seed: &usize| {
            [linked(seed).or_else(|| searched.next()).expect("searched"), *seed as u32]
        };
        merges.splice(..0, outliers.iter().map(pair));
        Self { merges, tops, of_seed }
    }
}

/// Collective. The merges that make the clumps. Ranks share those within a part, which are
/// most. With `keeps_parts`, no clump spans two parts.
pub fn gather(comm: &Comm, web: &Web, keeps_parts: bool) -> Vec<[u32; 2]> {
    let (count, parts) = (web.rows.len(), *web.part.iter().max().expect("a seed") as usize + 1);
    let (order, ranges) = group_by_key(&web.part, parts);
    let outward = outward(count, web.strands().map(|at| ([at.from, at.to], at.rows)));
    let mut place = vec![0; count];
    for range in &ranges {
        order[range.clone()].iter().zip(0..).for_each(|(&seed, at)| place[seed as usize] = at);
    }
    let within = |part: usize| {
        let seeds = &order[ranges[part].clone()];
        let own = |all: &[f32]| Vec::from_iter(seeds.iter().map(|&seed| all[seed as usize]));
        let strands = seeds.iter().flat_map(|&seed| web.strands_from(seed));
        let strands = strands.filter(|strand| web.part[strand.to as usize] == part as u32);
        let mut clumps = Clumps::new(own(&web.rows), own(&outward), vec![0; seeds.len()], 0.0);
        let links = strands.map(|at| ([at.from, at.to].map(|seed| place[seed as usize]), at.rows));
        let merges = clumps.merge(links);
        let of_seeds = merges.into_iter().map(|pair| pair.map(|at| seeds[at as usize]));
        Vec::from_iter(clumps.scores.into_iter().zip(of_seeds))
    };
    let mut scored = comm.each_once(parts, within).concat();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut merges = Vec::from_iter(scored.into_iter().map(|merge| merge.1));
    if !keeps_parts {
        let used_parts = ranges.iter().filter(|range| !range.is_empty()).count();
        let fragment_rows = FRAGMENT * web.rows.iter().sum::<f32>() / used_parts as f32;
        merges.extend(across_parts(comm, web, &groups_after(count, &merges), fragment_rows));
    }
    merges
}

/// Collective. The further merges of the groups that `top_of` gives the seeds.
fn across_parts(comm: &Comm, web: &Web, top_of: &[u32], fragment_rows: f32) -> Vec<[u32; 2]> {
    let links = Vec::from_iter(web.between(comm, (top_of, top_of.len()), |strand| strand.rows));
    let outward = outward(top_of.len(), links.iter().copied());
    Clumps::new(rows_of(web, top_of), outward, web.part.clone(), fragment_rows)
        .merge(links.into_iter())
}

/// The rows that link each of `count` groups with others.
fn outward(count: usize, links: impl Iterator<Item = ([u32; 2], f32)>) -> Vec<f32> {
    let mut outward = vec![0.0; count];
    links.for_each(|(ends, rows)| ends.iter().for_each(|&end| outward[end as usize] += rows));
    outward
}

/// The rows of each group, at its top seed.
fn rows_of(web: &Web, top_of: &[u32]) -> Vec<f32> {
    let mut rows = vec![0.0; top_of.len()];
    top_of.iter().zip(&web.rows).for_each(|(&top, own)| rows[top as usize] += own);
    rows
}

impl Clumps {
    fn new(rows: Vec<f32>, outward: Vec<f32>, part: Vec<u32>, fragment_rows: f32) -> Self {
        Self { rows, outward, part, fragment_rows, scores: Vec::new() }
    }

    fn merge(&mut self, links: impl Iterator<Item = ([u32; 2], f32)>) -> Vec<[u32; 2]> {
        let links = links_of(self.rows.len(), links);
        agglomerate(self, links)
    }
}

impl Linkage for Clumps {
    type Link = f32;

    #[inline]
    fn score(&self, a: usize, b: usize, &link: &f32, _: f32) -> Option<f32> {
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
        let score = link / (self.rows[kept] * self.rows[gone]);
        self.scores.push(self.scores.last().map_or(score, |last| last.min(score)));
        if self.rows[gone] > self.rows[kept] {
            self.part[kept] = self.part[gone];
        }
        self.rows[kept] += self.rows[gone];
        self.outward[kept] += self.outward[gone] - 2.0 * link;
    }
}
