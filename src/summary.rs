//! What a run reports: on stdout, and as JSON in the result's `summary` attribute.

mod guided;

pub use guided::{Drift, Guidance, Merge, PairCount, Update};

use crate::io::counted;
use crate::member::MemberReport;
use crate::metrics::Scores;
use crate::model::{RareGroup, Voters};
use crate::timing::PhaseTime;
use crate::tree::Candidate;
use serde::{Deserialize, Serialize};
use std::fmt;

const RARE_GROUPS_SHOWN: usize = 5;

/// New fields need a default, so that older results still open.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub version: String,
    pub libraries: std::collections::BTreeMap<String, String>,
    pub inputs: Vec<String>,
    pub output: String,
    pub rows: usize,
    pub columns: usize,
    pub column_names: Option<Vec<String>>,
    pub skipped_rows: usize,
    /// The earlier cluster that `input.within` names.
    pub within: Option<i64>,
    /// Rows that lie far from all that was fitted. A fit of format version 1 did not count them.
    pub far_rows: Option<usize>,
    pub rare_groups: Vec<RareGroup>,
    /// The first level.
    #[serde(flatten)]
    pub first: LevelSummary,
    /// Every level, if k was a list.
    pub levels: Vec<LevelSummary>,
    /// The true classes, in the order of the confusion matrix's columns.
    pub classes: Vec<String>,
    /// Absent from `predict`.
    pub fit: Option<FitSummary>,
    pub notes: Vec<String>,
    pub ranks: usize,
    /// Whether the ranks were several threads of one process.
    pub on_threads: bool,
    pub seconds: f64,
    /// The most that any one process held.
    pub peak_memory_bytes: u64,
    pub phases: Vec<PhaseTime>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LevelSummary {
    pub k: usize,
    pub sizes: Vec<u64>,
    pub fringe_rows: Option<usize>,
    pub scores: Option<Scores>,
    /// The shares of core and of fringe rows that are in their cluster's largest class.
    pub core_purity: Option<f64>,
    pub fringe_purity: Option<f64>,
    /// clusters × classes
    pub confusion: Option<Vec<Vec<u64>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FitSummary {
    pub seed: u64,
    /// The settings used. They are untyped, so that a change to the config leaves results readable.
    pub preprocess: serde_json::Value,
    pub cluster: serde_json::Value,
    /// What the preparation chose by itself, in words.
    pub preparation_notes: Vec<String>,
    pub fit_rows: usize,
    pub distinct_rows: usize,
    /// How many dimensions the rows fill locally.
    pub intrinsic_dimension: f64,
    /// Groups with clear space between them.
    pub pieces: usize,
    /// Remote fit rows that were set aside.
    pub stray_rows: usize,
    pub members: Vec<MemberReport>,
    /// For `k = "auto"`: the chosen level, then others that are worth a look.
    pub k_candidates: Vec<Candidate>,
    /// The share of fit rows that the model's vote gives the cut's own cluster.
    pub vote_agreement: Option<f64>,
    /// From affinity propagation: each cluster's exemplar, and the preference used.
    pub exemplar_rows: Vec<usize>,
    pub preference: Option<f64>,
    /// With `input.within`: the rows of the earlier cluster.
    pub within_rows: Option<usize>,
    pub guidance: Option<Guidance>,
    pub update: Option<Update>,
}

impl Summary {
    /// A summary that so far names only the versions of this crate and its libraries.
    pub fn of_this_build() -> Self {
        let mpi = crate::comm::library().map(|version| ("mpi".into(), version));
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            libraries: [("hdf5".into(), crate::io::hdf5_version())]
                .into_iter()
                .chain(mpi)
                .collect(),
            ..Self::default()
        }
    }
}

impl FitSummary {
    /// The rare groups that became clusters add to the k that `"auto"` chose, and to finer ones.
    pub fn count_rare_groups(&mut self, groups: &[RareGroup], voters: &Voters) {
        let added = groups.iter().filter(|group| group.is_cluster).count();
        let chosen = self.k_candidates.first().map_or(0, |chosen| chosen.k);
        self.k_candidates
            .iter_mut()
            .filter(|level| level.k >= chosen)
            .for_each(|level| level.k += added);
        if let Some((guidance, classes)) = self.guidance.as_mut().zip(voters.cluster_classes(0)) {
            guidance.cluster_classes = classes;
        }
    }

    /// What `k = "auto"` found, in words.
    pub fn choice_of_k(&self) -> Option<String> {
        let (chosen, others) = self.k_candidates.split_first()?;
        let found = match chosen.k {
            1 => "the data have no clusters: no gap or thin place parts the rows".into(),
            k => format!("{k} clusters stand out"),
        };
        let other = |other: &Candidate| {
            format!("{} ({})", other.k, if other.k < chosen.k { "coarser" } else { "finer" })
        };
        Some(match Vec::from_iter(others.iter().take(3).map(other)).join(" and ") {
            none if none.is_empty() => found,
            others => format!("{found}; also worth a look: k = {others}"),
        })
    }

    /// What the user should know before trusting the result.
    pub fn warnings(&self) -> Vec<String> {
        let mut notes = self.preparation_notes.clone();
        let runs = || self.members.iter().filter(|member| member.converged.is_some());
        if let Some(points) =
            runs().filter_map(|run| run.anchors).find(|&points| points < self.distinct_rows)
        {
            notes.push(format!(
                "affinity propagation ran on a random sample of {points} rows, and the others went to \
                 their nearest exemplar; cluster.anchors sets that size"
            ));
        }
        let (stopped, empty) = (
            runs().filter(|run| run.converged == Some(false)).count(),
            runs().filter(|run| run.k == 0).count(),
        );
        if stopped > 0 {
            let without =
                if empty > 0 { format!(", and {empty} found no exemplar") } else { String::new() };
            notes.push(format!(
                "affinity propagation did not converge in {stopped} of {}{without}; raise \
                 cluster.max_iterations or cluster.damping",
                counted(runs().count(), "run", "runs")
            ));
        }
        notes
    }
}

impl fmt::Display for RareGroup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let examples = Vec::from_iter(self.examples.iter().map(usize::to_string)).join(", ");
        let fate = match self.is_cluster {
            true => "it is a cluster",
            false => {
                "it has no cluster; to give it one, fit with the default method and a higher k"
            }
        };
        write!(out, "a distant group of about {} rows, such as rows {examples}: {fate}", self.rows)
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let acc = self.acc.map(|acc| format!(", ACC {acc:.4}")).unwrap_or_default();
        write!(out, "NMI {:.4}, ARI {:.4}{acc}, purity {:.4}", self.nmi, self.ari, self.purity)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rows = |count: usize| counted(count, "row", "rows");
        writeln!(
            out,
            "input     {} x {}",
            rows(self.rows),
            counted(self.columns, "column", "columns")
        )?;
        if self.skipped_rows > 0 {
            let outside = self.within.map(|cluster| format!("outside cluster {cluster} or "));
            let (rows, outside) = (rows(self.skipped_rows), outside.unwrap_or_default());
            writeln!(out, "skipped   {rows} {outside}with missing values, labelled -1")?;
        }
        if let Some(far) = self.far_rows {
            writeln!(
                out,
                "far       {} far from all that was fitted",
                counted(far, "row lies", "rows lie")
            )?;
        }
        for group in self.rare_groups.iter().take(RARE_GROUPS_SHOWN) {
            writeln!(out, "rare      {group}")?;
        }
        if let Some(more @ 1..) = self.rare_groups.len().checked_sub(RARE_GROUPS_SHOWN) {
            writeln!(
                out,
                "rare      {}, which the JSON summary lists",
                counted(more, "more group", "more groups")
            )?;
        }
        if let Some(fit) = &self.fit {
            let word = |key: &str| fit.cluster[key].as_str().unwrap_or_default();
            writeln!(
                out,
                "fit       {}, preset {}, on {}",
                word("method"),
                word("preset"),
                rows(fit.fit_rows)
            )?;
            if fit.pieces > 1 {
                writeln!(out, "gaps      clear space parts the rows into {} groups", fit.pieces)?;
            }
            if fit.stray_rows > 0 {
                let strays = counted(fit.stray_rows, "lone row was", "lone rows were");
                writeln!(out, "outliers  {strays} left out of the fit")?;
            }
            fit.choice_of_k().iter().try_for_each(|choice| writeln!(out, "k         {choice}"))?;
            fit.guidance.iter().try_for_each(|guidance| write!(out, "{guidance}"))?;
            fit.update.iter().try_for_each(|update| write!(out, "{update}"))?;
        }
        for level in
            if self.levels.is_empty() { std::slice::from_ref(&self.first) } else { &self.levels }
        {
            // An update leaves out the numbers of clusters that have merged.
            let update = self.fit.as_ref().and_then(|fit| fit.update.as_ref());
            let is_used = |at: u32| update.is_none_or(|update| update.clusters.contains(&at));
            let sizes = || (0..).zip(&level.sizes).filter(|at| is_used(at.0)).map(|at| *at.1);
            let (least, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
            let fringe =
                level.fringe_rows.map(|rows| format!("; {rows} in a fringe")).unwrap_or_default();
            writeln!(
                out,
                "clusters  {}, of {least} to {}{fringe}",
                sizes().count(),
                counted(most, "row", "rows")
            )?;
            level.scores.iter().try_for_each(|scores| writeln!(out, "scores    {scores}"))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "note      {note}"))?;
        let phases: Vec<String> =
            self.phases.iter().map(|phase| format!("{} {:.2}", phase.name, phase.max)).collect();
        let (ranks, holder) = match (self.on_threads, self.ranks) {
            (true, count) => (counted(count, "thread", "threads"), "in all"),
            (false, count) => (
                counted(count, "rank", "ranks"),
                if count == 1 { "in all" } else { "on the largest rank" },
            ),
        };
        writeln!(out, "time      {:.2} s on {ranks}: {}", self.seconds, phases.join(", "))?;
        writeln!(out, "memory    {} {holder}", indicatif::DecimalBytes(self.peak_memory_bytes))?;
        write!(out, "result    {}", self.output)
    }
}
