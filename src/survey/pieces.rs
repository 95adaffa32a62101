//! Groups of rows with clear space between them, which eigenvectors cannot rank.

use super::seeds::Seeds;
use crate::data::Data;
use crate::graph::components;
use crate::matrix::RowSlices;
use crate::numbering::renumber;
use petgraph::unionfind::UnionFind;
use std::ops::Range;

/// A link that is less firm than this spans clear space: twice the seed's radius.
const LEAST_FIRMNESS: f32 = 0.06;
/// A piece with under this share of the rows is rare, unless such pieces hold over the second.
const RARE: [f64; 2] = [0.001, 0.01];

pub struct Pieces {
    /// Each local fit row's piece; `None` for a stray.
    pub of_row: Vec<Option<u32>>,
    pub count: usize,
}

impl Pieces {
    pub fn one(rows: usize) -> Self {
        Self { of_row: vec![Some(0); rows], count: 1 }
    }

    /// Collective. The rows of a piece with under `least_rows` are strays, unless all would be.
    /// With `leaves_rare`, so are those of rare pieces.
    pub fn find(data: &Data, seeds: &Seeds, least_rows: usize, leaves_rare: bool) -> Self {
        let links = firm_links(seeds, data.comm.share(seeds.count())).map(|link| link.1);
        let mut piece = components(data.comm, seeds.count(), links);
        let mut sizes = vec![0_usize; renumber(&mut piece)];
        let piece_of = || seeds.home.index.iter().map(|&seed| piece[seed as usize] as usize);
        piece_of().zip(&data.fit.stands_for).for_each(|(at, &rows)| sizes[at] += rows as usize);
        data.comm.sum(&mut sizes);

        let [rare, all_rare] =
            RARE.map(|share| (share * sizes.iter().sum::<usize>() as f64) as usize);
        let are_few = sizes.iter().filter(|&&size| size < rare).sum::<usize>() <= all_rare;
        let least_rows = if leaves_rare && are_few { least_rows.max(rare) } else { least_rows };
        let least = least_rows.min(sizes.iter().copied().max().unwrap_or(0)).max(1);
        let mut count = 0;
        let number = |&size: &usize| {
            count += usize::from(size >= least);
            (size >= least).then(|| count as u32 - 1)
        };
        let numbers = Vec::from_iter(sizes.iter().map(number));
        Self { of_row: piece_of().map(|piece| numbers[piece]).collect(), count }
    }
}

/// The links `from` some seeds that span no clear space, with their squared lengths.
fn firm_links(seeds: &Seeds, from: Range<usize>) -> impl Iterator<Item = (f32, [u32; 2])> {
    let links = from.flat_map(|seed| {
        let others = seeds.near.index.at(seed).iter().zip(seeds.near.squared.at(seed));
        others.map(move |(&other, &squared)| (squared, [seed as u32, other]))
    });
    links.filter(|&(squared, [_, other])| seeds.firmness(other, squared) > LEAST_FIRMNESS)
}

/// Single linkage: closes the narrowest gaps within pieces until `k` of the `count` labels are left,
/// or no such gap is. `label_of` gives a seed's label. Returns each label's new number.
pub fn join_across_gaps(
    seeds: &Seeds,
    label_of: impl Fn(u32) -> Option<u32>,
    count: usize,
    k: usize,
) -> Vec<u32> {
    let gap = |(squared, [a, b]): (f32, [u32; 2])| Some((squared, label_of(a)?, label_of(b)?));
    let mut gaps = Vec::from_iter(
        firm_links(seeds, 0..seeds.count()).filter_map(gap).filter(|gap| gap.1 != gap.2),
    );
    gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut sets = UnionFind::new(count);
    gaps.into_iter().filter(|&(_, a, b)| sets.union(a, b)).take(count - k).for_each(drop);
    let mut joined = sets.into_labeling();
    renumber(&mut joined);
    joined
}
