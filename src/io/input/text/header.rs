//! Telling titles and column names from the first row of data.

use super::cell::{is_text, number, opens_comment};
use super::head::{Head, Line};
use super::source::{Fault, Scanned};
use crate::io::counted;
use crate::io::input::columns::are_distinct;
use crate::io::input::settings::InputSettings;
use crate::io::input::tile::plain_integer;

pub struct Start {
    pub names: Option<Vec<String>>,
    /// The first line of data, as an index into the head.
    pub first_row: usize,
    /// Lines before it, other than the names.
    pub skipped: usize,
    pub notes: Vec<String>,
}

/// The head, with the columns in which its later lines mostly have numbers.
struct Evidence<'a> {
    head: &'a Head,
    numeric: Vec<usize>,
    /// Whether a leading '#' marks a comment, and not an id such as "#12".
    has_comments: bool,
}

impl<'a> Evidence<'a> {
    fn new(head: &'a Head) -> Self {
        let later = &head.lines[head.lines.len() / 2..];
        let is_numeric = |&column: &usize| {
            let cells = || later.iter().filter_map(|line| line.cells.get(column));
            cells().filter(|cell| number(cell).is_some()).count()
                > cells().filter(|cell| is_text(cell)).count()
        };
        let has_comments = head.last_row().is_some_and(|line| !line.cells[0].starts_with('#'));
        Self { head, numeric: (0..head.width).filter(is_numeric).collect(), has_comments }
    }

    fn is_comment(&self, line: &Line) -> bool {
        self.has_comments && line.cells[0].starts_with('#')
    }

    /// How many numbers, and how many words, `line` has in the numeric columns.
    fn count(&self, line: &Line) -> (usize, usize) {
        let cells = || self.numeric.iter().filter_map(|&column| line.cells.get(column));
        (cells().filter_map(|cell| number(cell)).count(), cells().filter(|c| is_text(c)).count())
    }

    fn is_surely_data(&self, line: &Line) -> bool {
        !self.is_comment(line) && 2 * self.count(line).0 > self.numeric.len()
    }

    /// True also of a damaged row, which must be reported and not passed over.
    fn may_be_data(&self, line: &Line) -> bool {
        let ((numbers, words), is_full) = (self.count(line), line.cells.len() >= self.head.width);
        let is_bare = !line.cells.iter().any(|cell| is_text(cell));
        !self.is_comment(line) && (is_bare || is_full && (numbers > 0 || words == 0))
    }

    /// Whether `line` is a whole row, even if its id starts with '#'. Units have words.
    fn is_whole_row(&self, line: &Line) -> bool {
        line.cells.len() == self.head.width
            && !opens_comment(&line.cells[0])
            && matches!(self.count(line), (1.., 0))
    }

    /// The names on `line`, if there is one for each column.
    fn names(&self, line: &Line, rows: &[Line]) -> Option<Vec<String>> {
        let (mut names, width) = (line.cells.clone(), self.head.width);
        // NumPy writes its header as a comment.
        if self.is_comment(line) && (names[0] != "#" || names.len() > width) {
            names[0] = names[0].trim_start_matches(['#', ' ']).into();
            names.drain(..usize::from(names[0].is_empty()));
        }
        while names.len() > width && names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        if names.len() + 1 == width {
            if rows.iter().all(|row| row.cells.get(width - 1).is_none_or(String::is_empty)) {
                names.push(String::new());
            } else if width > 2 && are_row_names(rows) {
                // R's write.table gives the row names no heading.
                names.insert(0, String::new());
            }
        }
        (names.len() == width).then_some(names)
    }

    /// Whether `line` holds names that are numbers, as pandas writes by default. Years or
    /// wavelengths cannot be told from data, and give `None`.
    fn has_numeric_names(&self, line: &Line, rows: &[Line]) -> Option<bool> {
        let numbers: Vec<f64> = line.numbers().collect();
        let rises = |numbers: &[f64]| numbers.is_sorted_by(|a, b| a < b);
        let is_whole = |cell: &&String| plain_integer(cell).is_some();
        let whole = line.cells.iter().filter(is_whole).count() == numbers.len();
        let counts = whole && numbers.iter().zip(0..).all(|(&name, at)| name == f64::from(at));
        let has_word = self.count(line).1 > 0 || line.cells[0].is_empty();
        if numbers.is_empty() || !rises(&numbers) || rows.is_empty() {
            return Some(false);
        }
        let below = || {
            let named = (0..line.cells.len()).filter(|&at| number(&line.cells[at]).is_some());
            named.flat_map(|at| rows.iter().filter_map(move |row| row.cells.get(at)))
        };
        let stands_out = whole && 10 * below().filter(is_whole).count() < below().count();
        let only_one_to_rise = || !rows.iter().any(|row| rises(&row.numbers().collect::<Vec<_>>()));
        match numbers.len() {
            _ if counts && (has_word || stands_out) => Some(true),
            2.. if self.count(line).1 > 0 && whole => Some(true),
            2.. if stands_out || counts => None,
            6.. if rows.len() >= 20 && only_one_to_rise() => None,
            _ => Some(false),
        }
    }
}

fn are_row_names(rows: &[Line]) -> bool {
    let first = || rows.iter().map(|row| &row.cells[0]);
    are_distinct(first()) && first().all(|cell| is_text(cell) || plain_integer(cell).is_some())
}

pub fn find(head: &Head, settings: &InputSettings) -> Scanned<Start> {
    let (evidence, lines) = (Evidence::new(head), &head.lines[..]);
    let position = |from: usize, test: &dyn Fn(&Line) -> bool| {
        from + lines[from..].iter().take_while(|line| !test(line)).count()
    };
    let start = |names: Option<Vec<String>>, first_row: usize| {
        let skipped = first_row - usize::from(names.is_some());
        Start { names, first_row, skipped, notes: Vec::new() }
    };
    if evidence.numeric.is_empty() {
        // In a file of classes alone, a name is what does not come again.
        let at = position(0, &|line| line.cells.len() == head.width);
        let Some(first) = lines.get(at) else { return Ok(start(None, at)) };
        let recurs = lines[at + 1..].iter().any(|line| line.cells.last() == first.cells.last());
        return Ok(match settings.header.unwrap_or(!recurs) {
            true => start(Some(first.cells.clone()), at + 1),
            false => start(None, at),
        });
    }

    let sure = position(0, &|line| evidence.is_surely_data(line));
    // Of several lines of words, the names are the most varied: units repeat or have brackets.
    let variety = |names: &[String]| {
        let plain = names.iter().filter(|name| name.starts_with(|first| !"([".contains(first)));
        plain.collect::<rustc_hash::FxHashSet<_>>().len()
    };
    let worded = (0..sure).filter(|_| settings.header != Some(false)).filter_map(|at| {
        let line = Line { offset: 0, cells: evidence.names(&lines[at], &lines[sure..])? };
        let (numbers, words) = evidence.count(&line);
        (2 * words > evidence.numeric.len()).then_some((at, numbers == 0, line.cells))
    });
    if let Some((at, _, names)) = worded.max_by_key(|(_, pure, names)| (*pure, variety(names))) {
        let is_row = |line: &Line| evidence.may_be_data(line) || evidence.is_whole_row(line);
        return Ok(start(Some(names), position(at + 1, &is_row)));
    }

    let at = position(0, &|line| evidence.may_be_data(line));
    let Some((first, rows)) = lines[at..].split_first() else { return Ok(start(None, at)) };
    let Some(is_header) = settings.header.or_else(|| evidence.has_numeric_names(first, rows))
    else {
        let problem =
            "these numbers may be column names or data; set input.header to true or false";
        return Err(Fault(first.offset, problem.into()));
    };
    if let Some(names) = evidence.names(first, rows).filter(|_| is_header) {
        let note = "the first row was taken as column names; input.header = false makes it data";
        let notes = settings.header.is_none().then(|| note.into()).into_iter().collect();
        return Ok(Start { notes, ..start(Some(names), at + 1) });
    }
    // Too few names are also what decimal commas in a comma-separated file look like.
    let above = lines[..at].last().filter(|line| !evidence.is_comment(line));
    let may_be_names = |line: &&Line| {
        let filled = line.cells.iter().filter(|cell| !cell.is_empty()).count();
        let whole = first.cells.iter().all(|cell| cell.parse::<i64>().is_ok());
        settings.header.is_none()
            && (filled > 1 || head.width == 2 && head.delimiter == b',' && whole)
    };
    if let Some(line) = is_header.then_some(first).or(above.filter(may_be_names)) {
        let problem = format!(
            "the header has {}, but the rows have {}; mend the header, or set \
             input.header = false if this is a title, or input.decimal = \",\" for decimal commas",
            counted(line.cells.len(), "name", "names"),
            counted(head.width, "field", "fields")
        );
        return Err(Fault(line.offset, problem));
    }
    Ok(start(None, at))
}
