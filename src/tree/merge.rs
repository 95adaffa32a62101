//! Merging the parts of a fine cut along their links in the anchor graphs.

use crate::numbering::renumber;
use ndarray::{Array2, Axis};

/// Joins the most strongly linked parts until `k` are left, or no links.
/// `links` is symmetric, with each part's inner links on the diagonal. Returns new numbers.
pub fn merge(mut links: Array2<f64>, k: usize) -> Vec<u32> {
    let parts = links.nrows();
    let mut group: Vec<u32> = (0..parts as u32).collect();
    for _ in k..parts {
        // Average linkage divides by the volumes. Their squares also make small parts join first,
        // so that a tight clump inside a cluster does not use up one of the k.
        let penalty = links.sum_axis(Axis(1)).pow2();
        let linked = links.indexed_iter().filter(|&((a, b), &link)| a < b && link > 0.0);
        let strength = linked.map(|((a, b), link)| (link / (penalty[a] * penalty[b]), a, b));
        let Some((_, kept, gone)) = strength.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        for axis in [Axis(0), Axis(1)] {
            let moved = links.index_axis(axis, gone).to_owned();
            links.index_axis_mut(axis, kept).scaled_add(1.0, &moved);
            links.index_axis_mut(axis, gone).fill(0.0);
        }
        group
            .iter_mut()
            .filter(|group| **group == gone as u32)
            .for_each(|group| *group = kept as u32);
    }
    renumber(&mut group);
    group
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strong_links_join_first_and_no_link_never_joins() {
        let links =
            ndarray::array![[9., 1., 3., 0.], [1., 9., 0., 0.], [3., 0., 9., 0.], [0., 0., 0., 1.]];
        assert_eq!(merge(links.clone(), 3), [0, 1, 0, 2]);
        assert_eq!(merge(links, 1), [0, 0, 0, 1]);
    }
}
