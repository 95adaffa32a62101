//! The files of an input, stacked into one matrix.

use super::grid::Grid;
use super::pairs::{self, Pairs};
use super::part::{Origin, Part, Side};
use super::scratch::Scratch;
use super::settings::{InputSettings, Missing};
use super::side::SideFile;
use super::tile::{Cells, Tile};
use super::{binary, categories, columns, files, ids, paths, periods};
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::counted;
use crate::io::output::ours;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// One or more files, read as one matrix.
pub struct Input {
    parts: Vec<(Range<usize>, Part)>,
    /// Files that add no rows: empty parts, later periods, and those of side columns.
    side_files: Vec<PathBuf>,
    pub missing: Missing,
    pub pairs: Pairs,
    /// The earlier cluster that the rows are limited to.
    pub within: Option<i64>,
}

impl Input {
    /// Collective.
    pub fn open(comm: &Comm, settings: &InputSettings) -> Result<Self> {
        if settings.path.iter().all(|path| path.as_os_str().is_empty()) {
            refuse!("the config names no data; add path = \"data.h5\" under [input]");
        }
        let paths = comm.on_root(|| paths::expand(&settings.path, &ours::is_output))?;
        let scratch = &Scratch::default();
        binary::share_through(comm);
        let mut elsewhere = Vec::new();
        let mut is_inside = |side, name: &str| -> Result<bool> {
            let file = SideFile::open(comm, scratch, &paths[0], name, matches!(side, Side::Ids))?;
            Ok(file.map(|file| elsewhere.push((side, file))).is_none())
        };
        let mut inside = InputSettings { member_labels: Vec::new(), ..settings.clone() };
        if !settings.truth.as_ref().map_or(Ok(true), |name| is_inside(Side::Truth, name))? {
            inside.truth = None;
        }
        if !settings.known.as_ref().map_or(Ok(true), |name| is_inside(Side::Known, name))? {
            inside.known = None;
        }
        if !settings.ids.as_ref().map_or(Ok(true), |name| is_inside(Side::Ids, name))? {
            inside.ids = Some(String::new());
        }
        for (index, name) in settings.member_labels.iter().enumerate() {
            if is_inside(Side::MemberLabels(index), name)? {
                inside.member_labels.push(name.clone());
            }
        }
        let parts = paths.iter().map(|path| files::open_part(comm, scratch, path, &inside));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        let empty = parts.extract_if(.., |part| part.rows() == 0).map(|part| part.path);
        let mut others: Vec<PathBuf> = empty.collect();
        if periods::are_periods(&parts) {
            others.extend(parts[1..].iter().map(|part| part.path.clone()));
            parts = vec![periods::join(parts)?];
        }
        ids::confirm(comm, &mut parts)?;
        let Some(first) = parts.first() else {
            refuse!("{} has no rows of data: there is nothing to cluster", paths[0].display())
        };
        parts.iter().try_for_each(|part| part.check_matches(first))?;
        // Ids that were not asked for are of use only if every file has them.
        if let Some(without) = parts.iter().position(|part| part.ids.is_none())
            && parts.iter().any(|part| part.ids.is_some())
        {
            let note = format!(
                "{} has no distinct row ids, so those of the other files were not kept",
                parts[without].path.display()
            );
            parts[without].notes.push(note);
            parts.iter_mut().for_each(|part| part.ids = None);
        }
        for part in parts.iter_mut().filter(|part| part.ids.is_some()) {
            let note = |column| format!("column {column} gives the row ids, and is not a feature");
            part.notes.splice(..0, part.guessed_ids.as_ref().map(note));
        }
        let parts = categories::encode(comm, parts, settings.fitted_columns.as_deref())?;
        let mut input = Self { side_files: others, ..Self::new(parts, settings.missing)? };
        binary::expect_inflated(input.inflated_bytes());
        elsewhere.into_iter().try_for_each(|(side, file)| input.attach(side, file))?;
        settings.within.iter().try_for_each(|within| input.limit_to(comm, scratch, within))?;
        input.pairs = Pairs {
            must_link: input.read_pairs(comm, settings.must_link.as_deref())?,
            cannot_link: input.read_pairs(comm, settings.cannot_link.as_deref())?,
        };
        Ok(input)
    }

    /// Collective. `within` is written `RESULT:CLUSTER`.
    fn limit_to(&mut self, comm: &Comm, scratch: &Scratch, within: &str) -> Result<()> {
        let parts = within.rsplit_once(':');
        let Some((result, Ok(cluster))) = parts.map(|(file, at)| (file, at.trim().parse::<u32>()))
        else {
            refuse!(
                "input.within is {within:?}; name a result and a cluster, as in \"result.h5:3\""
            )
        };
        let Some(file) = SideFile::open(comm, scratch, Path::new(""), result, false)? else {
            refuse!("input.within names {result}, which is no file; give an earlier result")
        };
        self.within = Some(cluster.into());
        self.attach(Side::Within, file)
    }

    /// Collective.
    fn read_pairs(&mut self, comm: &Comm, path: Option<&Path>) -> Result<Vec<[usize; 2]>> {
        let Some(path) = path else { return Ok(Vec::new()) };
        let tiles = self.tiles(comm.share(self.rows())).take_while(|_| self.has(Side::Ids));
        let ids = tiles.map(|rows| Ok((rows.clone(), self.read_side(Side::Ids, rows)?)));
        let (pairs, by_id) = pairs::read(comm, path, self.rows(), ids)?;
        let kind = if by_id { "ids" } else { "row numbers, counting from 0" };
        self.parts[0].1.notes.push(format!("the pairs in {} were read as {kind}", path.display()));
        self.side_files.push(path.into());
        Ok(pairs)
    }

    pub fn new(parts: Vec<Part>, missing: Missing) -> Result<Self> {
        let mut end = 0;
        let place = |part: Part| {
            let start = end;
            end += part.rows();
            (start..end, part)
        };
        let parts = parts.into_iter().map(place).collect();
        let input =
            Self { parts, side_files: Vec::new(), missing, pairs: Pairs::default(), within: None };
        let first = &input.parts[0].1;
        if input.rows() == 0 || input.columns() == 0 {
            let name = first.path.display();
            refuse!("{name} has no rows or no columns: there is nothing to cluster");
        }
        columns::check_width(&first.path, first.columns)?;
        Ok(input)
    }

    fn attach(&mut self, side: Side, file: SideFile) -> Result<()> {
        if file.rows != self.rows() {
            let (name, rows) = (file.path.display(), self.rows());
            let (values, rows) =
                (counted(file.rows, "value", "values"), counted(rows, "row", "rows"));
            refuse!("{name} has {values}, but the input has {rows}");
        }
        for (rows, part) in &mut self.parts {
            let column = file.starting_at(rows.start);
            match side {
                Side::Truth => part.truth = Some(column),
                Side::Known => part.known = Some(column),
                Side::Within => part.within = Some(column),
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

    /// The named dimensions of [`Self::shape`], if it has any.
    pub fn grid(&self) -> Option<&Grid> {
        self.parts[0].1.grid.as_ref().filter(|_| self.parts.len() == 1)
    }

    /// What the files' format says about the values.
    pub fn origin(&self) -> &Origin {
        &self.parts[0].1.origin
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

    /// The room to allow a row of a tile, in dense values.
    pub fn row_values(&self) -> usize {
        let of = |part: &Part| Tile::row_values(part.matrix.entries_per_row(), part.columns);
        self.parts.iter().map(|(_, part)| of(part)).max().unwrap_or(1)
    }

    fn inflated_bytes(&self) -> usize {
        self.parts
            .iter()
            .map(|(_, part)| part.matrix.inflated_bytes())
            .fold(0, usize::saturating_add)
    }

    /// How many rows `ranks` should read for their samples in one pass, and hold.
    pub fn rows_to_hold(&self, ranks: usize) -> usize {
        let row_bytes = self.parts.iter().map(|(_, part)| part.matrix.row_bytes(part.columns));
        binary::rows_to_hold(
            self.inflated_bytes(),
            self.rows(),
            row_bytes.fold(1, usize::max),
            ranks,
        )
    }

    /// Whether the label pass can skip rows at no cost. The side columns that it reads may be
    /// compressed.
    pub fn jumps_freely(&self) -> bool {
        let sides = [Side::Truth, Side::Within, Side::MemberLabels(0)];
        !sides.into_iter().any(|side| self.has(side))
            && self.parts.iter().all(|(_, part)| part.matrix.jumps_freely())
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
    use crate::matrix::RowSlices;

    #[test]
    fn picked_rows_of_a_later_file_are_the_right_ones() {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&file, (0..3000).map(|row| format!("{row}.5\n")).collect::<String>())
            .unwrap();
        let settings = InputSettings { path: vec![file.to_path_buf(); 2], ..Default::default() };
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
                    Tile::Sparse(tile) => tile.rows() * tile.cols(),
                };
            }
            assert_eq!(comm.total(values), input.rows() * input.columns());
            comm.on_root(|| println!("seconds={}", start.elapsed().as_secs_f64()));
            Ok(())
        };
        assert_eq!(crate::comm::launch(pass, || ()), 0);
    }
}
