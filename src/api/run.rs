//! Running a job on threads, while the caller's thread watches.

use crate::comm::{Comm, Stop, on_threads};
use crate::error::{Context, Result};
use crate::timing::{Board, Clock, Progress};
use std::ops::ControlFlow;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// How often the watcher is called: often enough that Ctrl-C feels immediate.
const TICK: Duration = Duration::from_millis(50);

pub type Watch<'a> = Option<&'a mut dyn FnMut(Progress) -> ControlFlow<()>>;

/// Stops the job when the watching ends, as it does if the watcher panics.
struct StopAtEnd<'a>(&'a Stop);

impl Drop for StopAtEnd<'_> {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// Returns the root's value.
pub fn run<T: Send>(
    threads: usize,
    watch: Watch,
    job: impl Fn(&Comm, Clock) -> Result<T> + Sync,
) -> Result<T> {
    let (stop, board) = (Stop::default(), Board::default());
    let clock = |comm: &Comm| Clock::posting(comm.is_root().then(|| board.clone()));
    let work = || on_threads(threads, &stop, |comm| job(comm, clock(comm)));
    let Some(watch) = watch else { return work() };
    std::thread::scope(|scope| {
        let (running, ended) = channel::<()>();
        let worker = std::thread::Builder::new().spawn_scoped(scope, || {
            let _running = running;
            work()
        });
        let worker = worker.or_failure(|| "cannot start a thread".into())?;
        let watching = StopAtEnd(&stop);
        let progress = || *board.lock().expect("never poisoned");
        while watch(progress()).is_continue()
            && ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)
        {}
        drop(watching);
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
