//! Files of row pairs: two columns of row numbers or of ids.

use super::tile::Cells;
use crate::comm::Comm;
use crate::error::{Context, Result, refuse};
use crate::io::counted;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::Path;

/// Every rank holds all the pairs.
pub const MAX_PAIRS: usize = 1_000_000;

/// Rows that belong in one cluster, and rows that do not, by their numbers from 0.
#[derive(Debug, Clone, Default)]
pub struct Pairs {
    pub must_link: Vec<[usize; 2]>,
    pub cannot_link: Vec<[usize; 2]>,
}

impl Pairs {
    pub const NONE: &Self = &Self { must_link: Vec::new(), cannot_link: Vec::new() };

    pub fn is_empty(&self) -> bool {
        self.must_link.is_empty() && self.cannot_link.is_empty()
    }
}

/// A line's number, and its two cells.
type Line = (u64, [String; 2]);

/// Collective. The pairs in `path`, and whether it names rows by their ids. `ids` yields this
/// rank's share of the input's ids, if it has any.
pub(super) fn read(
    comm: &Comm,
    path: &Path,
    rows: usize,
    ids: impl Iterator<Item = Result<(Range<usize>, Cells)>>,
) -> Result<(Vec<[usize; 2]>, bool)> {
    let (name, lines) = (path.display(), comm.on_root(|| lines(path))?);
    let mut place_of = FxHashMap::default();
    for cell in lines.iter().flat_map(|line| &line.1) {
        let next = place_of.len();
        place_of.entry(cell.as_str()).or_insert(next);
    }
    // The first and the last row with each id, the latter counted from 1.
    let (mut first, mut last) = (vec![u64::MAX; place_of.len()], vec![0_u64; place_of.len()]);
    comm.agree(ids.into_iter().try_for_each(|tile| {
        let (rows, ids) = tile?;
        for (row, id) in rows.zip(ids.into_text()) {
            if let Some(&at) = place_of.get(id.as_str()) {
                (first[at], last[at]) = (first[at].min(row as u64), row as u64 + 1);
            }
        }
        Ok(())
    }))?;
    comm.min(&mut first);
    comm.max(&mut last);

    let by_id = last.iter().any(|&row| row > 0);
    let number = |cell: &str| cell.parse::<f64>().ok();
    let row_of = |line: u64, cell: &str| match (place_of[cell], number(cell)) {
        (at, _) if last[at] > 0 && last[at] == first[at] + 1 => Ok(first[at] as usize),
        (at, _) if last[at] > 0 => refuse!(
            "{name}, line {line}: several rows have the id {cell:?}; give row numbers, with input.ids = \"\""
        ),
        _ if by_id => refuse!(
            "{name}, line {line}: no row has the id {cell:?}; mend it, or set input.ids = \"\" if these are row numbers"
        ),
        (_, Some(row)) if row.fract() == 0.0 && (0.0..rows as f64).contains(&row) => {
            Ok(row as usize)
        }
        _ => refuse!(
            "{name}, line {line}: {cell:?} is neither an id nor a row number from 0 to {}",
            rows - 1
        ),
    };
    let is_name = |cell: &String| last[place_of[cell.as_str()]] == 0 && number(cell).is_none();
    let has_header = lines.first().is_some_and(|line| line.1.iter().all(is_name));
    if lines.first().is_some_and(|line| line.1 == ["0", "1"]) {
        refuse!(
            "{name} starts with 0 and 1, which may be a pair or pandas' column names; start it with names, such as first,second"
        );
    }
    let pair = |(line, [a, b]): &Line| Ok([row_of(*line, a)?, row_of(*line, b)?]);
    Ok((lines[usize::from(has_header)..].iter().map(pair).collect::<Result<_>>()?, by_id))
}

fn lines(path: &Path) -> Result<Vec<Line>> {
    let name = path.display();
    let reading = || format!("cannot read {name} as a text file of pairs");
    let file = std::fs::File::open(path).or_input(reading)?;
    let text = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(file));
    let text = text.or_input(reading)?;
    let last = text.trim_end().lines().next_back().unwrap_or_default();
    let delimiter = b"\t;,".iter().copied().find(|mark| last.as_bytes().contains(mark));
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut lines = Vec::new();
    for record in reader.delimiter(delimiter.unwrap_or(b' ')).from_reader(text.as_bytes()).records()
    {
        let record = record.or_input(reading)?;
        let line = record.position().map_or(0, csv::Position::line);
        match Vec::from_iter(record.iter().filter(|cell| !cell.is_empty()))[..] {
            [] => {}
            // NumPy writes its header as a comment.
            ["#", ..] => {}
            [a, b] => lines.push((line, [a.into(), b.into()])),
            ref cells => refuse!(
                "{name}, line {line} has {}; a pair is two row numbers or ids, with no index column",
                counted(cells.len(), "value", "values")
            ),
        }
        if lines.len() > MAX_PAIRS + 1 {
            refuse!(
                "{name} has over {MAX_PAIRS} pairs; give fewer, or give classes in input.known"
            );
        }
    }
    Ok(lines)
}
