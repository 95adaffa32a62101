//! A text file's records, from any offset and in bounded memory.

use super::split::record_end;
use crate::error::{Context, Error, Result, refuse};
use crate::io::input::limits::{MAX_ROW_BYTES, MAX_UNPACKED_BYTES};
use crate::io::input::pool::Bytes;
use crate::io::input::scratch::Scratch;
use std::path::{Path, PathBuf};

/// Bytes in one read of a long scan.
pub const BLOCK: usize = 1 << 18;

pub struct Source {
    pub path: PathBuf,
    bytes: Bytes,
    /// Where the text starts, after any byte-order mark.
    pub start: u64,
    pub end: u64,
}

/// Something wrong at an offset. Its line is counted only if it is reported.
#[derive(Debug)]
pub struct Fault(pub u64, pub String);

pub type Scanned<T> = std::result::Result<T, Fault>;

impl Source {
    pub fn open(path: &Path, scratch: &Scratch) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Bytes::open(path).or_input(|| format!("cannot read {name}"))?;
        if bytes.holds(0, b"\x1f\x8b") {
            // Text hardly ever packs to more than half, so this one is sure to pass the limit.
            if bytes.len() > MAX_UNPACKED_BYTES / 2 {
                refuse!(
                    "{name} is past the limit of {} GiB for gzip; gunzip it",
                    MAX_UNPACKED_BYTES >> 31
                );
            }
            bytes = scratch.unpack(&name, flate2::read::MultiGzDecoder::new(bytes))?;
            if bytes.holds(0, b"%%MatrixMarket") {
                refuse!(
                    "{name} is a Matrix Market file; give Cell Ranger's .h5 file, or save it as .h5ad"
                );
            }
        }
        // Offsets must count bytes of UTF-8, so UTF-16 is decoded once, into a copy.
        if bytes.holds(0, b"\xff\xfe") || bytes.holds(0, b"\xfe\xff") {
            bytes = scratch.unpack(&name, encoding_rs_io::DecodeReaderBytes::new(bytes))?;
        }
        let start = if bytes.holds(0, b"\xef\xbb\xbf") { 3 } else { 0 };
        Ok(Self { path: path.into(), start, end: bytes.len(), bytes })
    }

    /// Adds up to `len` bytes from `at` to `buffer`.
    fn append(&self, buffer: &mut Vec<u8>, at: u64, len: usize) -> Scanned<()> {
        let old = buffer.len();
        buffer.resize(old + len.min((self.end - at) as usize), 0);
        self.bytes.read_at(&mut buffer[old..], at).map_err(|cause| Fault(at, cause.to_string()))
    }

    /// Hands `take` each record from `from` on with its offset, until it returns false. Returns
    /// the offset of the record that it declined, or the file's end. Reads `block` bytes at a time.
    pub fn scan(
        &self,
        mut from: u64,
        block: usize,
        delimiter: u8,
        mut take: impl FnMut(u64, &[u8]) -> Scanned<bool>,
    ) -> Scanned<u64> {
        let mut buffer = Vec::new();
        while from < self.end {
            let held = buffer.len();
            if held > MAX_ROW_BYTES || from + held as u64 > self.end {
                let problem = match held > MAX_ROW_BYTES && !buffer.contains(&b'\n') {
                    true => format!("the line is longer than the limit of {MAX_ROW_BYTES} bytes"),
                    false => "a quote opens and is never closed".into(),
                };
                return Err(Fault(from, problem));
            }
            let len = block.max(held).min(MAX_ROW_BYTES + 1 - held);
            self.append(&mut buffer, from + held as u64, len)?;
            if from + buffer.len() as u64 == self.end && buffer.len() <= MAX_ROW_BYTES {
                buffer.push(b'\n');
            }
            let mut done = 0;
            while let Some(len) = record_end(&buffer[done..], delimiter) {
                if !take(from + done as u64, &buffer[done..done + len])? {
                    return Ok(from + done as u64);
                }
                done += len + 1;
            }
            buffer.drain(..done);
            from += done as u64;
        }
        Ok(self.end)
    }

    /// The first offset from `at` on that follows a line break, which may lie within quotes.
    pub fn next_line(&self, at: u64) -> u64 {
        let mut buffer = Vec::new();
        for from in (at - 1..self.end.min(at + MAX_ROW_BYTES as u64)).step_by(BLOCK) {
            buffer.clear();
            let read = self.append(&mut buffer, from, BLOCK);
            if let Some(found) = read.ok().and_then(|()| memchr::memchr2(b'\n', b'\r', &buffer)) {
                return from + found as u64 + 1;
            }
        }
        self.end
    }

    /// The line that holds `offset`, counting from 1 as an editor does.
    pub fn line_at(&self, offset: u64) -> usize {
        let (mut buffer, mut breaks) = (Vec::new(), [0; 2]);
        for from in (0..offset).step_by(BLOCK) {
            buffer.clear();
            let _ = self.append(&mut buffer, from, BLOCK.min((offset - from) as usize));
            breaks[0] += memchr::memchr_iter(b'\n', &buffer).count();
            breaks[1] += memchr::memchr_iter(b'\r', &buffer).count();
        }
        1 + if breaks[0] > 0 { breaks[0] } else { breaks[1] }
    }

    pub fn explain(&self, Fault(offset, problem): Fault) -> Error {
        Error::Input(format!("{}, line {}: {problem}", self.path.display(), self.line_at(offset)))
    }
}
