//! The sample stage: the preparation, and the fit rows that it prepares.

use super::chosen::{Known, members};
use super::preset::{fit_rows, preprocess_settings};
use crate::comm::Comm;
use crate::config::{Config, Preset};
use crate::error::{Result, refuse};
use crate::io::source::Source;
use crate::model::{History, Reservoir};
use crate::preprocess::{Applied, Preparation, sample_rows};
use crate::rng::Seed;
use crate::sampling::{FitRows, Sample, Sampler};
use crate::survey::spread_steps;
use crate::timing::Clock;
use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};

/// How the fit rows were made.
pub struct Sampling {
    pub settings: Applied,
    pub preparation: Preparation,
    pub reservoir: Option<Reservoir>,
    /// The rows that could have been drawn.
    pub population: usize,
    /// Rows with all their copies.
    pub rows_drawn: usize,
    pub fit_rows: usize,
    pub distinct_rows: usize,
}

/// Collective.
pub fn draw(
    comm: &Comm,
    source: &dyn Source,
    config: &Config,
    known: &Known,
    clock: &mut Clock,
) -> Result<(FitRows, Sampling)> {
    clock.phase("prepare");
    let seed = Seed(config.seed);
    let most = fit_rows(&config.cluster, 1).max(sample_rows(1));
    let (sampler, population) = sampler(comm, source, most, seed)?;
    let settings = preprocess_settings(config, source.columns());
    let (preparation, settings) =
        Preparation::fit(comm, source, &sampler, &settings, seed.stage("axes"))?;

    clock.phase("sample");
    let wanted = fit_rows(&config.cluster, preparation.width()).min(population);
    let drawn = ((wanted as f64 / settings.usable).ceil() as usize).min(sampler.rows());
    let mut sample = preparation.draw(comm, source, &sampler, drawn)?;
    let reservoir = config.cluster.cuts().then(|| {
        let kept = sample.rows.total.min(reservoir_rows(preparation.width()));
        Reservoir {
            rows: sample.rows.replicate(comm, 0..kept),
            tickets: tickets(sample.rows.total, drawn, population, seed)[..kept].to_vec(),
            born: vec![0; kept],
            history: History { seed: config.seed, updates: 0, added: [0; 2] },
        }
    });
    let pins = Pins::of(known.rows.iter().copied());
    if !known.rows.is_empty() {
        let mut rows = Vec::from_iter(known.rows.iter().map(|row| row.0));
        let all = FxHashSet::from_iter(rows.iter().copied());
        let drawn = sample.origin.local.iter().copied().filter(|row| all.contains(row));
        let drawn = FxHashSet::from_iter(comm.all_gather(&Vec::from_iter(drawn)));
        rows.retain(|row| !drawn.contains(row));
        let count = rows.len();
        let others = preparation.draw(comm, source, &Sampler::listed(source, rows), count)?;
        sample = pins.first_in(comm, &sample.chain(comm, &others));
    }
    let rows_drawn = sample.rows.total;
    let cluster = &config.cluster;
    // A projection mixes the columns, and so leaves no steps.
    if cluster.cuts() && cluster.preset == Preset::Auto && preparation.projection.is_none() {
        spread_steps(comm, &mut sample, cluster.largest_level().unwrap_or(2), seed.stage("steps"));
    }
    let mut fit = FitRows::new(comm, sample);
    pins.weigh(&mut fit);
    let (fit_rows, distinct_rows) = (fit.rows.total, fit.distinct);
    if let Some(k) = config.cluster.largest_level().filter(|&k| k > distinct_rows) {
        let (among, or) = match wanted < population {
            true => (" among the fit rows", ", or raise cluster.fit_rows"),
            false => ("", ""),
        };
        refuse!(
            "k is {k}, but there are only {distinct_rows} distinct rows{among}; lower cluster.k{or}"
        );
    }
    Ok((
        fit,
        Sampling {
            settings,
            preparation,
            reservoir,
            population,
            rows_drawn,
            fit_rows,
            distinct_rows,
        },
    ))
}

impl Sampling {
    /// The prepared length of one of the input's units.
    pub fn unit(&self) -> f64 {
        if self.settings.standardize { 1.0 } else { self.preparation.scale[0] }
    }
}

/// Collective. The rows that the source uses in random order, `most` of them at least, and how many
/// it uses.
pub fn sampler<'a>(
    comm: &Comm,
    source: &'a dyn Source,
    most: usize,
    seed: Seed,
) -> Result<(Sampler<'a>, usize)> {
    let seed = seed.stage("rows");
    let Some(cluster) = source.within() else {
        return Ok((Sampler::new(source, seed), source.rows()));
    };
    // The lottery's count varies, and some of the rows may be skipped.
    let (rows, all) = members(comm, source, cluster, most.saturating_mul(2), seed)?;
    Ok((Sampler::listed(source, rows), all))
}

/// The most rows of this width that a model keeps. More make each update slower, and let it see
/// rarer populations.
pub fn reservoir_rows(width: usize) -> usize {
    ((1 << 21) / width).clamp(1000, 20_000)
}

/// The tickets of the `usable` rows among the first `drawn` of a `population` in random order.
pub fn tickets(usable: usize, drawn: usize, population: usize, seed: Seed) -> Vec<f64> {
    let start: f64 = seed.stage("tickets").rng().random();
    let step = drawn as f64 / usable as f64 / population as f64;
    (0..usable).map(|at| (at as f64 + start) * step).collect()
}

/// A few rows of each class, which go first among the fit rows and so become seeds.
pub struct Pins(FxHashMap<usize, u32>);

impl Pins {
    /// Fewer rows with clear space around them would be left out as strays.
    const ROWS: usize = 3;

    /// From rows with their classes.
    pub fn of(rows: impl Iterator<Item = (usize, u32)>) -> Self {
        let mut first = FxHashMap::<u32, Vec<usize>>::default();
        for (row, class) in rows {
            let own = first.entry(class).or_default();
            own.extend((own.len() < Self::ROWS).then_some(row));
        }
        let weighed = |rows: Vec<usize>| {
            let weight = Self::ROWS.div_ceil(rows.len()) as u32;
            rows.into_iter().map(move |row| (row, weight))
        };
        Self(first.into_values().flat_map(weighed).collect())
    }

    /// Collective. The sample with these rows moved to its front.
    pub fn first_in(&self, comm: &Comm, sample: &Sample<f32>) -> Sample<f32> {
        let part = |pinned: bool| sample.filter(comm, |row| self.0.contains_key(&row) == pinned);
        part(true).chain(comm, &part(false))
    }

    /// Lets a class of one or two rows weigh enough to stay in the fit.
    pub fn weigh(&self, fit: &mut FitRows) {
        for (rows, row) in fit.stands_for.iter_mut().zip(&fit.origin.local) {
            *rows = self.0.get(row).map_or(*rows, |weight| *weight.max(rows));
        }
    }
}
