//! How much memory there is. It decides only whether a job is refused and how many threads
//! it gets, never its result.

use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::process;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Threads are added only while they take this share of the memory, as other programs need some.
const THREADS_SHARE: f64 = 0.75;

/// Memory that some of a node's ranks share.
struct Pool {
    /// Equal for those ranks, and only for them.
    id: u64,
    bytes: u64,
}

/// The limits of the cgroups in `membership`, the text of /proc/self/cgroup, and of their
/// ancestors. Usage is left out, as most of it can be page cache, which gives way.
fn cgroup_pools(mounts: &Path, membership: &str) -> Vec<Pool> {
    let mut pools = Vec::new();
    for line in membership.lines() {
        let (mount, file, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => ("", "memory.max", own),
            [_, "memory", own] => ("memory", "memory.limit_in_bytes", own),
            _ => continue,
        };
        pools.extend(Path::new(own.trim_start_matches('/')).ancestors().filter_map(|group| {
            let folder = mounts.join(mount).join(group);
            let bytes = std::fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()?;
            // Unlike the path, the inode is the same from inside every container.
            Some(Pool { id: folder.metadata().ok()?.ino(), bytes })
        }));
    }
    pools
}

/// The least of this rank's equal shares in its `pools`. `users` lists every rank's pools.
fn least_share(pools: &[Pool], users: &[u64]) -> u64 {
    let share = |pool: &Pool| pool.bytes / users.iter().filter(|&&id| id == pool.id).count() as u64;
    pools.iter().map(share).min().unwrap_or(u64::MAX)
}

/// Collective. This rank's share of the node, and of any limit on the job, its step, its task or
/// its process.
fn available(comm: &Comm) -> u64 {
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut pools = cgroup_pools(Path::new("/sys/fs/cgroup"), &membership);
    pools.extend(sysinfo::System::new().map(|mut system| {
        system.refresh_memory();
        Pool { id: 0, bytes: system.total_memory() }
    }));
    // Threads share their process's limit. The high bit keeps its id apart from any inode.
    let id = 1 << 63 | u64::from(std::process::id());
    pools.extend(process::room().map(|room| Pool { id, bytes: room + process::allocated() }));
    let host = sysinfo::System::host_name().ok();
    for pool in &mut pools {
        pool.id = rustc_hash::FxBuildHasher.hash_one((&host, pool.id));
    }
    least_share(&pools, &comm.all_gather(&pools.iter().map(|pool| pool.id).collect::<Vec<_>>()))
}

/// Collective. Runs `job` on as many threads as memory holds, where each of n needs `bytes(n)`.
/// The others get nothing. MPI's ranks all run it, since the user has placed them.
pub fn on_affordable<T>(
    comm: &Comm,
    bytes: impl Fn(usize) -> f64,
    job: impl FnOnce(&Comm) -> Result<T>,
) -> Result<Option<T>> {
    if !comm.is_threads() {
        return job(comm).map(Some);
    }
    let total = available(comm) as f64 * comm.size() as f64;
    let fits = |&threads: &usize| threads as f64 * bytes(threads) <= THREADS_SHARE * total;
    comm.on_first(comm.on_root(|| (1..=comm.size()).rfind(fits).unwrap_or(1)), job)
}

/// Collective. Refuses `what` if it needs more `bytes` on each rank than some rank can have.
pub fn require(comm: &Comm, bytes: f64, what: &str, remedy: &str) -> Result<()> {
    let most = available(comm) as f64;
    let verdict = || {
        if bytes > most {
            let [need, have] = [bytes, most].map(|bytes| indicatif::DecimalBytes(bytes as u64));
            refuse!("{what} needs about {need} on each rank, but a rank can have {have}; {remedy}");
        }
        Ok(())
    };
    comm.agree(verdict())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_limit_is_shared_and_a_tasks_is_not() {
        for (line, mount, file, unlimited) in [
            ("0::", "", "memory.max", "max"),
            ("4:memory:", "memory", "memory.limit_in_bytes", "9223372036854771712"),
        ] {
            let mounts = tempfile::tempdir().unwrap();
            for (group, limit) in [("job", "900"), ("job/0", "200"), ("job/1", unlimited)] {
                let folder = mounts.path().join(mount).join(group);
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join(file), format!("{limit}\n")).unwrap();
            }
            let ranks = [0, 1, 2].map(|task| {
                cgroup_pools(mounts.path(), &format!("5:cpu:/job/0\n{line}/job/{task}\n"))
            });
            let users: Vec<u64> = ranks.iter().flatten().map(|pool| pool.id).collect();
            assert_eq!(ranks.map(|pools| least_share(&pools, &users)), [200, 300, 300]);
        }
    }
}
