//! Rows that were picked from a compressed file, kept so that it is not inflated for each sample.

use super::binary::{BUDGET_BYTES, shelve};
use super::pool::Bytes;
use super::tile::Tile;
use crate::error::{Context, Result};
use std::borrow::Cow;

/// Past this many bytes, tiles go on the node's shelf. More saves writing them.
const MEMORY_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Held {
    /// Rising.
    rows: Vec<usize>,
    /// Each with the place in `rows` at which it starts.
    tiles: Vec<(usize, Kept)>,
    bytes_in_memory: usize,
}

enum Kept {
    Here(Tile),
    Shelved(Bytes),
}

impl Held {
    /// Adds `rows`, which follow all others. False if there is no room for them.
    pub fn push(&mut self, tile: &Tile, rows: &[usize]) -> bool {
        let packed = || postcard::to_stdvec(tile).ok();
        let is_full = self.bytes_in_memory > MEMORY_BYTES;
        let kept = match is_full.then(|| shelve(&packed()?)).flatten() {
            Some(bytes) => Kept::Shelved(bytes),
            None if self.bytes_in_memory > BUDGET_BYTES => return false,
            None => {
                self.bytes_in_memory += tile.bytes();
                Kept::Here(tile.clone())
            }
        };
        self.tiles.push((self.rows.len(), kept));
        self.rows.extend_from_slice(rows);
        true
    }

    /// Hands `take` the ascending rows `wanted`, all of which are held, a tile at a time.
    pub fn read(
        &self,
        mut wanted: &[usize],
        mut take: impl FnMut(&Tile, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let failed = || "cannot read back rows from the temporary file in TMPDIR".to_owned();
        while let Some(&first) = wanted.first() {
            let index = self.tiles.partition_point(|tile| self.rows[tile.0] <= first) - 1;
            let (start, kept) = &self.tiles[index];
            let tile = match kept {
                Kept::Here(tile) => Cow::Borrowed(tile),
                Kept::Shelved(bytes) => {
                    let packed = bytes.to_vec(0, bytes.len()).or_failure(failed)?;
                    Cow::Owned(postcard::from_bytes(&packed).or_failure(failed)?)
                }
            };
            let own = &self.rows[*start..][..tile.rows()];
            let count = wanted.partition_point(|row| *row <= own[own.len() - 1]);
            let rows = wanted.split_off(..count).expect("counted");
            take(&tile.pick(rows.iter().map(|row| own.binary_search(row).expect("held"))), rows)?;
        }
        Ok(())
    }
}
