//! Where the rows of a text file lie. The ranks each search a part of it.

use super::source::{BLOCK, Fault, Scanned, Source};
use crate::comm::Comm;
use crate::error::Result;
use std::ops::Range;

/// The index has a mark every this many bytes, or fewer marks in a very large file.
const SPACING: u64 = 4096;
const MAX_MARKS: u64 = 1 << 20;

/// What is wrong with a row, if anything.
pub type Verdict = std::result::Result<(), String>;

/// Which records are rows.
#[derive(Clone, Copy)]
pub struct RowRule {
    pub delimiter: u8,
    /// Whether a record of nothing but delimiters is a row of missing values.
    pub keeps_empty: bool,
}

impl RowRule {
    #[inline]
    pub fn is_row(self, record: &[u8]) -> bool {
        let is_blank = |byte: u8| match byte == self.delimiter && byte != b' ' {
            true => !self.keeps_empty,
            // Ctrl-Z ends some files from DOS programs.
            false => byte.is_ascii_whitespace() || byte == 0x1a,
        };
        !record.iter().all(|&byte| is_blank(byte))
    }
}

pub struct Index {
    rule: RowRule,
    /// A row and its offset, ascending.
    marks: Vec<[u64; 2]>,
    pub rows: usize,
    /// Records of nothing but delimiters that were passed over before the last row.
    pub empty_records: usize,
}

/// What a rank finds among the records that start in its part.
#[derive(Default)]
struct Found {
    marks: Vec<[u64; 2]>,
    rows: u64,
    empty_records: usize,
    /// Those of `empty_records` that no row of this part follows.
    trailing: usize,
    /// Where the next part's first record starts.
    next: u64,
}

fn search(source: &Source, rule: RowRule, part: Range<u64>) -> Scanned<Found> {
    let (mut found, spacing) = (Found::default(), SPACING.max(source.end / MAX_MARKS));
    let mut due = 0;
    found.next = source.scan(part.start, BLOCK, rule.delimiter, |offset, record| {
        if offset >= part.end {
            return Ok(false);
        }
        if rule.is_row(record) {
            if offset >= due {
                found.marks.push([found.rows, offset]);
                due = offset + spacing;
            }
            (found.rows, found.trailing) = (found.rows + 1, 0);
        } else if (RowRule { keeps_empty: true, ..rule }).is_row(record) {
            found.empty_records += 1;
            found.trailing += 1;
        }
        Ok(true)
    })?;
    Ok(found)
}

impl Index {
    /// Collective. Indexes the rows from the offset `first` on.
    pub fn build(comm: &Comm, source: &Source, rule: RowRule, first: u64) -> Result<Self> {
        const FAILED: u64 = u64::MAX;
        let own = comm.share((source.end - first) as usize);
        let (low, end) = (first + own.start as u64, first + own.end as u64);
        // A rank guesses that its first line break lies outside quotes. The rank before it finds
        // out, and a rank that guessed wrong searches again.
        let mut start = if low == first { first } else { source.next_line(low) };
        let mut found = search(source, rule, start..end);
        loop {
            let ends = comm.all_gather(&[[start, found.as_ref().map_or(FAILED, |own| own.next)]]);
            let Some(doubt) = ends.windows(2).position(|pair| pair[0][1] != pair[1][0]) else {
                break;
            };
            if ends[doubt][1] == FAILED {
                found = found
                    .or_else(|e| if comm.rank() == doubt { Err(e) } else { Ok(Found::default()) });
                break;
            }
            let before = comm.rank().checked_sub(1).map(|rank| ends[rank][1]);
            if let Some(actual) = before.filter(|&actual| actual != start && actual != FAILED) {
                start = actual;
                found = search(source, rule, start..end);
            }
        }
        let mut found = comm.agree(found.map_err(|fault| source.explain(fault)))?;
        let counts = comm.all_gather(&[found.rows]);
        let (before, after) = counts.split_at(comm.rank());
        let first_row: u64 = before.iter().sum();
        found.marks.iter_mut().for_each(|mark| mark[0] += first_row);
        let is_last = after[1..].iter().all(|&rows| rows == 0);
        Ok(Self {
            rule,
            marks: comm.all_gather(&found.marks),
            rows: counts.iter().sum::<u64>() as usize,
            empty_records: comm
                .total(found.empty_records - if is_last { found.trailing } else { 0 }),
        })
    }

    /// Hands `take` each of `rows` with its number and offset.
    pub fn visit(
        &self,
        source: &Source,
        rows: Range<usize>,
        mut take: impl FnMut(usize, u64, &[u8]) -> Verdict,
    ) -> Result<()> {
        let marks_up_to = |row: usize| self.marks.partition_point(|mark| mark[0] <= row as u64);
        let [row, from] = self.marks[marks_up_to(rows.start) - 1];
        let until = self.marks.get(marks_up_to(rows.end)).map_or(source.end, |mark| mark[1]);
        let (mut row, bytes) = (row as usize, (until - from) as usize);
        let block = bytes.div_ceil(bytes.div_ceil(BLOCK));
        let scanned = source.scan(from, block, self.rule.delimiter, |offset, record| {
            if self.rule.is_row(record) {
                if row >= rows.start {
                    take(row, offset, record).map_err(|problem| Fault(offset, problem))?;
                }
                row += 1;
            }
            Ok(row < rows.end)
        });
        let whole = scanned.and_then(|end| match row == rows.end {
            true => Ok(()),
            false => Err(Fault(end, "the file changed while it was being read".into())),
        });
        whole.map_err(|fault| source.explain(fault))
    }
}
