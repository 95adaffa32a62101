//! Time and traffic per phase, and progress on stderr.

use crate::comm::{Comm, Traffic, now};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// One phase's seconds over the ranks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PhaseTime {
    /// The phase.
    pub name: String,
    /// On the quickest rank.
    pub min: f64,
    /// Over all ranks.
    pub mean: f64,
    /// On the slowest rank.
    pub max: f64,
    /// Seconds that rank 0 worked alone.
    pub serial: f64,
    /// Collective calls that rank 0 made.
    pub collectives: u64,
    /// Bytes that rank 0 sent and received.
    pub bytes: u64,
}

/// How far a fit or a prediction has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The phase, such as `"sample"`, `"members"` or `"label"`. It is empty before the first.
    pub phase: &'static str,
    /// The steps of this phase that are done.
    pub done: usize,
    /// All its steps, or 0 if it does not count them.
    pub steps: usize,
}

/// Where another thread can read a run's progress.
pub type Board = Arc<Mutex<Progress>>;

fn post(board: &Option<Board>, change: impl FnOnce(&mut Progress)) {
    if let Some(board) = board {
        change(&mut board.lock().expect("never poisoned"));
    }
}

pub struct Clock {
    verbose: bool,
    board: Option<Board>,
    start: f64,
    phases: Vec<(&'static str, f64, Traffic)>,
}

impl Clock {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, board: None, start: now(), phases: Vec::new() }
    }

    /// A clock that prints nothing, and posts its progress on `board`.
    pub fn posting(board: Option<Board>) -> Self {
        Self { board, ..Self::new(false) }
    }

    pub fn seconds(&self) -> f64 {
        now() - self.start
    }

    /// Ends the current phase and starts `name`.
    pub fn phase(&mut self, name: &'static str) {
        if self.verbose {
            eprintln!("[{:7.2} s] {name}", self.seconds());
        }
        post(&self.board, |progress| *progress = Progress { phase: name, done: 0, steps: 0 });
        self.phases.push((name, now(), Traffic::so_far()));
    }

    pub fn progress(&self, steps: usize) -> Steps {
        post(&self.board, |progress| (progress.done, progress.steps) = (0, steps));
        let bar = if self.verbose { ProgressBar::new(steps as u64) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta} left");
        bar.set_style(style.expect("a valid template"));
        let logs = self.verbose && !std::io::stderr().is_terminal();
        Steps { bar, board: self.board.clone(), last_line: logs.then(Instant::now) }
    }

    /// Collective. The phases so far, the current one included.
    pub fn table(&self, comm: &Comm) -> Vec<PhaseTime> {
        let marks = [self.phases.as_slice(), &[("", now(), Traffic::so_far())]].concat();
        let own: Vec<f64> = marks.windows(2).map(|w| w[1].1 - w[0].1).collect();
        let all = comm.all_gather(&own);
        let row = |(phase, pair): (usize, &[(&str, f64, Traffic)])| {
            let seconds = || all.iter().skip(phase).step_by(own.len()).copied();
            let (before, after) = (pair[0].2, pair[1].2);
            PhaseTime {
                name: pair[0].0.into(),
                min: seconds().fold(f64::INFINITY, f64::min),
                mean: seconds().sum::<f64>() / comm.size() as f64,
                max: seconds().fold(0.0, f64::max),
                serial: after.serial_seconds - before.serial_seconds,
                collectives: after.collectives - before.collectives,
                bytes: after.bytes - before.bytes,
            }
        };
        marks.windows(2).enumerate().map(row).collect()
    }
}

/// A bar on a terminal, sparse lines in a batch log.
pub struct Steps {
    bar: ProgressBar,
    board: Option<Board>,
    last_line: Option<Instant>,
}

impl Steps {
    pub fn step(&mut self) {
        self.bar.inc(1);
        post(&self.board, |progress| progress.done += 1);
        if let Some(last) = self.last_line.as_mut().filter(|last| last.elapsed() > LOG_INTERVAL) {
            *last = Instant::now();
            eprintln!(
                "            {}%",
                100 * self.bar.position() / self.bar.length().unwrap_or(1)
            );
        }
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
