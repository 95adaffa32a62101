//! Starting and ending the job.

use super::group::Comm;
use super::spawn::usable_cores;
use crate::error::{Error, Result, refuse};
use std::sync::atomic::{AtomicBool, Ordering};

/// Where launchers put a process's rank and the job's size. With no size, MPI has to be asked.
/// The first entry that is set counts, since `mpirun` may itself run under `srun`.
const LAUNCHERS: [(&str, Option<&str>); 8] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    // MPICH, Intel MPI and `srun --mpi=pmi2`.
    ("PMI_RANK", Some("PMI_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // MPICH's `-pmi-port`.
    ("PMI_ID", None),
    // The size is unset in a batch script itself, which is no launch.
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
    // PMIx and Cray's launchers. They come last since `srun` may set these too.
    ("PMIX_RANK", None),
    ("PMI_RANK", None),
    ("PALS_RANKID", None),
];

/// This process's rank and the job's size, as far as a launcher has told them.
fn announced() -> Option<(usize, Option<usize>)> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
    let told = |&(rank, size): &(&str, Option<&str>)| match size {
        Some(size) => Some((number(rank)?, Some(number(size)?))),
        None => Some((number(rank)?, None)),
    };
    let is_sruns = |name: &str| {
        let namespace = std::env::var("PMIX_NAMESPACE").unwrap_or_default();
        name == "SLURM_PROCID" || name == "PMIX_RANK" && namespace.starts_with("slurm.")
    };
    // A step of one task is often a shell, in which another launcher starts the job.
    let is_lone_step = number("SLURM_STEP_NUM_TASKS") == Some(1);
    let inner = LAUNCHERS.iter().filter(|launcher| !(is_lone_step && is_sruns(launcher.0)));
    inner.chain(&LAUNCHERS).find_map(told)
}

/// How many threads the ranks of [`launch`] should each become, where the user `asked` for some.
pub fn threads_for(launched: &Comm, asked: Option<usize>) -> Result<usize> {
    match asked {
        Some(2..) if launched.size() > 1 => refuse!(
            "under a launcher each rank is one core; leave out --threads and start more ranks, or \
             start srec-mpi with no launcher"
        ),
        Some(threads) => Ok(threads),
        None if announced().is_some() => Ok(1),
        None => Ok(usable_cores()),
    }
}

/// Runs `job` on all the launcher's ranks, or on one if there is none, and returns the exit code.
/// `job` must fail on all ranks or on none. `before_abort` runs on an MPI rank that has panicked.
pub fn launch(job: impl FnOnce(&Comm) -> Result<()>, before_abort: fn()) -> u8 {
    if let Some((rank, size)) = announced().filter(|&(_, size)| size != Some(1)) {
        return on_mpi(job, before_abort, rank, size);
    }
    // Threads that run the same code often meet the same fault.
    let (print_panic, printed) = (std::panic::take_hook(), AtomicBool::new(false));
    std::panic::set_hook(Box::new(move |panic| {
        if !printed.swap(true, Ordering::Relaxed) {
            print_panic(panic);
        }
    }));
    let job = std::panic::AssertUnwindSafe(|| report(true, job(&Comm::alone())));
    std::panic::catch_unwind(job).unwrap_or(1)
}

#[cfg(feature = "mpi")]
fn on_mpi(
    job: impl FnOnce(&Comm) -> Result<()>,
    before_abort: fn(),
    rank: usize,
    size: Option<usize>,
) -> u8 {
    use mpi::traits::Communicator;
    // Other threads exist, such as the one that waits for signals, but none of them calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    let world = Comm::world(super::group::Link::Mpi(super::mpi::Mpi(universe.world())), None);
    if world.size() == 1 && (rank > 0 || size.is_some()) {
        let mismatch = format!(
            "the launcher started several processes, but each is alone in its MPI job. Start \
             srec-mpi with the mpirun of the MPI that it was built against ({}), or give srun the \
             matching --mpi: pmix for Open MPI, pmi2 for MPICH. To run on one core from a shell \
             that srun started, use mpirun -n 1",
            library().unwrap_or_default()
        );
        // Rank 0 may be the only one, in a step's shell. But without a size it never gets here.
        return refuse_launch(rank == usize::from(size.is_none()), mismatch);
    }

    // Unwinding would finalize MPI, which waits for ranks that are waiting for this one.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        before_abort();
        mpi::topology::SimpleCommunicator::world().abort(1);
    }));
    let code = report(world.is_root(), job(&world));
    // No rank may exit, and so end the job, before the root has printed.
    world.total(0);
    code
}

#[cfg(not(feature = "mpi"))]
fn on_mpi(_: impl FnOnce(&Comm) -> Result<()>, _: fn(), rank: usize, _: Option<usize>) -> u8 {
    let message = "this srec-mpi was built without MPI, so a launcher's processes cannot work \
                   together; start it with no launcher, or build it with its default features";
    refuse_launch(rank == 0, message.into())
}

/// Ends one of several processes that cannot reach each other.
fn refuse_launch(speaks: bool, message: String) -> u8 {
    if !speaks {
        // The launcher may kill the job at the first exit.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    report(speaks, Err(Error::Input(message)))
}

/// The MPI library's name and version, if the build has one.
pub fn library() -> Option<String> {
    #[cfg(feature = "mpi")]
    let version = mpi::environment::library_version().ok();
    #[cfg(not(feature = "mpi"))]
    let version: Option<String> = None;
    let first_line = version.as_ref()?.split([',', '\n', '\0']).next()?;
    Some(first_line.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn report(speaks: bool, result: Result<()>) -> u8 {
    let Err(error) = result else { return 0 };
    if speaks {
        eprintln!("error: {error}");
    }
    error.exit_code()
}
