//! Unpacked copies of what a format does not let ranks read in parts.
//!
//! The ranks of a node share one temporary file, which has no name and so cannot be left behind.
//! Every rank asks for the same copies in the same order, and the first to ask makes each.

use super::limits::MAX_UNPACKED_BYTES;
use super::pool::Bytes;
use crate::comm::Comm;
use crate::error::{Context, Error, Result, refuse};
use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::rc::Rc;
use std::sync::Arc;

/// Each copy follows a record of how making it went, padded to this many bytes.
const RECORD: usize = 4096;

/// One byte of the file, locked against the other ranks, each of which opened it by itself.
pub struct Lock<'a>(&'a File, u64);

impl<'a> Lock<'a> {
    pub fn take(file: &'a File, at: u64) -> std::io::Result<Self> {
        let lock = Self(file, at);
        lock.set(libc::F_WRLCK as _).map(|()| lock)
    }

    fn set(&self, kind: libc::c_short) -> std::io::Result<()> {
        // SAFETY: zeros are a valid `flock`, and count its start from that of the file.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        (range.l_type, range.l_start, range.l_len) = (kind, self.1 as _, 1);
        // SAFETY: the file is open, and the call only reads `range`.
        while unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLKW, &range) } != 0 {
            let cause = std::io::Error::last_os_error();
            if cause.kind() != std::io::ErrorKind::Interrupted {
                return Err(cause);
            }
        }
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.set(libc::F_UNLCK as _);
    }
}

#[derive(Clone, Default)]
pub struct Scratch {
    /// Most inputs need no copy, so a failure waits until one does.
    file: OnceCell<std::result::Result<Arc<File>, String>>,
    end: Rc<Cell<u64>>,
}

/// A copy that is being made.
pub struct Draft<'a> {
    file: &'a File,
    start: u64,
    name: &'a str,
}

fn failed(name: &str) -> String {
    let folder = std::env::temp_dir();
    format!("cannot unpack {name} in {}; set TMPDIR to a local disk with room", folder.display())
}

impl Draft<'_> {
    /// Refuses a copy of `len` bytes, if that is too many.
    pub fn check_size(&self, len: u64) -> Result<()> {
        if len > MAX_UNPACKED_BYTES {
            refuse!(
                "{} must be unpacked before it is read, and exceeds the limit of {} GiB for that; \
                 save it by rows, as HDF5, Zarr, Parquet or plain text",
                self.name,
                MAX_UNPACKED_BYTES >> 30
            );
        }
        Ok(())
    }

    pub fn write_at(&self, bytes: &[u8], at: u64) -> Result<()> {
        self.check_size(at + bytes.len() as u64)?;
        self.file.write_all_at(bytes, self.start + at).or_failure(|| failed(self.name))
    }

    pub fn read_at(&self, out: &mut [u8], at: u64) -> Result<()> {
        self.file.read_exact_at(out, self.start + at).or_failure(|| failed(self.name))
    }
}

/// Collective. A file in `TMPDIR` that this node's ranks share, and that ends with the last of them.
pub fn nameless_file(comm: &Comm) -> std::io::Result<Arc<File>> {
    let token = comm.on_root(|| RandomState::new().hash_one(0));
    // Nodes may share the folder, but each needs a file of its own.
    let node = sysinfo::System::host_name().unwrap_or_default();
    let path = std::env::temp_dir().join(format!("srec-mpi-{token:016x}-{node}"));
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let file = options.open(&path).map(Arc::new);
    // Once this returns, every rank has the file open.
    comm.total(0);
    let _ = std::fs::remove_file(path);
    file
}

impl Scratch {
    /// Collective. Call it before a file that may need a copy is opened.
    pub fn open(&self, comm: &Comm) {
        self.file.get_or_init(|| nameless_file(comm).map_err(|cause| cause.to_string()));
    }

    /// The copy of `name` that `make` writes. It returns the copy's length.
    pub fn make(&self, name: &str, make: impl FnOnce(&Draft) -> Result<u64>) -> Result<Bytes> {
        let file = self.file.get().ok_or("its format needs no copy").or_failure(|| failed(name))?;
        let (file, at) = (file.as_ref().or_failure(|| failed(name))?, self.end.get());
        let start = at + RECORD as u64;
        let once = || {
            let mut record = [0; RECORD];
            if file.read_exact_at(&mut record, at).is_ok()
                && let Ok(Some(outcome)) = postcard::from_bytes::<Option<Result<u64>>>(&record)
            {
                return outcome;
            }
            let outcome = make(&Draft { file, start, name });
            record.fill(0);
            // Without the record, the next rank makes the copy again.
            if postcard::to_slice(&Some(&outcome), &mut record).is_ok() {
                let _ = file.write_all_at(&record, at);
            }
            outcome
        };
        let _lock = Lock::take(file, at).or_failure(|| failed(name))?;
        let len = once()?;
        self.end.set(start + len);
        Ok(Bytes::within(file.clone(), start..start + len))
    }

    /// A copy of all that `decoder` gives.
    pub fn unpack(&self, name: &str, mut decoder: impl Read) -> Result<Bytes> {
        self.make(name, |draft| {
            let (mut block, mut len) = (Vec::new(), 0);
            let damaged = |cause| Error::Input(format!("{name} is truncated or damaged: {cause}"));
            while (&mut decoder).take(1 << 20).read_to_end(&mut block).map_err(damaged)? > 0 {
                draft.write_at(&block, len)?;
                len += block.len() as u64;
                block.clear();
            }
            Ok(len)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn the_file_has_no_name_and_is_closed_to_others() {
        let facts = nameless_file(&Comm::solo()).unwrap().metadata().unwrap();
        assert_eq!((facts.nlink(), facts.mode() & 0o077), (0, 0));
    }
}
