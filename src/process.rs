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

/// The resident bytes that the process has allocated.
pub fn allocated() -> u64 {
    status("RssAnon:")
}

/// How many more bytes `ulimit -v` and `ulimit -d` allow, if either is set.
pub fn room() -> Option<u64> {
    let left = |(kind, used)| Some(getrlimit(kind).current?.saturating_sub(status(used)));
    [(Resource::As, "VmSize:"), (Resource::Data, "VmData:")].into_iter().filter_map(left).min()
}
