//! A block of vectors that ranks share: by columns for sparse products, and by rows for dense ones.

use super::product::{Padded, Sparse};
use crate::shares::share;
use bytemuck::Pod;
use std::ops::Range;

/// The block's rows are summed in this many fixed parts, which the ranks share out.
const ROW_PARTS: usize = 24;

/// Ranks that solve one problem together. No result depends on how many they are.
pub trait Team {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Collective. Every rank's values, in rank order.
    fn join<T: Pod>(&self, own: &[T]) -> Vec<T>;
    /// Collective. Sends `outgoing[r]` to rank r. Returns what arrived, in rank order.
    fn swap<T: Pod>(&self, outgoing: &[impl AsRef<[T]>]) -> Vec<T>;
}

/// Who holds what of a block. Its `width` is whole cache lines.
pub(super) struct Split<'a, T> {
    pub team: &'a T,
    pub rows: usize,
    pub width: usize,
}

impl<T: Team> Split<'_, T> {
    fn share(&self, total: usize, rank: usize) -> Range<usize> {
        share(total, rank, self.team.size())
    }

    fn lines(&self, rank: usize) -> Range<usize> {
        self.share(self.width / 16, rank)
    }

    pub fn columns(&self, rank: usize) -> Range<usize> {
        16 * self.lines(rank).start..16 * self.lines(rank).end
    }

    fn first_row(&self, part: usize) -> usize {
        self.rows * part / ROW_PARTS
    }

    fn rows(&self, rank: usize) -> Range<usize> {
        let parts = self.share(ROW_PARTS, rank);
        self.first_row(parts.start)..self.first_row(parts.end)
    }

    /// This rank's fixed parts, as ranges of its own rows.
    pub fn own_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let first = self.rows(self.team.rank()).start;
        let rows = move |part| self.first_row(part) - first..self.first_row(part + 1) - first;
        self.share(ROW_PARTS, self.team.rank()).map(rows)
    }

    /// Collective. Gives the root's `matrix` to the ranks that have columns.
    pub fn deal(&self, matrix: Option<Sparse<f32>>) -> Option<Sparse<f32>> {
        fn send<V: Pod>(split: &Split<impl Team>, values: Option<&[V]>) -> Vec<V> {
            let part = |rank| values.filter(|_| !split.lines(rank).is_empty()).unwrap_or_default();
            split.team.swap(&Vec::from_iter((0..split.team.size()).map(part)))
        }
        if self.team.size() == 1 {
            return matrix;
        }
        let starts = send(self, matrix.as_ref().map(Sparse::proper_indptr).as_deref());
        let columns = send(self, matrix.as_ref().map(Sparse::indices));
        let values = send(self, matrix.as_ref().map(Sparse::data));
        (!starts.is_empty()).then(|| Sparse::new((self.rows, self.rows), starts, columns, values))
    }

    /// Collective. From this rank's columns to its rows.
    pub fn by_rows(&self, own: Padded) -> Padded {
        let (ranks, lines) = (0..self.team.size(), own.lines_per_row);
        if ranks.len() == 1 {
            return own;
        }
        let outgoing = ranks.clone().map(|rank| self.rows(rank));
        let outgoing = outgoing.map(|rows| &own.lines[rows.start * lines..rows.end * lines]);
        let arrived = self.team.swap(&Vec::from_iter(outgoing));
        let rows = self.rows(self.team.rank()).len();
        let mut block = own.resized(rows, self.width);
        for part in ranks.map(|rank| self.lines(rank)).filter(|part| !part.is_empty()) {
            let pieces = arrived[rows * part.start..].chunks_exact(part.len());
            for (row, piece) in block.lines.chunks_exact_mut(self.width / 16).zip(pieces) {
                row[part.clone()].copy_from_slice(piece);
            }
        }
        block
    }

    /// Collective. From this rank's rows to its columns.
    pub fn by_columns(&self, own: Padded) -> Padded {
        if self.team.size() == 1 {
            return own;
        }
        let for_rank = |rank: usize| {
            let rows = own.lines.chunks_exact(self.width / 16);
            let lines = self.lines(rank);
            let rows = rows.take_while(|_| !lines.is_empty());
            Vec::from_iter(rows.map(|row| &row[lines.clone()])).concat()
        };
        let lines = self.team.swap(&Vec::from_iter((0..self.team.size()).map(for_rank)));
        Padded::from_lines(lines, self.columns(self.team.rank()).len())
    }
}
