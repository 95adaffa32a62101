//! The one model of a job's memory. It decides only whether a job is refused, and how many ranks work.

use super::groups::Schedule;
use super::plan::{Plan, Route};
use super::preset::{Facts, fit_rows, preprocess_settings, seeds};
use super::sample::reservoir_rows;
use crate::comm::Comm;
use crate::config::Config;
use crate::error::{Result, refuse};
use crate::io::source::Source;
use crate::member::{Clusterer, Member, Spectral};
use crate::memory;
use crate::model::batch_rows;
use crate::preprocess::sample_rows;
use crate::rng::Seed;

/// A fit gains nothing from more ranks than this, or than so many for each member.
const FITTING_RANKS: usize = 48;
const RANKS_PER_MEMBER: usize = 4;
/// Reading and labelling gain from a rank for every this many values, or rows.
const VALUES_PER_RANK: usize = 1 << 21;
const ROWS_PER_RANK: usize = 1 << 12;

/// What is known about a job before any row is read.
pub struct Estimate {
    rows: usize,
    columns: usize,
    /// The rows that deviations and principal axes are taken from.
    preparing_rows: usize,
    /// The plans for distinct rows that fill all their columns, and for rows that fill one.
    pub plans: [Result<Plan>; 2],
}

impl Estimate {
    /// Refuses a k that the source has no rows for.
    pub fn of(source: &dyn Source, config: &Config) -> Result<Self> {
        let (all_rows, columns) = (source.rows(), source.columns());
        if let Some(k) = config.cluster.largest_level().filter(|&k| k > all_rows) {
            refuse!("k is {k}, but the input has only {all_rows} rows; lower cluster.k");
        }
        let preprocess = preprocess_settings(config, columns);
        let width = preprocess.pca.unwrap_or(columns);
        let rows = fit_rows(&config.cluster, width).min(all_rows);
        let samples = preprocess.pca.is_some() || preprocess.standardize != Some(false);
        let preparing_rows = if samples { sample_rows(columns).min(all_rows) } else { 0 };
        Ok(Self { rows: all_rows, columns, preparing_rows, plans: plans(config, rows, width) })
    }

    /// For a default fit on `rows` that are prepared already, and then a label pass over `source`.
    pub(super) fn of_prepared(source: &dyn Source, rows: usize, width: usize) -> Self {
        let plans = plans(&Config::default(), rows, width);
        Self { rows: source.rows(), columns: source.columns(), preparing_rows: 0, plans }
    }

    /// The most ranks that make the job quicker. More would only add messages.
    pub fn useful_ranks(&self) -> usize {
        let members = || self.plans.iter().flatten().flat_map(|plan| &plan.members);
        // Affinity propagation needs their memory.
        if members().any(|member| matches!(member.clusterer, Clusterer::Affinity(_))) {
            return usize::MAX;
        }
        let reading = (self.rows / ROWS_PER_RANK).max(self.rows * self.columns / VALUES_PER_RANK);
        reading.max(FITTING_RANKS).max(RANKS_PER_MEMBER * members().count() / self.plans.len())
    }

    /// The most that one of `ranks` holds, whichever plan the rows lead to.
    pub fn bytes(&self, ranks: usize) -> f64 {
        self.plans.iter().flatten().map(|plan| self.bytes_with(plan, ranks)).fold(0.0, f64::max)
    }

    /// Collective. Runs `job` on the ranks that are useful and that memory holds. The others get nothing.
    pub fn run<T>(&self, comm: &Comm, job: impl FnOnce(&Comm) -> Result<T>) -> Result<Option<T>> {
        let job = |comm: &Comm| memory::on_affordable(comm, |ranks| self.bytes(ranks), job);
        match self.useful_ranks() {
            useful if useful < comm.size() => comm.on_first(useful, job).map(Option::flatten),
            _ => job(comm),
        }
    }

    /// Collective. Refuses a job that cannot fit.
    pub fn require(&self, comm: &Comm) -> Result<()> {
        require(comm, self.bytes(comm.size()))
    }

    /// Collective. The same for the plan that will run.
    pub fn admit(&self, comm: &Comm, plan: Plan) -> Result<Plan> {
        require(comm, self.bytes_with(&plan, comm.size())).map(|()| plan)
    }

    fn bytes_with(&self, plan: &Plan, ranks: usize) -> f64 {
        let Facts { rows_drawn, width, .. } = plan.facts;
        let preparing = 5.0 * (self.preparing_rows * self.columns) as f64 / ranks as f64;
        // Sorting out the copies holds the rows twice, with their numbers and hashes.
        let sampling = rows_drawn as f64 * (8 * width + 80) as f64 / ranks as f64;
        let anchors = (plan.facts.seeds, width);
        let labelling = Self::labelling_bytes((self.rows, self.columns), anchors, ranks);
        let kept = usize::from(plan.settings.cuts()) * rows_drawn.min(reservoir_rows(width));
        let reservoir = (kept * (4 * width + 12)) as f64;
        preparing.max(reservoir + sampling.max(fitting_bytes(plan, ranks)).max(labelling))
    }

    /// What one of `ranks` holds in the label pass, by the shapes of the input and the anchors.
    pub fn labelling_bytes(input: (usize, usize), anchors: (usize, usize), ranks: usize) -> f64 {
        let ((rows, columns), (anchors, width)) = (input, anchors);
        let batch = batch_rows(columns).min(rows.div_ceil(ranks));
        (batch * (4 * columns + 12 * width + 100) + 12 * anchors * width) as f64
    }
}

fn plans(config: &Config, rows: usize, width: usize) -> [Result<Plan>; 2] {
    [width as f64, 1.0].map(|dimension| {
        let seeds = seeds(&config.cluster, rows, width, dimension);
        let facts = Facts { rows, rows_drawn: rows, width, dimension, seeds, unit: 1.0 };
        Plan::new(&config.cluster, facts, Seed(config.seed).stage("members"))
    })
}

fn require(comm: &Comm, bytes: f64) -> Result<()> {
    let remedy = "lower cluster.anchors, cluster.members or cluster.fit_rows, or add nodes";
    memory::require(comm, bytes, "the fit", remedy)
}

/// The most that a rank holds while members run.
fn fitting_bytes(plan: &Plan, ranks: usize) -> f64 {
    let Facts { rows, width, .. } = plan.facts;
    let schedule = Schedule::new(ranks, &plan.members, rows, width);
    // Rows are held with their numbers and labels.
    let (in_world, row) = (rows as f64 / ranks as f64, (4 * width + 24) as f64);
    // With a pool, its points and all rows are held with their neighbours there.
    let (pool, with_neighbors) = (plan.pool().unwrap_or(0) as f64, row + 64.0);
    let held = (row + 12.0 * plan.members.len() as f64) * in_world + with_neighbors * pool;
    let working = |(member, ranks): (&Member, usize)| {
        let in_group = (rows / ranks) as f64;
        let dealt = if schedule.groups() > 1 { row * in_group } else { 0.0 };
        let graph = |settings: &Spectral| {
            let k = member.k.unwrap_or(0).max(plan.parts) + 16;
            let eigenproblem = settings.anchors.count * (20 * k + 12 * width + 600);
            eigenproblem as f64 + in_group * 20.0 * settings.neighbors as f64
        };
        match &member.clusterer {
            Clusterer::Kmeans => dealt + 20.0 * in_group,
            Clusterer::Affinity(settings) => dealt + settings.bytes(ranks),
            Clusterer::Pooled(settings) => with_neighbors * in_group + graph(settings),
            Clusterer::Spectral(settings) => match settings.anchors.blocks {
                1 => dealt + graph(settings),
                blocks => dealt + row * in_group / blocks as f64 + graph(settings),
            },
        }
    };
    // The seeds with their neighbours, and later the tree's links and the anchors' ballots.
    let (seeds, tree) = match Route::of(&plan.settings) {
        Route::Centres => (0, 0),
        _ => (plan.facts.seeds * (4 * width + 160), plan.facts.seeds * (12 * width + 1200)),
    };
    held + seeds as f64
        + plan.members.iter().zip(schedule.sizes()).map(working).fold(tree as f64, f64::max)
}
