//! The encodings that AnnData builds from groups: sparse matrices, categories and masks.

use super::dataset::{describe, entry};
use super::{attributes, find};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Field, Kind, Number, Target};
use crate::io::input::{Cells, Column, Matrix, Tile};
use crate::matrix::matrix;
use hdf5::{Dataset, Group, Location};
use ndarray::Array2;
use std::ops::{AddAssign, Range};
use std::rc::Rc;

pub fn encoding(object: &Location) -> String {
    attributes::text(object, "encoding-type").unwrap_or_default()
}

/// The name of a data frame's index column.
pub fn index_of(root: &Group, frame: &str) -> Option<String> {
    let index = attributes::text(&*root.group(frame).ok()?, "_index")?;
    Some(format!("{frame}/{index}"))
}

fn column(dataset: &Dataset) -> Result<Box<dyn Column>> {
    match entry(dataset)?.column() {
        Some(column) => Ok(column),
        None => refuse!("{} holds neither numbers nor text", describe(dataset)),
    }
}

/// Whether a group stands for one column.
pub fn is_column(group: &Group) -> bool {
    let encoding = encoding(group);
    encoding == "categorical" || encoding.starts_with("nullable-")
}

/// The column that a group stands for, and its length.
pub fn encoded_column(group: &Group) -> Result<(usize, Entry)> {
    let part = |name| find::dataset(group, name);
    let (values, labels): (_, Rc<dyn Column>) = match &*encoding(group) {
        "categorical" => {
            let (codes, names) = (part("codes")?, part("categories"));
            let names = match group.group("categories") {
                Ok(nullable) => find::dataset(&nullable, "values")?,
                Err(_) => names?,
            };
            if names.size() > codes.size().max(1 << 20) {
                refuse!("{} claims more categories than it has rows", describe(group));
            }
            let (count, names) = (names.size(), column(&names)?);
            let names = if count == 0 { Vec::new() } else { names.read(0..count)?.into_text() };
            (codes.clone(), Rc::new(Categories { codes: column(&codes)?, names }))
        }
        _ => {
            let (values, mask) = (part("values")?, part("mask")?);
            if values.shape() != mask.shape() {
                refuse!("{} is damaged: its mask does not fit its values", describe(group));
            }
            (values.clone(), Rc::new(Masked { values: column(&values)?, mask: column(&mask)? }))
        }
    };
    Ok((values.size(), Entry::Labels(labels)))
}

struct Categories {
    /// −1 stands for no category.
    codes: Box<dyn Column>,
    names: Vec<String>,
}

impl Column for Categories {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let name = |&code: &i64| self.names.get(code as usize).cloned().unwrap_or_default();
        Ok(Cells::Text(self.codes.read(rows)?.keys().iter().map(name).collect()))
    }
}

struct Masked {
    values: Box<dyn Column>,
    /// True where the value is missing.
    mask: Box<dyn Column>,
}

impl Column for Masked {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let (mut cells, mask) = (self.values.read(rows.clone())?, self.mask.read(rows)?);
        for (at, _) in mask.keys().iter().enumerate().filter(|(_, masked)| **masked != 0) {
            match &mut cells {
                Cells::Integers(values) => values[at] = Cells::NO_CLASS,
                Cells::Text(values) => values[at].clear(),
            }
        }
        Ok(cells)
    }
}

struct Vector(Field, Number);

impl Vector {
    fn open(group: &Group, name: &str) -> Result<Self> {
        match entry(&find::dataset(group, name)?)? {
            Entry::Field(field @ Field { kind: Kind::Number(number), .. }) => {
                Ok(Self(field, number))
            }
            _ => refuse!("{} is damaged: {name} does not hold numbers", describe(group)),
        }
    }

    fn len(&self) -> usize {
        self.0.array.items()
    }

    fn read<T: Target>(&self, range: Range<usize>) -> Result<Vec<T>> {
        self.0.numbers(self.1, range)
    }
}

/// Compressed sparse rows, made dense one tile at a time.
pub struct SparseRows {
    name: String,
    starts: Vector,
    indices: Vector,
    values: Vector,
    /// Each stored column's place in a tile, if it is a feature.
    places: Vec<Option<u32>>,
    columns: usize,
}

impl SparseRows {
    /// The numbers of rows and of columns.
    pub fn shape(group: &Group) -> Result<[usize; 2]> {
        match attributes::numbers(group, "shape")?[..] {
            [rows, columns] => Ok([rows as usize, columns as usize]),
            _ => refuse!("{} is damaged: it has no shape", describe(group)),
        }
    }

    pub fn open(group: &Group, features: &[usize]) -> Result<Self> {
        let [rows, stored_columns] = Self::shape(group)?;
        let mut places = vec![None; stored_columns];
        features.iter().zip(0..).for_each(|(&column, place)| places[column] = Some(place));
        let sparse = Self {
            name: describe(group),
            starts: Vector::open(group, "indptr")?,
            indices: Vector::open(group, "indices")?,
            values: Vector::open(group, "data")?,
            places,
            columns: features.len(),
        };
        if sparse.starts.len().checked_sub(1) != Some(rows)
            || sparse.indices.len() != sparse.values.len()
        {
            refuse!("{} is damaged: its shape, indptr, indices and data do not fit", sparse.name);
        }
        Ok(sparse)
    }

    fn read_as<T: Target + AddAssign>(&self, rows: Range<usize>) -> Result<Array2<T>> {
        const ENTRIES_PER_READ: usize = 1 << 18;
        let starts = self.starts.read::<i64>(rows.start..rows.end + 1)?;
        let (first, end) = (starts[0], starts[rows.len()]);
        if !starts.is_sorted() || first < 0 || end as usize > self.values.len() {
            refuse!("{} is damaged: indptr is out of order near row {}", self.name, rows.start);
        }
        let (mut tile, mut row) = (bytemuck::zeroed_vec::<T>(rows.len() * self.columns), 0);
        for first in (first as usize..end as usize).step_by(ENTRIES_PER_READ) {
            let entries = first..(end as usize).min(first + ENTRIES_PER_READ);
            let indices = self.indices.read::<i64>(entries.clone())?;
            let values = self.values.read::<T>(entries.clone())?;
            for ((at, column), value) in entries.zip(indices).zip(values) {
                while starts[row + 1] as usize <= at {
                    row += 1;
                }
                match self.places.get(column as usize) {
                    // Entries that repeat a column add up, as in SciPy.
                    Some(&Some(place)) => tile[row * self.columns + place as usize] += value,
                    Some(None) => {}
                    None => refuse!(
                        "{} is damaged: row {} has an entry in column {column}",
                        self.name,
                        rows.start + row
                    ),
                }
            }
        }
        Ok(matrix(tile, self.columns))
    }
}

impl Matrix for SparseRows {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        match self.values.1.fits_single() {
            true => self.read_as(rows).map(Tile::Single),
            false => self.read_as(rows).map(Tile::Double),
        }
    }
}
