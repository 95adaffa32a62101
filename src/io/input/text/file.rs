//! A text file as a table. Opening finds the rows; a read parses only those it needs.

use super::cell;
use super::index::{Index, RowRule, Verdict};
use super::layout::Layout;
use super::source::Source;
use super::split::Fields;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::counted;
use crate::io::input::columns::{Content, HEAD_ROWS, Heading, check_width};
use crate::io::input::part::{Column, Matrix, Part, Side};
use crate::io::input::scratch::Scratch;
use crate::io::input::settings::{Decimal, InputSettings, Missing};
use crate::io::input::tile::{Cells, Tile, plain_integer};
use crate::matrix::matrix;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

struct TextFile {
    source: Source,
    layout: Layout,
    index: Index,
}

impl TextFile {
    /// Collective.
    fn open(
        comm: &Comm,
        scratch: &Scratch,
        path: &Path,
        settings: &InputSettings,
    ) -> Result<Rc<Self>> {
        let detect = |source: Source| {
            let layout =
                Layout::detect(&source, settings).map_err(|fault| source.explain(fault))?;
            check_width(path, layout.contents.len())?;
            Ok((source, layout))
        };
        let (source, layout) = comm.agree(Source::open(path, scratch).and_then(detect))?;
        let rule = RowRule {
            delimiter: layout.delimiter,
            keeps_empty: settings.missing != Missing::Error,
        };
        let index = Index::build(comm, &source, rule, layout.first_row)?;
        Ok(Rc::new(Self { source, layout, index }))
    }

    fn heading(&self) -> Heading<'_> {
        let (path, names) = (&self.source.path, self.layout.names.as_deref());
        Heading { path, count: self.layout.contents.len(), names }
    }

    fn wrong_width(&self, record: &[u8]) -> String {
        let (found, width) = (self.fields(record).count(), self.layout.contents.len());
        let found = counted(found, "field", "fields");
        format!("the row has {found}, but the others have {width}; mend or remove it")
    }

    fn fields<'a>(&self, record: &'a [u8]) -> Fields<'a> {
        Fields::new(record, self.layout.delimiter)
    }

    /// What each column holds, by the first rows and the last.
    fn contents(&self) -> Result<Vec<Content>> {
        let rows = self.index.rows;
        let integers = |row: usize| {
            let mut found = Vec::new();
            let read = self.index.visit(&self.source, row..row + 1, |_, _, record| {
                let integer = |field: &[u8]| plain_integer(str::from_utf8(field).ok()?);
                found.extend(self.fields(record).map(|field| integer(&field)));
                Ok(())
            });
            read.map(|()| found)
        };
        let mut contents = Vec::from_iter(self.layout.contents.iter().map(|own| own.among(rows)));
        let ends = integers(0)?.into_iter().zip(integers(rows - 1)?);
        for (content, ends) in contents.iter_mut().zip(ends).filter(|pair| pair.0.rises()) {
            if let (Some(first), Some(last)) = ends {
                *content = content.confirmed([first, last], rows);
            }
        }
        Ok(contents)
    }

    /// A sheet's last row is often a sum, which would be clustered like any other row.
    fn check_last_row(&self) -> Result<()> {
        let is_sum = |cell: &[u8]| {
            let word = cell.trim_ascii().strip_suffix(b":").unwrap_or(cell).to_ascii_lowercase();
            [&b"total"[..], b"totals", b"grand total", b"sum", b"average"].contains(&&word[..])
        };
        let (rows, mut sums) = (self.index.rows, 0);
        self.index.visit(&self.source, rows.saturating_sub(HEAD_ROWS)..rows, |row, _, record| {
            let found = self.fields(record).take(2).any(|cell| is_sum(&cell));
            sums += usize::from(found);
            match found && sums == 1 && row + 1 == rows {
                true => Err("the last row is a total, and not data; remove it".into()),
                false => Ok(()),
            }
        })
    }
}

/// What to do with a field.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// With its place in a tile's row.
    Feature(usize),
    Pass,
    /// The column was left out for being empty, which a number would disprove.
    Empty,
}

struct Numbers {
    file: Rc<TextFile>,
    uses: Vec<Use>,
    columns: usize,
}

impl Numbers {
    fn parse(&self, record: &[u8], out: &mut [f64]) -> Verdict {
        let (mut fields, decimal) = (self.file.fields(record), self.file.layout.decimal);
        for (column, &purpose) in self.uses.iter().enumerate() {
            if let (Use::Feature(place), Decimal::Point) = (purpose, decimal)
                && let Some(value) = fields.bare_number()
            {
                out[place] = value;
                continue;
            }
            match (purpose, fields.next()) {
                (Use::Feature(place), Some(field)) => {
                    let value = cell::value(&field, decimal).or_else(|| {
                        cell::grouped(&field, decimal, self.file.layout.groups_thousands)
                    });
                    out[place] = value.ok_or_else(|| self.not_a_number(column, &field))?;
                }
                (Use::Empty, Some(field))
                    if cell::value(&field, decimal).is_some_and(f64::is_finite) =>
                {
                    return Err(format!(
                        "column {} has a number here, but is empty in the first rows; say which \
                         columns are features in input.columns",
                        self.file.heading().describe(column)
                    ));
                }
                (Use::Empty, _) | (Use::Pass, Some(_)) => {}
                (_, None) => return Err(self.file.wrong_width(record)),
            }
        }
        match fields.all(|extra| extra.is_empty()) {
            true => Ok(()),
            false => Err(self.file.wrong_width(record)),
        }
    }

    fn not_a_number(&self, column: usize, field: &[u8]) -> String {
        let text: String = String::from_utf8_lossy(field).chars().take(60).collect();
        if column == 0 && cell::opens_comment(&text) {
            return "comments may only stand above the data; remove this line".into();
        }
        let remedy = match cell::number(&text) {
            Some(_) => "use one decimal mark, or set input.decimal",
            None => "write a plain number, or leave the column out with input.columns or input.ids",
        };
        let column = self.file.heading().describe(column);
        format!("{text:?} in column {column} is not a number; {remedy}")
    }

    /// Parses those of `span` that are `wanted`, which are `count` rows.
    fn read_some(
        &self,
        span: Range<usize>,
        count: usize,
        wanted: impl Iterator<Item = usize>,
    ) -> Result<Tile> {
        let mut values = vec![0.0; count * self.columns];
        let mut wanted = wanted.zip(values.chunks_exact_mut(self.columns)).peekable();
        self.file.index.visit(&self.file.source, span, |row, _, record| {
            wanted.next_if(|next| next.0 == row).map_or(Ok(()), |(_, out)| self.parse(record, out))
        })?;
        drop(wanted);
        Ok(Tile::Double(matrix(values, self.columns)))
    }
}

impl Matrix for Numbers {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        self.read_some(rows.clone(), rows.len(), rows)
    }

    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        self.read_some(rows[0]..rows[rows.len() - 1] + 1, rows.len(), rows.iter().copied())
    }

    fn line_of(&self, row: usize) -> Option<usize> {
        let (source, mut line) = (&self.file.source, None);
        let find = |_, offset, _: &[u8]| {
            line = Some(source.line_at(offset));
            Ok(())
        };
        self.file.index.visit(source, row..row + 1, find).ok().and(line)
    }
}

struct Words {
    file: Rc<TextFile>,
    column: usize,
    /// Ids are kept as they are written, and classes are tidied.
    verbatim: bool,
}

impl Words {
    fn open(file: &Rc<TextFile>, column: usize, verbatim: bool) -> Result<Box<dyn Column>> {
        let words = Self { file: file.clone(), column, verbatim };
        // Ids are not read again until the work is done.
        words.read(0..file.index.rows.min(HEAD_ROWS))?;
        Ok(Box::new(words))
    }
}

impl Column for Words {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let mut cells = Vec::with_capacity(rows.len());
        self.file.index.visit(&self.file.source, rows, |_, _, record| {
            let field = self.file.fields(record).nth(self.column);
            let field = field.ok_or_else(|| self.file.wrong_width(record))?;
            let text = str::from_utf8(&field).map_err(|_| {
                let column = self.file.heading().describe(self.column);
                format!("column {column} is not UTF-8 text; save the file as \"CSV UTF-8\"")
            })?;
            cells.push(if self.verbatim { cell::unguarded(text) } else { cell::class(text) });
            Ok(())
        })?;
        Ok(Cells::Text(cells))
    }
}

/// Collective.
pub fn open(comm: &Comm, scratch: &Scratch, path: &Path, settings: &InputSettings) -> Result<Part> {
    let file = TextFile::open(comm, scratch, path, settings)?;
    comm.agree(part(&file, settings))
}

fn part(file: &Rc<TextFile>, settings: &InputSettings) -> Result<Part> {
    let (heading, layout, rows) = (file.heading(), &file.layout, file.index.rows);
    if rows == 0 {
        return Ok(Part::empty(heading.path));
    }
    let mut roles = heading.assign(Some(&file.contents()?), &|at| layout.distinct[at], settings)?;
    roles.notes.splice(..0, layout.notes.iter().cloned());
    if file.index.empty_records > 0 {
        roles.notes.push(format!(
            "lines of nothing but delimiters, which got no label: {}; with input.missing = \
             \"skip\" they count as rows",
            file.index.empty_records
        ));
    }
    let mut sides = Vec::new();
    for name in settings.side_names() {
        sides.push(heading.require(name)?);
    }
    let is_automatic = settings.columns.is_empty() && settings.fitted_columns.is_none();
    let unused = |(column, &content)| match content {
        Content::Empty if is_automatic && !sides.contains(&column) => Use::Empty,
        _ => Use::Pass,
    };
    let mut uses: Vec<Use> = layout.contents.iter().enumerate().map(unused).collect();
    roles.features.iter().enumerate().for_each(|(place, &at)| uses[at] = Use::Feature(place));
    let mut categories = Vec::new();
    for &place in &roles.categories {
        uses[roles.features[place]] = Use::Pass;
        categories.push((place, Words::open(file, roles.features[place], false)?));
    }
    let numbers = Numbers { file: file.clone(), uses, columns: roles.features.len() };
    // The first mistake in the file is the one to report, and not whichever a sample meets.
    numbers.read(0..rows.min(HEAD_ROWS).min((1 << 18) / numbers.columns))?;
    file.check_last_row()?;
    let ids = roles.ids.map(|column| Words::open(file, column, true)).transpose()?;
    let part =
        Part { ids, categories, ..Part::new(heading.path, vec![rows], roles, Box::new(numbers)) };
    part.with_sides(settings, |side, name| {
        Words::open(file, heading.require(name)?, matches!(side, Side::Ids))
    })
}

/// Collective.
pub fn open_column(
    comm: &Comm,
    scratch: &Scratch,
    path: &Path,
    name: Option<&str>,
    verbatim: bool,
) -> Result<(usize, Box<dyn Column>)> {
    let file = TextFile::open(comm, scratch, path, &InputSettings::default())?;
    if file.index.rows == 0 {
        refuse!("{} has no rows of data", path.display());
    }
    let column = file.heading().labels(name).and_then(|at| Words::open(&file, at, verbatim));
    Ok((file.index.rows, comm.agree(column)?))
}
