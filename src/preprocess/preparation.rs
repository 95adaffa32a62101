//! The fitted steps that turn a source's values into prepared rows.

use super::steps::RowSteps;
use crate::error::Result;
use crate::io::input::{Element, Missing, Tile};
use crate::io::source::Source;
use crate::linalg::{Padded, vectorized};
use crate::matrix::{RowSlices, matrix};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// Prepared values are clamped here, so that squared distances stay finite in f32.
const LARGEST: f64 = 1e15;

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
    /// The width of the rows that it takes.
    pub fn columns(&self) -> usize {
        self.steps.counts.as_ref().map_or(self.centre.len(), |counts| counts.columns)
    }

    /// Whether stored parts fit together.
    pub fn is_consistent(&self) -> bool {
        let width = self.centre.len();
        let axes_fit = |axes: &Array2<f32>| {
            axes.nrows() == width && !axes.is_empty() && axes.iter().all(|value| value.is_finite())
        };
        self.steps.fit_rows_of(self.columns())
            && [self.steps.width(self.columns()), self.scale.len()] == [width; 2]
            && self.scale.iter().chain(&self.centre).all(|value| value.is_finite())
            && self.projection.as_ref().is_none_or(axes_fit)
    }

    /// The width of prepared rows.
    pub fn width(&self) -> usize {
        self.projection.as_ref().map_or(self.centre.len(), Array2::ncols)
    }

    pub fn preparer<'a>(&'a self, source: &'a dyn Source) -> Preparer<'a> {
        // Narrow rows are handled many at a time, so that the loop fills whole vectors.
        let repeats = 256_usize.div_ceil(self.centre.len());
        let mut steps = self.steps.clone();
        // A model that was fitted without imputing still has the medians, as its centre.
        if source.missing() == Missing::Impute && steps.medians.is_empty() && steps.is_plain() {
            steps.medians = self.centre.iter().copied().map(Some).collect();
        }
        Preparer {
            is_plain: steps.is_plain(),
            source,
            steps,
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
    is_plain: bool,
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
    /// `tile` as it is labelled: with its missing values imputed, if the model imputes.
    pub fn completed(&self, tile: Tile) -> Tile {
        self.steps.imputed(self.source, &tile).unwrap_or(tile)
    }

    /// `row_number` turns a place in the tile into a row of the input, for messages.
    pub fn prepare(&self, tile: &Tile, row_number: impl Fn(usize) -> usize) -> Result<Prepared> {
        let quick = self.is_plain.then(|| match tile {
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
