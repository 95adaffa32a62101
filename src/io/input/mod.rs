//! One row source behind every input format.

mod binary;
mod columns;
mod files;
mod hdf;
mod npy;
mod settings;
mod text;
mod tile;

pub use files::open_labels;
pub use settings::{Decimal, InputSettings, Missing, Pick};
pub use tile::{Cells, Element, Tile, plain_integer};

use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::matrix::RowSlices;
use files::SideFile;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The most columns that an input may have.
pub const MAX_COLUMNS: usize = 1 << 18;
/// The most rows that a file may have.
pub const MAX_ROWS: usize = 1 << 40;
/// The most bytes in one row of a table, or one line of text.
pub const MAX_ROW_BYTES: usize = 1 << 24;

/// The numbers of one file. Reads may come in any order, and never in parallel.
pub trait Matrix {
    /// `rows` is never empty. A declared fill value is returned as [`Element::FILL`].
    fn read(&self, rows: Range<usize>) -> Result<Tile>;

    /// Some ascending rows from the span of one tile.
    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        let span = rows[0]..rows[rows.len() - 1] + 1;
        let places = || rows.iter().map(|row| row - span.start);
        Ok(match self.read(span.clone())? {
            whole if span.len() == rows.len() => whole,
            Tile::Single(values) => Tile::Single(values.pick(places())),
            Tile::Double(values) => Tile::Double(values.pick(places())),
        })
    }

    /// The line of a text file that holds `row`.
    fn line_of(&self, _row: usize) -> Option<usize> {
        None
    }
}

/// One value per row, beside the matrix: classes, ids or another tool's labels.
pub trait Column {
    fn read(&self, rows: Range<usize>) -> Result<Cells>;

    /// Whether every read gives [`Cells::Integers`].
    fn holds_integers(&self) -> bool {
        false
    }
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
    fn new(path: &Path, shape: Vec<usize>, roles: columns::Roles, matrix: Box<dyn Matrix>) -> Self {
        Self {
            path: path.into(),
            shape,
            columns: roles.features.len(),
            column_names: roles.feature_names,
            matrix,
            truth: None,
            ids: None,
            member_labels: Vec::new(),
            notes: roles.notes,
        }
    }

    /// Opens the side columns that `settings` names. `open` also learns which each will be.
    fn with_sides(
        mut self,
        settings: &InputSettings,
        open: impl Fn(Side, &str) -> Result<Box<dyn Column>>,
    ) -> Result<Self> {
        let named = |side, name: &Option<String>| {
            name.as_ref().filter(|name| !name.is_empty()).map(|name| open(side, name)).transpose()
        };
        self.truth = named(Side::Truth, &settings.truth)?;
        self.ids = named(Side::Ids, &settings.ids)?.or(self.ids);
        for (index, name) in settings.member_labels.iter().enumerate() {
            self.member_labels.push(open(Side::MemberLabels(index), name)?);
        }
        Ok(self)
    }

    fn check_matches(&self, first: &Self) -> Result<()> {
        const REMEDY: &str = "choose the same columns from every file with input.columns";
        let (name, first_name) = (self.path.display(), first.path.display());
        if self.columns != first.columns {
            let (own, other) = (self.columns, first.columns);
            refuse!("{name} has {own} feature columns, but {first_name} has {other}; {REMEDY}");
        }
        let mut pairs = self.column_names.iter().flatten().zip(first.column_names.iter().flatten());
        if let Some((own, other)) = pairs.find(|(own, other)| own != other) {
            refuse!("{name} has the column {own:?} where {first_name} has {other:?}; {REMEDY}");
        }
        if self.ids.is_some() != first.ids.is_some() {
            refuse!(
                "only one of {first_name} and {name} has row ids; name them in input.ids, or set \
                 input.ids = \"\" for none"
            );
        }
        Ok(())
    }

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
    /// Files that give only a side column.
    side_files: Vec<PathBuf>,
    pub missing: Missing,
}

impl Input {
    /// Collective.
    pub fn open(comm: &Comm, settings: &InputSettings) -> Result<Self> {
        if settings.path.iter().all(|path| path.as_os_str().is_empty()) {
            refuse!("the config names no data; add path = \"data.h5\" under [input]");
        }
        let paths = comm.on_root(|| files::expand(&settings.path))?;
        // Every file stays open, and the usual soft limit is only 1,024.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

        let mut elsewhere = Vec::new();
        let mut is_inside = |side, name: &str| -> Result<bool> {
            let file = SideFile::open(comm, &paths[0], name, matches!(side, Side::Ids))?;
            Ok(file.map(|file| elsewhere.push((side, file))).is_none())
        };
        let mut inside = InputSettings { member_labels: Vec::new(), ..settings.clone() };
        if !settings.truth.as_ref().map_or(Ok(true), |name| is_inside(Side::Truth, name))? {
            inside.truth = None;
        }
        if !settings.ids.as_ref().map_or(Ok(true), |name| is_inside(Side::Ids, name))? {
            inside.ids = Some(String::new());
        }
        for (index, name) in settings.member_labels.iter().enumerate() {
            if is_inside(Side::MemberLabels(index), name)? {
                inside.member_labels.push(name.clone());
            }
        }
        let parts = paths.iter().map(|path| files::open_part(comm, path, &inside));
        let mut input = Self::new(parts.collect::<Result<_>>()?, settings.missing)?;
        elsewhere.into_iter().try_for_each(|(side, file)| input.attach(side, file))?;
        Ok(input)
    }

    pub fn new(parts: Vec<Part>, missing: Missing) -> Result<Self> {
        let mut end = 0;
        let place = |part: Part| {
            let start = end;
            end += part.shape.iter().product::<usize>();
            (start..end, part)
        };
        let parts = parts.into_iter().map(place).collect();
        let input = Self { parts, side_files: Vec::new(), missing };
        let first = &input.parts[0].1;
        if input.rows() == 0 || input.columns() == 0 {
            let name = first.path.display();
            refuse!("{name} has no rows or no columns: there is nothing to cluster");
        }
        columns::check_width(&first.path, first.columns)?;
        input.parts.iter().try_for_each(|(_, part)| part.check_matches(first))?;
        Ok(input)
    }

    fn attach(&mut self, side: Side, file: SideFile) -> Result<()> {
        if file.rows != self.rows() {
            let (name, rows) = (file.path.display(), self.rows());
            refuse!("{name} has {} values, but the input has {rows} rows", file.rows);
        }
        for (rows, part) in &mut self.parts {
            let column = file.starting_at(rows.start);
            match side {
                Side::Truth => part.truth = Some(column),
                Side::Ids => part.ids = Some(column),
                Side::MemberLabels(index) => part.member_labels.insert(index, column),
            }
        }
        self.side_files.push(file.path);
        Ok(())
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
    pub fn files(&self) -> impl Iterator<Item = (&Path, Range<usize>)> {
        self.parts.iter().map(|(rows, part)| (part.path.as_path(), rows.clone()))
    }

    /// Every file that is read, and so must not be written.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        self.files().map(|(path, _)| path).chain(self.side_files.iter().map(PathBuf::as_path))
    }

    pub fn notes(&self) -> Vec<String> {
        let mut seen = rustc_hash::FxHashSet::default();
        let notes = self.parts.iter().flat_map(|(_, part)| &part.notes);
        notes.filter(|note| seen.insert(*note)).cloned().collect()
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

    /// Ascending `rows` that lie within one of [`Self::tiles`]. Text between them is not parsed.
    pub fn pick(&self, rows: &[usize]) -> Result<Tile> {
        let (part, first) = self.part_of(rows[0]..rows[0] + 1);
        part.matrix.pick(&rows.iter().map(|row| row - rows[0] + first.start).collect::<Vec<_>>())
    }

    pub fn has_integer_ids(&self) -> bool {
        self.parts.iter().all(|(_, part)| part.ids.as_ref().is_some_and(|ids| ids.holds_integers()))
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
        let line = part.matrix.line_of(rows.start).map(|line| format!(" (line {line})"));
        let (row, line) = (rows.start, line.unwrap_or_default());
        format!("{path}, row {row}{line}, column {column}{name}, counting from 0")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picked_rows_of_a_later_file_are_the_right_ones() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, (0..3000).map(|row| format!("{row}.5\n")).collect::<String>())
            .unwrap();
        let settings = InputSettings { path: vec![file.path().into(); 2], ..Default::default() };
        let picked = Input::open(&Comm::solo(), &settings).unwrap().pick(&[3007, 3008, 5999]);
        assert!(matches!(picked, Ok(Tile::Double(tile)) if tile.flat() == [7.5, 8.5, 2999.5]));
    }

    /// Times the reader alone, under `mpirun` too.
    #[test]
    #[ignore = "scripts/read_speed.py runs it"]
    fn timed_pass() {
        let path = std::env::var_os("READ_SPEED_FILE").expect("the script names a file");
        let settings = InputSettings { path: vec![path.into()], ..InputSettings::default() };
        let pass = |comm: &Comm| {
            comm.total(0);
            let start = std::time::Instant::now();
            let (input, mut values) = (Input::open(comm, &settings)?, 0);
            for rows in input.tiles(comm.share(input.rows())) {
                values += match std::hint::black_box(input.read(rows)?) {
                    Tile::Single(tile) => tile.len(),
                    Tile::Double(tile) => tile.len(),
                };
            }
            assert_eq!(comm.total(values), input.rows() * input.columns());
            comm.on_root(|| println!("seconds={}", start.elapsed().as_secs_f64()));
            Ok(())
        };
        assert_eq!(crate::comm::launch(pass, || ()), 0);
    }
}
