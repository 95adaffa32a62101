//! From an input to a model: prepare, sample, survey, and run the method.

use super::methods::Fit;
use super::{groups, survey};
use crate::comm::Comm;
use crate::config::{self, Cluster, Clusters, Config, Facts, Method, Plan};
use crate::error::{Result, refuse};
use crate::io::input::Input;
use crate::member::Data;
use crate::memory;
use crate::model::Model;
use crate::preprocess::Preparation;
use crate::rng::Seed;
use crate::sampling::{FitRows, Sampler};
use crate::summary::FitSummary;
use crate::timing::Clock;

/// Collective.
pub fn fit(
    comm: &Comm,
    input: &Input,
    config: &Config,
    clock: &mut Clock,
) -> Result<(Model, FitSummary)> {
    let (cluster, seed) = (&config.cluster, Seed(config.seed));
    let k = check_k(cluster, input)?;

    clock.phase("prepare");
    let sampler = Sampler::new(input, seed.stage("rows"));
    let preprocess = config::preprocess_settings(config, input.columns());
    let (preparation, usable) =
        Preparation::fit(comm, input, &sampler, &preprocess, seed.stage("axes"))?;

    clock.phase("sample");
    let width = preparation.width();
    let wanted = config::fit_rows(cluster, width).min(input.rows());
    let bytes = 2.0 * wanted as f64 * groups::bytes_per_fit_row(width) as f64 / comm.size() as f64;
    memory::require(
        comm,
        bytes,
        &format!("a fit on {wanted} rows"),
        "lower cluster.fit_rows, or add nodes",
    )?;
    let sample =
        preparation.draw(comm, input, &sampler, (wanted as f64 / usable).ceil() as usize)?;
    let rows_drawn = sample.rows.total;
    let fit = FitRows::new(comm, sample);
    if let Some(k) = k.filter(|&k| k > fit.distinct) {
        let (among, or) = if wanted < input.rows() {
            (" among the fit rows", ", or raise cluster.fit_rows")
        } else {
            ("", "")
        };
        refuse!(
            "k is {k}, but there are only {} distinct rows{among}; lower cluster.k{or}",
            fit.distinct
        );
    }

    clock.phase("survey");
    let around_centres = matches!(cluster.method, Method::Kmeans | Method::Ap);
    let search = survey::choose_search(
        comm,
        &fit,
        cluster.exact_search || around_centres,
        seed.stage("lists"),
    );
    let data = Data::new(comm, &fit, &search);
    let (mut pieces, mut piece_of) = (1, vec![Some(0); fit.rows.local.nrows()]);
    if cluster.cuts() {
        (pieces, piece_of) = survey::find_pieces(&data, k, seed.stage("pieces"));
    }
    let mut strays = comm.total(piece_of.iter().filter(|piece| piece.is_none()).count());
    if strays + k.unwrap_or(1) > fit.distinct {
        (strays, pieces, piece_of) = (0, 1, vec![Some(0); piece_of.len()]);
    }
    let kept = (strays > 0).then(|| fit.filter(comm, |row| piece_of[row].is_some()));
    let data = kept.as_ref().map_or(data, |kept| Data::new(comm, kept, &search));

    let unit = if preprocess.standardize { 1.0 } else { preparation.scale[0] };
    let dimension = survey::intrinsic_dimension(comm, data.fit);
    let facts = Facts { rows: data.fit.distinct, rows_drawn, width, dimension, pieces, unit };
    let plan = Plan::new(cluster, facts, seed.stage("members"))?;
    let mut summary = FitSummary {
        seed: config.seed,
        preprocess: serde_json::to_value(preprocess).expect("plain data"),
        fit_rows: fit.rows.total,
        distinct_rows: fit.distinct,
        intrinsic_dimension: dimension,
        pieces,
        stray_rows: strays,
        ..FitSummary::default()
    };
    let piece_of: Vec<u32> = piece_of.into_iter().flatten().collect();
    let fit =
        Fit { data: &data, input, plan: &plan, output: &config.output, piece_of: &piece_of, seed };
    // Once k is chosen, the run goes on as if it had been given.
    let chosen = (k.is_none() && cluster.cuts()).then(|| {
        let k = Some(Clusters::One(fit.choose_k(&mut summary, clock)?));
        Plan::new(&Cluster { k, ..cluster.clone() }, facts, seed.stage("members"))
    });
    let chosen = chosen.transpose()?;
    let fit = Fit { plan: chosen.as_ref().unwrap_or(&plan), ..fit };
    summary.cluster = serde_json::to_value(&fit.plan.settings).expect("plain data");
    let voters = fit.run(&mut summary, clock)?;
    Ok((
        Model { preparation, column_names: input.column_names().map(<[_]>::to_vec), voters },
        summary,
    ))
}

/// The largest k that is asked for, which the input must have rows for.
pub fn check_k(cluster: &Cluster, input: &Input) -> Result<Option<usize>> {
    let k = cluster.largest_level();
    if let Some(k) = k.filter(|&k| k > input.rows()) {
        refuse!("k is {k}, but the input has only {} rows; lower cluster.k", input.rows());
    }
    Ok(k)
}
