//! Per-row datasets, which each rank writes straight to their place in the file.

use super::draft::{Draft, write_failed};
use crate::comm::Comm;
use crate::error::{Context, Result};
use bytemuck::Pod;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Ranks write whole blocks of this many rows, so that they seldom share a page of the file.
/// They still do in a small input, the fringe lists and the model, and where pages exceed 4 KiB.
/// An NFS client widens a write to its cached page, and so can undo another's bytes, unless the
/// file is opened with `O_DSYNC`, as [`RowWriter`] does there.
pub const BLOCK_ROWS: usize = 4096;

/// Where a per-row dataset lies in the file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Slot {
    pub(super) offset: u64,
    pub(super) values_per_row: usize,
}

impl Slot {
    fn place<T>(self, row: usize) -> u64 {
        self.offset + (row * self.values_per_row * size_of::<T>()) as u64
    }

    pub(super) fn read<T: Pod>(
        self,
        file: &File,
        rows: std::ops::Range<usize>,
    ) -> std::io::Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(rows.len() * self.values_per_row);
        file.read_exact_at(bytemuck::cast_slice_mut(&mut values), self.place::<T>(rows.start))?;
        Ok(values)
    }
}

#[cfg(target_os = "linux")]
fn is_on_nfs(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC)
}

#[cfg(not(target_os = "linux"))]
fn is_on_nfs(_: &Path) -> bool {
    false
}

/// One rank's handle for writing its rows.
pub struct RowWriter {
    file: File,
    target: PathBuf,
}

impl RowWriter {
    /// Collective. `draft` is the root's, and no HDF5 handle may be open on it.
    pub fn open(comm: &Comm, draft: Option<&Draft>) -> Result<Self> {
        use std::os::unix::ffi::{OsStrExt, OsStringExt};
        let (path, target) = comm.on_root(|| {
            let draft = draft.expect("the root has the draft");
            (
                draft.path().as_os_str().as_bytes().to_vec(),
                draft.target.as_os_str().as_bytes().to_vec(),
            )
        });
        let [path, target] =
            [path, target].map(|bytes| PathBuf::from(std::ffi::OsString::from_vec(bytes)));
        // See `BLOCK_ROWS`. Threads share one cache, and so are safe.
        let flags = if comm.size() > 1 && !comm.is_threads() && is_on_nfs(&path) {
            libc::O_DSYNC
        } else {
            0
        };
        let file = File::options().write(true).custom_flags(flags).open(&path).or_input(|| {
            format!(
                "rank {} cannot reach {}; put it on a file system that all nodes share",
                comm.rank(),
                target.display()
            )
        });
        let writer = Self { file: comm.agree(file)?, target };
        comm.on_root(|| writer.allocate())?;
        Ok(writer)
    }

    /// Finds a full disk before the label pass, and makes its writes cheaper.
    fn allocate(&self) -> Result<()> {
        let len = self.file.metadata().or_failure(|| self.failed())?.len();
        // Many network file systems cannot allocate, and then report a full disk on a write.
        match rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), 0, len) {
            full @ Err(Errno::NOSPC | Errno::DQUOT) => full.or_failure(|| self.failed()),
            _ => Ok(()),
        }
    }

    pub fn write<T: Pod>(&self, slot: Slot, first_row: usize, values: &[T]) -> Result<()> {
        let at = slot.place::<T>(first_row);
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.file.write_all_at(bytes, at).or_failure(|| self.failed())?;
        // Starts the write to disk now, so that it overlaps with labelling.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(
            &self.file,
            at,
            std::num::NonZero::new(bytes.len() as u64),
            rustix::fs::Advice::DontNeed,
        );
        Ok(())
    }

    /// Network file systems may report a full disk only here.
    pub fn finish(self) -> Result<()> {
        self.file.sync_data().or_failure(|| self.failed())
    }

    fn failed(&self) -> String {
        write_failed(&self.target)
    }
}
