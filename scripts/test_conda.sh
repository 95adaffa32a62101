#!/usr/bin/env bash
# Opt-in, and needs micromamba and Rust. Builds against conda-forge's HDF5 2 and Open MPI 5, and runs
# the tests there. Arguments go to pytest; with --check it only checks that the code compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "error: put micromamba on the PATH" >&2; exit 2; }
prefix=${SREC_CONDA_PREFIX:-$PWD/target/conda/env}
# The newest Python may have no wheels of the tests' packages yet.
[ -d "$prefix" ] || micromamba create -q -y -p "$prefix" -c conda-forge \
    c-compiler pkg-config clang libclang 'openmpi=5' 'hdf5=2' openblas 'python=3.13' pip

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
export PYO3_NO_PYTHON=1 SREC_MPI=$CARGO_TARGET_DIR/release/srec-mpi PYTHONPATH=$PWD/python
PATH=$CARGO_TARGET_DIR/release:$PATH
# This Open MPI links UCX, which takes over SIGHUP and other signals as it loads.
export UCX_DEBUG_SIGNO=0 UCX_HANDLE_ERRORS=none
inside python -m pip install -q -r tests/requirements.txt
inside cargo build --release --locked --workspace
ln -sf "$CARGO_TARGET_DIR/release/lib_engine.so" python/srec_mpi/_engine.abi3.so
inside cargo test --release --locked --workspace
inside python -m pytest "$@"
