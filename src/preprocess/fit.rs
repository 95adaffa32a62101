//! Fitting the preparation on samples, by statistics that one wild row cannot move.

use super::choose::{Glance, glance, row_steps, sample_rows};
use super::pca::{principal_axes, sparse_principal_axes};
use super::preparation::Preparation;
use super::settings::{Cofactor, Metric, PreprocessSettings, Transform};
use super::steps::length;
use super::units::dominant_column;
use crate::comm::{Comm, Spread, nth_smallest};
use crate::error::Result;
use crate::io::input::Origin;
use crate::io::source::Source;
use crate::linalg::{Padded, Sparse};
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::Seed;
use crate::sampling::{Sample, Sampler};
use crate::shares::share;
use ndarray::Array2;
use serde::Serialize;
use std::cell::RefCell;

/// Rows this wide, with at most one value in so many off its column's centre, get their axes from
/// a sparse sample. It has more rows than a dense one could, and costs less.
const SPARSE_COLUMNS: usize = 4096;
const SPARSE_ONE_IN: usize = 16;
/// The most rows in that sample, and about the most entries. More give truer axes, more slowly.
const SPARSE_ROWS: usize = 1 << 15;
const SPARSE_ENTRIES: usize = 1 << 22;

/// What the settings came to, for the summary.
#[derive(Debug, Clone, Serialize)]
pub struct Applied {
    pub transform: Transform,
    pub cofactor: Cofactor,
    pub metric: Metric,
    pub standardize: bool,
    pub pca: Option<usize>,
    /// A sentence on each step that the user did not spell out.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The share of rows that are usable, as far as the sample shows.
    #[serde(skip)]
    pub usable: f64,
}

/// Collective. Why the columns should be standardized, if they should.
fn reason_to_standardize(
    comm: &Comm,
    source: &dyn Source,
    sample: &Array2<f64>,
    metric: Metric,
) -> Option<String> {
    match source.origin() {
        Origin::Categories(_) if metric == Metric::Euclidean => {
            Some("categories share no unit with numbers".into())
        }
        Origin::Unknown if metric == Metric::Euclidean => {
            let names = source.column_names();
            let (column, factor) = dominant_column(comm, sample, names)?;
            let name = names.map_or(column.to_string(), |names| format!("{:?}", names[column]));
            Some(format!("column {name} spreads {factor:.0} times as far as the narrower ones"))
        }
        _ => None,
    }
}

impl Preparation {
    /// Collective.
    pub fn fit(
        comm: &Comm,
        source: &dyn Source,
        sampler: &Sampler,
        settings: &PreprocessSettings,
        seed: Seed,
    ) -> Result<(Self, Applied)> {
        let mut notes = Vec::new();
        let steps = row_steps(comm, source, sampler, settings, &mut notes)?;
        let columns = steps.width(source.columns());
        let Glance { rows: sample, drawn, usable } =
            glance(comm, sampler, columns, |tile, rows| steps.apply(source, tile, |at| rows[at]))?;
        let standardize = settings.standardize.unwrap_or_else(|| {
            if steps.counts.is_some() {
                return false;
            }
            let reason = reason_to_standardize(comm, source, &sample, steps.metric);
            notes.extend(reason.iter().map(|reason| {
                format!("the columns were standardized, since {reason}; preprocess.standardize = false turns this off")
            }));
            reason.is_some()
        });
        let applied = Applied {
            transform: steps.transform,
            cofactor: settings.cofactor.clone().unwrap_or(Cofactor::All(steps.cofactor)),
            metric: steps.metric,
            standardize,
            pca: settings.pca.filter(|&count| count < columns),
            notes,
            usable,
        };
        let (centre, scale) = centre_and_scale(comm, &sample, standardize);
        let off_centre = |row: &[f64]| row.iter().zip(&centre).filter(|(a, b)| a != b).count();
        let entries = sample.each().map(off_centre).sum::<usize>() / sample.nrows() + 1;
        let is_sparse = columns >= SPARSE_COLUMNS && entries * SPARSE_ONE_IN <= columns;
        let has_directions = is_sparse && have_one_length(&sample);
        drop(sample);
        let mut preparation = Self {
            steps,
            centre,
            scale,
            projection: None,
            keeps_directions: false,
            usually_dropped: 0.0,
        };

        if let Some(count) = applied.pca.filter(|_| is_sparse && !standardize) {
            let rows = (SPARSE_ROWS.min(SPARSE_ENTRIES / entries) as f64 / usable) as usize;
            let rows = preparation.draw_sparse(comm, source, sampler, rows.max(drawn))?;
            // As plain values, they travel with no encoding.
            let axes = comm.is_root().then(|| sparse_principal_axes(rows, count, seed));
            let lines = comm.all_gather(axes.as_ref().map_or(&[], Padded::lines));
            preparation.keeps_directions = has_directions;
            preparation.projection = Some(Padded::from_lines(lines, count).into());
        } else if standardize || applied.pca.is_some() {
            let count = (sample_rows(source.columns()) as f64 / usable) as usize;
            let mut rows = preparation.draw(comm, source, sampler, count)?.rows;
            if standardize {
                let mut factors = inverse_deviations(comm, &rows);
                // Two categories lie as far apart as two typical values of a standardized column.
                // Their own deviations would put a rare one far from everything.
                if let Origin::Categories(marks) = source.origin() {
                    factors
                        .iter_mut()
                        .zip(marks)
                        .filter(|pair| *pair.1)
                        .for_each(|pair| *pair.0 = 1.0);
                }
                preparation
                    .scale
                    .iter_mut()
                    .zip(&factors)
                    .for_each(|(scale, factor)| *scale *= factor);
                rows.local *=
                    &factors.iter().map(|&factor| factor as f32).collect::<ndarray::Array1<_>>();
            }
            preparation.projection = applied
                .pca
                .map(|count| Padded::new(&principal_axes(comm, rows, count, seed)).into());
        }
        if preparation.projection.is_some() {
            let preparer = preparation.preparer(source);
            let dropped = sampler
                .draw(comm, drawn, 1, |tile, rows| {
                    let prepared = preparer.prepare(tile, |at| rows[at])?;
                    let places = prepared.places();
                    Ok((matrix(prepared.dropped, 1), places))
                })?
                .rows;
            preparation.usually_dropped =
                2.0 * nth_smallest(comm, dropped.local.flat(), dropped.total * 19 / 20);
        }
        Ok((preparation, applied))
    }

    /// Collective. On the root, the usable rows among the sampler's first `count`, before any
    /// projection and in the input's order.
    fn draw_sparse(
        &self,
        comm: &Comm,
        source: &dyn Source,
        sampler: &Sampler,
        count: usize,
    ) -> Result<Sparse<f32>> {
        let (preparer, own) =
            (self.preparer(source), RefCell::new((Vec::new(), Vec::new(), Vec::new())));
        sampler.draw(comm, count, 1, |tile, rows| {
            let (entries, places) = preparer.entries(tile, |at| rows[at])?;
            let (lengths, columns, values) = &mut *own.borrow_mut();
            lengths.extend(entries.outer_iterator().map(|row| row.nnz()));
            columns.extend_from_slice(entries.indices());
            values.extend_from_slice(entries.data());
            Ok((Array2::<u8>::zeros((places.len(), 1)), places))
        })?;
        let (lengths, columns, values) = own.into_inner();
        let mut ends = vec![0];
        comm.gather(&lengths).into_iter().for_each(|len| ends.push(ends[ends.len() - 1] + len));
        let shape = (ends.len() - 1, self.centre.len());
        Ok(Sparse::new(shape, ends, comm.gather(&columns), comm.gather(&values)))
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

/// Whether the rows that are not empty have one length, as TF-IDF rows do. The length of such a
/// row's projection says only how common its words are.
fn have_one_length(rows: &Array2<f64>) -> bool {
    let lengths = rows.each().map(|row| length(row.iter().copied())).filter(|&length| length > 0.0);
    let (least, most) =
        lengths.fold((f64::MAX, 0.0), |(low, high), own| (own.min(low), own.max(high)));
    most <= 1.01 * least
}

/// Collective. Column medians, and scales that put a typical row, or each column's typical value,
/// at 1.
fn centre_and_scale(comm: &Comm, sample: &Array2<f64>, by_column: bool) -> (Vec<f64>, Vec<f64>) {
    let each = |count: usize, value: &dyn Fn(usize) -> f64| {
        comm.all_gather(&Vec::from_iter(comm.share(count).map(value)))
    };
    let typical = |distances: Vec<f64>| {
        median(&mut Vec::from_iter(distances.into_iter().filter(|distance| distance.is_normal())))
    };
    let (rows, columns) = sample.dim();
    let centre = each(columns, &|at| median(&mut sample.column(at).to_vec()).expect("some rows"));
    let from_centre =
        |row| length(sample.at(row).iter().zip(&centre).map(|(value, centre)| value - centre));
    let overall = typical(each(rows, &from_centre)).unwrap_or(1.0);
    let scale = |at: usize| {
        let offsets = sample.column(at).into_iter().map(|value| (value - centre[at]).abs());
        by_column.then(|| typical(offsets.collect())).flatten().unwrap_or(overall).recip()
    };
    let scale = each(columns, &scale);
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
