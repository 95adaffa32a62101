//! Any rows of one column. A read that follows on from the last one decodes nothing twice.

use super::pages::EvenPages;
use crate::error::{Context, Result, refuse};
use crate::io::input::decoders::guarded;
use crate::io::input::limits::MAX_DECODED_BYTES;
use crate::io::input::pool::Bytes;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;

/// What a column's page and dictionary usually take together.
const PAGE_BYTES: usize = 2 << 20;
/// The fewest rows that are decoded in one call. Fewer cost more in calls than in decoding.
const ROWS_AHEAD: usize = 1 << 10;
/// Files that keep their cursors: the one that is being read, and those of its side columns.
const FILES_KEPT: usize = 4;

thread_local!(static RECENT: RefCell<VecDeque<Weak<File>>> = RefCell::default());

impl Length for Bytes {
    fn len(&self) -> u64 {
        self.len()
    }
}

impl ChunkReader for Bytes {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, self.part(start, u64::MAX)))
    }

    fn get_bytes(&self, start: u64, len: usize) -> parquet::errors::Result<bytes::Bytes> {
        Ok(self.to_vec(start, len as u64)?.into())
    }
}

/// The cause, without the library's heading.
fn bare(cause: ParquetError) -> String {
    cause.to_string().replace("Parquet error: ", "")
}

pub struct File {
    pub name: String,
    pub metadata: ParquetMetaData,
    bytes: Arc<Bytes>,
    /// The first row of each row group, and then the number of rows.
    starts: Vec<usize>,
    cursors: RefCell<Cursors>,
}

#[derive(Default)]
struct Cursors {
    /// For each column that has been read, a [`Cursor`] of its type.
    by_column: rustc_hash::FxHashMap<usize, Box<dyn Any>>,
    /// The first row and the bytes of each column's values that were decoded ahead.
    ahead: rustc_hash::FxHashMap<usize, (usize, Vec<u8>)>,
    bytes: usize,
}

struct Cursor<T: DataType> {
    reader: ColumnReaderImpl<T>,
    group: usize,
    width: usize,
    row: usize,
}

/// Decoded rows. Each value has a level of each kind, and so has each null and each empty list.
pub struct Records<T> {
    pub values: Vec<T>,
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

impl File {
    pub fn open(path: &Path) -> Result<Rc<Self>> {
        let name = path.display().to_string();
        let damaged = || format!("{name} is truncated or damaged Parquet");
        let bytes = Bytes::open(path).or_input(damaged)?;
        let metadata = ParquetMetaDataReader::new()
            .parse_and_finish(&bytes)
            .map_err(bare)
            .or_input(damaged)?;
        let (mut starts, columns) =
            (vec![0_usize], metadata.file_metadata().schema_descr().num_columns());
        for group in metadata.row_groups() {
            let is_placed = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
                chunk.compressed_size() >= 0
                    && chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) >= 0
            };
            if group.num_rows() < 0
                || group.num_columns() != columns
                || !group.columns().iter().all(is_placed)
            {
                refuse!("{}: its row groups make no sense", damaged());
            }
            starts.push(starts[starts.len() - 1].saturating_add(group.num_rows() as usize));
        }
        if starts.last() != Some(&(metadata.file_metadata().num_rows() as usize)) {
            refuse!("{}: its row groups do not add up", damaged());
        }
        Ok(Rc::new(Self {
            name,
            metadata,
            bytes: Arc::new(bytes),
            starts,
            cursors: RefCell::default(),
        }))
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Frees the pages of a file that has not been read for a while.
    fn mark_used(self: &Rc<Self>) {
        RECENT.with_borrow_mut(|recent| {
            recent.retain(|other| other.as_ptr() != Rc::as_ptr(self));
            recent.push_front(Rc::downgrade(self));
            if recent.len() > FILES_KEPT
                && let Some(oldest) = recent.pop_back().and_then(|oldest| oldest.upgrade())
            {
                oldest.cursors.take();
            }
        });
    }

    /// Fills `out` with a column's values of `item` bytes from row `first` on. `decode` makes them,
    /// for more rows at a time than the tile of a wide table has.
    pub fn read_ahead(
        &self,
        column: usize,
        (first, item): (usize, usize),
        out: &mut [u8],
        decode: impl Fn(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut start, mut held) =
            self.cursors.borrow_mut().ahead.remove(&column).unwrap_or_default();
        let known =
            first.checked_sub(start).and_then(|rows| held.get(rows * item..)).unwrap_or_default();
        let (done, rest) = out.split_at_mut(known.len().min(out.len()));
        done.copy_from_slice(&known[..done.len()]);
        if rest.len() >= ROWS_AHEAD * item {
            decode(first + done.len() / item, rest)?;
        } else if !rest.is_empty() {
            start = first + done.len() / item;
            held.resize(rest.len().max(ROWS_AHEAD.min(self.rows() - start) * item), 0);
            decode(start, &mut held)?;
            rest.copy_from_slice(&held[..rest.len()]);
        }
        self.cursors.borrow_mut().ahead.insert(column, (start, held));
        Ok(())
    }

    /// A row should have `width` values, which is 0 while that is not known.
    pub fn read<T: DataType>(
        self: &Rc<Self>,
        column: usize,
        width: usize,
        rows: Range<usize>,
    ) -> Result<Records<T::T>> {
        self.mark_used();
        let mut cursors = self.cursors.borrow_mut();
        if !cursors.by_column.contains_key(&column) {
            let sizes = self
                .metadata
                .row_groups()
                .iter()
                .map(|group| group.column(column).uncompressed_size());
            cursors.bytes += (sizes.max().unwrap_or(0) as usize).min(PAGE_BYTES);
            if cursors.bytes > MAX_DECODED_BYTES {
                refuse!(
                    "one page of each column of {} exceeds the limit of {} GiB; save it with a \
                     smaller row_group_size, or as one column of vectors",
                    self.name,
                    MAX_DECODED_BYTES >> 30
                );
            }
        }
        let cursor = cursors.by_column.entry(column).or_insert_with(|| Box::new(None::<Cursor<T>>));
        let cursor = cursor.downcast_mut().expect("a column has one type");
        let records = guarded(|| self.decode::<T>(cursor, column, width, rows).map_err(bare));
        if records.is_err() {
            *cursor = None;
        }
        let name = || self.metadata.file_metadata().schema_descr().column(column).path().string();
        records
            .map_err(|cause| match cause.contains("Disabled feature") {
                true => "its compression is not supported; save it with snappy, zstd, gzip or lz4"
                    .into(),
                false => format!("it may be damaged ({cause})"),
            })
            .or_input(|| format!("cannot read column {:?} of {}", name(), self.name))
    }

    fn decode<T: DataType>(
        &self,
        cursor: &mut Option<Cursor<T>>,
        column: usize,
        width: usize,
        mut rows: Range<usize>,
    ) -> parquet::errors::Result<Records<T::T>> {
        let mut out = Records {
            values: Vec::with_capacity(rows.len()),
            definitions: Vec::with_capacity(rows.len()),
            repetitions: Vec::new(),
        };
        while !rows.is_empty() {
            let group = self.starts.partition_point(|&start| start <= rows.start) - 1;
            let own = self.starts[group]..self.starts[group + 1];
            let follows =
                |at: &Cursor<T>| (at.group, at.width) == (group, width) && at.row <= rows.start;
            let mut at = match cursor.take().filter(follows) {
                Some(at) => at,
                None => {
                    let chunk = self.metadata.row_group(group).column(column);
                    let pages =
                        SerializedPageReader::new(self.bytes.clone(), chunk, own.len(), None)?;
                    let values = own.len().checked_mul(width).filter(|_| width > 1);
                    let pages: Box<dyn PageReader> =
                        match values == Some(chunk.num_values() as usize) {
                            true => Box::new(EvenPages { pages, width, passed: 0 }),
                            false => Box::new(pages),
                        };
                    let reader = ColumnReaderImpl::new(chunk.column_descr_ptr(), pages);
                    Cursor { reader, group, width, row: own.start }
                }
            };
            let (gap, count) = (rows.start - at.row, rows.end.min(own.end) - rows.start);
            let levels = (Some(&mut out.definitions), Some(&mut out.repetitions));
            if at.reader.skip_records(gap)? != gap
                || at.reader.read_records(count, levels.0, levels.1, &mut out.values)?.0 != count
            {
                return Err(ParquetError::EOF("a row group ends too soon".into()));
            }
            rows.start += count;
            *cursor = Some(Cursor { row: rows.start, ..at });
        }
        Ok(out)
    }
}
