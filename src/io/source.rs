//! All that the fit and the label pass know about where rows come from.

use super::input::{Cells, Input, Missing, Origin, Pairs, Side, Tile};
use crate::error::Result;
use std::ops::Range;

/// Rows in files or in memory. Each rank has a source of its own, over all the rows.
pub trait Source {
    fn rows(&self) -> usize;

    fn columns(&self) -> usize;

    /// The room to allow a row of a tile, in dense values. It affects only speed and memory.
    fn row_values(&self) -> usize {
        self.columns()
    }

    fn column_names(&self) -> Option<&[String]>;

    /// What becomes of a row with a missing value.
    fn missing(&self) -> Missing;

    /// What the format says about the values.
    fn origin(&self) -> &Origin {
        &Origin::Unknown
    }

    /// Cuts `rows` into ranges that can each be read at once, and fit in the CPU's cache.
    fn tiles(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = Range<usize>> + '_>;

    /// `rows` lie within one of [`Self::tiles`].
    fn read(&self, rows: Range<usize>) -> Result<Tile>;

    /// Ascending `rows` that lie within one of [`Self::tiles`].
    fn pick(&self, rows: &[usize]) -> Result<Tile>;

    /// How many rows `ranks` should read for their samples in one pass, and hold. None need be
    /// held where reading them again costs little.
    fn rows_to_hold(&self, _ranks: usize) -> usize {
        0
    }

    /// Whether the label pass can skip rows at no cost.
    fn jumps_freely(&self) -> bool {
        false
    }

    /// Names a value's place for a message.
    fn place(&self, row: usize, column: usize) -> String;

    /// How many label columns from other tools stand beside the rows.
    fn member_label_columns(&self) -> usize {
        0
    }

    /// Whether [`Side::Known`] stands beside the rows.
    fn has_known(&self) -> bool {
        false
    }

    fn pairs(&self) -> &Pairs {
        Pairs::NONE
    }

    /// The one value of [`Side::Within`] whose rows are used, if not all are.
    fn within(&self) -> Option<i64> {
        None
    }

    /// The places of the rows that are used, among `rows` within one tile; `None` if all always are.
    fn inside(&self, rows: Range<usize>) -> Result<Option<Vec<usize>>> {
        let Some(cluster) = self.within() else { return Ok(None) };
        let cells = self.read_side(Side::Within, rows)?;
        let keys = cells.keys();
        Ok(Some((0..keys.len()).filter(|&at| keys[at] == cluster).collect()))
    }

    /// A column beside the rows, which the source must have. `rows` lie within one tile.
    fn read_side(&self, side: Side, _rows: Range<usize>) -> Result<Cells> {
        unreachable!("this source has no {side:?}")
    }
}

impl Source for Input {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn columns(&self) -> usize {
        self.columns()
    }

    fn row_values(&self) -> usize {
        self.row_values()
    }

    fn column_names(&self) -> Option<&[String]> {
        self.column_names()
    }

    fn missing(&self) -> Missing {
        self.missing
    }

    fn origin(&self) -> &Origin {
        self.origin()
    }

    fn tiles(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        Box::new(self.tiles(rows))
    }

    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        self.read(rows)
    }

    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        self.pick(rows)
    }

    fn rows_to_hold(&self, ranks: usize) -> usize {
        self.rows_to_hold(ranks)
    }

    fn jumps_freely(&self) -> bool {
        self.jumps_freely()
    }

    fn place(&self, row: usize, column: usize) -> String {
        self.place(row, column)
    }

    fn member_label_columns(&self) -> usize {
        self.member_label_columns()
    }

    fn has_known(&self) -> bool {
        self.has(Side::Known)
    }

    fn pairs(&self) -> &Pairs {
        &self.pairs
    }

    fn within(&self) -> Option<i64> {
        self.within
    }

    fn read_side(&self, side: Side, rows: Range<usize>) -> Result<Cells> {
        self.read_side(side, rows)
    }
}
