#!/usr/bin/env bash
# Opt-in, and needs micromamba and Rust. Builds against conda-forge's HDF5 2 and Open MPI 5, and runs
# the tests there. Arguments go to pytest; with --check it only checks that the code compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "error: put micromamba on the PATH" >&2; exit 2; }
prefix=${SREC_CONDA_PREFIX:-$PWD/target/conda/env}
[ -d "$prefix" ] || micromamba create -q -y -p "$prefix" -c conda-forge \
    c-compiler pkg-config clang libclang 'openmpi=5' 'hdf5=2' openblas python pip

export CARGO_TARGET_DIR=$PWD/target/conda
# These make the build take the environment's libraries over the system's.
export HDF5_DIR=$prefix LIBCLANG_PATH=$prefix/lib PKG_CONFIG_PATH=$prefix/lib/pkgconfig
inside() { micromamba run -p "$prefix" "$@"; }

if [ "${1:-}" = --check ]; then
    inside cargo check --release --locked
    exit
fi
# The program must find them at run time too.
export RUSTFLAGS="-C link-arg=-Wl,-rpath,$prefix/lib"
inside cargo build --release --locked
inside cargo test --release --locked
inside python -m pip install -q -r tests/requirements.txt
# The Python package has a build and tests of its own.
inside python -m pytest --ignore-glob 'tests/test_python*' "$@"
