//! Many columns: inverted lists. An anchor is filed under its several nearest centres and a row
//! reads one list, which recalls as much as the reverse and keeps each scan one dense tile.

use super::keys::group_by_key;
use super::scan::scan_all;
use super::table::distances;
use crate::comm::Comm;
use crate::matrix::{RowSlices, arg_max};
use ndarray::{Array2, ArrayRef2};
use std::ops::Range;

/// The mean length that lists are filled to, when anchors are few.
const SHORTEST: usize = 128;
/// Up to this many anchors, lists would save too little.
pub const FEW_ANCHORS: usize = 3 * SHORTEST;
/// The fewest lists that an anchor is filed in.
pub const COPIES: usize = 10;
/// The same for a k-means step, where a row's second nearest will do. Fewer lower the quality.
pub const ROUGH_COPIES: usize = 5;

/// The centres in a tour that always goes on to the nearest. Lists that follow each other then
/// share most of their anchors, which stay in cache.
pub fn toured(centres: &ArrayRef2<f32>) -> Array2<f32> {
    let (mut tour, table) = (Vec::from_iter(0..centres.nrows()), distances(centres, centres));
    for next in 1..tour.len() {
        let from_last = table.at(tour[next - 1]);
        let nearest = arg_max(tour[next..].iter().map(|&centre| -from_last[centre]));
        tour.swap(next, next + nearest);
    }
    centres.pick(tour)
}

pub fn group(rows: &ArrayRef2<f32>, centres: &ArrayRef2<f32>) -> (Vec<u32>, Vec<Range<usize>>) {
    let nearest = scan_all(rows, centres, 1);
    group_by_key(nearest.index.flat(), centres.nrows())
}

/// Collective. Each anchor's `copies` nearest centres.
fn homes(
    comm: &Comm,
    anchors: &ArrayRef2<f32>,
    centres: &ArrayRef2<f32>,
    copies: usize,
) -> Array2<u32> {
    let own = scan_all(&anchors.part(comm.share(anchors.nrows())), centres, copies);
    comm.join_rows(own.index)
}

/// Collective. Each centre's anchors: at least `count` of them. The nearer ones come first, so that
/// the later ones seldom disturb a row's top K.
pub fn fill(
    comm: &Comm,
    anchors: &ArrayRef2<f32>,
    centres: &ArrayRef2<f32>,
    count: usize,
    least_copies: usize,
) -> Vec<Vec<u32>> {
    let copies = least_copies.max(SHORTEST * centres.nrows() / anchors.nrows());
    let homes = homes(comm, anchors, centres, copies);
    let mut lengths = vec![0; centres.nrows()];
    homes.flat().iter().for_each(|&home| lengths[home as usize] += 1);
    let mut lists = Vec::from_iter(lengths.into_iter().map(Vec::with_capacity));
    for homes in homes.columns() {
        homes.iter().zip(0..).for_each(|(&home, anchor)| lists[home as usize].push(anchor));
    }
    let least = (4 * count).min(anchors.nrows());
    let short: Vec<usize> = (0..lists.len()).filter(|&list| lists[list].len() < least).collect();
    let extra = scan_all(&centres.pick(short.iter().copied()), anchors, least);
    for (&list, extra) in short.iter().zip(extra.index.each()) {
        lists[list].extend(extra);
        lists[list].sort_unstable();
        lists[list].dedup();
    }
    lists
}
