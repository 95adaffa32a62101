//! Running a job on threads.

use super::group::{Comm, Link};
use super::threads::{Seat, Stop, Stopped};
use crate::error::{Error, Result};
use crate::linalg::OneBlasThread;
use crate::process;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

/// OpenBLAS ends the process if much more than this many threads call it at once.
pub const MAX_THREADS: usize = 512;
/// As much as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// The address space to allow a thread under `ulimit -v`. Half goes to its stack, its malloc
/// arena and its buffer in OpenBLAS, which spins for ever if it gets none.
const RESERVED_BYTES: u64 = 512 << 20;

/// The cores that this process may use, by its affinity, its cgroup and its SLURM job.
pub fn usable_cores() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // Not every site confines a job to its cores.
    let granted = std::env::var("SLURM_CPUS_ON_NODE").ok().and_then(|count| count.parse().ok());
    cores.min(granted.unwrap_or(cores)).clamp(1, MAX_THREADS)
}

/// How many threads the limits on address space leave room for.
fn room_for_threads() -> usize {
    process::room().map_or(usize::MAX, |bytes| (bytes / RESERVED_BYTES) as usize)
}

/// Runs `job` on `count` ranks, or as many as the system allows, and returns the root's value.
/// The caller's thread is the root. An error or panic on any rank stops the others, and is passed on.
pub fn on_threads<T: Send>(
    count: usize,
    stop: &Stop,
    job: impl Fn(&Comm) -> Result<T> + Sync,
) -> Result<T> {
    let run = |seat: Seat| {
        let _blas = OneBlasThread::hold();
        let comm = Comm::world(Link::Threads(seat), Some(stop.clone()));
        let outcome = catch_unwind(AssertUnwindSafe(|| job(&comm)));
        if !matches!(outcome, Ok(Ok(_))) {
            stop.request();
        }
        outcome
    };
    let _blas = OneBlasThread::hold();
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        // Threads learn their seats only once it is known how many could start.
        let start = |_| {
            let (usher, seat) = mpsc::channel();
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, move || run(seat.recv().expect("sent below")));
            Some((usher, thread.ok()?))
        };
        let (ushers, threads): (Vec<_>, Vec<_>) =
            (1..count.min(room_for_threads())).map_while(start).unzip();
        let mut seats = Seat::all(threads.len() + 1, stop).into_iter();
        let root = seats.next().expect("there is a root");
        ushers.iter().zip(seats).for_each(|(usher, seat)| usher.send(seat).expect("it waits"));
        let others = threads.into_iter().map(|thread| thread.join().expect("panics are caught"));
        [run(root)].into_iter().chain(others).collect()
    });

    let (mut first, mut error, mut stopped) = (None, None, false);
    for outcome in outcomes {
        match outcome {
            Ok(Ok(value)) => first = first.or(Some(value)),
            Ok(Err(own)) => error = error.or(Some(own)),
            Err(cause) if cause.is::<Stopped>() => stopped = true,
            Err(panic) => resume_unwind(panic),
        }
    }
    let error = error.or_else(|| stopped.then(|| Error::Failure("the run was cancelled".into())));
    error.map_or_else(|| Ok(first.expect("every rank has a value")), Err)
}
