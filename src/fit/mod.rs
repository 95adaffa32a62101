//! The fit: sample, survey, members, consensus, tree, model.

mod clusters;
mod estimate;
mod groups;
mod members;
mod plan;
mod preset;
mod sample;

pub use estimate::Estimate;
pub use groups::group_count;

use crate::comm::Comm;
use crate::config::Config;
use crate::error::Result;
use crate::io::source::Source;
use crate::model::Model;
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::survey::{Survey, SurveySettings};
use crate::timing::Clock;
use clusters::{by_centres, by_tree, by_vote};
use members::Members;
use plan::{Plan, Route};

/// Collective. Every rank gets the same model.
pub fn fit(
    comm: &Comm,
    source: &dyn Source,
    config: &Config,
    clock: &mut Clock,
) -> Result<(Model, FitSummary)> {
    let (cluster, output, seed) = (&config.cluster, &config.output, Seed(config.seed));
    let route = Route::of(cluster);
    let estimate = Estimate::of(source, config)?;
    estimate.require(comm)?;

    let (fit_rows, sampling) = sample::draw(comm, source, config, clock)?;

    clock.phase("survey");
    let (rows, width) = (fit_rows.distinct, fit_rows.rows.width());
    let seeds = |dimension| preset::seeds(cluster, rows, width, dimension);
    let settings = SurveySettings {
        exact_search: cluster.exact_search || route == Route::Centres,
        seeds: (route != Route::Centres).then_some(&seeds),
        least_rows: (route == Route::Tree).then(|| preset::least_rows(cluster, rows)),
        leaves_rare_groups: route == Route::Tree && !preset::keeps_parts(cluster),
        k: cluster.largest_level().unwrap_or(1),
    };
    let survey = Survey::of(comm, fit_rows, settings, seed);
    let data = survey.data(comm);
    let plan = Plan::new(cluster, sampling.facts(&survey), seed.stage("members"))?;
    let plan = estimate.admit(comm, plan)?;

    clock.phase("members");
    let members = |clock: &Clock| Members::run(&data, &survey, source, &plan, seed, clock);
    let (mut voters, summary) = match route {
        Route::Tree => by_tree((&data, &survey), &plan, members(clock)?, output, seed, clock)?,
        Route::Vote => by_vote((&data, &survey), &plan, members(clock)?, output, clock),
        Route::Centres => by_centres(&data, &plan, seed),
    };
    voters.allow_for_dropped(sampling.preparation.usually_dropped / 2.0);

    let summary = FitSummary {
        seed: config.seed,
        preprocess: serde_json::to_value(&sampling.settings).expect("plain data"),
        preparation_notes: sampling.settings.notes,
        cluster: serde_json::to_value(&plan.settings).expect("plain data"),
        fit_rows: sampling.fit_rows,
        distinct_rows: sampling.distinct_rows,
        intrinsic_dimension: survey.dimension,
        pieces: survey.pieces,
        stray_rows: survey.strays,
        ..summary
    };
    let column_names = source.column_names().map(<[_]>::to_vec);
    Ok((Model { preparation: sampling.preparation, column_names, voters }, summary))
}
