//! The dry run: what a job would do, from the config and the input's header alone.

use super::write::Destination;
use crate::comm::Comm;
use crate::config::{self, Config};
use crate::error::Result;
use crate::fit::{Estimate, Schedule};
use crate::io::input::Input;
use serde::Serialize;
use std::fmt;

/// The program and its libraries, and what MPI adds to them.
const PROGRAM_BYTES: f64 = 24e6;
const MPI_BYTES: f64 = 4e6;

#[derive(Serialize)]
pub struct Forecast {
    rows: usize,
    columns: usize,
    /// After PCA.
    prepared_columns: usize,
    fit_rows: usize,
    cluster: config::Cluster,
    ranks: usize,
    on_threads: bool,
    groups: usize,
    /// Of the largest process.
    peak_memory_bytes: u64,
    notes: Vec<String>,
}

/// Collective. It assumes distinct rows that fill their columns, which asks for the most memory.
pub fn check(comm: &Comm, config: &Config, ranks: usize, on_threads: bool) -> Result<Forecast> {
    let input = Input::open(comm, &config.input)?;
    Destination::claim(comm, &config.output, &input, None)?;
    let estimate = Estimate::of(&input, config)?;
    let ranks = ranks.min(estimate.useful_ranks());
    let peak = match on_threads || ranks == 1 {
        true => estimate.bytes(ranks) * ranks as f64,
        false => estimate.bytes(ranks) + MPI_BYTES,
    };
    let [plan, _] = estimate.plans;
    let plan = plan?;
    let (rows, width) = (plan.facts.rows, plan.facts.width);
    let groups = Schedule::new(ranks, &plan.members, rows, width).groups();
    Ok(Forecast {
        rows: input.rows(),
        columns: input.columns(),
        prepared_columns: width,
        fit_rows: rows,
        ranks,
        on_threads,
        groups,
        peak_memory_bytes: (PROGRAM_BYTES + peak) as u64,
        cluster: plan.settings,
        notes: input.notes(),
    })
}

impl fmt::Display for Forecast {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "input     {} rows x {} columns", self.rows, self.columns)?;
        self.notes.iter().try_for_each(|note| writeln!(out, "note      {note}"))?;
        writeln!(
            out,
            "fit       {} rows x {} prepared columns",
            self.fit_rows, self.prepared_columns
        )?;
        let (name, holder) =
            if self.on_threads { ("threads", "in all") } else { ("ranks", "on the largest rank") };
        writeln!(out, "{name:9} {}, in {} groups", self.ranks, self.groups)?;
        writeln!(
            out,
            "memory    about {} {holder}",
            indicatif::DecimalBytes(self.peak_memory_bytes)
        )?;
        writeln!(
            out,
            "\n# The run revises these if rows repeat, or fill fewer dimensions than columns."
        )?;
        write!(
            out,
            "[cluster]\n{}",
            toml::to_string(&self.cluster).map_err(|_| fmt::Error)?.trim_end()
        )
    }
}
