//! What a text file's first lines show: its delimiter, decimal mark, header and kinds of column.

use super::cell::{self, is_missing, is_text, number};
use super::index::RowRule;
use super::source::{BLOCK, Fault, Scanned, Source};
use super::split::{Fields, SPACES};
use crate::io::input::columns::{Content, HEAD_ROWS};
use crate::io::input::{Decimal, InputSettings, MAX_COLUMNS, plain_integer};
use rustc_hash::{FxHashMap, FxHashSet};

const HEAD_BYTES: u64 = 1 << 20;

pub struct Layout {
    pub delimiter: u8,
    pub decimal: Decimal,
    pub names: Option<Vec<String>>,
    pub contents: Vec<Content>,
    /// The offset of the first row of data.
    pub first_row: u64,
    pub notes: Vec<String>,
}

pub struct Line {
    pub offset: u64,
    pub cells: Vec<String>,
}

impl Line {
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().filter_map(|cell| number(cell))
    }
}

/// A file's first lines, split at one delimiter.
pub struct Head {
    pub delimiter: u8,
    pub lines: Vec<Line>,
    /// The usual number of fields.
    pub width: usize,
    /// What ended the reading early.
    fault: Option<Fault>,
}

impl Head {
    fn read(source: &Source, delimiter: u8, most: usize) -> Self {
        let (mut lines, rule) = (Vec::new(), RowRule { delimiter, keeps_empty: false });
        let scanned = source.scan(source.start, BLOCK, delimiter, |offset, record| {
            if record.contains(&0) {
                let problem = "this is not HDF5, .npy or text; save text as UTF-8";
                return Err(Fault(offset, problem.into()));
            }
            if rule.is_row(record) {
                let cells = Fields::new(record, delimiter).take(MAX_COLUMNS + 1);
                let cells = cells.map(|cell| String::from_utf8_lossy(&cell).trim().into());
                lines.push(Line { offset, cells: cells.collect() });
            }
            Ok(lines.len() < most && (offset < HEAD_BYTES || lines.len() < 4))
        });
        let mut votes = FxHashMap::<usize, (usize, usize)>::default();
        for line in &lines {
            let votes = votes.entry(line.cells.len()).or_default();
            *votes = (votes.0 + usize::from(line.numbers().next().is_some()), votes.1 + 1);
        }
        let width = votes.into_iter().map(|(width, votes)| (votes, width)).max();
        Self { delimiter, lines, width: width.map_or(0, |best| best.1), fault: scanned.err() }
    }

    /// The last line that is no comment.
    pub fn last_row(&self) -> Option<&Line> {
        self.lines.iter().rfind(|line| !cell::opens_comment(&line.cells[0]))
    }

    /// The cells of the lines of the usual width.
    fn cells(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().filter(|line| line.cells.len() == self.width).flat_map(|line| &line.cells)
    }
}

/// The delimiter that leaves the most digits within numbers: "1,5;2,5" has four at ';', and two
/// at ','. Spaces also occur within text, so they come last.
fn choose_delimiter(source: &Source, decimal: Option<Decimal>) -> u8 {
    let split = |delimiter| Some(Head::read(source, delimiter, 100)).filter(|head| head.width > 1);
    let digits = |head: &Head| {
        let numbers = head.cells().filter(|cell| number(cell).is_some());
        numbers.flat_map(|cell| cell.bytes()).filter(u8::is_ascii_digit).count()
    };
    // With decimal commas, a comma is a delimiter only between quoted numbers.
    let possible = |head: &Head| {
        head.delimiter != b','
            || decimal != Some(Decimal::Comma)
            || head.cells().any(|cell| cell.contains(','))
    };
    let heads = b",|;\t".iter().filter_map(|&delimiter| split(delimiter)).filter(possible);
    let best = heads.map(|head| (digits(&head), head.delimiter)).max_by_key(|pair| pair.0);
    let spaced = split(SPACES).and_then(|head| {
        let last = &head.last_row()?.cells;
        let numbers = last.iter().filter(|cell| !is_text(cell) && !cell.ends_with(',')).count();
        // Another delimiter gives way only to a line of nothing but numbers, as in "1,5 2,5".
        let needed = if best.is_some() { last.len() } else { last.len().div_ceil(2).max(2) };
        (numbers >= needed).then(|| digits(&head))
    });
    match (best, spaced) {
        (Some((most, delimiter)), spaced) if spaced.is_none_or(|digits| digits <= most) => {
            delimiter
        }
        (_, Some(_)) => SPACES,
        _ => b';',
    }
}

fn choose_decimal(rows: &[Line], delimiter: u8) -> Scanned<Decimal> {
    let with = |mark: char| {
        let cells = rows.iter().flat_map(|row| row.cells.iter().map(|cell| (row.offset, cell)));
        cells.filter(move |(_, cell)| cell.contains(mark) && number(cell).is_some())
    };
    let Some((offset, example)) = with(',').next() else { return Ok(Decimal::Point) };
    if with('.').count() > with(',').count() {
        return Ok(Decimal::Point);
    }
    if delimiter != b';' && with(',').all(|(_, cell)| cell::may_be_grouped(cell)) {
        let problem = format!(
            "the comma in {example:?} may mark decimals or thousands; set input.decimal = \",\" \
             for decimals, or save the file without thousands separators"
        );
        return Err(Fault(offset, problem));
    }
    Ok(Decimal::Comma)
}

fn content(rows: &[Line], column: usize) -> Content {
    let cells = rows.iter().filter_map(|row| row.cells.get(column));
    let cells: Vec<&String> = cells.filter(|cell| !is_missing(cell)).collect();
    let words = cells.iter().filter(|cell| is_text(cell) && !cell::is_dressed_number(cell));
    let is_padded = |cell: &&String| cell.len() > 1 && cell.starts_with('0');
    let all_digits = || cells.iter().all(|cell| cell.bytes().all(|byte| byte.is_ascii_digit()));
    if cells.is_empty() {
        Content::Empty
    } else if 10 * words.count() > 9 * cells.len() {
        // With more numbers than that, the words are errors in a feature, and are reported.
        Content::Text
    } else if cells.iter().any(is_padded) && all_digits() && are_distinct(cells.iter()) {
        Content::Padded
    } else {
        let integers: Option<Vec<i64>> = cells.iter().map(|cell| plain_integer(cell)).collect();
        integers.map_or(Content::Numbers, |values| Content::of_integers(&values))
    }
}

pub fn are_distinct<T: std::hash::Hash + Eq>(mut cells: impl Iterator<Item = T>) -> bool {
    let mut seen = FxHashSet::default();
    cells.all(|cell| seen.insert(cell))
}

impl Layout {
    pub fn detect(source: &Source, settings: &InputSettings) -> Scanned<Self> {
        let head = Head::read(source, choose_delimiter(source, settings.decimal), HEAD_ROWS);
        if let Some(fault) = head.fault {
            return Err(fault);
        }
        let start = super::header::find(&head, settings)?;
        let rows = &head.lines[start.first_row..];
        let mut notes = start.notes;
        if start.skipped > 0 {
            notes.push(format!("lines of title or comment above the data: {}", start.skipped));
        }
        Ok(Self {
            delimiter: head.delimiter,
            decimal: settings.decimal.map_or_else(|| choose_decimal(rows, head.delimiter), Ok)?,
            contents: (0..head.width).map(|column| content(rows, column)).collect(),
            first_row: match (rows.first(), start.first_row.checked_sub(1)) {
                (None, _) => source.end,
                (Some(_), None) => source.start,
                // Rows of nothing but delimiters may come first.
                (Some(_), Some(line)) => {
                    let from = head.lines[line].offset;
                    source.scan(from, 4096, head.delimiter, |offset, _| Ok(offset == from))?
                }
            },
            names: start.names,
            notes,
        })
    }
}
