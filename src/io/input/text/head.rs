//! A text file's first lines, split into cells.

use super::cell::{self, number};
use super::index::RowRule;
use super::source::{BLOCK, Fault, Source};
use super::split::Fields;
use crate::io::input::limits::MAX_COLUMNS;
use rustc_hash::FxHashMap;

const HEAD_BYTES: u64 = 1 << 20;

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
    pub fault: Option<Fault>,
}

impl Head {
    pub fn read(source: &Source, delimiter: u8, most: usize) -> Self {
        let (mut lines, rule) = (Vec::new(), RowRule { delimiter, keeps_empty: false });
        let scanned = source.scan(source.start, BLOCK, delimiter, |offset, record| {
            if record.contains(&0) {
                let problem =
                    "this is neither text nor a known format; unpack it, or save text as UTF-8";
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
    pub fn cells(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().filter(|line| line.cells.len() == self.width).flat_map(|line| &line.cells)
    }
}
