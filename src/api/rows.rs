//! The caller's rows, borrowed.

use crate::error::{Result, refuse};
use crate::io::input::{MAX_COLUMNS, Missing, Tile};
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix};
use ndarray::{ArrayBase, ArrayView2, Data, Ix2};
use std::any::TypeId;
use std::ops::Range;

/// Rows to fit on or to label. They are read where they lie, a few at a time.
///
/// A reference to an `ndarray` matrix of any layout converts into this, as does a view.
pub struct Rows<'a> {
    table: Box<dyn Table + 'a>,
    column_names: Option<Vec<String>>,
}

/// One way that rows can lie in memory.
trait Table: Send + Sync {
    /// Rows and columns.
    fn shape(&self) -> (usize, usize);

    fn read(&self, rows: Range<usize>) -> Tile;

    fn pick(&self, rows: &[usize]) -> Tile;
}

/// Joins `parts` into a tile of this shape.
fn tile_of<'a, T: Copy + Into<f64> + 'static>(
    parts: impl Iterator<Item = ArrayView2<'a, T>>,
    (rows, width): (usize, usize),
) -> Tile {
    fn copy<'a, T: Copy + 'a, U>(
        parts: impl Iterator<Item = ArrayView2<'a, T>>,
        len: usize,
        convert: impl Fn(&T) -> U,
    ) -> Vec<U> {
        let mut values = Vec::with_capacity(len);
        parts.for_each(|part| match part.as_slice() {
            Some(adjacent) => values.extend(adjacent.iter().map(&convert)),
            None => part.iter().for_each(|value| values.push(convert(value))),
        });
        values
    }
    match TypeId::of::<T>() == TypeId::of::<f32>() {
        true => {
            Tile::Single(matrix(copy(parts, rows * width, |&value| value.into() as f32), width))
        }
        false => Tile::Double(matrix(copy(parts, rows * width, |&value| value.into()), width)),
    }
}

impl<T: Copy + Into<f64> + Sync + 'static> Table for ArrayView2<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.dim()
    }

    fn pick(&self, rows: &[usize]) -> Tile {
        tile_of(rows.iter().map(|&row| self.part(row..row + 1)), (rows.len(), self.ncols()))
    }

    fn read(&self, rows: Range<usize>) -> Tile {
        let part = self.part(rows);
        tile_of([part].into_iter(), part.dim())
    }
}

impl<'a, T: Copy + Into<f64> + Sync + 'static> From<ArrayView2<'a, T>> for Rows<'a> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        Self { table: Box::new(view), column_names: None }
    }
}

impl<'a, S: Data<Elem: Copy + Into<f64> + Sync + 'static>> From<&'a ArrayBase<S, Ix2>>
    for Rows<'a>
{
    fn from(matrix: &'a ArrayBase<S, Ix2>) -> Self {
        matrix.view().into()
    }
}

impl Rows<'_> {
    /// Names the columns. A model keeps the names, and refuses rows with other ones.
    #[must_use]
    pub fn with_column_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { column_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    pub(super) fn source(&self, missing: Missing) -> Result<InMemory<'_>> {
        let (rows, columns) = self.table.shape();
        if rows == 0 || columns == 0 {
            refuse!("the matrix has no rows or no columns: there is nothing to cluster");
        }
        if columns > MAX_COLUMNS {
            refuse!(
                "the matrix has {columns} columns, and the limit is {MAX_COLUMNS}; is it transposed?"
            );
        }
        let column_names = self.column_names.as_deref();
        if let Some(names) = column_names.filter(|names| names.len() != columns) {
            refuse!(
                "the matrix has {columns} columns but {} column names; name each once",
                names.len()
            );
        }
        Ok(InMemory { table: &*self.table, column_names, missing })
    }
}

/// Checked rows, which all threads share.
pub struct InMemory<'a> {
    table: &'a dyn Table,
    column_names: Option<&'a [String]>,
    missing: Missing,
}

/// Values in a tile: few enough to stay in the CPU's cache.
const TILE_VALUES: usize = 1 << 16;

impl Source for InMemory<'_> {
    fn rows(&self) -> usize {
        self.table.shape().0
    }

    fn columns(&self) -> usize {
        self.table.shape().1
    }

    fn column_names(&self) -> Option<&[String]> {
        self.column_names
    }

    fn missing(&self) -> Missing {
        self.missing
    }

    fn tiles(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        let (len, end) = ((TILE_VALUES / self.columns()).max(8), rows.end);
        Box::new(rows.step_by(len).map(move |first| first..end.min(first + len)))
    }

    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        Ok(self.table.read(rows))
    }

    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        Ok(self.table.pick(rows))
    }

    fn place(&self, row: usize, column: usize) -> String {
        let name = self.column_names.map(|names| format!(" ({:?})", names[column]));
        format!(
            "the matrix, row {row}, column {column}{}, counting from 0",
            name.unwrap_or_default()
        )
    }
}
