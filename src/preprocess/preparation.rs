//! The fitted steps that turn a source's values into prepared rows.

use super::projection::Projection;
use super::sparse::SparseSteps;
use super::steps::RowSteps;
use crate::error::Result;
use crate::io::input::{Element, Missing, Tile};
use crate::io::source::Source;
use crate::linalg::{Padded, Sparse, entries_of, vectorized};
use crate::matrix::{RowSlices, matrix};
use ndarray::Array2;
use std::sync::Arc;

/// Prepared values are clamped here, so that squared distances stay finite in f32.
const LARGEST: f64 = 1e15;

/// The fitted steps: the row steps, `(x − centre) · scale` in f64, then the projection.
#[derive(Debug, Clone)]
pub struct Preparation {
    pub steps: RowSteps,
    pub centre: Vec<f64>,
    pub scale: Vec<f64>,
    /// columns × components
    pub projection: Option<Arc<Padded>>,
    /// Whether projected rows are scaled to length 1.
    pub keeps_directions: bool,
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
        let axes_fit = |axes: &Arc<Padded>| {
            axes.columns() > 0
                && axes.view().nrows() == width
                && axes.flat().iter().all(|value| value.is_finite())
        };
        self.steps.fit_rows_of(self.columns())
            && [self.steps.width(self.columns()), self.scale.len()] == [width; 2]
            && self.scale.iter().chain(&self.centre).all(|value| value.is_finite())
            && self.projection.as_ref().is_none_or(axes_fit)
    }

    /// The width of prepared rows.
    pub fn width(&self) -> usize {
        self.projection.as_ref().map_or(self.centre.len(), |axes| axes.columns())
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
            sparse: SparseSteps::new(&steps, &self.centre),
            source,
            steps,
            centre: self.centre.repeat(repeats),
            scale: self.scale.repeat(repeats),
            projection: self.projection(),
        }
    }

    pub fn projection(&self) -> Option<Projection<'_>> {
        Some(Projection {
            axes: self.projection.as_deref()?,
            keeps_directions: self.keeps_directions,
        })
    }
}

/// A [`Preparation`], laid out for speed.
pub struct Preparer<'a> {
    source: &'a dyn Source,
    steps: RowSteps,
    is_plain: bool,
    sparse: SparseSteps,
    centre: Vec<f64>,
    scale: Vec<f64>,
    projection: Option<Projection<'a>>,
}

/// A tile's usable rows.
pub struct Prepared {
    pub rows: Array2<f32>,
    /// The squared length that the projection took from each row; nothing without a projection.
    pub dropped: Vec<f32>,
    /// The rows' places in the tile; `None` if all were usable.
    pub usable: Option<Vec<usize>>,
}

#[inline(always)]
fn rescaled(value: f64, centre: f64, scale: f64) -> f32 {
    // Adding zero turns −0 into 0, so that equal rows have equal bits.
    ((value - centre) * scale).clamp(-LARGEST, LARGEST) as f32 + 0.0
}

impl Prepared {
    /// The usable rows' places in the tile.
    pub fn places(&self) -> Vec<usize> {
        self.usable.clone().unwrap_or_else(|| (0..self.rows.nrows()).collect())
    }
}

impl Preparer<'_> {
    /// `tile` as it is labelled: with its missing values imputed, if the model imputes.
    pub fn completed(&self, tile: Tile) -> Tile {
        self.steps.imputed(self.source, &tile).unwrap_or(tile)
    }

    /// Prepares the source's tile of `rows`, without the rows that the source leaves out.
    pub fn prepare_inside(&self, tile: &Tile, rows: std::ops::Range<usize>) -> Result<Prepared> {
        let Some(inside) = self.source.inside(rows.clone())? else {
            return self.prepare(tile, |at| rows.start + at);
        };
        let picked = tile.pick(inside.iter().copied());
        let prepared = self.prepare(&picked, |at| rows.start + inside[at])?;
        let usable = Some(prepared.places().into_iter().map(|at| inside[at]).collect());
        Ok(Prepared { usable, ..prepared })
    }

    /// `row_number` turns a place in the tile into a row of the input, for messages.
    pub fn prepare(&self, tile: &Tile, row_number: impl Fn(usize) -> usize) -> Result<Prepared> {
        let Some(projection) = self.projection else { return self.unprojected(tile, row_number) };
        let ((rows, dropped), usable) = match self.rescale_sparse(tile) {
            Some(entries) => (projection.of_sparse(&entries), None),
            None => {
                let dense = self.unprojected(tile, row_number)?;
                (projection.of_dense(&dense.rows), dense.usable)
            }
        };
        Ok(Prepared { rows, dropped, usable })
    }

    /// The usable rows before any projection, without their zeros, and their places in the tile.
    pub fn entries(
        &self,
        tile: &Tile,
        row_number: impl Fn(usize) -> usize,
    ) -> Result<(Sparse<f32>, Vec<usize>)> {
        match self.rescale_sparse(tile) {
            Some(entries) => Ok((entries, (0..tile.rows()).collect())),
            None => self
                .unprojected(tile, row_number)
                .map(|dense| (entries_of(&dense.rows), dense.places())),
        }
    }

    fn unprojected(&self, tile: &Tile, row_number: impl Fn(usize) -> usize) -> Result<Prepared> {
        let quick = self.is_plain.then(|| match tile {
            Tile::Single(values) => self.rescale(values),
            Tile::Double(values) => self.rescale(values),
            Tile::Sparse(values) => self.rescale(&values.to_dense()),
        });
        let (rows, usable) = match quick {
            Some((rows, true)) => (rows, None),
            _ => {
                let (values, usable) = self.steps.apply(self.source, tile, row_number)?;
                (self.rescale(&values).0, Some(usable))
            }
        };
        Ok(Prepared { rows, dropped: Vec::new(), usable })
    }

    fn rescale_sparse(&self, tile: &Tile) -> Option<Sparse<f32>> {
        let Tile::Sparse(rows) = tile else { return None };
        let rescale =
            |column: usize, value| rescaled(value, self.centre[column], self.scale[column]);
        self.sparse.apply(&self.steps, rows, rescale)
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
                        *out = rescaled(value, *centre, *scale);
                    }
                }
                finite
            },
        );
        (matrix(rows, values.ncols()), finite)
    }
}
