//! Nearest anchors. Rows are put in groups, each group gets a shortlist of anchors, and one
//! kernel scans it. A row's answer never depends on which other rows are searched with it.

mod among;
mod kernel;
mod keys;
mod leaves;
mod lists;
mod pack;
mod scan;
#[cfg(target_arch = "x86_64")]
mod sieve;
mod table;

pub use among::{MOST_AMONG, nearest_among};
pub use kernel::Neighbors;
pub use keys::group_by_key;
pub use leaves::{Bounds, MAX_TREE_COLUMNS};
pub use table::{Packed, distances};

use crate::comm::{Comm, Moves};
use crate::matrix::RowSlices;
use ndarray::{Array2, ArrayRef2};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// With fewer rows than this for each list, a rank's vectors would run half empty.
const ROWS_PER_LIST: usize = 64;
/// What a row costs beside its list, in anchors.
const ROW_COST: usize = 200;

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

    /// Inverted lists around these centres, in an order of its own.
    pub fn around(centres: &ArrayRef2<f32>) -> Self {
        Self::Lists(lists::toured(centres).into())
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

    /// The rows in the order of their groups.
    pub fn arrange(&self, rows: &ArrayRef2<f32>) -> Array2<f32> {
        rows.pick(self.group(rows).order.into_iter().map(|row| row as usize))
    }

    /// Collective. Prepares anchors that every rank holds, once for any number of rows.
    /// `count` is cut to the number of anchors.
    pub fn index<'a>(&self, comm: &Comm, anchors: &'a ArrayRef2<f32>, count: usize) -> Index<'a> {
        self.index_with(comm, anchors, count, lists::COPIES)
    }

    fn index_with<'a>(
        &self,
        comm: &Comm,
        anchors: &'a ArrayRef2<f32>,
        count: usize,
        copies: usize,
    ) -> Index<'a> {
        let count = count.min(anchors.nrows());
        let shortlists = match self {
            Self::Leaves if anchors.nrows() > leaves::FEW_ANCHORS => {
                Shortlists::Tree(leaves::tree(anchors))
            }
            Self::Lists(centres) if anchors.nrows() > lists::FEW_ANCHORS => {
                Shortlists::Lists(lists::fill(comm, anchors, centres, count, copies))
            }
            _ => Shortlists::All((0..anchors.nrows() as u32).collect()),
        };
        Filing(shortlists.into()).index(anchors, count)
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

/// The shortlists of some anchors, which may outlast an [`Index`].
#[derive(Clone)]
pub struct Filing(Arc<Shortlists>);

impl Filing {
    /// For the same anchors, and at most the `count` that they were filed for.
    pub fn index(self, anchors: &ArrayRef2<f32>, count: usize) -> Index<'_> {
        Index { anchors, count: count.min(anchors.nrows()), filing: self }
    }
}

pub struct Index<'a> {
    anchors: &'a ArrayRef2<f32>,
    count: usize,
    pub filing: Filing,
}

impl Index<'_> {
    /// The inverted lists, if it has any.
    pub fn lists(&self) -> Option<&[Vec<u32>]> {
        if let Shortlists::Lists(lists) = &*self.filing.0 { Some(lists) } else { None }
    }

    /// The same anchors in other lists. The rows of an empty list are not searched.
    pub fn with_lists(&self, lists: Vec<Vec<u32>>) -> Self {
        Self { filing: Filing(Shortlists::Lists(lists).into()), ..*self }
    }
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

impl Groups {
    /// The rows of each group.
    pub fn each(&self) -> impl Iterator<Item = &[u32]> {
        self.ranges.iter().map(|range| &self.order[range.clone()])
    }

    /// Each row's group.
    pub fn of_rows(&self) -> Vec<u32> {
        let mut group_of = vec![0; self.order.len()];
        for (own, group) in self.each().zip(0..) {
            own.iter().for_each(|&row| group_of[row as usize] = group);
        }
        group_of
    }

    /// The groups of the rising `rows` alone, which are numbered anew.
    pub fn of_only(&self, rows: impl Iterator<Item = usize>) -> Self {
        let group_of = self.of_rows();
        self.with_rows(&Vec::from_iter(rows.map(|row| group_of[row])))
    }

    /// The same groups with other rows, given each row's group.
    fn with_rows(&self, group_of: &[u32]) -> Self {
        let (order, ranges) = group_by_key(group_of, self.ranges.len());
        Self { search: self.search.clone(), order, ranges, bounds: self.bounds.clone() }
    }

    /// Collective, and not for leaves. What brings all ranks' rows of each group together, and the
    /// groups after it. `cost` is that of a row in each group.
    pub fn united(&self, comm: &Comm, cost: impl Fn(usize) -> usize) -> (Moves, Rc<Self>) {
        let moves = Moves::new(comm, &Vec::from_iter(self.each()), cost);
        let groups = self.with_rows(&moves.keys).into();
        (moves, groups)
    }
}

/// Rows with their groups.
pub struct Queries<'a> {
    pub rows: &'a ArrayRef2<f32>,
    pub groups: Rc<Groups>,
}

impl Queries<'_> {
    /// Collective over ranks that hold the same anchors, and so share the work of indexing them.
    pub fn nearest(&self, comm: &Comm, anchors: &ArrayRef2<f32>, count: usize) -> Neighbors {
        self.search_together(comm, &self.groups.search.index(comm, anchors, count))
    }

    /// The same for the one nearest, in shorter lists if there are any.
    pub fn roughly_nearest(&self, comm: &Comm, anchors: &ArrayRef2<f32>) -> Neighbors {
        self.search_together(
            comm,
            &self.groups.search.index_with(comm, anchors, 1, lists::ROUGH_COPIES),
        )
    }

    /// Collective. [`Self::search_in`], where the ranks trade rows if each has few for a list.
    pub fn search_together(&self, comm: &Comm, index: &Index) -> Neighbors {
        let are_few = |lists: &&[Vec<u32>]| {
            comm.size() > 1
                && comm.total(self.rows.nrows()) < ROWS_PER_LIST * lists.len() * comm.size()
        };
        let Some(lists) = index.lists().filter(are_few) else { return self.search_in(index) };
        let (moves, groups) = self.groups.united(comm, |list| ROW_COST + lists[list].len());
        let found = Queries { rows: &moves.forth(comm, self.rows), groups }.search_in(index);
        Neighbors {
            index: moves.back(comm, &found.index),
            squared: moves.back(comm, &found.squared),
        }
    }

    /// `index` must come from the same [`Search`].
    pub fn search_in(&self, index: &Index) -> Neighbors {
        self.search_with(pulp::Arch::new(), index)
    }

    fn search_with(&self, arch: pulp::Arch, index: &Index) -> Neighbors {
        let (Groups { order, ranges, bounds, .. }, anchors) = (&*self.groups, index.anchors);
        let mut found = Neighbors::blank(order.len(), index.count);
        for (number, range) in ranges.iter().enumerate().filter(|(_, range)| !range.is_empty()) {
            let shortlist = match &*index.filing.0 {
                Shortlists::All(all) => all,
                Shortlists::Lists(lists) => &lists[number],
                Shortlists::Tree(tree) => {
                    &leaves::shortlist(&**tree, anchors, &bounds[number], index.count)
                }
            };
            let (rows, group) = (self.rows, &order[range.clone()]);
            if !shortlist.is_empty() {
                scan::run(
                    arch,
                    kernel::Scan { rows, group, anchors, shortlist, found: &mut found },
                );
            }
        }
        found
    }
}

#[cfg(test)]
mod tests;
