//! Files that hold the same grid at different times, as one matrix with all their time steps.

use super::columns::check_width;
use super::part::{Matrix, Part};
use super::tile::Tile;
use crate::error::Result;
use crate::matrix::RowSlices;
use ndarray::{Array2, s};
use std::cell::RefCell;
use std::ops::Range;

/// The values that are read at once. Each file's chunks may span its whole grid, so fewer would
/// decompress them more often.
const BAND_VALUES: usize = 1 << 24;

/// Whether two parts have their rows at the same places, as far as the coordinates' ends show.
fn share_grid(first: &Part, other: &Part) -> bool {
    let (Some(a), Some(b)) = (&first.grid, &other.grid) else { return false };
    let same_ends = |at: usize| {
        let last =
            a.coordinates[at].axes.iter().map(|&axis| first.shape[axis]).product::<usize>() - 1;
        a.coordinates[at].axes == b.coordinates[at].axes
            && [0, last].iter().all(|&end| {
                (a.coordinates[at].read)(end..end + 1) == (b.coordinates[at].read)(end..end + 1)
            })
    };
    a.features_are_times
        && b.features_are_times
        && (&a.dimensions, &first.shape, a.coordinates.len())
            == (&b.dimensions, &other.shape, b.coordinates.len())
        && !a.coordinates.is_empty()
        && (0..a.coordinates.len()).all(same_ends)
}

/// Whether `parts` are periods of one series. The rows of any others are stacked.
pub fn are_periods(parts: &[Part]) -> bool {
    parts.len() > 1 && parts[1..].iter().all(|other| share_grid(&parts[0], other))
}

/// The first part, with the features of all.
pub fn join(mut parts: Vec<Part>) -> Result<Part> {
    let (count, columns) = (parts.len(), parts.iter().map(|part| part.columns).sum());
    let mut first = parts.remove(0);
    check_width(&first.path, columns)?;
    let (rows, mut periods) = (first.rows(), vec![first.matrix]);
    for part in parts {
        periods.push(part.matrix);
        first.notes.extend(part.notes);
    }
    first.notes.push(format!(
        "the {count} files hold one grid, so their time steps were joined into {columns} features"
    ));
    let matrix = Box::new(Joined { periods, rows, columns, band: RefCell::default() });
    Ok(Part { matrix, columns, column_names: None, ..first })
}

struct Joined {
    periods: Vec<Box<dyn Matrix>>,
    rows: usize,
    columns: usize,
    /// The rows that were read last, and their values.
    band: RefCell<(Range<usize>, Array2<f64>)>,
}

impl Matrix for Joined {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let mut band = self.band.borrow_mut();
        if rows.start < band.0.start || rows.end > band.0.end {
            *band = Default::default();
            let held =
                rows.start..self.rows.min(rows.start + BAND_VALUES / self.columns).max(rows.end);
            let (mut values, mut column) = (Array2::zeros((held.len(), self.columns)), 0);
            for period in &self.periods {
                let own = period.read(held.clone())?.into_double();
                values.slice_mut(s![.., column..column + own.ncols()]).assign(&own);
                column += own.ncols();
            }
            *band = (held, values);
        }
        Ok(Tile::Double(band.1.part(rows.start - band.0.start..rows.end - band.0.start).to_owned()))
    }

    fn inflated_bytes(&self) -> usize {
        self.periods.iter().map(|period| period.inflated_bytes()).fold(0, usize::saturating_add)
    }
}
