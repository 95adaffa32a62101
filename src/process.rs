//! The memory of this process, which all its threads share.

use rustix::process::{Resource, getrlimit};

/// A size in bytes from the process's status, where the system reports it.
fn status(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field));
    kilobytes.and_then(|text| text.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0) * 1024
}

/// The most resident bytes so far.
pub fn peak_memory() -> u64 {
    status("VmHWM:")
}

/// The bytes of address space in use.
pub fn address_space() -> u64 {
    status("VmSize:")
}

/// The lower of `ulimit -v` and `ulimit -d`, in bytes.
pub fn memory_limit() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|kind| getrlimit(kind).current).min()
}
