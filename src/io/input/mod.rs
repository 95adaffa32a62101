//! One row source behind every input format.

mod hdf5_file;
mod tile;

pub use tile::{Cells, Element, Tile};

use crate::comm::Comm;
use crate::error::{Result, refuse};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::PathBuf;

/// The most columns that an input may have.
pub const MAX_COLUMNS: usize = 1 << 18;

/// The config's `[input]` table.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InputSettings {
    pub path: PathBuf,
    pub dataset: Option<String>,
    /// True classes, used only to score the result.
    pub truth: Option<String>,
    /// Labels from other tools, to join the ensemble.
    pub member_labels: Vec<String>,
    pub missing: Missing,
}

/// What to do with a row that holds NaN or infinity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    #[default]
    Error,
    Skip,
}

/// The numbers of one file. Reads may come in any order, and never in parallel.
pub trait Matrix {
    /// `rows` is never empty. A declared fill value is returned as [`Element::FILL`].
    fn read(&self, rows: Range<usize>) -> Result<Tile>;
}

/// One value per row, beside the matrix: classes, ids or another tool's labels.
pub trait Column {
    fn read(&self, rows: Range<usize>) -> Result<Cells>;
}

/// One opened file.
pub struct Part {
    pub path: PathBuf,
    /// The shape without the feature axis; its product is the number of rows.
    pub shape: Vec<usize>,
    pub columns: usize,
    pub column_names: Option<Vec<String>>,
    pub matrix: Box<dyn Matrix>,
    pub truth: Option<Box<dyn Column>>,
    pub ids: Option<Box<dyn Column>>,
    pub member_labels: Vec<Box<dyn Column>>,
    /// What the user should know about how the file was read.
    pub notes: Vec<String>,
}

/// Which column to read beside the matrix.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    Truth,
    Ids,
    MemberLabels(usize),
}

impl Part {
    fn side(&self, side: Side) -> Option<&dyn Column> {
        match side {
            Side::Truth => self.truth.as_deref(),
            Side::Ids => self.ids.as_deref(),
            Side::MemberLabels(index) => self.member_labels.get(index).map(|column| &**column),
        }
    }
}

/// One or more files, read as one matrix.
pub struct Input {
    parts: Vec<(Range<usize>, Part)>,
    pub missing: Missing,
}

impl Input {
    /// Collective.
    pub fn open(comm: &Comm, settings: &InputSettings) -> Result<Self> {
        if settings.path.as_os_str().is_empty() {
            refuse!("the config names no data; add path = \"data.h5\" under [input]");
        }
        let part = comm.agree(hdf5_file::open(&settings.path, settings))?;
        Self::new(vec![part], settings.missing)
    }

    pub fn new(parts: Vec<Part>, missing: Missing) -> Result<Self> {
        let mut end = 0;
        let place = |part: Part| {
            let start = end;
            end += part.shape.iter().product::<usize>();
            (start..end, part)
        };
        let input = Self { parts: parts.into_iter().map(place).collect(), missing };
        let name = input.parts[0].1.path.display();
        if input.rows() == 0 || input.columns() == 0 {
            refuse!("{name} has no rows or no columns: there is nothing to cluster");
        }
        if input.columns() > MAX_COLUMNS {
            refuse!("{name} has {} columns, and the limit is {MAX_COLUMNS}", input.columns());
        }
        Ok(input)
    }

    pub fn rows(&self) -> usize {
        self.parts.last().map_or(0, |(rows, _)| rows.end)
    }

    pub fn columns(&self) -> usize {
        self.parts[0].1.columns
    }

    pub fn column_names(&self) -> Option<&[String]> {
        self.parts[0].1.column_names.as_deref()
    }

    /// The shape that labels are written in.
    pub fn shape(&self) -> Vec<usize> {
        match &self.parts[..] {
            [(_, only)] => only.shape.clone(),
            _ => vec![self.rows()],
        }
    }

    /// Each file with its rows.
    pub fn files(&self) -> impl Iterator<Item = (&std::path::Path, Range<usize>)> {
        self.parts.iter().map(|(rows, part)| (part.path.as_path(), rows.clone()))
    }

    pub fn notes(&self) -> Vec<String> {
        self.parts.iter().flat_map(|(_, part)| part.notes.clone()).collect()
    }

    /// Cuts `rows` into ranges that are each within one file and fit in the CPU's cache.
    pub fn tiles(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let len = self.tile_rows();
        self.parts.iter().flat_map(move |(own, _)| {
            let (start, end) = (own.start.max(rows.start), own.end.min(rows.end));
            (start..end).step_by(len).map(move |first| first..end.min(first + len))
        })
    }

    /// The most rows in one tile.
    pub fn tile_rows(&self) -> usize {
        ((1 << 16) / self.columns()).clamp(8, 1 << 15)
    }

    fn part_of(&self, rows: Range<usize>) -> (&Part, Range<usize>) {
        let (own, part) = &self.parts[self.parts.partition_point(|(own, _)| own.end <= rows.start)];
        (part, rows.start - own.start..rows.end - own.start)
    }

    /// `rows` must lie within one file.
    pub fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let (part, rows) = self.part_of(rows);
        part.matrix.read(rows)
    }

    pub fn member_label_columns(&self) -> usize {
        self.parts[0].1.member_labels.len()
    }

    pub fn has(&self, side: Side) -> bool {
        self.parts.iter().all(|(_, part)| part.side(side).is_some())
    }

    /// `rows` must lie within one file, and the input must have this `side`.
    pub fn read_side(&self, side: Side, rows: Range<usize>) -> Result<Cells> {
        let (part, rows) = self.part_of(rows);
        part.side(side).expect("the caller checked").read(rows)
    }

    /// Names a value's place for a message.
    pub fn place(&self, row: usize, column: usize) -> String {
        let (part, rows) = self.part_of(row..row + 1);
        let name = part.column_names.as_ref().map(|names| format!(" ({:?})", names[column]));
        let (path, name) = (part.path.display(), name.unwrap_or_default());
        format!("{path}, row {}, column {column}{name}, counting from 0", rows.start)
    }
}

/// Collective. One labelling, for `score`: `name` picks the dataset or column.
pub fn open_labels(
    comm: &Comm,
    path: &std::path::Path,
    name: Option<&str>,
) -> Result<(usize, Box<dyn Column>)> {
    comm.agree(hdf5_file::open_labels(path, name))
}
