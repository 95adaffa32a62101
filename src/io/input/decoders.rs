//! Other crates' decoders, which may panic on a damaged file.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

/// Runs `decode`, whose panic becomes an error like its others.
pub fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    IS_DECODING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.map_err(|_| "its bytes do not decode")?.map_err(|cause| cause.to_string())
}

/// Keeps those panics from the present hook, which would print them or abort the job.
pub fn hide_decoders_panics() {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !IS_DECODING.get() {
            hook(panic);
        }
    }));
}
