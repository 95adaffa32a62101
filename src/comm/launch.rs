//! Starting and ending the job.

use super::Comm;
use crate::error::{Error, Result};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

/// Where launchers put a process's rank and the job's size. The first pair that is set counts,
/// since `mpirun` may itself run under `srun`.
const LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    // MPICH, Intel MPI and `srun --mpi=pmi2`.
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    // The size is unset in a batch script itself, which is no launch.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];
/// PMIx, Cray's launchers and MPICH's `-pmi-port` give a rank but no size: MPI has to be asked.
const RANKS_ALONE: [&str; 4] = ["PMIX_RANK", "PMI_RANK", "PALS_RANKID", "PMI_ID"];

/// This process's rank and the job's size, as far as a launcher has told them.
fn announced() -> Option<(usize, Option<usize>)> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
    let whole = LAUNCHERS.iter().find_map(|(rank, size)| number(rank).zip(number(size)));
    let rank_alone = || Some((RANKS_ALONE.into_iter().find_map(number)?, None));
    whole.map(|(rank, size)| (rank, Some(size))).or_else(rank_alone)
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

    let universe = mpi::initialize().expect("MPI starts once");
    let world = Comm::over(universe.world(), true);
    if world.size() == 1 && (rank > 0 || size.is_some()) {
        let mismatch = Error::Input(format!(
            "the launcher started several processes, but each is alone in its MPI job. Start \
             srec-mpi with the mpirun of the MPI that it was built against ({}), or give srun the \
             matching --mpi: pmix for Open MPI, pmi2 for MPICH",
            library()
        ));
        // Rank 1 speaks, since without a size rank 0 cannot tell that it has company.
        if rank != 1 {
            // The launcher may kill the job at the first exit.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        return report(rank == 1, Err(mismatch));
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
