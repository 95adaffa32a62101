//! Starting and ending the job.

use super::Comm;
use crate::error::{Error, Result};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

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
    LAUNCHERS.into_iter().find_map(|(rank, size)| match size {
        Some(size) => Some((number(rank)?, Some(number(size)?))),
        None => Some((number(rank)?, None)),
    })
}

/// Runs `job` on all ranks, and returns the exit code. `job` must fail on all ranks or on none.
/// `before_abort` runs on a rank that has panicked.
pub fn launch(job: impl FnOnce(&Comm) -> Result<()>, before_abort: fn()) -> u8 {
    let Some((rank, size)) = announced().filter(|&(_, size)| size != Some(1)) else {
        let job = std::panic::AssertUnwindSafe(|| {
            report(true, job(&Comm { is_world: true, ..Comm::solo() }))
        });
        return std::panic::catch_unwind(job).unwrap_or(1);
    };

    // Other threads exist, such as the one that waits for signals, but none of them calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    let world = Comm::over(universe.world(), true);
    if world.size() == 1 && (rank > 0 || size.is_some()) {
        let mismatch = Error::Input(format!(
            "the launcher started several processes, but each is alone in its MPI job. Start \
             srec-mpi with the mpirun of the MPI that it was built against ({}), or give srun the \
             matching --mpi: pmix for Open MPI, pmi2 for MPICH. To run on one core from a shell \
             that srun started, use mpirun -n 1",
            library()
        ));
        // Rank 0 may be the only one, in a step's shell. But without a size it never gets here.
        let speaks = rank == usize::from(size.is_none());
        if !speaks {
            // The launcher may kill the job at the first exit.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        return report(speaks, Err(mismatch));
    }

    // Unwinding would finalize MPI, which waits for ranks that are waiting for this one.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        before_abort();
        SimpleCommunicator::world().abort(1);
    }));
    let code = report(world.is_root(), job(&world));
    // No rank may exit, and so end the job, before the root has printed.
    world.total(0);
    send_small_messages_at_once();
    code
}

/// PMIx takes leave of the launcher in several small TCP messages, which Nagle's algorithm would
/// hold for 40 ms. Its socket is among the first that MPI opens.
fn send_small_messages_at_once() {
    let on: libc::c_int = 1;
    for descriptor in 3..64 {
        // SAFETY: the call only reads `on`, and fails harmlessly on anything but a TCP socket.
        unsafe {
            libc::setsockopt(
                descriptor,
                libc::IPPROTO_TCP,
                libc::TCP_NODELAY,
                (&raw const on).cast(),
                size_of_val(&on) as _,
            )
        };
    }
}

/// The MPI library's name and version.
pub fn library() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    let first_line = version.split([',', '\n', '\0']).next().unwrap_or_default();
    first_line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn report(speaks: bool, result: Result<()>) -> u8 {
    let Err(error) = result else { return 0 };
    if speaks {
        eprintln!("error: {error}");
    }
    error.exit_code()
}
