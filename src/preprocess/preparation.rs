//! The fitted steps that turn a source's values into prepared rows.

use crate::error::{Result, refuse};
use crate::io::input::{Element, Missing, Tile};
use crate::io::source::Source;
use crate::linalg::{Padded, vectorized};
use crate::matrix::{RowSlices, matrix};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// Prepared values are clamped here, so that squared distances stay finite in f32.
const LARGEST: f64 = 1e15;

/// How rows are compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// By straight-line distance.
    #[default]
    Euclidean,
    /// By angle: each row is scaled to length 1.
    Cosine,
}

/// A function applied to every value first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transform {
    /// The value itself.
    #[default]
    None,
    /// ln(1 + x), for counts.
    Log1p,
    /// arcsinh(x / cofactor), for cytometry.
    Arcsinh,
}

/// The steps that need no fitting.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RowSteps {
    pub transform: Transform,
    pub cofactor: f64,
    pub metric: Metric,
}

/// The fitted steps: the row steps, `(x − centre) · scale` in f64, then the projection.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preparation {
    pub steps: RowSteps,
    pub centre: Vec<f64>,
    pub scale: Vec<f64>,
    /// columns × components
    pub projection: Option<Array2<f32>>,
    /// The squared length that the projection drops from an ordinary row, at the most.
    pub usually_dropped: f32,
}

impl Preparation {
    /// The width of prepared rows.
    pub fn width(&self) -> usize {
        self.projection.as_ref().map_or(self.centre.len(), Array2::ncols)
    }

    pub fn preparer<'a>(&'a self, source: &'a dyn Source) -> Preparer<'a> {
        // Narrow rows are handled many at a time, so that the loop fills whole vectors.
        let repeats = 256_usize.div_ceil(self.centre.len());
        Preparer {
            source,
            steps: self.steps,
            centre: self.centre.repeat(repeats),
            scale: self.scale.repeat(repeats),
            projection: self.projection.as_deref().map(Padded::new),
        }
    }
}

/// A [`Preparation`], laid out for speed.
pub struct Preparer<'a> {
    source: &'a dyn Source,
    steps: RowSteps,
    centre: Vec<f64>,
    scale: Vec<f64>,
    projection: Option<Padded>,
}

/// A tile's usable rows.
pub struct Prepared {
    pub rows: Array2<f32>,
    /// The rows before the projection, if there is one.
    unprojected: Option<Array2<f32>>,
    /// The rows' places in the tile; `None` if all were usable.
    pub usable: Option<Vec<usize>>,
}

impl Prepared {
    /// The usable rows' places in the tile.
    pub fn places(&self) -> Vec<usize> {
        self.usable.clone().unwrap_or_else(|| (0..self.rows.nrows()).collect())
    }

    /// The squared length that the projection took from each row; nothing without a projection.
    pub fn dropped(&self) -> impl Iterator<Item = f32> {
        let squared_length = |row: &[f32]| ndarray::aview1(row).dot(&ndarray::aview1(row));
        let pairs = self.unprojected.iter().flat_map(|rows| rows.each().zip(self.rows.each()));
        pairs.map(move |(before, after)| (squared_length(before) - squared_length(after)).max(0.0))
    }
}

impl Preparer<'_> {
    /// `row_number` turns a place in the tile into a row of the input, for messages.
    pub fn prepare(&self, tile: &Tile, row_number: impl Fn(usize) -> usize) -> Result<Prepared> {
        let plain =
            self.steps.transform == Transform::None && self.steps.metric == Metric::Euclidean;
        let quick = plain.then(|| match tile {
            Tile::Single(values) => self.rescale(values),
            Tile::Double(values) => self.rescale(values),
        });
        let (rows, usable) = match quick {
            Some((rows, true)) => (rows, None),
            _ => {
                let (values, usable) = self.steps.apply(self.source, tile, row_number)?;
                (self.rescale(&values).0, Some(usable))
            }
        };
        Ok(match &self.projection {
            Some(axes) => Prepared { rows: axes.multiply(&rows), unprojected: Some(rows), usable },
            None => Prepared { rows, unprojected: None, usable },
        })
    }

    /// The rescaled rows, and whether every value was finite.
    fn rescale<T: Element>(&self, values: &Array2<T>) -> (Array2<f32>, bool) {
        let mut rows = vec![0.0; values.len()];
        let finite = vectorized(
            #[inline(always)]
            || {
                let mut finite = true;
                let period = self.centre.len();
                for (out, values) in rows.chunks_mut(period).zip(values.flat().chunks(period)) {
                    let steps = self.centre.iter().zip(&self.scale);
                    for ((out, &value), (centre, scale)) in out.iter_mut().zip(values).zip(steps) {
                        let value: f64 = value.into();
                        finite &= value.abs() < f64::INFINITY;
                        // Adding zero turns −0 into 0, so that equal rows have equal bits.
                        *out = ((value - centre) * scale).clamp(-LARGEST, LARGEST) as f32 + 0.0;
                    }
                }
                finite
            },
        );
        (matrix(rows, values.ncols()), finite)
    }
}

impl RowSteps {
    /// The usable rows after these steps, and their places in the tile.
    pub(super) fn apply(
        &self,
        source: &dyn Source,
        tile: &Tile,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<(Array2<f64>, Vec<usize>)> {
        match tile {
            Tile::Single(values) => self.apply_to(source, values, row_number),
            Tile::Double(values) => self.apply_to(source, values, row_number),
        }
    }

    fn apply_to<T: Element>(
        &self,
        source: &dyn Source,
        values: &Array2<T>,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<(Array2<f64>, Vec<usize>)> {
        const SKIP: &str = "set input.missing = \"skip\" to give such rows the label -1";
        let (mut kept, mut usable) = (Vec::with_capacity(values.len()), Vec::new());
        for (at, row) in values.each().enumerate() {
            let start = kept.len();
            kept.extend(row.iter().map(|&value| self.transformed(value.into())));
            let new = &mut kept[start..];
            let bad = new.iter().position(|value| !value.is_finite());
            if bad.is_none() && (self.metric == Metric::Euclidean || scale_to_unit(new)) {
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
                Some(value) if value.is_finite() => {
                    refuse!(
                        "log1p needs values above -1, but {value} stands at {place}; try arcsinh, or {SKIP}"
                    )
                }
                Some(value) => refuse!("found {value} at {place}; mend the file, or {SKIP}"),
            }
        }
        Ok((matrix(kept, values.ncols()), usable))
    }

    #[inline(always)]
    fn transformed(&self, value: f64) -> f64 {
        match self.transform {
            Transform::None => value,
            // Counts are mostly zeros.
            _ if value == 0.0 => 0.0,
            Transform::Log1p => value.ln_1p(),
            Transform::Arcsinh => (value / self.cofactor).asinh(),
        }
    }
}

/// The Euclidean length, without overflow or underflow in the squares.
pub(super) fn length(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest =
        values.clone().fold(f64::MIN_POSITIVE, |a, b| if b.abs() > a { b.abs() } else { a });
    let scale = largest.recip();
    largest * values.map(|value| (value * scale).powi(2)).sum::<f64>().sqrt()
}

/// Returns false for a row of zeros.
fn scale_to_unit(row: &mut [f64]) -> bool {
    let length = length(row.iter().copied());
    row.iter_mut().for_each(|value| *value /= length);
    length > 0.0
}
