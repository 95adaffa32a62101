//! Starting and ending the job.

use super::Comm;
use crate::error::{Error, Result};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

/// Where launchers put a process's rank and the job's size: Open MPI; MPICH, Intel MPI and PMI;
/// then `srun`. The `STEP` variable is unset in a batch script itself, which is no launch.
const LAUNCHERS: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// Runs `job` on all ranks, and returns the exit code. `job` must fail on all ranks or on none.
/// `before_abort` runs on a rank that has panicked.
pub fn launch(job: impl FnOnce(&Comm) -> Result<()>, before_abort: fn()) -> u8 {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
    let announced = LAUNCHERS.iter().find_map(|(rank, size)| number(rank).zip(number(size)));
    // PMIx and Cray launchers give a rank but no size: MPI has to be asked.
    let has_rank =
        ["PMIX_RANK", "PMI_RANK", "PALS_RANKID"].into_iter().any(|n| number(n).is_some());
    if announced.map_or(!has_rank, |(_, size)| size == 1) {
        let job = std::panic::AssertUnwindSafe(|| {
            report(true, job(&Comm { is_world: true, ..Comm::solo() }))
        });
        return std::panic::catch_unwind(job).unwrap_or(1);
    }

    let universe = mpi::initialize().expect("MPI starts once");
    let world = Comm::over(universe.world(), true);
    if let Some((rank, size)) = announced.filter(|&(_, size)| size > 1 && world.size() == 1) {
        let mismatch = Error::Input(format!(
            "the launcher started {size} processes, but each is alone in its MPI job. Start \
             srec-mpi with the mpirun of the MPI that it was built against ({}), or with \
             `srun --mpi=pmix`",
            library()
        ));
        if rank != 0 {
            // The launcher kills the job at the first exit: let rank 0 speak first.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        return report(rank == 0, Err(mismatch));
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
    code
}

/// The MPI library's name and version.
pub fn library() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    version.split([',', '\n']).next().unwrap_or_default().replace(['\t', '\0'], " ").trim().into()
}

fn report(speaks: bool, result: Result<()>) -> u8 {
    let Err(error) = result else { return 0 };
    if speaks {
        eprintln!("error: {error}");
    }
    error.exit_code()
}
