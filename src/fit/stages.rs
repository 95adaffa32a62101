//! The steps that a fit and an update share before their members run.

use super::plan::{Plan, Route};
use super::preset::{self, Facts};
use crate::comm::Comm;
use crate::config::Cluster;
use crate::error::Result;
use crate::rng::Seed;
use crate::sampling::FitRows;
use crate::summary::FitSummary;
use crate::survey::{Survey, SurveySettings};
use crate::timing::Clock;

/// Collective. Surveys the fit rows, and plans the members by what it finds. `rows_drawn` and
/// `unit` are as in [`Facts`]. A guided fit keeps its rare groups, since the guide may name them.
pub fn prepare_members(
    comm: &Comm,
    fit_rows: FitRows,
    cluster: &Cluster,
    (rows_drawn, unit): (usize, f64),
    is_guided: bool,
    seed: Seed,
    clock: &mut Clock,
) -> Result<(Survey, Plan)> {
    clock.phase("survey");
    let (route, rows, width) = (Route::of(cluster), fit_rows.distinct, fit_rows.rows.width());
    let seeds = |dimension| preset::seeds(cluster, rows, width, dimension);
    let settings = SurveySettings {
        exact_search: cluster.exact_search || route == Route::Centres,
        seeds: (route != Route::Centres).then_some(&seeds),
        least_rows: (route == Route::Tree).then(|| preset::least_rows(cluster, rows)),
        leaves_rare_groups: route == Route::Tree && !preset::keeps_parts(cluster) && !is_guided,
        k: cluster.largest_level().unwrap_or(1),
    };
    let survey = Survey::of(comm, fit_rows, settings, seed);
    let (rows, dimension, seeds) = (survey.fit.distinct, survey.dimension, survey.seed_count());
    let facts = Facts { rows, rows_drawn, width, dimension, seeds, unit };
    Ok((survey, Plan::new(cluster, facts, seed.stage("members"))?))
}

impl FitSummary {
    pub(super) fn with_survey(self, survey: &Survey, settings: &Cluster) -> Self {
        Self {
            cluster: serde_json::to_value(settings).expect("plain data"),
            intrinsic_dimension: survey.dimension,
            pieces: survey.pieces,
            stray_rows: survey.strays,
            ..self
        }
    }
}
