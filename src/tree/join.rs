//! Joining clusters that no graph links.

use crate::matrix::RowSlices;
use crate::numbering::renumber;
use crate::search::Search;
use ndarray::ArrayRef2;
use petgraph::unionfind::UnionFind;

/// Single linkage: joins the groups whose points lie nearest until `k` are left.
/// Every group has a point. Returns each group's new number.
pub fn join_nearest(
    points: &ArrayRef2<f32>,
    group_of: &[u32],
    groups: usize,
    k: usize,
) -> Vec<u32> {
    let (order, ranges) = crate::search::group_by_key(group_of, groups);
    // Prim's spanning tree: each outside group's least gap to the tree, and the group at its end.
    let mut outside: Vec<_> =
        (0..groups as u32).map(|group| Some((f32::INFINITY, 0, group))).collect();
    let mut gaps = Vec::new();
    while let Some(gap) = outside.iter().flatten().copied().min_by(|a, b| a.0.total_cmp(&b.0)) {
        let added = gap.2;
        outside[added as usize] = None;
        gaps.push(gap);
        let own =
            points.pick(order[ranges[added as usize].clone()].iter().map(|&point| point as usize));
        for (&group, &squared) in
            group_of.iter().zip(&Search::Exhaustive.nearest(points, &own, 1).squared)
        {
            if let Some(gap) = outside[group as usize].as_mut().filter(|gap| squared < gap.0) {
                *gap = (squared, added, group);
            }
        }
    }
    gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut sets = UnionFind::new(groups);
    gaps.into_iter().filter(|&(_, a, b)| sets.union(a, b)).take(groups - k).for_each(drop);
    let mut joined = sets.into_labeling();
    renumber(&mut joined);
    joined
}
