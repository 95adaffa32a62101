//! Boxes of a dataset that cannot be read in place.
//!
//! The library is slow at two things that most compressed files need: inflating, and spreading
//! a narrow chunk over wide rows. Both are done here, and all else is left to it.

use super::handle::Handle;
use super::types;
use crate::io::input::binary::{Blocks, bytes_in, read_by_chunks};
use hdf5::{Dataset, Datatype};
use hdf5_sys::h5z::{H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_SHUFFLE};
use std::ops::Range;

/// Smaller chunks are not worth a call each, and larger ones not a buffer.
const CHUNK_BYTES: Range<f64> = 4096.0..1e8;

pub struct Reader {
    dataset: Handle,
    memory: Datatype,
    /// The chunks' shape, if they are read one by one.
    chunk: Option<Vec<usize>>,
    gzip: Option<Gzip>,
    has_filters: bool,
}

/// The filters around deflate.
#[derive(Clone, Copy)]
struct Gzip {
    shuffled: bool,
    /// Whether a checksum follows the stream. It adds nothing to the stream's own.
    checksummed: bool,
}

impl Reader {
    pub fn new(
        dataset: &Dataset,
        handle: Handle,
        memory: Datatype,
        as_stored: bool,
    ) -> hdf5::Result<Self> {
        let filters: Vec<i32> = types::filters(dataset)?.iter().map(|filter| filter.0).collect();
        let inner = filters.strip_prefix(&[H5Z_FILTER_SHUFFLE]);
        let gzip = match inner.unwrap_or(&filters) {
            [H5Z_FILTER_DEFLATE] => Some(false),
            [H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32] => Some(true),
            _ => None,
        };
        let gzip = gzip.map(|checksummed| Gzip { shuffled: inner.is_some(), checksummed });
        let chunk = dataset.chunk().filter(|chunk| {
            let items: f64 = chunk.iter().map(|&len| len as f64).product();
            CHUNK_BYTES.contains(&(items * memory.size() as f64))
        });
        let (gzip, has_filters) = (gzip.filter(|_| as_stored), !filters.is_empty());
        Ok(Self { dataset: handle, memory, chunk, gzip, has_filters })
    }

    /// The whole chunk at `corner`. `None` leaves it to the library, to read or to report.
    fn inflate(&self, corner: &[usize], len: usize, item: usize) -> Option<Vec<u8>> {
        let gzip = self.gzip?;
        let stored =
            self.dataset.with(|dataset| Ok(types::read_chunk(dataset, corner, 2 * len))).ok()??;
        let stream = &stored[..stored.len().checked_sub(if gzip.checksummed { 4 } else { 0 })?];
        let mut bytes = vec![0; len];
        let inflated = libdeflater::Decompressor::new().zlib_decompress(stream, &mut bytes);
        inflated.ok().filter(|&inflated| inflated == len)?;
        Some(match (gzip.shuffled, item) {
            (false, _) | (_, 1) => bytes,
            (_, 2) => unshuffle(&bytes, 2),
            (_, 4) => unshuffle(&bytes, 4),
            (_, 8) => unshuffle(&bytes, 8),
            _ => unshuffle(&bytes, item),
        })
    }

    fn read_box(&self, block: &[Range<usize>], out: &mut [u8]) -> std::io::Result<()> {
        let read = |dataset: &Dataset| types::read_block(dataset, &self.memory, block, out);
        self.dataset.with(read).map_err(std::io::Error::other)
    }
}

impl Blocks for Reader {
    fn is_compressed(&self) -> bool {
        self.has_filters
    }

    fn read(&self, block: &[Range<usize>], out: &mut [u8]) -> std::io::Result<()> {
        let is_narrow = |chunk: &&Vec<usize>| chunk.last() < block.last().map(Range::len).as_ref();
        let Some(chunk) =
            self.chunk.as_ref().filter(|chunk| self.gzip.is_some() || is_narrow(chunk))
        else {
            return self.read_box(block, out);
        };
        let item = self.memory.size();
        read_by_chunks(block, chunk, item, out, |whole, wanted| {
            let corner: Vec<usize> = whole.iter().map(|axis| axis.start).collect();
            if let Some(bytes) = self.inflate(&corner, bytes_in(whole, item), item) {
                return Ok((bytes, true));
            }
            let mut bytes = vec![0; bytes_in(wanted, item)];
            self.read_box(wanted, &mut bytes).map(|()| (bytes, false))
        })
    }
}

/// The shuffle filter stores all first bytes, then all second bytes, and so on.
#[inline(always)]
fn unshuffle(planes: &[u8], item: usize) -> Vec<u8> {
    let (count, mut bytes) = (planes.len() / item, vec![0; planes.len()]);
    for (at, value) in bytes.chunks_exact_mut(item).enumerate() {
        value.iter_mut().enumerate().for_each(|(plane, byte)| *byte = planes[plane * count + at]);
    }
    bytes
}
