//! One run: fit on a bounded random sample, then stream every row through the model.

mod check;
mod ensemble;
mod fit;
mod fringes;
mod groups;
mod label;
mod levels;
mod methods;
mod survey;
mod tally;
mod write;

pub use check::check;
pub use fit::fit;
pub use label::label_rows;

use crate::comm::Comm;
use crate::config::{Config, Output};
use crate::error::{Result, refuse};
use crate::io::input::Input;
use crate::io::output::{Store, share_unfinished};
use crate::model::Model;
use crate::report::Report;
use crate::summary::Summary;
use crate::timing::Clock;
use std::path::{Path, PathBuf};
use write::Destination;

/// Collective. The main job. Only the root gets the summary.
pub fn run(comm: &Comm, config: &Config, mut clock: Clock) -> Result<Option<Summary>> {
    clock.phase("open");
    let input = Input::open(comm, &config.input)?;
    deliver(comm, &config.output, &input, None, |destination| {
        let (model, fitted) = fit(comm, &input, config, &mut clock)?;
        destination.fill(comm, &input, &model, Some(fitted), clock)
    })
}

/// Collective. Labels `config.input` with the model in an earlier `result`.
pub fn predict(
    comm: &Comm,
    result: &Path,
    config: &Config,
    mut clock: Clock,
) -> Result<Option<Summary>> {
    clock.phase("open");
    let model = comm.agree(Store::open(result).and_then(|store| Model::load(&store)))?;
    let input = Input::open(comm, &config.input)?;
    check_columns(&model, &input)?;
    deliver(comm, &config.output, &input, Some(result), |destination| {
        destination.fill(comm, &input, &model, None, clock)
    })
}

/// Collective. Checks the output paths before `work` starts, and draws the report after it.
fn deliver(
    comm: &Comm,
    output: &Output,
    input: &Input,
    model: Option<&Path>,
    work: impl FnOnce(Destination) -> Result<Option<Summary>>,
) -> Result<Option<Summary>> {
    let destination = Destination::claim(comm, output, input, model)?;
    let report = claim_report(comm, output, input)?;
    share_unfinished(comm);
    let summary = work(destination)?;
    let write = |(report, summary): (Report, &Summary)| report.write(Path::new(&summary.output));
    comm.agree(report.zip(summary.as_ref()).map(write).transpose())?;
    Ok(summary)
}

/// Collective. Only the root gets the report.
fn claim_report(comm: &Comm, output: &Output, input: &Input) -> Result<Option<Report>> {
    let claim = |path: &PathBuf| {
        if !path.extension().is_some_and(|ending| ending == "html" || ending == "htm")
            || *path == output.path
        {
            refuse!(
                "output.report is {}; give it a name of its own that ends in .html",
                path.display()
            );
        }
        Report::claim(path, input.files().map(|(path, _)| path))
    };

    comm.agree(output.report.as_ref().filter(|_| comm.is_root()).map(claim).transpose())
}

fn check_columns(model: &Model, input: &Input) -> Result<()> {
    const REMEDY: &str = "choose the same columns, in the same order, with --set input.columns";
    let fitted = model.preparation.centre.len();
    if input.columns() != fitted {
        refuse!(
            "the model was fitted on {fitted} columns, but the input has {}; {REMEDY}",
            input.columns()
        );
    }
    let pairs = model.column_names.iter().flatten().zip(input.column_names().into_iter().flatten());
    match pairs.enumerate().find(|(_, (old, new))| old != new) {
        Some((at, (old, new))) => {
            refuse!("column {at} is {new:?} in the input, but was {old:?} in the fit; {REMEDY}")
        }
        None => Ok(()),
    }
}
