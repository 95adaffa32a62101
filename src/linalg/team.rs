//! A block of vectors that ranks share: by panels for sparse products, and by rows for dense ones.

use super::bands::{Bands, Panel};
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

/// Who holds what of a block. The ranks take its panels in turns.
pub(super) struct Split<'a, T> {
    pub team: &'a T,
    pub rows: usize,
    pub panels: usize,
}

impl<T: Team> Split<'_, T> {
    pub fn own_panels(&self) -> impl Iterator<Item = usize> {
        (self.team.rank()..self.panels).step_by(self.team.size())
    }

    fn parts(&self, rank: usize) -> Range<usize> {
        share(ROW_PARTS, rank, self.team.size())
    }

    fn first_row(&self, part: usize) -> usize {
        self.rows * part / ROW_PARTS
    }

    pub fn rows(&self, rank: usize) -> Range<usize> {
        self.first_row(self.parts(rank).start)..self.first_row(self.parts(rank).end)
    }

    /// This rank's fixed parts, as ranges of its own rows.
    pub fn own_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let first = self.rows(self.team.rank()).start;
        let rows = move |part| self.first_row(part) - first..self.first_row(part + 1) - first;
        self.parts(self.team.rank()).map(rows)
    }

    /// Collective. Sends each rank its `part`.
    pub fn send<'v, V: Pod>(&self, part: impl Fn(usize) -> Option<&'v [V]>) -> Vec<V> {
        let parts = (0..self.team.size()).map(|rank| part(rank).unwrap_or_default());
        self.team.swap(&Vec::from_iter(parts))
    }

    /// Collective. All ranks' rows of a matrix, on the ranks that have panels.
    pub fn whole(&self, own: Bands) -> Bands {
        if self.team.size() == 1 {
            return own;
        }
        Bands {
            bands: self.send(|rank| (rank < self.panels).then_some(&own.bands[..])),
            entries: self.send(|rank| (rank < self.panels).then_some(&own.entries[..])),
        }
    }

    /// Collective. From this rank's panels to its rows of all panels.
    pub fn by_rows(&self, own: Vec<Panel>) -> Vec<Panel> {
        let (ranks, rows) = (self.team.size(), self.rows(self.team.rank()).len());
        if ranks == 1 {
            return own;
        }
        let mut all = Vec::new();
        for turn in 0..self.panels.div_ceil(ranks) {
            let arrived = self.send(|rank| Some(&own.get(turn)?[self.rows(rank)]));
            let senders = 0..ranks.min(self.panels - all.len());
            all.extend(senders.map(|sender| arrived[sender * rows..][..rows].to_vec()));
        }
        all
    }

    /// Collective. The reverse.
    pub fn by_panels(&self, all: Vec<Panel>) -> Vec<Panel> {
        let turn = |panels: &[Panel]| self.send(|rank| Some(&panels.get(rank)?[..]));
        all.chunks(self.team.size()).map(turn).filter(|own| !own.is_empty()).collect()
    }
}
