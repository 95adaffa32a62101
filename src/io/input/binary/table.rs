//! A matrix whose columns are fields of arrays: one 2-D array, records, or an array per column.

use super::dense::Dense;
use super::field::{Field, Kind};
use super::number::Class;
use crate::error::{Result, refuse};
use crate::io::input::columns::{Content, HEAD_ROWS, Heading, are_distinct, check_width};
use crate::io::input::part::{Column, Part};
use crate::io::input::settings::InputSettings;
use crate::io::input::tile::Cells;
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
        let content = Content::of_integers(&head).among(rows);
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

    /// The column that `score` reads, and its length.
    pub fn labels(&self, path: &Path, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
        Ok((self.rows(), self.column(path, self.heading(path).labels(name)?)?))
    }

    /// `elsewhere` opens a side column that the table itself does not have.
    pub fn into_part(
        self,
        path: &Path,
        settings: &InputSettings,
        elsewhere: impl Fn(&str) -> Result<Box<dyn Column>>,
    ) -> Result<Part> {
        let heading = self.heading(path);
        // An empty part of a folder has nothing to tell its columns by.
        if self.rows() == 0 {
            return Ok(Part::empty(path));
        }
        let contents = self.entries.iter().map(|entry| entry.content(self.rows()));
        let contents = self.mixed.then(|| contents.collect::<Result<Vec<_>>>()).transpose()?;
        let is_distinct = |at: usize| {
            let head =
                self.entries[at].column().map(|cells| cells.read(0..self.rows().min(HEAD_ROWS)));
            head.is_some_and(|head| head.is_ok_and(|cells| are_distinct(cells.keys().iter())))
        };
        let mut roles = heading.assign(contents.as_deref(), &is_distinct, settings)?;
        let category = |&place: &usize| Ok((place, self.column(path, roles.features[place])?));
        let categories = roles.categories.iter().map(category).collect::<Result<_>>()?;
        let mut dense = Dense { runs: Vec::new(), columns: 0 };
        for (place, &column) in roles.features.iter().enumerate() {
            if roles.categories.contains(&place) {
                dense.columns += 1;
                continue;
            }
            let Entry::Field(field @ Field { kind: Kind::Number(number), .. }) =
                &self.entries[column]
            else {
                refuse!(
                    "column {} of {} does not hold plain numbers, so it is a feature only if input.columns names it alone, as categories",
                    heading.describe(column),
                    path.display()
                )
            };
            dense.push(field, *number);
        }
        let arrays = dense.runs.iter().map(|run| &run.first.array);
        let slowest = arrays.map(|array| (array.rereads(), &array.name)).max();
        roles.notes.extend(slowest.filter(|slowest| slowest.0 > 1).map(|(rereads, name)| {
            format!(
                "the chunks of {name} span so many rows that each is read {rereads} times in a pass; \
                 chunks of fewer rows would be faster, or room for a copy in TMPDIR"
            )
        }));
        for array in dense.runs.iter().map(|run| &run.first.array).filter(|array| array.has_gaps) {
            let name = &array.name;
            roles.notes.push(format!("parts of {name} were never written, and read as its fill value, which is 0 by default"));
        }
        let ids = roles.ids.and_then(|column| self.entries[column].column());
        let part =
            Part { ids, categories, ..Part::new(path, self.shape.clone(), roles, Box::new(dense)) };
        part.with_sides(settings, |_, name| match heading.find(name)? {
            Some(column) => self.column(path, column),
            None => elsewhere(name),
        })
    }
}
