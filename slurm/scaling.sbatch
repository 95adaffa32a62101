#!/bin/bash
# Strong and weak scaling on 1, 2, 4, ... of the job's tasks. Submit it from the project's root:
#     sbatch slurm/scaling.sbatch config.toml [options of scripts/scaling.py]
# It writes its tables and plot into scaling-JOBID/.
# Lines marked SITE are the ones to change; sbatch's own options override those below.
#SBATCH --job-name=srec-scaling
#SBATCH --output=srec-scaling-%j.out
# Other jobs on the same nodes would spoil the times. --mem=0 is all of each node's memory.
#SBATCH --exclusive
#SBATCH --mem=0
# One task to a core, not to each of its hyperthreads.
#SBATCH --hint=nomultithread
# SITE: the largest run's size.
#SBATCH --ntasks=48
#SBATCH --time=02:00:00
# SITE: add --partition and --account lines here, if they are needed.
set -euo pipefail
# Otherwise OpenBLAS starts an idle thread for each CPU in every rank.
export OPENBLAS_NUM_THREADS=1

# SITE: load the modules that srec-mpi was built with, as in: module load openmpi hdf5 openblas
# SITE: mpirun, or "srun --mpi=pmix --kill-on-bad-exit" (--mpi=pmi2 for MPICH).
launcher=${SREC_LAUNCHER:-mpirun}
# SITE: a Python with scripts/requirements.txt, and the project's root if it is not this folder.
python=${SREC_PYTHON:-python3} project=${SREC_PROJECT:-.}

exec "$python" "$project/scripts/scaling.py" --launcher "$launcher" --max-ranks "$SLURM_NTASKS" \
    --output "scaling-$SLURM_JOB_ID" "${@:?give a config}"
