//! Ranks and collectives. Every rank of a [`Comm`] must make the same calls in the same order.

mod exact;
mod launch;
mod spread;

pub use exact::ExactSum;
pub use launch::{launch, library};
pub use spread::Spread;

use crate::error::{Error, Result};
use bytemuck::Pod;
use exact::Exact;
use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use serde::{Serialize, de::DeserializeOwned};
use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

/// MPI counts are `i32`, so longer messages go in parts of this many items.
const MESSAGE_ITEMS: usize = 1 << 27;
/// A reduction copies what it sends, so it goes in parts that stay in cache.
pub const REDUCED_ITEMS: usize = 1 << 16;

/// A group of ranks. A group of one makes no MPI call, and so needs no MPI start-up.
pub struct Comm {
    mpi: Option<SimpleCommunicator>,
    rank: usize,
    size: usize,
    is_world: bool,
}

/// What this rank has sent and received, and how long it has worked alone for the whole job.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    pub collectives: u64,
    pub bytes: u64,
    pub serial: Duration,
}

thread_local!(static TRAFFIC: Cell<Traffic> = Cell::default());

impl Traffic {
    pub fn so_far() -> Self {
        TRAFFIC.get()
    }

    fn count(bytes: usize) {
        let old = TRAFFIC.get();
        TRAFFIC.set(Self {
            collectives: old.collectives + 1,
            bytes: old.bytes + bytes as u64,
            ..old
        });
    }
}

/// Part `part` of `parts` near-equal, consecutive parts of `0..total`.
pub fn share(total: usize, part: usize, parts: usize) -> Range<usize> {
    let edge = |part: usize| (total as u128 * part as u128 / parts as u128) as usize;
    edge(part)..edge(part + 1)
}

/// The part whose [`share`] holds `item`.
pub fn owner(total: usize, item: usize, parts: usize) -> usize {
    ((item + 1) * parts - 1) / total
}

/// Like [`share`], in whole blocks of `block` rows.
pub fn block_share(total: usize, block: usize, part: usize, parts: usize) -> Range<usize> {
    let blocks = share(total.div_ceil(block), part, parts);
    (blocks.start * block).min(total)..(blocks.end * block).min(total)
}

/// Collective. The value with `below` of all ranks' non-negative `values` before it in sorted order.
pub fn nth_smallest(comm: &Comm, values: &[f32], mut below: usize) -> f32 {
    // Such floats sort as their bits do, so two histograms find it.
    let mut bits = 0;
    for shift in [16, 0] {
        let mut counts = vec![0; 1 << 16];
        let digits = values.iter().map(|value| u64::from(value.to_bits()) >> shift);
        digits
            .filter(|digits| digits >> 16 == bits)
            .for_each(|digits| counts[digits as usize & 0xffff] += 1);
        comm.sum(&mut counts);
        let passed = counts
            .iter()
            .take_while(|&&count| below.checked_sub(count).map(|left| below = left).is_some());
        bits = bits << 16 | passed.count() as u64;
    }
    f32::from_bits(bits as u32)
}

impl Comm {
    /// This rank on its own.
    pub fn solo() -> Self {
        Self { mpi: None, rank: 0, size: 1, is_world: false }
    }

    fn over(mpi: SimpleCommunicator, is_world: bool) -> Self {
        let (rank, size) = (mpi.rank() as usize, mpi.size() as usize);
        Self { mpi: (size > 1).then_some(mpi), rank, size, is_world }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_root(&self) -> bool {
        self.rank == 0
    }

    /// This rank's part of `0..total`. Not collective.
    pub fn share(&self, total: usize) -> Range<usize> {
        share(total, self.rank, self.size)
    }

    /// The ranks that pass the same `group` form a new communicator.
    pub fn split(&self, group: usize) -> Self {
        let color = Color::with_value(group as i32);
        let part = self.mpi.as_ref().and_then(|mpi| mpi.split_by_color(color));
        part.map_or_else(Self::solo, |part| Self::over(part, false))
    }

    /// Element-wise sum.
    pub fn sum<T: Exact<Stored: Equivalence>>(&self, values: &mut [T]) {
        self.reduce(bytemuck::cast_slice_mut::<T, T::Stored>(values), SystemOperation::sum());
    }

    /// Element-wise sum whose last digits depend on the rank count. No label may rest on it.
    pub fn sum_roughly(&self, values: &mut [f64]) {
        self.reduce(values, SystemOperation::sum());
    }

    /// Element-wise maximum.
    pub fn max<T: Equivalence + Copy>(&self, values: &mut [T]) {
        self.reduce(values, SystemOperation::max());
    }

    /// Element-wise minimum.
    pub fn min<T: Equivalence + Copy>(&self, values: &mut [T]) {
        self.reduce(values, SystemOperation::min());
    }

    pub fn total(&self, count: usize) -> usize {
        let mut total = [count];
        self.sum(&mut total);
        total[0]
    }

    pub fn largest<T: Equivalence + Copy>(&self, value: T) -> T {
        let mut largest = [value];
        self.max(&mut largest);
        largest[0]
    }

    fn reduce<T: Equivalence + Copy>(&self, values: &mut [T], operation: SystemOperation) {
        let Some(mpi) = &self.mpi else { return };
        Traffic::count(size_of_val(values));
        for part in values.chunks_mut(REDUCED_ITEMS) {
            mpi.all_reduce_into(&part.to_vec()[..], part, operation);
        }
    }

    /// Sends `outgoing[r]` to rank r. Returns what arrived, in the senders' order.
    pub fn exchange<T: Pod>(&self, outgoing: &[impl AsRef<[T]>]) -> Vec<T> {
        let Some(mpi) = &self.mpi else { return outgoing[0].as_ref().to_vec() };
        let sending: Vec<usize> = outgoing.iter().map(|part| part.as_ref().len()).collect();
        let mut arriving = vec![0_usize; self.size];
        mpi.all_to_all_into(&sending[..], &mut arriving[..]);
        let mut incoming = bytemuck::zeroed_vec::<T>(arriving.iter().sum());
        Traffic::count((incoming.len() + sending.iter().sum::<usize>()) * size_of::<T>());
        let mut space: &mut [u8] = bytemuck::cast_slice_mut(&mut incoming);
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (rank, (items, part)) in arriving.iter().zip(outgoing).enumerate() {
                let peer = mpi.process_at_rank(rank as i32);
                let target = space.split_off_mut(..items * size_of::<T>()).expect("counted");
                for piece in target.chunks_mut(MESSAGE_ITEMS) {
                    requests.push(peer.immediate_receive_into(scope, piece));
                }
                for piece in bytemuck::cast_slice::<T, u8>(part.as_ref()).chunks(MESSAGE_ITEMS) {
                    requests.push(peer.immediate_send(scope, piece));
                }
            }
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
        incoming
    }

    /// Like [`Self::exchange`], with each item's rank given by `destination`.
    pub fn route<T: Pod>(&self, items: Vec<T>, destination: impl Fn(&T) -> usize) -> Vec<T> {
        if self.size == 1 {
            return items;
        }
        let mut parts = vec![Vec::new(); self.size];
        items.into_iter().for_each(|item| parts[destination(&item)].push(item));
        self.exchange(&parts)
    }

    /// One `level` of a binary tree, which ends at the root: each odd multiple of 2^level sends
    /// its values to the multiple before it. Returns what arrived.
    pub fn hand_up<T: Pod>(&self, level: u32, values: &[T]) -> Vec<T> {
        let (mut arrived, step) = (Vec::new(), 1 << level);
        let Some(mpi) = &self.mpi else { return arrived };
        if self.rank % (2 * step) == step {
            let parent = mpi.process_at_rank((self.rank - step) as i32);
            parent.send(&values.len());
            bytemuck::cast_slice::<T, u8>(values)
                .chunks(MESSAGE_ITEMS)
                .for_each(|part| parent.send(part));
        } else if self.rank.is_multiple_of(2 * step) && self.rank + step < self.size {
            let child = mpi.process_at_rank((self.rank + step) as i32);
            arrived = bytemuck::zeroed_vec(child.receive().0);
            for part in bytemuck::cast_slice_mut::<T, u8>(&mut arrived).chunks_mut(MESSAGE_ITEMS) {
                child.receive_into(part);
            }
        }
        Traffic::count(size_of_val(&arrived[..]));
        arrived
    }

    /// Every rank's values, in rank order, on the root; nothing elsewhere.
    pub fn gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        let mut outgoing: Vec<&[T]> = vec![&[]; self.size];
        outgoing[0] = values;
        self.exchange(&outgoing)
    }

    /// Every rank's values, in rank order, on every rank.
    pub fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        self.broadcast_slice(0, self.gather(values))
    }

    fn broadcast_slice<T: Pod>(&self, sender: usize, mut values: Vec<T>) -> Vec<T> {
        let Some(mpi) = &self.mpi else { return values };
        let sender = mpi.process_at_rank(sender as i32);
        let mut len = values.len();
        sender.broadcast_into(&mut len);
        values.resize(len, T::zeroed());
        Traffic::count(size_of_val(&values[..]));
        for part in bytemuck::cast_slice_mut::<T, u8>(&mut values).chunks_mut(MESSAGE_ITEMS) {
            sender.broadcast_into(part);
        }
        values
    }

    /// Runs `make` on rank `sender` alone, and gives every rank its value.
    pub fn on_rank<T: Serialize + DeserializeOwned>(
        &self,
        sender: usize,
        make: impl FnOnce() -> T,
    ) -> T {
        let own = (self.rank == sender).then(make);
        if self.size == 1 {
            return own.expect("the only rank is the sender");
        }
        let encode = |value| postcard::to_stdvec(value).expect("messages are plain data");
        let bytes = self.broadcast_slice(sender, own.as_ref().map(encode).unwrap_or_default());
        own.unwrap_or_else(|| postcard::from_bytes(&bytes).expect("ranks run one build"))
    }

    /// Runs `make` on the root alone, and gives every rank its value.
    pub fn on_root<T: Serialize + DeserializeOwned>(&self, make: impl FnOnce() -> T) -> T {
        self.on_rank(0, || {
            let start = Instant::now();
            let value = make();
            if self.is_world {
                let old = TRAFFIC.get();
                TRAFFIC.set(Traffic { serial: old.serial + start.elapsed(), ..old });
            }
            value
        })
    }

    /// Runs `make(0..count)` in turn over the ranks, and gives every rank all the values.
    pub fn each_once<T: Serialize + DeserializeOwned>(
        &self,
        count: usize,
        make: impl Fn(usize) -> T,
    ) -> Vec<T> {
        let own: Vec<T> = (self.rank..count).step_by(self.size).map(make).collect();
        let mut own = own.into_iter();
        (0..count).map(|job| self.on_rank(job % self.size, || own.next().expect("made"))).collect()
    }

    /// Fails on every rank, with the lowest failing rank's error, if it failed on any.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        match self.largest(if result.is_err() { self.size - self.rank } else { 0 }) {
            0 => result,
            distance => Err(self.on_rank::<Error>(self.size - distance, || {
                result.err().expect("this rank failed")
            })),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_lies_in_its_owners_share() {
        for (total, parts) in [(1, 1), (2, 8), (1000, 7), (48, 48)] {
            assert!(
                (0..total)
                    .all(|item| share(total, owner(total, item, parts), parts).contains(&item))
            );
        }
    }

    #[test]
    fn shares_tile_the_rows_with_empty_ranks_too() {
        for (total, parts) in [(0, 3), (2, 8), (1000, 7), (5_000_000_001, 48)] {
            let mut next = 0;
            for part in 0..parts {
                let rows = block_share(total, 16, part, parts);
                assert_eq!(rows.start, next);
                assert!(rows.start.is_multiple_of(16) || rows.is_empty());
                next = rows.end;
            }
            assert_eq!(next, total);
        }
    }
}
