//! The fit: sample, survey, members, consensus, tree, model.

mod chosen;
mod clusters;
mod estimate;
mod groups;
mod guide;
mod members;
mod plan;
mod preset;
mod sample;
mod stages;
mod update;

pub use estimate::Estimate;
pub use groups::Schedule;
pub use update::update;

use crate::comm::Comm;
use crate::config::Config;
use crate::error::Result;
use crate::io::source::Source;
use crate::model::Model;
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::timing::Clock;
use clusters::{by_centres, by_tree, by_vote};
use guide::Guide;
use members::Members;
use plan::Route;
use stages::prepare_members;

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

    let guide = Guide::read(comm, source, config)?;
    let (fit_rows, sampling) = sample::draw(comm, source, config, &guide.known, clock)?;
    let guide = guide.place(comm, source, &sampling.preparation)?;

    let scale = (sampling.rows_drawn, sampling.unit());
    let is_guided = !guide.guide.is_empty();
    let (survey, plan) = prepare_members(comm, fit_rows, cluster, scale, is_guided, seed, clock)?;
    let data = survey.data(comm);
    let plan = estimate.admit(comm, plan)?;

    clock.phase("members");
    let members = |clock: &Clock| Members::run(&data, &survey, Some(source), &plan, seed, clock);
    let (mut voters, summary) = match route {
        Route::Tree => {
            by_tree((&data, &survey), &plan, members(clock)?, &guide, output, seed, clock)?
        }
        Route::Vote => by_vote((&data, &survey), &plan, members(clock)?, output, clock),
        Route::Centres => by_centres(&data, &plan, seed),
    };
    voters.allow_for_dropped(sampling.preparation.usually_dropped / 2.0);

    let summary = FitSummary {
        seed: config.seed,
        preprocess: serde_json::to_value(&sampling.settings).expect("plain data"),
        preparation_notes: sampling.settings.notes,
        fit_rows: sampling.fit_rows,
        distinct_rows: sampling.distinct_rows,
        within_rows: source.within().map(|_| sampling.population),
        guidance: guide.check(comm, &voters),
        ..summary.with_survey(&survey, &plan.settings)
    };
    let column_names = source.column_names().map(<[_]>::to_vec);
    let (preparation, reservoir) = (sampling.preparation, sampling.reservoir);
    Ok((Model { preparation, column_names, voters, reservoir }, summary))
}
