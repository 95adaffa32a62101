//! The dry run: what a job would do, from the config and the input's header alone.

use super::groups::group_count;
use super::label::batch_rows;
use super::write::Destination;
use crate::comm::Comm;
use crate::config::{self, Config, Facts, Plan};
use crate::error::Result;
use crate::io::input::Input;
use crate::member::{Clusterer, Member};
use crate::preprocess::sample_rows;
use crate::rng::Seed;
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
    groups: usize,
    peak_memory_bytes: u64,
    notes: Vec<String>,
}

/// Collective. It assumes distinct rows that fill their columns, which asks for the most memory.
pub fn check(comm: &Comm, config: &Config, ranks: usize) -> Result<Forecast> {
    let input = Input::open(comm, &config.input)?;
    Destination::claim(comm, &config.output, &input, None)?;
    super::claim_report(comm, &config.output, &input)?;
    super::fit::check_k(&config.cluster, &input)?;
    let preprocess = config::preprocess_settings(config, input.columns());
    let width = preprocess.pca.unwrap_or(input.columns());
    let rows = config::fit_rows(&config.cluster, width).min(input.rows());
    let facts =
        Facts { rows, rows_drawn: rows, width, dimension: width as f64, pieces: 1, unit: 1.0 };
    let plan = Plan::new(&config.cluster, facts, Seed(config.seed).stage("members"))?;
    let groups = group_count(ranks, plan.members.len(), rows, width);

    let sampled = if preprocess.pca.is_some() || preprocess.standardize {
        sample_rows(input.columns())
    } else {
        0
    };
    let preparing = 5.0 * (sampled.min(input.rows()) * input.columns()) as f64 / ranks as f64;
    let batch = batch_rows(input.columns()).min(input.rows().div_ceil(ranks));
    let labelling = (batch * (4 * input.columns() + 12 * width + 100)
        + 12 * facts.voters(&plan.settings) * width) as f64;
    let peak = preparing.max(fitting_bytes(&plan, ranks)).max(labelling);
    Ok(Forecast {
        rows: input.rows(),
        columns: input.columns(),
        prepared_columns: width,
        fit_rows: rows,
        ranks,
        groups,
        peak_memory_bytes: (PROGRAM_BYTES + if ranks > 1 { MPI_BYTES } else { 0.0 } + peak) as u64,
        cluster: plan.settings,
        notes: input.notes(),
    })
}

/// The most that a rank holds while members run.
pub fn fitting_bytes(plan: &Plan, ranks: usize) -> f64 {
    let Facts { rows, width, .. } = plan.facts;
    let groups = group_count(ranks, plan.members.len(), rows, width);
    let (in_world, in_group) = (rows as f64 / ranks as f64, (rows / (ranks / groups)) as f64);
    // Rows are held with their numbers and labels.
    let row = (4 * width + 24) as f64;
    let held = row * (in_world + if groups > 1 { in_group } else { 0.0 })
        + 12.0 * in_world * plan.members.len() as f64;
    let graphs = if plan.overcut > 1 {
        36.0 * in_group * plan.members.len().div_ceil(groups) as f64
    } else {
        0.0
    };
    let working = |member: &Member| match &member.clusterer {
        Clusterer::Kmeans => 20.0 * in_group,
        Clusterer::Affinity(settings) => settings.bytes(ranks / groups),
        Clusterer::Spectral(settings) => {
            let (anchors, k) =
                (settings.anchors.count, member.k.unwrap_or(0).max(plan.largest_k) + 16);
            let block = if settings.anchors.blocks > 1 {
                row * in_group / settings.anchors.blocks as f64
            } else {
                0.0
            };
            let eigenproblem = anchors * (20 * k + 12 * width + 600);
            block + eigenproblem as f64 + in_group * 20.0 * settings.neighbors as f64
        }
    };
    held + graphs + plan.members.iter().map(working).fold(0.0, f64::max)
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
        let (least, most) = (self.ranks / self.groups, self.ranks.div_ceil(self.groups));
        let sizes = if least == most { least.to_string() } else { format!("{least} or {most}") };
        writeln!(out, "ranks     {}, in {} groups of {sizes}", self.ranks, self.groups)?;
        writeln!(
            out,
            "memory    about {} on the largest rank",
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
