//! Sharing the HDF5 library with other threads, and with a program that hosts this crate.

use hdf5_sys::h5::H5dont_atexit;
use hdf5_sys::h5e::{H5E_DEFAULT, H5Eget_auto2, H5Eset_auto2};
use std::sync::atomic::{AtomicBool, Ordering};

static STAYS_SILENT: AtomicBool = AtomicBool::new(false);

/// For a process with no host. The bindings silence the library only once on each thread, so a
/// turn that came first would leave it printing every probe that fails.
pub fn keep_hdf5_silent() {
    STAYS_SILENT.store(true, Ordering::Relaxed);
}

/// Runs `work` within one hold of the library's lock, and then lets the library print its errors
/// as it did before. Threads that open the same text attribute share its state, and HDF5 1.10
/// would read it through a file that the other thread has closed.
pub fn hdf5_turn<T>(work: impl FnOnce() -> T) -> T {
    let _lock = hdf5_sys::LOCK.lock();
    let (mut printer, mut context) = (None, std::ptr::null_mut());
    // SAFETY: the lock is held, and the second call only fills in these two.
    let known = unsafe {
        // The bindings need this before the library starts. If the host has started it, it does nothing.
        H5dont_atexit();
        H5Eget_auto2(H5E_DEFAULT, &mut printer, &mut context) >= 0
    };
    hdf5::silence_errors(true);
    let value = work();
    if known && !STAYS_SILENT.load(Ordering::Relaxed) {
        // SAFETY: the lock is held, and these are the values that the library gave.
        unsafe { H5Eset_auto2(H5E_DEFAULT, printer, context) };
    }
    value
}
