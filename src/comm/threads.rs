//! Ranks as threads of one process. In a collective each shows its values, and the others copy
//! what they need straight from them.

use super::transport::{Number, Reduction, Transport};
use crate::shares::share;
use bytemuck::{Pod, bytes_of, cast_slice, from_bytes};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

/// A waiting thread stays awake this long. Waking it would cost more than most waits, and staying
/// awake for longer would take a core from other programs.
const AWAKE: Duration = Duration::from_micros(500);
/// How often a sleeping thread looks whether the job has stopped.
const NAP: Duration = Duration::from_millis(50);
/// Up to this many bytes from all threads, each does a whole reduction and saves a meeting.
const SMALL_REDUCTION: usize = 1 << 15;

/// Ends all threads of a job, each at its next collective.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

/// What a stopped thread unwinds with.
pub struct Stopped;

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Relaxed);
    }

    fn is_requested(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Unwinds if the job has stopped. That is no panic, so it prints nothing.
    pub(super) fn obey(&self) {
        if self.is_requested() {
            std::panic::resume_unwind(Box::new(Stopped));
        }
    }
}

/// What one thread shows the others.
type Shown<'a> = &'a [&'a [u8]];

/// Where the threads of one group meet.
struct Room {
    /// During a meeting, each thread's [`Shown`].
    shown: Vec<AtomicPtr<()>>,
    arrived: Mutex<usize>,
    /// How often all have arrived. It changes only while `arrived` is locked.
    rounds: AtomicUsize,
    all_here: Condvar,
    /// During a split, each new group's room, at its first thread's rank.
    new_rooms: Mutex<Vec<Option<Arc<Room>>>>,
    stop: Stop,
    /// [`AWAKE`], or nothing where the job's threads outnumber the cores.
    awake: Duration,
}

impl Room {
    fn new(size: usize, stop: Stop, awake: Duration) -> Arc<Self> {
        Arc::new(Self {
            shown: (0..size).map(|_| AtomicPtr::default()).collect(),
            arrived: Mutex::new(0),
            rounds: AtomicUsize::new(0),
            all_here: Condvar::new(),
            new_rooms: Mutex::new(vec![None; size]),
            stop,
            awake,
        })
    }

    /// Returns on all threads or on none: one that obeys a stop first takes back its arrival.
    fn wait_for_all(&self, obeys_stop: bool) {
        let lock = || self.arrived.lock().expect("never poisoned");
        let (mut arrived, round) = (lock(), self.rounds.load(Relaxed));
        *arrived += 1;
        if *arrived == self.shown.len() {
            *arrived = 0;
            self.rounds.store(round.wrapping_add(1), Release);
            drop(arrived);
            return self.all_here.notify_all();
        }
        drop(arrived);
        let (start, is_over) = (Instant::now(), || self.rounds.load(Acquire) != round);
        while start.elapsed() < self.awake {
            if is_over() {
                return;
            }
            std::thread::yield_now();
        }
        let mut arrived = lock();
        while !is_over() {
            if obeys_stop && self.stop.is_requested() {
                *arrived -= 1;
                drop(arrived);
                return self.stop.obey();
            }
            arrived = self.all_here.wait_timeout(arrived, NAP).expect("never poisoned").0;
        }
    }
}

/// Keeps a thread in a meeting until all have read, even if it panics.
struct Stay<'a>(&'a Room);

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        self.0.wait_for_all(false);
    }
}

/// One thread's place in a room. No two have the same rank there.
pub struct Seat {
    room: Arc<Room>,
    rank: usize,
}

impl Seat {
    /// Every seat of a new room.
    pub fn all(size: usize, stop: &Stop) -> Vec<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let room =
            Room::new(size, stop.clone(), if size <= cores { AWAKE } else { Duration::ZERO });
        (0..size).map(|rank| Self { room: room.clone(), rank }).collect()
    }

    /// Shows `own` to all, and gives `read` what each rank shows.
    fn meet<R>(&self, own: Shown, read: impl FnOnce(&[Shown]) -> R) -> R {
        self.room.shown[self.rank].store((&raw const own).cast_mut().cast(), Relaxed);
        self.room.wait_for_all(true);
        let _stay = Stay(&self.room);
        // SAFETY: all threads have passed the wait above, which orders their stores before these
        // loads. None leaves this function, and so ends the borrow of its `own`, before all have
        // dropped their `Stay`. `read` cannot keep what it is shown.
        let shown = |slot: &AtomicPtr<()>| unsafe { *slot.load(Relaxed).cast::<Shown>() };
        read(&self.room.shown.iter().map(shown).collect::<Vec<_>>())
    }
}

/// The `part`-th slice of each of the ranks, joined.
fn joined<T: Pod>(ranks: &[Shown], part: usize) -> Vec<T> {
    ranks.iter().map(|shown| cast_slice(shown[part])).collect::<Vec<_>>().concat()
}

impl Transport for Seat {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.room.shown.len()
    }

    fn split(&self, group: usize) -> Self {
        let groups = self.all_gather(&[group]);
        let fellows = Vec::from_iter((0..self.size()).filter(|&rank| groups[rank] == group));
        let new_rooms = || self.room.new_rooms.lock().expect("never poisoned");
        if fellows[0] == self.rank {
            new_rooms()[self.rank] =
                Some(Room::new(fellows.len(), self.room.stop.clone(), self.room.awake));
        }
        let room = self.meet(&[], |_| new_rooms()[fellows[0]].clone().expect("made above"));
        Self { room, rank: fellows.partition_point(|&rank| rank < self.rank) }
    }

    fn reduce<T: Number>(&self, values: &mut [T], reduction: Reduction) {
        let (len, is_small) = (values.len(), size_of_val(values) * self.size() <= SMALL_REDUCTION);
        let own = if is_small { 0..len } else { share(len, self.rank, self.size()) };
        let reduced = self.meet(&[cast_slice(values)], |ranks| {
            let mut parts = ranks.iter().map(|shown| &cast_slice::<u8, T>(shown[0])[own.clone()]);
            let mut reduced = parts.next().expect("a rank").to_vec();
            for part in parts {
                let pairs = reduced.iter_mut().zip(part);
                match reduction {
                    Reduction::Sum => pairs.for_each(|(a, &b)| *a = *a + b),
                    Reduction::Max => pairs.for_each(|(a, &b)| *a = if b > *a { b } else { *a }),
                    Reduction::Min => pairs.for_each(|(a, &b)| *a = if b < *a { b } else { *a }),
                }
            }
            reduced
        });
        if is_small {
            return values.copy_from_slice(&reduced);
        }
        self.meet(&[cast_slice(&reduced)], |ranks| {
            for (rank, shown) in ranks.iter().enumerate() {
                values[share(len, rank, ranks.len())].copy_from_slice(cast_slice(shown[0]));
            }
        });
    }

    fn total_before(&self, count: usize) -> usize {
        self.meet(&[bytes_of(&count)], |ranks| {
            ranks[..self.rank].iter().map(|shown| from_bytes::<usize>(shown[0])).sum()
        })
    }

    fn exchange<T: Pod>(&self, outgoing: &[&[T]]) -> Vec<T> {
        let outgoing = Vec::from_iter(outgoing.iter().map(|part| cast_slice(part)));
        self.meet(&outgoing, |ranks| joined(ranks, self.rank))
    }

    fn gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        self.meet(&[cast_slice(values)], |ranks| {
            joined(if self.rank == 0 { ranks } else { &[] }, 0)
        })
    }

    fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        self.meet(&[cast_slice(values)], |ranks| joined(ranks, 0))
    }

    fn broadcast(&self, sender: usize, bytes: Vec<u8>) -> Vec<u8> {
        let copy = |ranks: &[Shown]| (self.rank != sender).then(|| ranks[sender][0].to_vec());
        self.meet(&[&bytes], copy).unwrap_or(bytes)
    }

    fn hand_over<T: Pod>(&self, values: &[T], _to: Option<usize>, from: Option<usize>) -> Vec<T> {
        self.meet(&[cast_slice(values)], |ranks| {
            from.map_or_else(Vec::new, |from| joined(&ranks[from..=from], 0))
        })
    }
}
