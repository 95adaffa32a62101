//! The connected components of a graph whose links lie on many ranks.

use crate::comm::Comm;
use petgraph::unionfind::UnionFind;

/// Collective. For each of `count` nodes, a node that stands for its component on this rank.
/// Only the `links` of each rank's spanning forest travel.
pub fn components(comm: &Comm, count: usize, links: impl Iterator<Item = [u32; 2]>) -> Vec<u32> {
    let (mut sets, mut forest) = (UnionFind::new(count), Vec::new());
    links.filter(|&[a, b]| sets.union(a, b)).for_each(|link| forest.push(link));
    comm.all_gather(&forest).into_iter().for_each(|[a, b]| _ = sets.union(a, b));
    sets.into_labeling()
}
