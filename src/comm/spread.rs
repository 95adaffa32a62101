//! A matrix whose rows lie on the ranks in consecutive parts.

use super::group::Comm;
use crate::matrix::{RowSlices, matrix};
use bytemuck::Pod;
use ndarray::{Array2, ArrayView2};
use std::ops::Range;

/// Methods that take a [`Comm`] are collective over the ranks that hold the rows.
#[derive(Clone)]
pub struct Spread<T> {
    pub local: Array2<T>,
    /// The global number of the first local row.
    pub start: usize,
    pub total: usize,
}

impl<T: Pod> Spread<T> {
    /// Joins the ranks' rows in rank order.
    pub fn new(comm: &Comm, local: Array2<T>) -> Self {
        Self { start: comm.total_before(local.nrows()), total: comm.total(local.nrows()), local }
    }

    /// Other values for the same rows.
    pub fn with<U>(&self, local: Array2<U>) -> Spread<U> {
        Spread { local, start: self.start, total: self.total }
    }

    pub fn width(&self) -> usize {
        self.local.ncols()
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.local.nrows()
    }

    /// The local rows that lie in the global range `rows`, by their local numbers.
    pub fn local_range(&self, rows: Range<usize>) -> Range<usize> {
        let local = |row: usize| row.saturating_sub(self.start).min(self.local.nrows());
        local(rows.start)..local(rows.end)
    }

    pub fn local_part(&self, rows: Range<usize>) -> ArrayView2<'_, T> {
        self.local.part(self.local_range(rows))
    }

    /// The rows `wanted`, which may differ and overlap from rank to rank.
    pub fn fetch(&self, comm: &Comm, wanted: Range<usize>) -> Array2<T> {
        let wishes = comm.all_gather(&[[wanted.start, wanted.end]]);
        let part = |&[start, end]: &[usize; 2]| {
            self.local_part(start..end).to_slice().expect("matrices are row-major")
        };
        matrix(comm.exchange(&wishes.iter().map(part).collect::<Vec<_>>()), self.width())
    }

    /// Like [`Self::fetch`], with no copy if every rank wants the rows that it has.
    pub fn redeal(self, comm: &Comm, wanted: Range<usize>) -> Array2<T> {
        let moves = comm.total(usize::from(wanted != self.range())) > 0;
        if moves { self.fetch(comm, wanted) } else { self.local }
    }

    /// The range `rows` as a matrix of its own, dealt evenly.
    pub fn slice(&self, comm: &Comm, rows: Range<usize>) -> Self {
        let own = comm.share(rows.len());
        let local = self.fetch(comm, rows.start + own.start..rows.start + own.end);
        Self { local, start: own.start, total: rows.len() }
    }

    /// The range `rows`, on every rank.
    pub fn replicate(&self, comm: &Comm, rows: Range<usize>) -> Array2<T> {
        matrix(comm.all_gather(self.local_part(rows).flat()), self.width())
    }

    /// The local numbers of this rank's rows among these global ones. Not collective.
    pub fn local_numbers(&self, rows: &[usize]) -> impl Iterator<Item = usize> + Clone {
        rows.iter().filter(|row| self.range().contains(row)).map(|row| row - self.start)
    }

    /// The rows with these ascending global numbers, on every rank.
    pub fn replicate_rows(&self, comm: &Comm, rows: &[usize]) -> Array2<T> {
        comm.join_rows(self.local.pick(self.local_numbers(rows)))
    }

    /// The rows for whose local number `keep` is true.
    pub fn filter(&self, comm: &Comm, keep: impl Fn(usize) -> bool) -> Self {
        Self::new(comm, self.local.pick((0..self.local.nrows()).filter(|&row| keep(row))))
    }

    /// These rows followed by `other`'s, dealt evenly.
    pub fn chain(&self, comm: &Comm, other: &Self) -> Self {
        let total = self.total + other.total;
        let own = comm.share(total);
        let mut local = self.fetch(comm, own.clone());
        let in_other = |row: usize| row.saturating_sub(self.total);
        let rest = other.fetch(comm, in_other(own.start)..in_other(own.end));
        local.append(ndarray::Axis(0), rest.view()).expect("equal widths");
        Self {
            local: matrix(local.into_raw_vec_and_offset().0, self.width()),
            start: own.start,
            total,
        }
    }
}
