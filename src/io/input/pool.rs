//! Files that are open only while they are in use. An input can have thousands, and a process
//! may usually hold 1,024.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// More saves opening a file again, and costs descriptors, and half a megabyte for each HDF5 file.
const MOST_OPEN: usize = 128;

/// The things that were used last, shared by the threads of the process. The latest comes last.
pub struct Pool<K, V>(Mutex<VecDeque<(K, V)>>);

impl<K: PartialEq + Clone, V: Clone> Pool<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<(K, V)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opening and closing happen outside the pool's lock, as they may take a library's.
    pub fn get<E>(&self, key: &K, open: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let mut entries = self.entries();
        let known = entries.iter().rposition(|entry| entry.0 == *key);
        if let Some(entry) = known.and_then(|at| entries.remove(at)) {
            let value = entry.1.clone();
            entries.push_back(entry);
            return Ok(value);
        }
        drop(entries);
        let value = open()?;
        let _oldest = {
            let mut entries = self.entries();
            entries.push_back((key.clone(), value.clone()));
            (entries.len() > MOST_OPEN).then(|| entries.pop_front())
        };
        Ok(value)
    }

    pub fn close(&self, key: &K) {
        let _closed: VecDeque<_> = {
            let mut entries = self.entries();
            let (closed, kept) = entries.drain(..).partition(|entry| entry.0 == *key);
            *entries = kept;
            closed
        };
    }
}

/// Tells a file from another of its name, and from itself after a change.
#[derive(Clone, Copy, PartialEq)]
struct Identity {
    inode: u64,
    len: u64,
    changed: [i64; 2],
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), len: file.len(), changed: [file.mtime(), file.mtime_nsec()] }
    }
}

static FILES: Pool<(Identity, PathBuf), Arc<File>> = Pool::new();

/// A file, or a stretch of one, to read at any offset.
#[derive(Clone)]
pub struct Bytes {
    origin: Origin,
    span: Range<u64>,
}

#[derive(Clone)]
enum Origin {
    Named(Arc<Name>),
    Open(Arc<File>),
}

struct Name((Identity, PathBuf));

impl Drop for Name {
    fn drop(&mut self) {
        FILES.close(&self.0);
    }
}

impl Bytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        let identity = Identity::of(&File::open(path)?.metadata()?);
        let origin = Origin::Named(Arc::new(Name((identity, path.into()))));
        Ok(Self { origin, span: 0..identity.len })
    }

    /// A stretch of a file that stays open.
    pub fn within(file: Arc<File>, span: Range<u64>) -> Self {
        Self { origin: Origin::Open(file), span }
    }

    pub fn len(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Up to `len` bytes from `at` on.
    pub fn part(&self, at: u64, len: u64) -> Self {
        let start = self.span.start + at.min(self.len());
        Self { origin: self.origin.clone(), span: start..start + len.min(self.span.end - start) }
    }

    pub fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<()> {
        if at.saturating_add(out.len() as u64) > self.len() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon"));
        }
        let key = match &self.origin {
            Origin::Named(name) => &name.0,
            Origin::Open(file) => return file.read_exact_at(out, self.span.start + at),
        };
        let open = || {
            let file = File::open(&key.1)?;
            match Identity::of(&file.metadata()?) == key.0 {
                true => Ok(Arc::new(file)),
                false => Err(io::Error::other("the file changed while it was being read")),
            }
        };
        FILES.get(key, open)?.read_exact_at(out, self.span.start + at)
    }

    /// Exactly `len` bytes from `at` on. A damaged length takes no more memory than the file has.
    pub fn to_vec(&self, at: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; if len > self.len() { 0 } else { len as usize }];
        self.read_at(&mut bytes, if len > self.len() { u64::MAX } else { at })?;
        Ok(bytes)
    }

    pub fn holds(&self, at: u64, mark: &[u8]) -> bool {
        self.to_vec(at, mark.len() as u64).is_ok_and(|found| found == mark)
    }
}

/// Reading takes bytes off the front.
impl io::Read for Bytes {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.len().min(out.len() as u64);
        self.read_at(&mut out[..len as usize], 0)?;
        self.span.start += len;
        Ok(len as usize)
    }
}
