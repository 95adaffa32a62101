//! Many columns: inverted lists. An anchor is filed under its several nearest centres and a row
//! reads one list, which recalls as much as the reverse and keeps each scan one dense tile.

use super::kernel::{Neighbors, Scan, scan_all};
use super::keys::group_by_key;
use crate::comm::Comm;
use crate::matrix::{RowSlices, matrix};
use ndarray::{Array2, ArrayRef2};

/// The mean length that lists are filled to, when anchors are few.
const SHORTEST: usize = 128;
/// Up to this many anchors, lists would save too little.
pub const FEW_ANCHORS: usize = 3 * SHORTEST;
/// The fewest lists that an anchor is filed in.
pub const COPIES: usize = 10;
/// The same for a k-means step, where a row's second nearest will do. Fewer lower the quality.
pub const ROUGH_COPIES: usize = 5;
/// The hubs that a centre is filed under.
const HUB_COPIES: usize = 5;

#[derive(Debug)]
pub struct Lists {
    pub centres: Array2<f32>,
    /// Fewer points, under which the centres are filed in turn. With them a row finds its list
    /// sooner, and now and then the second best.
    pub hubs: Option<Array2<f32>>,
    centres_of_hub: Vec<Vec<u32>>,
}

impl Lists {
    pub fn new(centres: Array2<f32>, hubs: Option<Array2<f32>>) -> Self {
        let file = |hubs: &Array2<f32>| filed(&Comm::solo(), &centres, hubs, HUB_COPIES, 1);
        Self { centres_of_hub: hubs.as_ref().map(file).unwrap_or_default(), centres, hubs }
    }

    /// Each row's list.
    pub fn of_rows(&self, rows: &ArrayRef2<f32>) -> Array2<u32> {
        let Some(hubs) = &self.hubs else { return scan_all(rows, &self.centres, 1).index };
        let (order, ranges) = group_by_key(scan_all(rows, hubs, 1).index.flat(), hubs.nrows());
        let (anchors, mut found) = (&self.centres, Neighbors::blank(rows.nrows(), 1));
        for (range, shortlist) in ranges.into_iter().zip(&self.centres_of_hub) {
            let group = &order[range];
            pulp::Arch::new().dispatch(Scan { rows, group, anchors, shortlist, found: &mut found });
        }
        found.index
    }

    /// Collective. Each centre's anchors: at least `count` of them.
    pub fn fill(
        &self,
        comm: &Comm,
        anchors: &ArrayRef2<f32>,
        count: usize,
        least_copies: usize,
    ) -> Vec<Vec<u32>> {
        let copies = least_copies.max(SHORTEST * self.centres.nrows() / anchors.nrows());
        let mut lists = filed(comm, anchors, &self.centres, copies, 4 * count);
        if self.hubs.is_some() {
            // Far from all centres, the hubs can lead a row to none of its nearest.
            let own = self.of_rows(&anchors.part(comm.share(anchors.nrows())));
            for (list, anchor) in comm.all_gather(own.flat()).into_iter().zip(0..) {
                let list = &mut lists[list as usize];
                if !list.contains(&anchor) {
                    list.push(anchor);
                }
            }
        }
        lists
    }
}

/// Collective. Files each point under its `copies` nearest centres, and gives each centre at `least`
/// so many. The nearer ones come first, so that the later ones seldom disturb a row's top K.
fn filed(
    comm: &Comm,
    points: &ArrayRef2<f32>,
    centres: &ArrayRef2<f32>,
    copies: usize,
    least: usize,
) -> Vec<Vec<u32>> {
    let own = scan_all(&points.part(comm.share(points.nrows())), centres, copies).index;
    let homes = matrix(comm.all_gather(own.flat()), own.ncols());
    let mut lists = vec![Vec::new(); centres.nrows()];
    for homes in homes.columns() {
        homes.iter().zip(0..).for_each(|(&home, point)| lists[home as usize].push(point));
    }
    let least = least.min(points.nrows());
    let short: Vec<usize> = (0..lists.len()).filter(|&list| lists[list].len() < least).collect();
    let extra = scan_all(&centres.pick(short.iter().copied()), points, least);
    for (&list, extra) in short.iter().zip(extra.index.each()) {
        lists[list].extend(extra);
        lists[list].sort_unstable();
        lists[list].dedup();
    }
    lists
}
