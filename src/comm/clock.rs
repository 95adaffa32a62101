//! A rank's time: the wall's, or a model's in which every rank has a core to itself.
//!
//! The model's clock counts the rank's own CPU time, and at each message moves up to the sender's
//! plus the network's cost. The last rank's reading is then the job's critical path, however few
//! cores ran it. Threads take turns from one message to the next, since ranks that shared a core
//! would empty each other's caches.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The model's network is a modest InfiniBand.
const LATENCY_SECONDS: f64 = 5e-6;
const BYTES_PER_SECOND: f64 = 5e9;

// How far the model's clock is ahead of the thread's CPU time, if it runs.
thread_local!(static AHEAD: Cell<Option<f64>> = const { Cell::new(None) });

// Under the model's clock, a thread has the turn unless it is in a message.
thread_local!(static TURN: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) });

fn take_turn() {
    static TURNS: Mutex<()> = Mutex::new(());
    TURN.set(Some(TURNS.lock().unwrap_or_else(PoisonError::into_inner)));
}

/// Lets the other threads have their turns while this one is in `message`.
pub(super) fn waiting<T>(message: impl FnOnce() -> T) -> T {
    let had_turn = TURN.take().is_some();
    let value = message();
    had_turn.then(take_turn);
    value
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

/// Seconds since some fixed moment.
pub fn now() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    modelled().unwrap_or_else(|| START.elapsed().as_secs_f64())
}

/// Collective. While it lives, [`now`] is the model's time.
pub struct ModelClock(());

impl ModelClock {
    pub fn start() -> Self {
        take_turn();
        set(0.0);
        Self(())
    }
}

impl Drop for ModelClock {
    fn drop(&mut self) {
        TURN.take();
        AHEAD.take();
    }
}

pub(super) fn modelled() -> Option<f64> {
    AHEAD.get().map(|ahead| ahead + cpu_seconds())
}

pub(super) fn set(seconds: f64) {
    AHEAD.set(Some(seconds - cpu_seconds()));
}

/// How long these bytes take to leave a rank, or to enter one.
pub(super) fn transfer(bytes: usize) -> f64 {
    bytes as f64 / BYTES_PER_SECOND
}

/// The delay of a message that spreads through a binary tree of `ranks`.
pub(super) fn latency(ranks: usize) -> f64 {
    LATENCY_SECONDS * f64::from(ranks.next_power_of_two().ilog2())
}
