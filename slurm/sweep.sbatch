#!/bin/bash
# A parameter sweep, as a job array. Each argument after the config is one task's settings:
#     sbatch --array=0-1 slurm/sweep.sbatch config.toml cluster.k=5 "cluster.k=10 seed=1"
# With only a config, it makes the SREC paper's 18 runs over anchors, neighbors and members.
# Task N writes N.h5, N.html and its summary N.json into sweep-JOBID/.
# Lines marked SITE are the ones to change; sbatch's own options override those below.
#SBATCH --job-name=srec-sweep
#SBATCH --output=srec-sweep-%A_%a.out
#SBATCH --array=0-17
# One task to a core, not to each of its hyperthreads.
#SBATCH --hint=nomultithread
# SITE: the size of each task. Memory is the site's default, unless sbatch gets --mem or --mem-per-cpu.
#SBATCH --ntasks=4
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

config=${1:?give a config}
points=("${@:2}")
if ((${#points[@]} == 0)); then
    points=(cluster.anchors={400..1400..200} cluster.neighbors={3..8} cluster.members={5..30..5})
fi
task=$SLURM_ARRAY_TASK_ID last=$((${#points[@]} - 1))
if ((task > last)); then
    echo "nothing to do: the sweep's last task is $last"
    exit
elif ((SLURM_ARRAY_TASK_MAX < last)); then
    echo "warning: this array stops short of the sweep's end; --array=0-$last runs it all" >&2
fi

read -ra settings <<<"${points[task]}"
echo "settings: ${settings[*]}"
name=sweep-$SLURM_ARRAY_JOB_ID/$task
mkdir -p "${name%/*}"
exec "${launcher[@]}" -n "$SLURM_NTASKS" "$program" "$config" "${settings[@]/#/--set=}" \
    -o "$name.h5" --set "output.report=$name.html" --json >"$name.json"
