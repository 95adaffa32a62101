//! Whether a file is still being written.

use crate::error::Error;
use std::fs::{File, TryLockError};
use std::path::Path;

pub fn unfinished(path: &Path) -> Error {
    Error::Input(format!(
        "another program has {} open for writing, so it may be half written; close it there, or \
         wait until that program ends",
        path.display()
    ))
}

/// Whether a writer holds the file, as far as its file system tells. HDF5's writers lock it.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) || is_open_to_write(&file)
    })
}

/// Linux refuses a read lease on a file that anyone has open to write. Network file systems
/// refuse one for other reasons too, so only local ones are asked.
#[cfg(target_os = "linux")]
fn is_open_to_write(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    /// ext4, XFS, Btrfs, tmpfs, ZFS and overlayfs.
    const LOCAL: [u32; 6] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x2fc1_2fc1, 0x794c_7630];
    const F_SETSIG: i32 = 10;
    let is_local =
        rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)));
    // SAFETY: the descriptor is open, and these calls take an integer. A lease ends with the
    // descriptor; a writer that comes before then raises SIGURG, which is ignored by default.
    is_local
        && unsafe {
            libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
                && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
        }
        && std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

#[cfg(not(target_os = "linux"))]
fn is_open_to_write(_: &File) -> bool {
    false
}
