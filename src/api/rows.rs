//! The caller's rows, borrowed.

use super::tables::{Compressed, Dense, Table};
use crate::error::{Result, refuse};
use crate::io::input::{Cells, MAX_COLUMNS, Missing, Origin, Pairs, Side, Tile};
use crate::io::source::Source;
use ndarray::{ArrayBase, ArrayView2, Data, Ix2};
use std::ops::Range;

/// Rows to fit on or to label. They are read where they lie, a few at a time.
///
/// A reference to an `ndarray` matrix of any layout converts into this, as does a view.
pub struct Rows<'a> {
    table: Box<dyn Table + 'a>,
    column_names: Option<Vec<String>>,
    origin: Origin,
    known: Option<Known<'a>>,
    pairs: Pairs,
}

/// Each row's class, or −1.
struct Known<'a> {
    classes: &'a [i64],
    /// What the classes from 0 on are called; none if they are plain numbers.
    names: Vec<String>,
}

impl<'a, T: Copy + Into<f64> + Sync + 'static> From<ArrayView2<'a, T>> for Rows<'a> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        Self::converted(view, |value| value)
    }
}

impl<'a, S: Data<Elem: Copy + Into<f64> + Sync + 'static>> From<&'a ArrayBase<S, Ix2>>
    for Rows<'a>
{
    fn from(matrix: &'a ArrayBase<S, Ix2>) -> Self {
        matrix.view().into()
    }
}

impl<'a> Rows<'a> {
    fn of(table: impl Table + 'a) -> Self {
        Self {
            table: Box::new(table),
            column_names: None,
            origin: Origin::Unknown,
            known: None,
            pairs: Pairs::default(),
        }
    }

    /// A matrix of any type, such as `i64`. Each value goes through `convert` when it is read.
    pub fn converted<T: Copy + Sync, U: Into<f64> + 'static>(
        view: ArrayView2<'a, T>,
        convert: impl Fn(T) -> U + Send + Sync + 'a,
    ) -> Self {
        Self::of(Dense { view, convert })
    }

    /// Compressed sparse rows, as in SciPy: row i has `values[starts[i]..starts[i + 1]]`, in the
    /// columns that `indices` gives. They may be in any order, and values in one place add up.
    /// Each goes through `convert` when it is read.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) if the three lists do not fit together.
    pub fn sparse<I: Copy + Sync + TryInto<usize>, T: Copy + Sync, U: Into<f64> + 'static>(
        columns: usize,
        (starts, indices, values): (&'a [I], &'a [I], &'a [T]),
        convert: impl Fn(T) -> U + Send + Sync + 'a,
    ) -> Result<Self> {
        Compressed { columns, starts, indices, values, convert }.checked().map(Self::of)
    }

    /// Names the columns. A model keeps the names, and refuses rows with other ones.
    #[must_use]
    pub fn with_column_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { column_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Says that the rows are cells and the columns genes. They are then prepared as the `X` of an
    /// AnnData file is: raw counts are recognised, and no column is standardized unasked.
    #[must_use]
    pub fn of_gene_expression(self) -> Self {
        Self { origin: Origin::Expression, ..self }
    }

    /// Gives each row's known class, or −1, for a fit to follow. `names` is empty, or says what
    /// the classes from 0 on are called. The program's `input.known`.
    #[must_use]
    pub fn with_known(self, classes: &'a [i64], names: Vec<String>) -> Self {
        Self { known: Some(Known { classes, names }), ..self }
    }

    /// Gives pairs of row numbers that a fit should put together, and pairs that it should part.
    #[must_use]
    pub fn with_pairs(self, must_link: Vec<[usize; 2]>, cannot_link: Vec<[usize; 2]>) -> Self {
        Self { pairs: Pairs { must_link, cannot_link }, ..self }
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
        if let Some(Known { classes, names }) = &self.known {
            if classes.len() != rows {
                refuse!(
                    "the matrix has {rows} rows but {} known classes; give one for each, with -1 where it is unknown",
                    classes.len()
                );
            }
            let is_named = |class: &i64| (Cells::NO_CLASS..names.len() as i64).contains(class);
            if !names.is_empty() && !classes.iter().all(is_named) {
                refuse!("a known class has no name among the {} given; name each", names.len());
            }
        }
        Ok(InMemory { given: self, missing })
    }
}

/// Checked rows, which all threads share.
pub struct InMemory<'a> {
    given: &'a Rows<'a>,
    missing: Missing,
}

/// Values in a tile: few enough to stay in the CPU's cache.
const TILE_VALUES: usize = 1 << 16;

impl Source for InMemory<'_> {
    fn rows(&self) -> usize {
        self.given.table.shape().0
    }

    fn columns(&self) -> usize {
        self.given.table.shape().1
    }

    fn row_values(&self) -> usize {
        Tile::row_values(self.given.table.entries_per_row(), self.columns())
    }

    fn jumps_freely(&self) -> bool {
        true
    }

    fn column_names(&self) -> Option<&[String]> {
        self.given.column_names.as_deref()
    }

    fn missing(&self) -> Missing {
        self.missing
    }

    fn origin(&self) -> &Origin {
        &self.given.origin
    }

    fn tiles(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        let (len, end) = ((TILE_VALUES / self.columns()).max(8), rows.end);
        Box::new(rows.step_by(len).map(move |first| first..end.min(first + len)))
    }

    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        Ok(self.given.table.read(&mut std::iter::once(rows.clone()), rows.len()))
    }

    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        Ok(self.given.table.read(&mut rows.iter().map(|&row| row..row + 1), rows.len()))
    }

    fn has_known(&self) -> bool {
        self.given.known.is_some()
    }

    fn pairs(&self) -> &Pairs {
        &self.given.pairs
    }

    fn read_side(&self, _: Side, rows: Range<usize>) -> Result<Cells> {
        let Known { classes, names } = self.given.known.as_ref().expect("the only side column");
        let name = |&class: &i64| usize::try_from(class).map_or("", |at| &names[at]).into();
        Ok(match names.is_empty() {
            true => Cells::Integers(classes[rows].into()),
            false => Cells::Text(classes[rows].iter().map(name).collect()),
        })
    }

    fn place(&self, row: usize, column: usize) -> String {
        let name = self.column_names().map(|names| format!(" ({:?})", names[column]));
        format!(
            "the matrix, row {row}, column {column}{}, counting from 0",
            name.unwrap_or_default()
        )
    }
}
