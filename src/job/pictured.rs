//! The sampled rows that a result keeps for pictures.

use super::describe::points;
use super::sample::{Kept, Sample, affordable_rows, key_bound};
use crate::error::Result;
use crate::io::output::Store;
use crate::report::principal_plane;

/// Rows that are kept, in two dimensions, for users' own plots.
const PREVIEW_ROWS: usize = 4000;
/// The map of a larger input has this many rows from all over it. The time to draw it follows.
const MAP_ROWS: usize = 3500;
/// The clusters share out this many more, so that the small ones show.
const MAP_CLUSTER_ROWS: usize = 2000;
const LEAST_MAP_CLUSTER_ROWS: usize = 3;

/// The key below which the first level's sample must keep every one of an input's `rows`.
pub fn preview_bound(rows: usize, width: usize) -> u64 {
    key_bound(affordable_rows(PREVIEW_ROWS, width), rows)
}

fn in_file_order<'a>(rows: impl Iterator<Item = &'a Kept>) -> (Vec<&'a Kept>, Vec<usize>) {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable_by_key(|kept| kept.row);
    let numbers = rows.iter().map(|kept| kept.row).collect();
    (rows, numbers)
}

/// Writes `/preview` and `/sample`, from the first level's sample of `rows` prepared to `width`.
pub fn write_pictured(store: &Store, sample: &Sample, rows: usize, width: usize) -> Result<()> {
    let bound = preview_bound(rows, width);
    let even = sample.rows().filter(|kept| kept.key() <= bound).take(PREVIEW_ROWS);
    let (preview, numbers) = in_file_order(even);
    let mut flat = points(preview);
    if flat.ncols() > 2 {
        flat = principal_plane(&flat);
    }
    store.put("preview/rows", &numbers)?;
    store.put("preview/points", &flat)?;

    let bound = if bound == u64::MAX { bound } else { bound.min(key_bound(MAP_ROWS, rows)) };
    let each = (affordable_rows(MAP_CLUSTER_ROWS, width) / sample.clusters().len())
        .max(LEAST_MAP_CLUSTER_ROWS);
    let near = sample.clusters().iter().flat_map(|group| {
        let placed = group.even().iter().enumerate();
        placed.take_while(|(at, kept)| *at < each || kept.key() <= bound).map(|pair| pair.1)
    });
    let (mapped, numbers) = in_file_order(near.chain(sample.far()));
    let is_far = |kept: &Kept| sample.far().iter().any(|far| far.row == kept.row);
    let flags = |flag: &dyn Fn(&Kept) -> bool| {
        Vec::from_iter(mapped.iter().map(|kept| u8::from(flag(kept))))
    };
    store.put("sample/rows", &numbers)?;
    store.put("sample/labels", &Vec::from_iter(mapped.iter().map(|kept| kept.label)))?;
    store.put("sample/region", &flags(&|kept| !kept.in_core))?;
    store.put("sample/far", &flags(&is_far))?;
    store.put("sample/points", &points(mapped))
}
