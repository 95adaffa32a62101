//! A counting sort.

use std::ops::Range;

/// Sorts items by their key, which is below `keys`. Returns the items and each key's range.
pub fn group_by_key(key_of: &[u32], keys: usize) -> (Vec<u32>, Vec<Range<usize>>) {
    let mut counts = vec![0; keys];
    key_of.iter().for_each(|&key| counts[key as usize] += 1);
    let mut start = 0;
    let empty_range = |count: usize| {
        start += count;
        start - count..start - count
    };
    let mut groups: Vec<_> = counts.into_iter().map(empty_range).collect();
    let mut order = vec![0; key_of.len()];
    for (item, &key) in key_of.iter().enumerate() {
        order[groups[key as usize].end] = item as u32;
        groups[key as usize].end += 1;
    }
    (order, groups)
}
