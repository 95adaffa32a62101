//! How much memory there is. It decides only whether a job is refused, never its result.

use crate::comm::Comm;
use crate::error::{Result, refuse};
use rustix::process::{Resource, getrlimit};
use std::hash::BuildHasher;

/// This process's peak resident memory in bytes, where the system reports it.
pub fn peak() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    kilobytes.and_then(|text| text.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0) * 1024
}

/// Collective. Refuses `what` if it needs more `bytes` on each rank than some rank can have.
pub fn require(comm: &Comm, bytes: f64, what: &str, remedy: &str) -> Result<()> {
    let host = rustc_hash::FxBuildHasher.hash_one(sysinfo::System::host_name().ok());
    let neighbours = comm.all_gather(&[host]).iter().filter(|&&other| other == host).count();
    let on_node = sysinfo::System::new().map_or(u64::MAX, |mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    });
    let limits =
        [Resource::As, Resource::Data].into_iter().filter_map(|kind| getrlimit(kind).current);
    let most = limits.fold(on_node / neighbours as u64, u64::min) as f64;
    let verdict = || {
        if bytes > most {
            let [need, have] = [bytes, most].map(|bytes| indicatif::DecimalBytes(bytes as u64));
            refuse!("{what} needs about {need} on each rank, but a rank can have {have}; {remedy}");
        }
        Ok(())
    };
    comm.agree(verdict())
}
