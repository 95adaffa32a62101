//! The steps that treat each row alone, and their stored form.

use super::settings::{Metric, Transform};
use crate::error::{Result, refuse};
use crate::io::input::{Channel, Element, Missing, Tile};
use crate::io::source::Source;
use crate::linalg::entries_of;
use crate::matrix::{RowSlices, matrix};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// A row's counts are summed in these fixed lanes, which fill a vector, on every machine.
const LANES: usize = 8;

/// Imputation, the transform, and the metric's scaling, in that order. A result stores this as
/// JSON, so a field that is added needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowSteps {
    /// Never `Auto`.
    pub transform: Transform,
    pub cofactor: f64,
    pub metric: Metric,
    /// For arcsinh, each column's scale, where they do not all have `cofactor`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<Channel>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// What stands in for a missing value in each column. A column with nothing reads as 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub medians: Vec<Option<f64>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// How many columns a row has, and the total that they are scaled to.
    pub columns: usize,
    pub total: f64,
    /// The columns that are kept, ascending.
    pub genes: Vec<usize>,
}

impl RowSteps {
    /// Whether they leave a row of finite values as it is.
    pub fn is_plain(&self) -> bool {
        (self.transform, self.metric) == (Transform::None, Metric::Euclidean)
            && !self.medians.contains(&None)
    }

    /// The width of a row of `columns` after these steps.
    pub fn width(&self, columns: usize) -> usize {
        self.counts.as_ref().map_or(columns, |counts| counts.genes.len())
    }

    /// Whether stored steps can be applied to rows of `columns`.
    pub fn fit_rows_of(&self, columns: usize) -> bool {
        let genes_fit = |counts: &Counts| counts.genes.iter().all(|&gene| gene < columns);
        self.transform != Transform::Auto
            && self.counts.is_some() == (self.transform == Transform::Counts)
            && self.counts.as_ref().is_none_or(genes_fit)
            && [self.channels.len(), self.medians.len()]
                .iter()
                .all(|len| [0, columns].contains(len))
    }

    /// `tile` with its missing values imputed, if it has any and these steps impute.
    pub fn imputed(&self, source: &dyn Source, tile: &Tile) -> Option<Tile> {
        if self.medians.is_empty() || source.missing() == Missing::Skip {
            return None;
        }
        let mut values = match tile {
            Tile::Single(values) => values.mapv(f64::from),
            Tile::Double(values) => values.clone(),
            Tile::Sparse(values) => {
                let is_whole = values.data().iter().all(|value| value.is_finite());
                (!is_whole || self.medians.contains(&None)).then(|| values.to_dense())?
            }
        };
        for row in values.each_mut() {
            // A row with no value at all has nothing to be labelled by.
            if !row.iter().any(|value| value.is_finite()) {
                row.fill(f64::FILL);
                continue;
            }
            for (value, median) in row.iter_mut().zip(&self.medians) {
                *value =
                    median.map_or(0.0, |median| if value.is_finite() { *value } else { median });
            }
        }
        Some(match tile {
            Tile::Sparse(_) => Tile::Sparse(entries_of(&values)),
            _ => Tile::Double(values),
        })
    }

    /// The usable rows after these steps, and their places in the tile.
    pub fn apply(
        &self,
        source: &dyn Source,
        tile: &Tile,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<(Array2<f64>, Vec<usize>)> {
        match self.imputed(source, tile).as_ref().unwrap_or(tile) {
            Tile::Single(values) => self.apply_to(source, values, row_number),
            Tile::Double(values) => self.apply_to(source, values, row_number),
            Tile::Sparse(values) => self.apply_to(source, &values.to_dense(), row_number),
        }
    }

    fn apply_to<T: Element>(
        &self,
        source: &dyn Source,
        values: &Array2<T>,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<(Array2<f64>, Vec<usize>)> {
        const SKIP: &str = "set input.missing = \"skip\" to give such rows the label -1";
        let width = self.width(values.ncols());
        let (mut kept, mut usable) = (Vec::with_capacity(values.nrows() * width), Vec::new());
        for (at, row) in values.each().enumerate() {
            let start = kept.len();
            let bad = self.transform_row(row, &mut kept);
            if bad.is_none()
                && (self.metric == Metric::Euclidean || scale_to_unit(&mut kept[start..]))
            {
                usable.push(at);
                continue;
            }
            kept.truncate(start);
            if source.missing() == Missing::Skip || row.iter().any(|value| value.is_fill()) {
                continue;
            }
            let place = source.place(row_number(at), bad.unwrap_or(0));
            match bad.map(|column| row[column].into()) {
                None => refuse!(
                    "a row of zeros has no direction for the cosine metric, at {place}; {SKIP}"
                ),
                Some(value) if value.is_finite() && self.counts.is_some() => refuse!(
                    "counts cannot be negative, but {value} stands at {place}; give raw counts, or \
                     fit with preprocess.transform = \"none\""
                ),
                Some(value) if value.is_finite() => {
                    refuse!(
                        "log1p needs values above -1, but {value} stands at {place}; try arcsinh, or {SKIP}"
                    )
                }
                Some(value) => refuse!(
                    "found {value} at {place}; mend the file, or {SKIP}, or fit with \"impute\" to fill in medians"
                ),
            }
        }
        Ok((matrix(kept, width), usable))
    }

    /// One value's transform, which keeps a zero. Only counts need their row's `total`.
    #[inline(always)]
    pub(super) fn curve(&self, column: usize, value: f64, total: f64) -> f64 {
        match (&self.counts, self.transform) {
            _ if value == 0.0 => 0.0,
            (Some(counts), _) => (value * (counts.total / total)).ln_1p(),
            (_, Transform::Log1p) => value.ln_1p(),
            (_, Transform::Arcsinh) => match self.channels.get(column) {
                None => (value / self.cofactor).asinh(),
                Some(Channel::Linear(cofactor)) => (value / cofactor).asinh(),
                Some(Channel::Logarithmic(step)) => value * step,
            },
            _ => value,
        }
    }

    /// Adds the transformed `row` to `out`. Returns its first column that has no finite result.
    #[inline(always)]
    fn transform_row<T: Element>(&self, row: &[T], out: &mut Vec<f64>) -> Option<usize> {
        let (start, values) = (out.len(), row.iter().map(|&value| value.into()));
        match (&self.counts, self.transform) {
            (Some(counts), _) => {
                let Some(total) = total_count(row) else {
                    return Some(values.clone().position(|value| !is_count(value)).unwrap_or(0));
                };
                out.extend(
                    counts.genes.iter().map(|&gene| self.curve(gene, row[gene].into(), total)),
                );
            }
            (_, Transform::None) => out.extend(values),
            _ => out.extend(values.enumerate().map(|(at, value)| self.curve(at, value, 0.0))),
        }
        out[start..].iter().position(|value| !value.is_finite())
    }
}

fn is_count(value: f64) -> bool {
    (0.0..f64::INFINITY).contains(&value)
}

/// A row's sum, unless it has a value that is negative or missing.
pub fn total_count<T: Element>(row: &[T]) -> Option<f64> {
    let (mut sums, mut least) = ([0.0; LANES], [0.0; LANES]);
    let mut add = |values: &[T]| {
        for ((sum, least), &value) in sums.iter_mut().zip(&mut least).zip(values) {
            let value: f64 = value.into();
            (*sum, *least) = (*sum + value, if value < *least { value } else { *least });
        }
    };
    let (whole, rest) = row.as_chunks::<LANES>();
    whole.iter().for_each(|values| add(values));
    add(rest);
    Some(sums.iter().sum()).filter(|&total| is_count(total) && least == [0.0; LANES])
}

/// [`total_count`] for a sparse row's columns and values.
pub(super) fn total_of_entries(entries: impl Iterator<Item = (u32, f64)>) -> Option<f64> {
    let mut sums = [0.0; LANES];
    for (column, value) in entries {
        sums[column as usize % LANES] += is_count(value).then_some(value)?;
    }
    Some(sums.iter().sum()).filter(|&total| is_count(total))
}

/// The Euclidean length, without overflow or underflow in the squares.
pub(super) fn length(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest =
        values.clone().fold(f64::MIN_POSITIVE, |a, b| if b.abs() > a { b.abs() } else { a });
    let scale = largest.recip();
    largest * values.map(|value| (value * scale).powi(2)).sum::<f64>().sqrt()
}

/// Returns false for a row of zeros.
pub(super) fn scale_to_unit(row: &mut [f64]) -> bool {
    let length = length(row.iter().copied());
    row.iter_mut().for_each(|value| *value /= length);
    length > 0.0
}
