//! The sample stage: the preparation, and the fit rows that it prepares.

use super::preset::{Facts, fit_rows, preprocess_settings};
use crate::comm::Comm;
use crate::config::{Config, Preset};
use crate::error::{Result, refuse};
use crate::io::source::Source;
use crate::preprocess::{Applied, Preparation};
use crate::rng::Seed;
use crate::sampling::{FitRows, Sampler};
use crate::survey::{Survey, spread_steps};
use crate::timing::Clock;

/// How the fit rows were made.
pub struct Sampling {
    pub settings: Applied,
    pub preparation: Preparation,
    /// Rows with all their copies.
    rows_drawn: usize,
    pub fit_rows: usize,
    pub distinct_rows: usize,
}

/// Collective.
pub fn draw(
    comm: &Comm,
    source: &dyn Source,
    config: &Config,
    clock: &mut Clock,
) -> Result<(FitRows, Sampling)> {
    clock.phase("prepare");
    let seed = Seed(config.seed);
    let sampler = Sampler::new(source, seed.stage("rows"));
    let settings = preprocess_settings(config, source.columns());
    let (preparation, settings) =
        Preparation::fit(comm, source, &sampler, &settings, seed.stage("axes"))?;

    clock.phase("sample");
    let wanted = fit_rows(&config.cluster, preparation.width()).min(source.rows());
    let mut sample = preparation.draw(
        comm,
        source,
        &sampler,
        (wanted as f64 / settings.usable).ceil() as usize,
    )?;
    let rows_drawn = sample.rows.total;
    let cluster = &config.cluster;
    // A projection mixes the columns, and so leaves no steps.
    if cluster.cuts() && cluster.preset == Preset::Auto && preparation.projection.is_none() {
        spread_steps(comm, &mut sample, cluster.largest_level().unwrap_or(2), seed.stage("steps"));
    }
    let fit = FitRows::new(comm, sample);
    let (fit_rows, distinct_rows) = (fit.rows.total, fit.distinct);
    if let Some(k) = config.cluster.largest_level().filter(|&k| k > distinct_rows) {
        let (among, or) = match wanted < source.rows() {
            true => (" among the fit rows", ", or raise cluster.fit_rows"),
            false => ("", ""),
        };
        refuse!(
            "k is {k}, but there are only {distinct_rows} distinct rows{among}; lower cluster.k{or}"
        );
    }
    Ok((fit, Sampling { settings, preparation, rows_drawn, fit_rows, distinct_rows }))
}

impl Sampling {
    /// What the presets go by.
    pub fn facts(&self, survey: &Survey) -> Facts {
        Facts {
            rows: survey.fit.distinct,
            rows_drawn: self.rows_drawn,
            width: self.preparation.width(),
            dimension: survey.dimension,
            seeds: survey.seed_count(),
            unit: if self.settings.standardize { 1.0 } else { self.preparation.scale[0] },
        }
    }
}
