//! What a text file's first lines show: its delimiter, decimal mark, header and kinds of column.

use super::cell::{self, is_missing, is_text, number};
use super::head::{Head, Line};
use super::source::{Fault, Scanned, Source};
use super::split::SPACES;
use crate::io::input::columns::{Content, HEAD_ROWS, are_distinct};
use crate::io::input::settings::{Decimal, InputSettings};
use crate::io::input::tile::plain_integer;

pub struct Layout {
    pub delimiter: u8,
    pub decimal: Decimal,
    pub names: Option<Vec<String>>,
    /// Whether a number with both marks shows that the other one groups thousands.
    pub groups_thousands: bool,
    pub contents: Vec<Content>,
    /// Whether each column has a different value in each of the first rows.
    pub distinct: Vec<bool>,
    /// The offset of the first row of data.
    pub first_row: u64,
    pub notes: Vec<String>,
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
        let cells = rows.iter().flat_map(|row| &row.cells);
        let shown = cells
            .filter_map(|cell| cell::both_marks(cell).filter(|_| number(cell).is_some()))
            .next();
        let decimal =
            settings.decimal.or(shown).map_or_else(|| choose_decimal(rows, head.delimiter), Ok)?;
        let column = |at: usize| rows.iter().filter_map(move |row| row.cells.get(at));
        Ok(Self {
            delimiter: head.delimiter,
            decimal,
            groups_thousands: shown == Some(decimal),
            distinct: (0..head.width).map(|at| are_distinct(column(at))).collect(),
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
