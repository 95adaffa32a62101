//! One rank is one core, and a threaded BLAS would also sum in another order.

use openblas_src as _;
use std::ffi::c_int;
use std::sync::Mutex;

unsafe extern "C" {
    safe fn openblas_get_num_threads() -> c_int;
    safe fn openblas_set_num_threads(threads: c_int);
}

/// How many holds there are, and OpenBLAS's threads before the first.
static HOLDS: Mutex<(usize, c_int)> = Mutex::new((0, 1));

/// Keeps OpenBLAS on one thread. The last to be dropped puts back the count that the first found.
pub struct OneBlasThread(());

impl OneBlasThread {
    /// Each thread takes its own, as an OpenMP build keeps a count for each.
    pub fn hold() -> Self {
        let (holds, before) = &mut *HOLDS.lock().expect("never poisoned");
        if *holds == 0 {
            *before = openblas_get_num_threads();
        }
        *holds += 1;
        openblas_set_num_threads(1);
        Self(())
    }
}

impl Drop for OneBlasThread {
    fn drop(&mut self) {
        let (holds, before) = &mut *HOLDS.lock().expect("never poisoned");
        *holds -= 1;
        if *holds == 0 {
            openblas_set_num_threads(*before);
        }
    }
}
