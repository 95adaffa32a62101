//! Settings of the whole process, which the program may change and the library may not.

use crate::io::output::discard_unfinished;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// The program calls this first.
/// Call it before any thread starts.
pub fn set_up() {
    open_hdf5_without_locks();
    crate::io::keep_hdf5_silent();
    // SAFETY: no thread of ours has started yet.
    unsafe { crate::linalg::end_blas_threads() };
    keep_freed_buffers();
    survive_size_limit();
    clean_up_on_signals();
}

/// Parallel file systems often refuse locks. Before HDF5 1.14.4 only this variable reaches the
/// sources of a virtual dataset.
fn open_hdf5_without_locks() {
    // SAFETY: no other thread of ours runs yet, and BLAS's idle ones do not read the environment.
    unsafe { std::env::set_var("HDF5_USE_FILE_LOCKING", "FALSE") };
}

/// Stops glibc from handing each freed buffer back, only to fault its pages in again.
fn keep_freed_buffers() {
    // SAFETY: these only set the allocator's limits.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

/// Makes a write past `ulimit -f` fail as on a full disk, rather than kill the process.
fn survive_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Ctrl-C, `scancel` and a time limit remove the temporary files, and then end the process as usual.
fn clean_up_on_signals() {
    let mut signals = Signals::new([SIGINT, SIGTERM]).expect("these signals can be handled");
    std::thread::spawn(move || {
        for signal in &mut signals {
            discard_unfinished();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}
