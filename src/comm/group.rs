//! A group of ranks and its collectives, on either back end.

use super::clock;
use super::exact::Exact;
#[cfg(feature = "mpi")]
use super::mpi::Mpi;
use super::threads::{Seat, Stop};
use super::transport::{Number, Ordered, Reduction, Transport};
use crate::error::{Error, Result};
use crate::linalg::{Sparse, Team};
use crate::matrix::{RowSlices, matrix};
use crate::shares::share;
use bytemuck::Pod;
use ndarray::Array2;
use serde::{Serialize, de::DeserializeOwned};
use std::cell::Cell;
use std::ops::Range;

/// A group of ranks. A group of one sends nothing, and so needs no back end.
pub struct Comm {
    link: Option<Link>,
    stop: Option<Stop>,
    rank: usize,
    size: usize,
    is_world: bool,
}

pub enum Link {
    Threads(Seat),
    #[cfg(feature = "mpi")]
    Mpi(Mpi),
}

/// Calls a method of [`Transport`] on the link's back end.
macro_rules! call {
    ($link:expr, $($call:tt)*) => {
        match $link {
            Link::Threads(seat) => seat.$($call)*,
            #[cfg(feature = "mpi")]
            Link::Mpi(mpi) => mpi.$($call)*,
        }
    };
}

/// What this rank has sent and received, and how long it has worked alone for the whole job.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    pub collectives: u64,
    pub bytes: u64,
    pub serial_seconds: f64,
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
        Self { link: None, stop: None, rank: 0, size: 1, is_world: false }
    }

    /// The only rank of a job.
    pub(super) fn alone() -> Self {
        Self { is_world: true, ..Self::solo() }
    }

    /// All the ranks of a job.
    pub(super) fn world(link: Link, stop: Option<Stop>) -> Self {
        let (rank, size) = (call!(&link, rank()), call!(&link, size()));
        Self { link: (size > 1).then_some(link), stop, rank, size, is_world: true }
    }

    /// The link to the other ranks, if there are any. Every collective starts here, so this is
    /// where a stopped job's threads leave.
    fn link(&self) -> Option<&Link> {
        self.stop.iter().for_each(Stop::obey);
        self.link.as_ref()
    }

    /// Makes a call of the back end, counts it, and moves the model's clock past it. This rank
    /// gives `sent` bytes, needs what the `senders` give, and gets `arrived` bytes.
    fn message<T>(
        &self,
        sent: usize,
        senders: Range<usize>,
        send: impl FnOnce() -> T,
        arrived: impl FnOnce(&T) -> usize,
    ) -> T {
        let sent_at = clock::modelled().map(|now| now + clock::transfer(sent));
        let value = clock::waiting(send);
        let arrived = arrived(&value);
        Traffic::count(sent + arrived);
        if let (Some(own), Some(link)) = (sent_at, &self.link) {
            let all = clock::waiting(|| call!(link, all_gather(&[own])));
            let last = all[senders].iter().copied().fold(own, f64::max);
            clock::set(last + clock::latency(self.size) + clock::transfer(arrived));
        }
        value
    }

    /// A [`Self::message`] that brings items.
    fn items<T>(
        &self,
        sent: usize,
        senders: Range<usize>,
        send: impl FnOnce() -> Vec<T>,
    ) -> Vec<T> {
        self.message(sent, senders, send, |items| size_of_val(&items[..]))
    }

    /// Whether there are several ranks, and all are threads of this process.
    pub fn is_threads(&self) -> bool {
        matches!(self.link, Some(Link::Threads(_)))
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
        let Some(link) = self.link() else {
            return Self { stop: self.stop.clone(), ..Self::solo() };
        };
        let split = || match link {
            Link::Threads(seat) => Link::Threads(seat.split(group)),
            #[cfg(feature = "mpi")]
            Link::Mpi(mpi) => Link::Mpi(mpi.split(group)),
        };
        let link = self.message(size_of_val(&group), 0..self.size, split, |_| 0);
        Self { is_world: false, ..Self::world(link, self.stop.clone()) }
    }

    /// Runs `job` on the first `ranks` alone, while the others wait and get nothing.
    pub fn on_first<T>(
        &self,
        ranks: usize,
        job: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let works = self.rank < ranks;
        let part = Self { is_world: self.is_world, ..self.split(works.into()) };
        self.agree(works.then(|| job(&part)).transpose())
    }

    /// Element-wise sum.
    pub fn sum<T: Exact>(&self, values: &mut [T]) {
        self.reduce(bytemuck::cast_slice_mut::<T, T::Stored>(values), Reduction::Sum);
    }

    /// Element-wise sum whose last digits depend on the rank count. No label may rest on it.
    pub fn sum_roughly(&self, values: &mut [f64]) {
        self.reduce(values, Reduction::Sum);
    }

    /// Element-wise maximum.
    pub fn max<T: Ordered>(&self, values: &mut [T]) {
        self.compare(values, Reduction::Max);
    }

    /// Element-wise minimum.
    pub fn min<T: Ordered>(&self, values: &mut [T]) {
        self.compare(values, Reduction::Min);
    }

    pub fn total(&self, count: usize) -> usize {
        let mut total = [count];
        self.sum(&mut total);
        total[0]
    }

    /// The sum of the lower ranks' counts.
    pub fn total_before(&self, count: usize) -> usize {
        let Some(link) = self.link() else { return 0 };
        let send = || call!(link, total_before(count));
        self.message(size_of::<usize>(), 0..self.rank, send, size_of_val)
    }

    pub fn largest<T: Ordered>(&self, value: T) -> T {
        let mut largest = [value];
        self.max(&mut largest);
        largest[0]
    }

    fn compare<T: Ordered>(&self, values: &mut [T], reduction: Reduction) {
        values.iter_mut().for_each(T::flip);
        self.reduce(bytemuck::cast_slice_mut::<T, T::Signed>(values), reduction);
        values.iter_mut().for_each(T::flip);
    }

    fn reduce<T: Number>(&self, values: &mut [T], reduction: Reduction) {
        let Some(link) = self.link() else { return };
        let bytes = size_of_val(values);
        self.message(bytes, 0..self.size, || call!(link, reduce(values, reduction)), |()| bytes);
    }

    /// Sends `outgoing[r]` to rank r. Returns what arrived, in the senders' order.
    pub fn exchange<T: Pod>(&self, outgoing: &[impl AsRef<[T]>]) -> Vec<T> {
        let outgoing: Vec<&[T]> = outgoing.iter().map(AsRef::as_ref).collect();
        let Some(link) = self.link() else { return outgoing[0].to_vec() };
        let sent: usize = outgoing.iter().map(|part| size_of_val(*part)).sum();
        self.items(sent, 0..self.size, || call!(link, exchange(&outgoing)))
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
        let (Some(link), step) = (self.link(), 1 << level) else { return Vec::new() };
        let place = self.rank % (2 * step);
        let to = (place == step).then(|| self.rank - step);
        let from = Some(self.rank + step).filter(|&from| place == 0 && from < self.size);
        let sent = to.map_or(0, |_| size_of_val(values));
        let senders = from.map_or(0..0, |from| from..from + 1);
        self.items(sent, senders, || call!(link, hand_over(values, to, from)))
    }

    /// Every rank's values, in rank order, on the root; nothing elsewhere.
    pub fn gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        let Some(link) = self.link() else { return values.to_vec() };
        let senders = 0..if self.is_root() { self.size } else { 0 };
        self.items(size_of_val(values), senders, || call!(link, gather(values)))
    }

    /// Every rank's values, in rank order, on every rank.
    pub fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        let Some(link) = self.link() else { return values.to_vec() };
        self.items(size_of_val(values), 0..self.size, || call!(link, all_gather(values)))
    }

    /// The same, with no copy on a lone rank.
    pub fn join_lists<T: Pod>(&self, own: Vec<T>) -> Vec<T> {
        if self.size == 1 { own } else { self.all_gather(&own) }
    }

    /// Every rank's rows, in rank order, on every rank.
    pub fn join_rows<T: Pod>(&self, own: Array2<T>) -> Array2<T> {
        if self.size == 1 { own } else { matrix(self.all_gather(own.flat()), own.ncols()) }
    }

    /// The same for a sparse matrix.
    pub fn join_sparse<T: Pod>(&self, own: Sparse<T>) -> Sparse<T> {
        if self.size == 1 {
            return own;
        }
        let lengths = Vec::from_iter(own.outer_iterator().map(|row| row.nnz() as u32));
        let mut ends = vec![0];
        self.all_gather(&lengths)
            .iter()
            .for_each(|&len| ends.push(ends[ends.len() - 1] + len as usize));
        let shape = (ends.len() - 1, own.cols());
        Sparse::new(shape, ends, self.all_gather(own.indices()), self.all_gather(own.data()))
    }

    /// Runs `make` on rank `sender` alone, and gives every rank its value.
    pub fn on_rank<T: Serialize + DeserializeOwned>(
        &self,
        sender: usize,
        make: impl FnOnce() -> T,
    ) -> T {
        let own = (self.rank == sender).then(make);
        let Some(link) = self.link() else { return own.expect("the only rank is the sender") };
        let encode = |value| postcard::to_stdvec(value).expect("messages are plain data");
        let bytes = own.as_ref().map(encode).unwrap_or_default();
        let bytes =
            self.items(bytes.len(), sender..sender + 1, || call!(link, broadcast(sender, bytes)));
        own.unwrap_or_else(|| postcard::from_bytes(&bytes).expect("ranks run one build"))
    }

    /// Runs `make` on the root alone, and gives every rank its value.
    pub fn on_root<T: Serialize + DeserializeOwned>(&self, make: impl FnOnce() -> T) -> T {
        self.on_rank(0, || {
            let start = clock::now();
            let value = make();
            if self.is_world {
                let old = TRAFFIC.get();
                let serial_seconds = old.serial_seconds + clock::now() - start;
                TRAFFIC.set(Traffic { serial_seconds, ..old });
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
        if self.link().is_none() {
            return own;
        }
        let mut all =
            &self.all_gather(&postcard::to_stdvec(&own).expect("messages are plain data"))[..];
        let of_rank = |_| {
            let (values, rest) =
                postcard::take_from_bytes::<Vec<T>>(all).expect("ranks run one build");
            all = rest;
            values.into_iter()
        };
        let mut of_ranks = Vec::from_iter((0..self.size).map(of_rank));
        (0..count).map(|job| of_ranks[job % self.size].next().expect("made")).collect()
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

impl Team for Comm {
    fn size(&self) -> usize {
        self.size
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn swap<T: Pod>(&self, outgoing: &[impl AsRef<[T]>]) -> Vec<T> {
        self.exchange(outgoing)
    }

    fn join<T: Pod>(&self, own: &[T]) -> Vec<T> {
        self.all_gather(own)
    }
}
