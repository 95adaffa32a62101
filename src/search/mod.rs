//! Nearest anchors. Rows are put in groups, each group gets a shortlist of anchors, and one
//! kernel scans it. A row's answer never depends on which other rows are searched with it.

mod kernel;
mod leaves;
mod lists;

pub use leaves::{Bounds, MAX_TREE_COLUMNS};

use crate::distance::RowSlices;
use crate::linalg::Padded;
use kernel::PACK;
use ndarray::{Array2, ArrayRef2, ArrayView2};
use std::ops::Range;

/// How rows are grouped, and so how the shortlists are made.
#[derive(Debug, Clone)]
pub enum Search {
    /// Every anchor is scanned.
    Exhaustive,
    /// Compact leaves, with shortlists from a KD-tree. Exact; for few columns.
    Leaves,
    /// Inverted lists around these centres. Approximate; for many columns.
    Lists(ndarray::ArcArray2<f32>),
}

/// Each row's nearest anchors, nearest first, with ties going to the lower index.
pub struct Neighbors {
    /// rows × count
    pub index: Array2<u32>,
    /// rows × count squared distances
    pub squared: Array2<f32>,
}

impl Search {
    /// The quickest exact search for rows of this width.
    pub fn exact(columns: usize) -> Self {
        if columns <= MAX_TREE_COLUMNS { Self::Leaves } else { Self::Exhaustive }
    }

    fn group(&self, rows: &ArrayRef2<f32>) -> (Vec<u32>, Vec<Range<usize>>) {
        match self {
            Self::Exhaustive => ((0..rows.nrows() as u32).collect(), vec![0..rows.nrows(); 1]),
            Self::Leaves => leaves::split(rows),
            Self::Lists(centres) => lists::group(rows, centres),
        }
    }

    /// Puts near anchors next to each other, which keeps later passes over them in cache.
    pub fn arrange(&self, anchors: Array2<f32>) -> Array2<f32> {
        anchors.pick(self.group(&anchors).0.into_iter().map(|anchor| anchor as usize))
    }

    /// Groups rows, once for any number of anchor sets.
    pub fn queries(&self, rows: &ArrayRef2<f32>) -> Queries {
        let (order, groups) = self.group(rows);
        let bounds = |group: &Range<usize>| {
            Bounds::of(order[group.clone()].iter().map(|&row| rows.at(row as usize)))
        };
        let bounds = match self {
            Self::Leaves => groups.iter().map(bounds).collect(),
            _ => Vec::new(),
        };
        let packs = groups.iter().flat_map(|group| order[group.clone()].chunks(PACK));
        let packed = kernel::pack(rows, &packs.collect::<Vec<_>>());
        Queries { search: self.clone(), order, groups, bounds, packed }
    }

    /// Prepares anchors, once for any number of rows. `count` is cut to the number of anchors.
    pub fn index<'a>(&self, anchors: ArrayView2<'a, f32>, count: usize) -> Index<'a> {
        let count = count.min(anchors.nrows());
        let shortlists = match self {
            Self::Leaves if anchors.nrows() > leaves::FEW_ANCHORS => {
                Shortlists::Tree(leaves::tree(&anchors))
            }
            Self::Lists(centres) if anchors.nrows() > lists::FEW_ANCHORS => {
                Shortlists::Lists(lists::fill(&anchors, centres, count))
            }
            _ => Shortlists::All((0..anchors.nrows() as u32).collect()),
        };
        Index { anchors, count, shortlists }
    }

    pub fn nearest(
        &self,
        rows: &ArrayRef2<f32>,
        anchors: &ArrayRef2<f32>,
        count: usize,
    ) -> Neighbors {
        self.queries(rows).nearest(anchors, count)
    }
}

pub struct Index<'a> {
    anchors: ArrayView2<'a, f32>,
    count: usize,
    shortlists: Shortlists,
}

enum Shortlists {
    All(Vec<u32>),
    Tree(Box<dyn leaves::Tree>),
    Lists(Vec<Vec<u32>>),
}

/// Rows, grouped and transposed for the kernel.
pub struct Queries {
    search: Search,
    order: Vec<u32>,
    groups: Vec<Range<usize>>,
    bounds: Vec<Bounds>,
    packed: Padded,
}

impl Queries {
    pub fn nearest(&self, anchors: &ArrayRef2<f32>, count: usize) -> Neighbors {
        self.search_in(&self.search.index(anchors.view(), count))
    }

    /// `index` must come from the same [`Search`].
    pub fn search_in(&self, index: &Index) -> Neighbors {
        self.search_with(pulp::Arch::new(), index)
    }

    /// All squared distances, as anchors × rows.
    pub fn distances(&self, anchors: &ArrayRef2<f32>) -> Array2<f32> {
        let packs = self.groups.iter().flat_map(|group| self.order[group.clone()].chunks(PACK));
        let mut table = Array2::zeros((anchors.nrows(), self.order.len()));
        let (packs, rows) = (self.packed.flat(), packs.collect());
        pulp::Arch::new().dispatch(kernel::Table { packs, rows, anchors, table: &mut table });
        table
    }

    fn search_with(&self, arch: pulp::Arch, index: &Index) -> Neighbors {
        let shape = (self.order.len(), index.count);
        let mut found = Neighbors { index: Array2::zeros(shape), squared: Array2::zeros(shape) };
        let mut packs = self.packed.flat();
        for (number, group) in self.groups.iter().enumerate().filter(|(_, group)| !group.is_empty())
        {
            let from_tree;
            let shortlist = match &index.shortlists {
                Shortlists::All(all) => all,
                Shortlists::Lists(lists) => &lists[number],
                Shortlists::Tree(tree) => {
                    from_tree = leaves::shortlist(
                        &**tree,
                        &index.anchors,
                        &self.bounds[number],
                        index.count,
                    );
                    &from_tree
                }
            };
            let len = group.len().next_multiple_of(PACK) * index.anchors.ncols();
            arch.dispatch(kernel::Scan {
                packs: packs.split_off(..len).expect("every group is packed"),
                rows: &self.order[group.clone()],
                anchors: &index.anchors,
                shortlist,
                found: &mut found,
            });
        }
        found
    }
}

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

#[cfg(test)]
mod tests;
