//! A matrix whose columns are fields of arrays: one 2-D array, records, or an array per column.

use super::field::{Field, Kind};
use super::number::{Class, Number, Target};
use crate::error::{Result, refuse};
use crate::io::input::columns::{Content, HEAD_ROWS, Heading, check_width};
use crate::io::input::part::{Column, Matrix, Part};
use crate::io::input::settings::InputSettings;
use crate::io::input::tile::{Cells, Element, Tile};
use crate::matrix::matrix;
use ndarray::Array2;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

/// One column of a table.
#[derive(Clone)]
pub enum Entry {
    Field(Field),
    /// Categories or text, which are never features.
    Labels(Rc<dyn Column>),
    /// Neither numbers nor text.
    Unreadable,
}

impl Entry {
    pub fn column(&self) -> Option<Box<dyn Column>> {
        match self {
            Self::Field(field) => Some(Box::new(field.clone())),
            Self::Labels(labels) => Some(Box::new(labels.clone())),
            Self::Unreadable => None,
        }
    }

    fn content(&self, rows: usize) -> Result<Content> {
        let Self::Field(field @ Field { kind: Kind::Number(number), .. }) = self else {
            return Ok(Content::Text);
        };
        if number.class == Class::Float {
            return Ok(Content::Numbers);
        }
        let head = field.numbers(*number, 0..rows.min(HEAD_ROWS))?;
        let content = Content::of_integers(&head);
        if !content.rises() {
            return Ok(content);
        }
        Ok(content.confirmed([head[0], field.numbers(*number, rows - 1..rows)?[0]], rows))
    }
}

impl Column for Rc<dyn Column> {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        (**self).read(rows)
    }

    fn holds_integers(&self) -> bool {
        (**self).holds_integers()
    }
}

pub struct Table {
    /// The shape of the rows.
    pub shape: Vec<usize>,
    pub entries: Vec<Entry>,
    pub names: Option<Vec<String>>,
    /// Whether some columns may be ids or classes, rather than all being measurements.
    pub mixed: bool,
}

impl Table {
    /// A whole array, with a column for each index of `axes`. By default that is the last axis,
    /// and an array with only one is a single column.
    pub fn of_matrix(path: &Path, whole: &Field, axes: Option<&[usize]>) -> Result<Self> {
        let (count, kind) = (whole.array.geometry.shape.len(), whole.kind);
        let last = [count - 1];
        let axes = axes.unwrap_or(&last[..usize::from(count > 1)]);
        let mut order: Vec<usize> = (0..count).filter(|axis| !axes.contains(axis)).collect();
        let row_axes = order.len();
        order.extend(axes);
        let array = match order.is_sorted() && axes.len() <= 1 {
            true => whole.array.clone(),
            false => Rc::new(whole.array.turned(&order, row_axes)),
        };
        let (shape, columns) = array.geometry.shape.split_at(row_axes);
        let width = columns.iter().product();
        check_width(path, width)?;
        let field = |at| Field { array: array.clone(), width, offset: at * kind.size(), kind };
        let entries = (0..width).map(field).map(Entry::Field).collect();
        Ok(Self { shape: shape.to_vec(), entries, names: None, mixed: false })
    }

    pub fn of_records(shape: Vec<usize>) -> Self {
        Self { shape, entries: Vec::new(), names: Some(Vec::new()), mixed: true }
    }

    pub fn push(&mut self, name: String, entry: Entry) {
        self.names.get_or_insert_default().push(name);
        self.entries.push(entry);
    }

    /// Adds a record's field of `count` values, the first of which is `field`.
    pub fn push_field(
        &mut self,
        path: &Path,
        name: &str,
        field: Field,
        count: usize,
    ) -> Result<()> {
        check_width(path, self.entries.len().saturating_add(count))?;
        for at in 0..count {
            let name = if count == 1 { name.into() } else { format!("{name}[{at}]") };
            let offset = field.offset + at * field.kind.size();
            self.push(name, Entry::Field(Field { offset, ..field.clone() }));
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn heading<'a>(&'a self, path: &'a Path) -> Heading<'a> {
        Heading { path, count: self.entries.len(), names: self.names.as_deref() }
    }

    pub fn column(&self, path: &Path, at: usize) -> Result<Box<dyn Column>> {
        let Some(column) = self.entries[at].column() else {
            let name = self.heading(path).describe(at);
            refuse!("column {name} of {} holds neither numbers nor text", path.display())
        };
        Ok(column)
    }

    /// `elsewhere` opens a side column that the table itself does not have.
    pub fn into_part(
        self,
        path: &Path,
        settings: &InputSettings,
        elsewhere: impl Fn(&str) -> Result<Box<dyn Column>>,
    ) -> Result<Part> {
        let heading = self.heading(path);
        let contents = self.entries.iter().map(|entry| entry.content(self.rows()));
        let contents = self.mixed.then(|| contents.collect::<Result<Vec<_>>>()).transpose()?;
        let mut roles = heading.assign(contents.as_deref(), settings)?;
        let mut dense = Dense { runs: Vec::new(), columns: 0 };
        for &column in &roles.features {
            let Entry::Field(field @ Field { kind: Kind::Number(number), .. }) =
                &self.entries[column]
            else {
                refuse!(
                    "column {} of {} does not hold plain numbers, so it cannot be a feature",
                    heading.describe(column),
                    path.display()
                )
            };
            dense.push(field, *number);
        }
        let slowest = dense.runs.iter().map(|run| &run.first.array).max_by_key(|a| a.rereads);
        roles.notes.extend(slowest.filter(|array| array.rereads > 2).map(|array| {
            format!(
                "the chunks of {} span so many rows that each is read {} times in a pass; chunks \
                 of fewer rows would be faster",
                array.name, array.rereads
            )
        }));
        for array in dense.runs.iter().map(|run| &run.first.array).filter(|array| array.has_gaps) {
            let name = &array.name;
            roles.notes.push(format!("parts of {name} were never written, and read as its fill value, which is 0 by default"));
        }
        let ids = roles.ids.and_then(|column| self.entries[column].column());
        let part = Part { ids, ..Part::new(path, self.shape.clone(), roles, Box::new(dense)) };
        part.with_sides(settings, |_, name| match heading.find(name)? {
            Some(column) => self.column(path, column),
            None => elsewhere(name),
        })
    }
}

/// Features that lie side by side, both in the file and in a tile.
struct Run {
    first: Field,
    number: Number,
    columns: Range<usize>,
}

struct Dense {
    runs: Vec<Run>,
    columns: usize,
}

impl Dense {
    fn push(&mut self, field: &Field, number: Number) {
        let continues = |run: &&mut Run| {
            Rc::ptr_eq(&run.first.array, &field.array)
                && run.number == number
                && run.first.offset + run.columns.len() * number.size == field.offset
        };
        let columns = self.columns..self.columns + 1;
        self.columns += 1;
        match self.runs.last_mut().filter(continues) {
            Some(run) => run.columns.end += 1,
            None => self.runs.push(Run { first: field.clone(), number, columns }),
        }
    }

    fn read_as<T: Target + Element>(&self, rows: Range<usize>) -> Result<Array2<T>> {
        let mut values = bytemuck::zeroed_vec::<T>(rows.len() * self.columns);
        if let [Run { first, number, .. }] = &self.runs[..]
            && first.row_bytes() == self.columns * number.size
        {
            if *number == T::NATIVE {
                let bytes = bytemuck::cast_slice_mut(&mut values);
                first.array.read_into(rows.start * first.width, bytes)?;
            } else {
                let mut rest = &mut values[..];
                first.visit(rows, |bytes| {
                    let out = rest.split_off_mut(..bytes.len() / number.size).expect("counted");
                    number.convert([(bytes, out)].into_iter());
                })?;
            }
            if !first.array.packing.is_plain() {
                first.array.packing.unpack(&mut values, T::FILL);
            }
        } else {
            for runs in self.runs.chunk_by(|a, b| Rc::ptr_eq(&a.first.array, &b.first.array)) {
                self.read_runs(runs, rows.clone(), &mut values)?;
            }
        }
        Ok(matrix(values, self.columns))
    }

    /// Fills the columns of `runs`, which share an array.
    fn read_runs<T: Target + Element>(
        &self,
        runs: &[Run],
        rows: Range<usize>,
        mut values: &mut [T],
    ) -> Result<()> {
        let (row_bytes, packing) = (runs[0].first.row_bytes(), &runs[0].first.array.packing);
        runs[0].first.visit(rows, |bytes| {
            let len = bytes.len() / row_bytes * self.columns;
            let out = values.split_off_mut(..len).expect("counted");
            for Run { first, number, columns } in runs {
                let stored = first.offset..first.offset + columns.len() * number.size;
                let rows = bytes.chunks_exact(row_bytes).zip(out.chunks_exact_mut(self.columns));
                number.convert(
                    rows.map(|(row, out)| (&row[stored.clone()], &mut out[columns.clone()])),
                );
                for row in out.chunks_exact_mut(self.columns).take_while(|_| !packing.is_plain()) {
                    packing.unpack(&mut row[columns.clone()], T::FILL);
                }
            }
        })
    }
}

impl Matrix for Dense {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let exact =
            |run: &Run| run.number.fits_single() && run.first.array.packing.scaling.is_none();
        match self.runs.iter().all(exact) {
            true => self.read_as(rows).map(Tile::Single),
            false => self.read_as(rows).map(Tile::Double),
        }
    }
}
