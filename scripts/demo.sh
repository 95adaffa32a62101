#!/usr/bin/env bash
# Builds srec-mpi, clusters a generated million rows under mpirun, and prints the score.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

build
srec-mpi generate flower --rows 1000000 -o data/flower.h5
mpirun -n "${RANKS:-2}" srec-mpi data/flower.toml
