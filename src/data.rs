//! What every stage after the sample works on.

use crate::comm::Comm;
use crate::matrix::{RowSlices, matrix};
use crate::sampling::FitRows;
use crate::search::{Groups, Queries, Search, group_by_key};
use ndarray::Array2;
use std::cell::OnceCell;
use std::rc::Rc;

/// The fit rows as one group of ranks holds them.
pub struct Data<'a> {
    pub comm: &'a Comm,
    pub fit: &'a FitRows,
    pub search: &'a Search,
    /// Filled by the first search.
    pub groups: OnceCell<Rc<Groups>>,
}

impl<'a> Data<'a> {
    pub fn new(comm: &'a Comm, fit: &'a FitRows, search: &'a Search) -> Self {
        Self { comm, fit, search, groups: OnceCell::new() }
    }

    /// This rank's rows, grouped for searching once for all members.
    pub fn queries(&self) -> Queries<'a> {
        let rows = &self.fit.rows.local;
        Queries { rows, groups: self.groups.get_or_init(|| self.search.group(rows).into()).clone() }
    }

    /// Collective. The fit rows with these rising numbers, on every rank. Near ones are put next to
    /// each other, which keeps later passes in cache.
    pub fn arranged(&self, numbers: &[usize]) -> Array2<f32> {
        let rows = self.fit.rows.replicate_rows(self.comm, numbers);
        let Search::Lists(centres) = self.search else { return self.search.arrange(&rows) };
        // The fit rows' lists are known already.
        let lists = self.fit.rows.with(matrix(self.queries().groups.of_rows(), 1));
        let order =
            group_by_key(lists.replicate_rows(self.comm, numbers).flat(), centres.nrows()).0;
        rows.pick(order.into_iter().map(|at| at as usize))
    }

    /// Each of this rank's rows' nearest centre, exactly.
    pub fn assign(&self, centres: &Array2<f32>) -> Vec<u32> {
        Search::exact(centres.ncols())
            .nearest(&self.fit.rows.local, centres, 1)
            .index
            .into_raw_vec_and_offset()
            .0
    }
}
