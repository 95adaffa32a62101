//! Files in, result out: claim the output, fit or load a model, label every row, and write.

mod check;
mod columns;
mod describe;
mod fringes;
mod pictured;
mod sample;
mod tables;
mod tally;
mod write;

pub use check::check;

use crate::comm::Comm;
use crate::config::Config;
use crate::error::Result;
use crate::fit::{self, Estimate, fit};
use crate::io::hdf5_turn;
use crate::io::input::{Input, InputSettings};
use crate::io::output::Store;
use crate::memory::on_affordable;
use crate::model::{Model, check_columns};
use crate::summary::Summary;
use crate::timing::Clock;
use std::path::Path;
use write::Destination;

/// Collective. The main job. Only the root gets the summary.
pub fn run(comm: &Comm, config: &Config, mut clock: Clock) -> Result<Option<Summary>> {
    clock.phase("open");
    let input = Input::open(comm, &config.input)?;
    let destination = Destination::claim(comm, &config.output, &input, None)?;
    let estimate = Estimate::of(&input, config)?;
    let work = |comm: &Comm| {
        let (model, fitted) = fit(comm, &input, config, &mut clock)?;
        destination.fill(comm, &input, model, Some(fitted), clock)
    };
    Ok(estimate.run(comm, work)?.flatten())
}

/// Collective. Labels `config.input` with the model in an earlier `result`, at the levels of
/// `cluster.k` if it names any.
pub fn predict(
    comm: &Comm,
    result: &Path,
    config: &Config,
    mut clock: Clock,
) -> Result<Option<Summary>> {
    clock.phase("open");
    let mut model = comm.agree(hdf5_turn(|| Model::load(&Store::open(result)?)))?;
    if !config.cluster.levels().is_empty() {
        model.voters.choose_levels(comm, config.cluster.levels())?;
    }
    let input = open_for(comm, &model, config)?;
    check_columns(&model, &input)?;
    let destination = Destination::claim(comm, &config.output, &input, Some(result))?;
    let (shape, anchors) = ((input.rows(), input.columns()), model.voters.anchors.dim());
    let bytes = |ranks| Estimate::labelling_bytes(shape, anchors, ranks);
    let work = |comm: &Comm| destination.fill(comm, &input, model, None, clock);
    Ok(on_affordable(comm, bytes, work)?.flatten())
}

/// Collective. Lets the model in an earlier `result` learn from `config.input`, and labels that.
pub fn update(
    comm: &Comm,
    result: &Path,
    config: &Config,
    mut clock: Clock,
) -> Result<Option<Summary>> {
    clock.phase("open");
    let old = comm.agree(hdf5_turn(|| Model::load(&Store::open(result)?)))?;
    let input = open_for(comm, &old, config)?;
    let estimate = Estimate::of_update(&old, &input)?;
    let destination = Destination::claim(comm, &config.output, &input, Some(result))?;
    let work = |comm: &Comm| {
        let (model, fitted) = fit::update(comm, &old, &input, &mut clock)?;
        destination.fill(comm, &input, model, Some(fitted), clock)
    };
    Ok(estimate.run(comm, work)?.flatten())
}

/// Collective. The input, with the model's columns looked for by name.
fn open_for(comm: &Comm, model: &Model, config: &Config) -> Result<Input> {
    let fitted_columns = model.column_names.as_deref().map(Into::into);
    Input::open(comm, &InputSettings { fitted_columns, ..config.input.clone() })
}
