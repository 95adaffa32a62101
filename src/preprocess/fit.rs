//! Fitting the preparation on samples, by statistics that one wild row cannot move.

use super::pca::principal_axes;
use super::preparation::{Preparation, RowSteps, length};
use crate::comm::{Comm, Spread, nth_smallest, share};
use crate::error::{Result, refuse};
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::Seed;
use crate::sampling::{Sample, Sampler};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PreprocessSettings {
    #[serde(flatten)]
    pub steps: RowSteps,
    pub standardize: bool,
    /// Principal components to keep.
    pub pca: Option<usize>,
}

/// How many rows the column variances and principal axes are taken from.
pub fn sample_rows(columns: usize) -> usize {
    ((1 << 27) / columns).min(8192)
}

impl Preparation {
    /// Collective. Also returns the share of rows that are usable, as far as the sample shows.
    pub fn fit(
        comm: &Comm,
        source: &dyn Source,
        sampler: &Sampler,
        settings: &PreprocessSettings,
        seed: Seed,
    ) -> Result<(Self, f64)> {
        let (steps, columns) = (settings.steps, source.columns());
        let wanted = ((1 << 18) / columns).clamp(32, 1024);
        let mut drawn = wanted.min(source.rows());
        let sample = loop {
            let sample = sampler
                .draw(comm, drawn, columns, |tile, rows| steps.apply(source, tile, |at| rows[at]))?
                .rows;
            if 2 * sample.total >= wanted || drawn == source.rows() {
                break sample;
            }
            drawn = (drawn * 8).min(source.rows());
        };
        if sample.total == 0 {
            refuse!(
                "every row has a missing value; leave out the empty columns with input.columns"
            );
        }
        let usable = sample.total as f64 / drawn as f64;
        let sample = sample.replicate(comm, 0..wanted);
        let (centre, scale) = comm.on_root(|| centre_and_scale(&sample, settings.standardize));
        let mut preparation = Self { steps, centre, scale, projection: None, usually_dropped: 0.0 };

        if settings.standardize || settings.pca.is_some() {
            let count = (sample_rows(columns) as f64 / usable) as usize;
            let mut rows = preparation.draw(comm, source, sampler, count)?.rows;
            if settings.standardize {
                let factors = inverse_deviations(comm, &rows);
                preparation
                    .scale
                    .iter_mut()
                    .zip(&factors)
                    .for_each(|(scale, factor)| *scale *= factor);
                rows.local *=
                    &factors.iter().map(|&factor| factor as f32).collect::<ndarray::Array1<_>>();
            }
            preparation.projection =
                settings.pca.map(|count| principal_axes(comm, rows, count, seed));
        }
        if preparation.projection.is_some() {
            let preparer = preparation.preparer(source);
            let dropped = sampler
                .draw(comm, drawn, 1, |tile, rows| {
                    let prepared = preparer.prepare(tile, |at| rows[at])?;
                    Ok((matrix(prepared.dropped().collect(), 1), prepared.places()))
                })?
                .rows;
            preparation.usually_dropped =
                2.0 * nth_smallest(comm, dropped.local.flat(), dropped.total * 19 / 20);
        }
        Ok((preparation, usable))
    }

    /// Collective. The usable rows among the sampler's first `count`, prepared.
    pub fn draw(
        &self,
        comm: &Comm,
        source: &dyn Source,
        sampler: &Sampler,
        count: usize,
    ) -> Result<Sample<f32>> {
        let preparer = self.preparer(source);
        sampler.draw(comm, count, self.width(), |tile, rows| {
            let prepared = preparer.prepare(tile, |at| rows[at])?;
            let places = prepared.places();
            Ok((prepared.rows, places))
        })
    }
}

/// Column medians, and scales that put a typical row, or each column's typical value, at 1.
fn centre_and_scale(sample: &Array2<f64>, by_column: bool) -> (Vec<f64>, Vec<f64>) {
    let centre: Vec<f64> =
        sample.columns().into_iter().filter_map(|c| median(&mut c.to_vec())).collect();
    let typical = |distances: &mut dyn Iterator<Item = f64>| {
        median(&mut distances.filter(|distance| distance.is_normal()).collect::<Vec<_>>())
    };
    let from_centre =
        |row: &[f64]| length(row.iter().zip(&centre).map(|(value, centre)| value - centre));
    let overall = typical(&mut sample.each().map(from_centre)).unwrap_or(1.0);
    let scale = |(values, centre): (ndarray::ArrayView1<f64>, &f64)| {
        let own =
            by_column.then(|| typical(&mut values.iter().map(|value| (value - centre).abs())));
        own.flatten().unwrap_or(overall).recip()
    };
    let scale = sample.columns().into_iter().zip(&centre).map(scale).collect();
    (centre, scale)
}

/// Collective. One over each column's standard deviation, summed in fixed blocks of rows.
/// A block that dwarfs the median block holds a wild value, and is left out.
fn inverse_deviations(comm: &Comm, rows: &Spread<f32>) -> Vec<f64> {
    const BLOCKS: usize = 32;
    const WILD: f64 = 1e4;
    let block = |index: usize| share(rows.total, index, BLOCKS);
    let own = comm.share(BLOCKS);
    let first = block(own.start).start;
    let local = rows.fetch(comm, first..block(own.end).start);
    let mut sums = Array2::from_elem((own.len(), rows.width()), [0.0; 2]);
    for (sums, index) in sums.each_mut().zip(own) {
        for row in block(index).map(|row| local.at(row - first)) {
            for (sums, &value) in sums.iter_mut().zip(row) {
                *sums = [sums[0] + f64::from(value), sums[1] + f64::from(value).powi(2)];
            }
        }
    }
    let sums = comm.gather(sums.flat());
    let factor = |column: usize| {
        let blocks = || sums.iter().skip(column).step_by(rows.width());
        let mut squares: Vec<f64> = blocks().map(|sums| sums[1]).filter(|&sum| sum > 0.0).collect();
        // Values are in units of the column's typical value, so a block is never expected below 1.
        let limit = WILD * median(&mut squares).unwrap_or(0.0).max(1.0);
        let tame = blocks().enumerate().filter(|(_, sums)| sums[1] <= limit);
        let [count, sum, squares] = tame.fold([0.0; 3], |total, (index, sums)| {
            [total[0] + block(index).len() as f64, total[1] + sums[0], total[2] + sums[1]]
        });
        let variance = squares / count - (sum / count).powi(2);
        if variance > 0.0 { variance.sqrt().recip() } else { 1.0 }
    };
    comm.on_root(|| (0..rows.width()).map(factor).collect())
}
