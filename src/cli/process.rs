//! Settings of the whole process, which the program may change and the library may not.

use crate::error::{Result, refuse};
use crate::io::output::discard_unfinished;
use crate::linalg::{BLAS_BUFFER_BYTES, claim_blas_buffer};
use crate::process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::os::unix::process::CommandExt;

/// What the smallest job needs beside OpenBLAS's buffer.
const LEAST_BYTES: u64 = 32 << 20;

/// The program calls this first.
/// Call it before any thread starts.
pub fn set_up() {
    restart_without_blas_threads();
    open_hdf5_without_locks();
    crate::io::keep_hdf5_silent();
    // SAFETY: no thread of ours has started yet.
    unsafe { crate::linalg::end_blas_threads() };
    keep_freed_buffers();
    survive_size_limit();
    clean_up_on_signals();
}

/// Under a limit on memory, the threads that OpenBLAS starts as it loads can spin for ever, and so
/// never end. Only a variable that is set before the program starts prevents them.
fn restart_without_blas_threads() {
    const THREADS: &str = "OPENBLAS_NUM_THREADS";
    if process::room().is_some()
        && std::env::var_os(THREADS).is_none_or(|count| count != "1")
        && let Ok(program) = std::env::current_exe()
    {
        let arguments = std::env::args_os().skip(1);
        let _ = std::process::Command::new(program).args(arguments).env(THREADS, "1").exec();
    }
}

/// Under a limit on memory, gives OpenBLAS its buffer before the job can use up the room.
pub fn claim_blas_memory() -> Result<()> {
    let Some(room) = process::room() else { return Ok(()) };
    if room < BLAS_BUFFER_BYTES + LEAST_BYTES {
        let lack = indicatif::DecimalBytes(BLAS_BUFFER_BYTES + LEAST_BYTES - room);
        refuse!(
            "ulimit -v or ulimit -d leaves too little memory to start; raise it by at least {lack}"
        );
    }
    claim_blas_buffer();
    Ok(())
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

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ctrl-C, `scancel`, a time limit and a closed terminal remove the temporary files, and then end
/// the process as usual. Under `nohup` a closed terminal does neither.
fn clean_up_on_signals() {
    let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))
        .expect("these signals can be handled");
    std::thread::spawn(move || {
        for signal in &mut signals {
            discard_unfinished();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}
