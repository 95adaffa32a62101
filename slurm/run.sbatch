#!/bin/bash
# One run. The arguments go to srec-mpi:
#     sbatch slurm/run.sbatch config.toml [--set cluster.k=12]...
# On one node no MPI is needed: ask for --cpus-per-task, and run srec-mpi with no launcher.
# Lines marked SITE are the ones to change; sbatch's own options override those below.
#SBATCH --job-name=srec-mpi
#SBATCH --output=srec-mpi-%j.out
# One task to a core, not to each of its hyperthreads.
#SBATCH --hint=nomultithread
# SITE: the job's size. Memory is the site's default, unless sbatch gets --mem or --mem-per-cpu.
# `srec-mpi check config.toml --ranks 48` gives what a rank needs.
#SBATCH --ntasks=48
#SBATCH --time=00:30:00
# SITE: add --partition and --account lines here, if they are needed.
set -euo pipefail
# Otherwise OpenBLAS starts an idle thread for each CPU in every rank.
export OPENBLAS_NUM_THREADS=1

# SITE: load the modules that srec-mpi was built with, as in: module load openmpi hdf5 openblas
# SITE: mpirun, or "srun --mpi=pmix --kill-on-bad-exit" (--mpi=pmi2 for MPICH).
read -ra launcher <<<"${SREC_LAUNCHER:-mpirun}"
# SITE: the program, unless it is in ./target/release or on the PATH.
program=$(PATH=$PWD/target/release:$PATH command -v "${SREC_MPI:-srec-mpi}") ||
    { echo "error: cannot find srec-mpi; set SREC_MPI to its path" >&2; exit 2; }

exec "${launcher[@]}" -n "$SLURM_NTASKS" "$program" "${@:?give a config}"
