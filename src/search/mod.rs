//! Nearest anchors. Rows are put in groups, each group gets a shortlist of anchors, and one
//! kernel scans it. A row's answer never depends on which other rows are searched with it.

mod kernel;
mod keys;
mod leaves;
mod lists;
mod pack;

pub use kernel::Neighbors;
pub use keys::group_by_key;
pub use leaves::{Bounds, MAX_TREE_COLUMNS};

use crate::comm::Comm;
use crate::matrix::RowSlices;
use ndarray::{Array2, ArrayRef2};
use std::ops::Range;
use std::rc::Rc;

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

impl Search {
    /// The quickest exact search for rows of this width.
    pub fn exact(columns: usize) -> Self {
        if columns <= MAX_TREE_COLUMNS { Self::Leaves } else { Self::Exhaustive }
    }

    /// Groups rows, once for any number of anchor sets.
    pub fn group(&self, rows: &ArrayRef2<f32>) -> Groups {
        let (order, ranges) = match self {
            Self::Exhaustive => ((0..rows.nrows() as u32).collect(), vec![0..rows.nrows(); 1]),
            Self::Leaves => leaves::split(rows),
            Self::Lists(centres) => lists::group(rows, centres),
        };
        let bounds = |range: &Range<usize>| {
            Bounds::of(order[range.clone()].iter().map(|&row| rows.at(row as usize)))
        };
        let bounds = match self {
            Self::Leaves => ranges.iter().map(bounds).collect(),
            _ => Vec::new(),
        };
        Groups { search: self.clone(), order, ranges, bounds }
    }

    pub fn queries<'a>(&self, rows: &'a ArrayRef2<f32>) -> Queries<'a> {
        Queries { rows, groups: self.group(rows).into() }
    }

    /// Collective. Puts near anchors next to each other, which keeps later passes in cache.
    pub fn arrange(&self, comm: &Comm, anchors: Array2<f32>) -> Array2<f32> {
        let order = match self {
            Self::Lists(centres) => {
                group_by_key(lists::homes(comm, &anchors, centres, 1).flat(), centres.nrows()).0
            }
            _ => self.group(&anchors).order,
        };
        anchors.pick(order.into_iter().map(|anchor| anchor as usize))
    }

    /// Collective. Prepares anchors that every rank holds, once for any number of rows.
    /// `count` is cut to the number of anchors.
    pub fn index<'a>(&self, comm: &Comm, anchors: &'a ArrayRef2<f32>, count: usize) -> Index<'a> {
        let count = count.min(anchors.nrows());
        let shortlists = match self {
            Self::Leaves if anchors.nrows() > leaves::FEW_ANCHORS => {
                Shortlists::Tree(leaves::tree(anchors))
            }
            Self::Lists(centres) if anchors.nrows() > lists::FEW_ANCHORS => {
                Shortlists::Lists(lists::fill(comm, anchors, centres, count))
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
        self.queries(rows).nearest(&Comm::solo(), anchors, count)
    }
}

pub struct Index<'a> {
    anchors: &'a ArrayRef2<f32>,
    count: usize,
    shortlists: Shortlists,
}

enum Shortlists {
    All(Vec<u32>),
    Tree(Box<dyn leaves::Tree>),
    Lists(Vec<Vec<u32>>),
}

/// Which rows share a shortlist.
pub struct Groups {
    search: Search,
    order: Vec<u32>,
    ranges: Vec<Range<usize>>,
    bounds: Vec<Bounds>,
}

/// Rows with their groups.
pub struct Queries<'a> {
    pub rows: &'a ArrayRef2<f32>,
    pub groups: Rc<Groups>,
}

impl Queries<'_> {
    /// Collective over ranks that hold the same anchors, and so share the work of indexing them.
    pub fn nearest(&self, comm: &Comm, anchors: &ArrayRef2<f32>, count: usize) -> Neighbors {
        self.search_in(&self.groups.search.index(comm, anchors, count))
    }

    /// `index` must come from the same [`Search`].
    pub fn search_in(&self, index: &Index) -> Neighbors {
        self.search_with(pulp::Arch::new(), index)
    }

    fn search_with(&self, arch: pulp::Arch, index: &Index) -> Neighbors {
        let (Groups { order, ranges, bounds, .. }, anchors) = (&*self.groups, index.anchors);
        let mut found = Neighbors::blank(order.len(), index.count);
        for (number, range) in ranges.iter().enumerate().filter(|(_, range)| !range.is_empty()) {
            let shortlist = match &index.shortlists {
                Shortlists::All(all) => all,
                Shortlists::Lists(lists) => &lists[number],
                Shortlists::Tree(tree) => {
                    &leaves::shortlist(&**tree, anchors, &bounds[number], index.count)
                }
            };
            let (rows, group) = (self.rows, &order[range.clone()]);
            arch.dispatch(kernel::Scan { rows, group, anchors, shortlist, found: &mut found });
        }
        found
    }
}

/// All squared distances, as anchors × rows.
pub fn distances(rows: &ArrayRef2<f32>, anchors: &ArrayRef2<f32>) -> Array2<f32> {
    let mut table = Array2::zeros((anchors.nrows(), rows.nrows()));
    pulp::Arch::new().dispatch(kernel::Table { rows, anchors, table: &mut table });
    table
}

#[cfg(test)]
mod tests;
