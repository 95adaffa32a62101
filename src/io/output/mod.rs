//! The result file. It is built under a temporary name, and renamed only when it is whole.
//!
//! Rank 0 lays out the HDF5 file. Per-row datasets are contiguous, so each rank then writes its
//! own rows straight to their place, and no row passes through rank 0.

mod export;
mod store;

pub use export::{Export, Values};
pub use hdf5::H5Type as Storable;
pub use store::Store;

use crate::comm::Comm;
use crate::error::{Context, Result, refuse};
use bytemuck::Pod;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::fs::{File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::TempPath;

/// Ranks write whole blocks of this many rows, so that they seldom share a page of the file.
/// They still do in the fringe lists, and where pages exceed 4 KiB. An NFS client widens a write
/// to its cached page, and so can undo another's bytes, unless the file is opened with `O_DSYNC`,
/// as [`RowWriter`] does there.
pub const BLOCK_ROWS: usize = 4096;

/// The files that are still being built.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes the files that are still being built, for a process that is about to die.
pub fn discard_unfinished() {
    for path in UNFINISHED.lock().iter().flat_map(|paths| paths.iter()) {
        let _ = std::fs::remove_file(path);
    }
}

/// Makes a write past `ulimit -f` fail as on a full disk, rather than kill the process.
fn survive_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

fn write_failed(target: &Path) -> String {
    format!("cannot write {} (any earlier result is intact)", target.display())
}

/// Collective. Lets every rank remove the root's unfinished files: once one rank has ended,
/// the launcher may kill the root before it can.
pub fn share_unfinished(comm: &Comm) {
    let own = || UNFINISHED.lock().expect("never poisoned");
    let paths: Vec<std::ffi::OsString> = comm.on_root(|| own().iter().map(Into::into).collect());
    *own() = paths.into_iter().map(Into::into).collect();
}

/// A file under construction beside its target. Dropping it removes it.
pub struct Draft {
    target: PathBuf,
    temporary: TempPath,
    /// Those of the file that this one replaces.
    permissions: Option<Permissions>,
}

impl Draft {
    /// Refuses a target that is one of `inputs`, is read-only, or exists and fails `is_ours`.
    pub fn begin<'a>(
        target: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
        is_ours: impl FnOnce(&Path) -> bool,
    ) -> Result<Self> {
        survive_size_limit();
        let name = target.display();
        if let Ok(existing) = target.metadata() {
            let same = |other: std::fs::Metadata| {
                (other.dev(), other.ino()) == (existing.dev(), existing.ino())
            };
            if inputs.into_iter().any(|input| input.metadata().is_ok_and(same)) {
                refuse!("the output {name} is also an input; choose another output path");
            }
            if !existing.is_file() || !is_ours(target) {
                refuse!(
                    "{name} exists and is not an earlier result; move it, or choose another output path"
                );
            }
            if existing.permissions().readonly() {
                refuse!("{name} is read-only; make it writable, or choose another output path");
            }
        }
        // Renaming onto a symbolic link would replace the link, not the result behind it.
        let target = target.canonicalize().unwrap_or_else(|_| target.into());
        let (Some(folder), Some(file), false) =
            (target.parent(), target.file_name(), name.to_string().ends_with('/'))
        else {
            refuse!("the output path \"{name}\" names no file")
        };
        let permissions = target.metadata().ok().map(|old| old.permissions());
        // A replacement is private until it is whole.
        let mode = if permissions.is_some() { 0o600 } else { 0o666 };
        let temporary = tempfile::Builder::new()
            .prefix(&format!(".{}.", file.display()))
            .suffix(".partial")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
            .map_err(|error| error.kind())
            .or_input(|| {
                format!("cannot write {name}; check that its folder exists and is writable")
            })?
            .into_temp_path();
        UNFINISHED.lock().expect("never poisoned").push(temporary.to_path_buf());
        Ok(Self { target, temporary, permissions })
    }

    pub fn path(&self) -> &Path {
        &self.temporary
    }

    fn failed(&self) -> String {
        write_failed(&self.target)
    }

    /// Some file systems report a full disk only here.
    pub fn flush(&self) -> Result<()> {
        File::open(&self.temporary).and_then(|file| file.sync_all()).or_failure(|| self.failed())
    }

    /// Flushes the file to disk, and only then puts it in the target's place.
    pub fn commit(self) -> Result<()> {
        // Some file systems have no modes, or cannot flush a folder. Neither should cost the result.
        if let Some(permissions) = self.permissions.clone() {
            let _ = std::fs::set_permissions(&self.temporary, permissions);
        }
        self.flush()?;
        let folder = File::open(self.temporary.with_file_name("."));
        self.temporary.persist(&self.target).or_failure(|| write_failed(&self.target))?;
        let _ = folder.and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// Where a per-row dataset lies in the file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Slot {
    offset: u64,
    values_per_row: usize,
}

impl Slot {
    fn place<T>(self, row: usize) -> u64 {
        self.offset + (row * self.values_per_row * size_of::<T>()) as u64
    }

    fn read<T: Pod>(self, file: &File, rows: std::ops::Range<usize>) -> std::io::Result<Vec<T>> {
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
        survive_size_limit();
        let (path, target) = comm.on_root(|| {
            let draft = draft.expect("the root has the draft");
            (
                draft.path().as_os_str().as_bytes().to_vec(),
                draft.target.as_os_str().as_bytes().to_vec(),
            )
        });
        let [path, target] =
            [path, target].map(|bytes| PathBuf::from(std::ffi::OsString::from_vec(bytes)));
        // See `BLOCK_ROWS`.
        let flags = if comm.size() > 1 && is_on_nfs(&path) { libc::O_DSYNC } else { 0 };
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
