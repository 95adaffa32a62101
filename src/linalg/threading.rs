//! One rank is one core, and a threaded BLAS would also sum in another order.

use openblas_src as _;
use std::ffi::c_int;
use std::sync::Mutex;

unsafe extern "C" {
    safe fn openblas_get_num_threads() -> c_int;
    safe fn openblas_get_parallel() -> c_int;
    safe fn openblas_set_num_threads(threads: c_int);
}

/// What `openblas_get_parallel` returns for an OpenMP build.
const OPENMP: c_int = 2;

/// How many holds there are, and OpenBLAS's threads before the first.
static HOLDS: Mutex<(usize, c_int)> = Mutex::new((0, 1));

/// Setting the count also starts the pool if it has ended, so a needless call is left out.
fn set_threads(count: c_int) {
    if openblas_get_num_threads() != count || openblas_get_parallel() == OPENMP {
        openblas_set_num_threads(count);
    }
}

/// Puts OpenBLAS on one thread for good, and ends the pool that it started when it was loaded.
/// That pool spins on every core for a tenth of a second, which our own threads would lose.
///
/// # Safety
/// No other thread may be calling OpenBLAS.
pub unsafe fn end_blas_threads() {
    set_threads(1);
    // SAFETY: OpenBLAS calls this itself before a fork, and it takes no argument. It is looked up
    // by name, since builds without threads lack it.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"blas_thread_shutdown_".as_ptr());
        type End = Option<extern "C" fn() -> c_int>;
        std::mem::transmute::<*mut libc::c_void, End>(found).map(|end| end());
    }
}

/// The address space of the buffer that OpenBLAS takes for a thread. It spins for ever if it gets none.
pub const BLAS_BUFFER_BYTES: u64 = 129 << 20;

/// Makes OpenBLAS take a buffer now, which it keeps for later calls.
pub fn claim_blas_buffer() {
    use ndarray_linalg::{Cholesky, UPLO};
    // Small products do without the buffer, but this routine always takes it.
    ndarray::Array2::<f64>::eye(1).cholesky(UPLO::Lower).expect("1 is positive");
}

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
        set_threads(1);
        Self(())
    }
}

impl Drop for OneBlasThread {
    fn drop(&mut self) {
        let (holds, before) = &mut *HOLDS.lock().expect("never poisoned");
        *holds -= 1;
        if *holds == 0 {
            set_threads(*before);
        }
    }
}
