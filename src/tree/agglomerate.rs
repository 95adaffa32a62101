//! Greedy merging on a sparse graph: the pair with the highest score always joins next.

use std::collections::BinaryHeap;
use std::ops::AddAssign;

/// The groups that are merged, and how they score a pair.
pub trait Linkage {
    /// What lies between two groups. Links add up as groups join.
    type Link: Copy + AddAssign;

    /// Higher joins sooner. `None` keeps the pair apart as they are. A score that is below `least`
    /// need not be worked out, and may be `None` too.
    fn score(&self, a: usize, b: usize, link: &Self::Link, least: f32) -> Option<f32>;

    /// Group `kept` takes in group `gone`.
    fn join(&mut self, kept: usize, gone: usize, link: &Self::Link);
}

/// Each group's links to others. A link stands in both groups' lists, and may be split in several.
pub type Links<L> = Vec<Vec<(u32, L)>>;

/// The links of `count` groups, from a list that has each link once.
pub fn links_of<L: Copy>(count: usize, list: impl Iterator<Item = ([u32; 2], L)>) -> Links<L> {
    let mut links = vec![Vec::new(); count];
    for ([from, to], link) in list {
        links[from as usize].push((to, link));
        links[to as usize].push((from, link));
    }
    links
}

/// A group's best partner, as it was after `merges` merges.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    score: i32,
    group: u32,
    partner: u32,
    merges: usize,
}

/// Maps floats to integers that sort as they do.
fn sortable(bits: i32) -> i32 {
    bits ^ ((bits >> 31) as u32 >> 1) as i32
}

struct Merger<'a, T: Linkage> {
    linkage: &'a mut T,
    links: Links<T::Link>,
    /// The group that each has joined, or itself.
    parent: Vec<u32>,
    /// The number of merges at each group's last change.
    changed: Vec<usize>,
    /// Scratch: each partner's place in the list that is being tidied.
    place: Vec<u32>,
    merges: Vec<[u32; 2]>,
}

/// Merges while any pair has a score. Returns the merges in order, as the kept and the gone group.
pub fn agglomerate<T: Linkage>(linkage: &mut T, links: Links<T::Link>) -> Vec<[u32; 2]> {
    let count = links.len();
    let (parent, changed, place) = ((0..count as u32).collect(), vec![0; count], vec![0; count]);
    let mut merger = Merger { linkage, links, parent, changed, place, merges: Vec::new() };
    // A pair's score changes only when one of the two does, and that one then makes a new offer.
    // So an outdated offer can wait until it is on top.
    let mut offers = BinaryHeap::from_iter((0..count as u32).filter_map(|at| merger.offer(at)));
    while let Some(offer) = offers.pop() {
        if merger.changed[offer.group as usize] > offer.merges {
            continue;
        }
        if merger.changed[offer.partner as usize] <= offer.merges {
            merger.accept(&offer);
        }
        offers.extend(merger.offer(offer.group));
    }
    merger.merges
}

impl<T: Linkage> Merger<'_, T> {
    fn find(&mut self, mut group: u32) -> u32 {
        while self.parent[group as usize] != group {
            let above = self.parent[self.parent[group as usize] as usize];
            (self.parent[group as usize], group) = (above, above);
        }
        group
    }

    /// Leaves one link to each present partner in the group's list, and finds the best.
    fn offer(&mut self, group: u32) -> Option<Offer> {
        let (mut links, mut kept) = (std::mem::take(&mut self.links[group as usize]), 0);
        for at in 0..links.len() {
            let (partner, link) = (self.find(links[at].0), links[at].1);
            let place = self.place[partner as usize] as usize;
            if place < kept && links[place].0 == partner {
                links[place].1 += link;
            } else if partner != group {
                (links[kept], self.place[partner as usize]) = ((partner, link), kept as u32);
                kept += 1;
            }
        }
        links.truncate(kept);
        let (mut best, mut least) = (None, f32::NEG_INFINITY);
        for (partner, link) in &links {
            if let Some(score) = self.linkage.score(group as usize, *partner as usize, link, least)
            {
                best = best.max(Some((sortable(score.to_bits() as i32), *partner)));
                least = least.max(score);
            }
        }
        self.links[group as usize] = links;
        best.map(|(score, partner)| Offer { score, group, partner, merges: self.merges.len() })
    }

    fn accept(&mut self, offer: &Offer) {
        let (kept, gone) = (offer.group as usize, offer.partner as usize);
        let link = self.links[kept].iter().find(|link| link.0 == offer.partner).expect("offered").1;
        self.linkage.join(kept, gone, &link);
        let moved = std::mem::take(&mut self.links[gone]);
        self.links[kept].extend(moved);
        self.parent[gone] = offer.group;
        self.merges.push([offer.group, offer.partner]);
        (self.changed[kept], self.changed[gone]) = (self.merges.len(), usize::MAX);
    }
}

/// The group that each of `count` is in after `merges`.
pub fn groups_after(count: usize, merges: &[[u32; 2]]) -> Vec<u32> {
    let mut group = Vec::from_iter(0..count as u32);
    merges.iter().rev().for_each(|&[kept, gone]| group[gone as usize] = group[kept as usize]);
    group
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numbering::renumber;
    use crate::rng::Seed;
    use ndarray::Array2;
    use rand::RngExt;

    /// A score that can rise when groups join, which is the hard case for outdated offers.
    struct Growing(Vec<f32>);

    impl Linkage for Growing {
        type Link = f32;

        fn score(&self, a: usize, b: usize, link: &f32, _: f32) -> Option<f32> {
            Some((link / self.0[a].min(self.0[b])).ln())
        }

        fn join(&mut self, kept: usize, gone: usize, _: &f32) {
            self.0[kept] += self.0[gone];
        }
    }

    #[test]
    fn merges_match_a_search_of_all_pairs() {
        for seed in 0..20 {
            let (mut rng, count) = (Seed(seed).rng(), 30);
            let sizes = Vec::from_iter((0..count).map(|_| rng.random_range(1.0..9.0)));
            let (mut dense, mut links) = (Array2::zeros((count, count)), vec![Vec::new(); count]);
            for _ in 0..70 {
                let [a, b] = [0; 2].map(|_| rng.random_range(0..count));
                let weight: f32 = rng.random();
                for (from, to) in [(a, b), (b, a)] {
                    dense[[from, to]] += weight;
                    links[from].push((to as u32, weight));
                }
            }
            let merges = agglomerate(&mut Growing(sizes.clone()), links);
            let mut group = Vec::from_iter(0..count as u32);
            for done in 1..=merges.len() {
                let (mut between, mut rows) = (Array2::<f32>::zeros(dense.dim()), vec![0.0; count]);
                (0..count).for_each(|at| rows[group[at] as usize] += sizes[at]);
                for ((a, b), weight) in dense.indexed_iter() {
                    between[[group[a] as usize, group[b] as usize]] += weight;
                }
                let pairs = between.indexed_iter().filter(|&((a, b), &link)| a < b && link > 0.0);
                let scored = pairs.map(|((a, b), link)| (link / f32::min(rows[a], rows[b]), a, b));
                let (_, a, b) = scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                group.iter_mut().filter(|at| **at == b as u32).for_each(|at| *at = a as u32);
                let mut found = groups_after(count, &merges[..done]);
                renumber(&mut found);
                renumber(&mut group);
                assert_eq!(found, group);
            }
        }
    }
}
