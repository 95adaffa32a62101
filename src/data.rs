//! What every stage after the sample works on.

use crate::comm::Comm;
use crate::matrix::RowSlices;
use crate::sampling::FitRows;
use crate::search::{Groups, Queries, Search};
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
        let Self { comm, fit: FitRows { rows, .. }, search, .. } = self;
        if !matches!(search, Search::Lists(_)) {
            return search.arrange(&rows.replicate_rows(comm, numbers));
        }
        // The fit rows' lists are known already.
        let own = || rows.local_numbers(numbers);
        let moves = self.queries().groups.of_only(own()).united(comm, |_| 1).0;
        comm.join_rows(moves.forth(comm, &rows.local.pick(own())))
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
