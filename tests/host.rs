//! What the library must leave as it found it. This is a program of its own, since the state is
//! the whole process's.

use hdf5_sys::h5e::{H5E_DEFAULT, H5Eget_auto2};
use srec_mpi::{Model, Options};
use std::ffi::c_int;

unsafe extern "C" {
    safe fn openblas_get_num_threads() -> c_int;
    safe fn openblas_set_num_threads(threads: c_int);
}

/// OpenBLAS's threads, whether HDF5 prints errors, the limits, and the handling of signals.
fn state() -> (c_int, bool, String, Vec<usize>) {
    let mut printer = None;
    // SAFETY: the call only fills in its arguments, and no other thread is in the library.
    unsafe { H5Eget_auto2(H5E_DEFAULT, &mut printer, &mut std::ptr::null_mut()) };
    // SAFETY: with no new action, the call only fills in the old one.
    let handler = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    let limits = std::fs::read_to_string("/proc/self/limits").unwrap_or_default();
    (openblas_get_num_threads(), printer.is_some(), limits, (1..32).map(handler).collect())
}

#[test]
fn fits_from_two_threads_leave_the_process_as_it_was() {
    openblas_set_num_threads(2);
    let before = state();
    let rows = ndarray::Array2::from_shape_fn((1000, 70), |(row, at)| ((row * at) as f32).sin());
    let work = || {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.h5");
        let settings = Options::default().k(4).members(2).threads(2).check().unwrap();
        settings.fit(&rows).unwrap().save(&path).unwrap();
        Model::load(&path).unwrap().predict(&rows).unwrap()
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(work);
        assert_eq!(work(), other.join().unwrap());
    });
    assert_eq!(state(), before);
}
