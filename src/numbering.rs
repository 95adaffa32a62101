//! The numbers that clusters go by.

use crate::comm::Comm;

/// Renumbers `keys` as 0, 1, … in order of first appearance. Returns how many there are.
pub fn renumber(keys: &mut [u32]) -> usize {
    let mut numbers = rustc_hash::FxHashMap::default();
    for key in keys {
        let next = numbers.len() as u32;
        *key = *numbers.entry(*key).or_insert(next);
    }
    numbers.len()
}

/// Collective. One more than the highest of all ranks' labels.
pub fn count_clusters(comm: &Comm, labels: &[u32]) -> usize {
    comm.largest(labels.iter().max().map_or(0, |&label| label as usize + 1))
}

/// Collective. Renumbers the clusters in use by falling size. Returns their old numbers.
pub fn number_by_size(comm: &Comm, labels: &mut [u32]) -> Vec<usize> {
    let mut sizes = vec![0_u64; count_clusters(comm, labels)];
    labels.iter().for_each(|&label| sizes[label as usize] += 1);
    comm.sum(&mut sizes);
    number_by(&sizes, labels)
}

/// Renumbers the clusters by their falling `sizes`, without the empty. Returns their old numbers.
pub fn number_by(sizes: &[u64], labels: &mut [u32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sizes.len()).filter(|&cluster| sizes[cluster] > 0).collect();
    order.sort_by_key(|&cluster| std::cmp::Reverse(sizes[cluster]));
    let mut number = vec![0; sizes.len()];
    order.iter().zip(0..).for_each(|(&old, new)| number[old] = new);
    labels.iter_mut().for_each(|label| *label = number[*label as usize]);
    order
}
