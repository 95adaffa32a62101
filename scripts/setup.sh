#!/usr/bin/env bash
# Sourced by the other scripts. Moves to the project's root, installs what a Debian or Ubuntu
# machine lacks, and defines `build`, `build_with_package` and `python_tools`.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

# Installs the packages that follow the first argument, unless that shell test passes.
require() {
    local present=$1 as_root=()
    shift
    if eval "$present" >/dev/null 2>&1; then return; fi
    if ! command -v apt-get >/dev/null; then
        echo "Missing: $* (Debian's names). docs/install.md names them for other systems." >&2
        exit 1
    fi
    if [ "$(id -u)" != 0 ]; then as_root=(sudo); fi
    "${as_root[@]}" apt-get update -q
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -q -y --no-install-recommends "$@"
}

# On Debian the package database knows; elsewhere the MPI wrapper stands for the loaded modules.
have() {
    if command -v dpkg-query >/dev/null && [ -z "${LOADEDMODULES:-}" ]; then
        [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" | grep -c '^installed')" = $# ]
    else
        command -v mpicc
    fi
}

libraries=(build-essential pkg-config libclang-dev libopenmpi-dev openmpi-bin libhdf5-dev
    libopenblas-dev ca-certificates)
require "have ${libraries[*]}" "${libraries[@]}"

PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
if ! printf '%s\n' "$rust" "$(cargo -V 2>/dev/null | cut -d' ' -f2)" | sort -C -V; then
    if ! command -v rustup >/dev/null; then
        require "command -v curl" curl
        curl --proto '=https' -sSf https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --default-toolchain "$rust"
    fi
    rustup toolchain install "$rust" --profile default
    export RUSTUP_TOOLCHAIN=$rust
    hash -r
fi

# Containers run as root, and may have fewer cores than ranks.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 # Open MPI 4
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe # Open MPI 5

# shellcheck disable=SC2120  # Most callers pass nothing.
build() {
    cargo build --release --locked "$@"
    PATH=$(realpath "${CARGO_TARGET_DIR:-target}")/release:$PATH
}

# The package keeps to Python's stable ABI. PyO3 would otherwise ask the Python on the PATH, and
# compile again whenever the PATH changes.
export PYO3_NO_PYTHON=1

# Also makes python/srec_mpi importable. It shares the program's build of the engine.
build_with_package() {
    build --workspace
    ln -sf "$(realpath "${CARGO_TARGET_DIR:-target}")/release/lib_engine.so" \
        python/srec_mpi/_engine.abi3.so
    export PYTHONPATH=$PWD/python
}

# Puts a Python with the packages of the given requirements file first on the PATH.
python_tools() {
    require "python3 -c 'import ensurepip'" python3 python3-venv
    [ -x target/venv/bin/pip ] || python3 -m venv target/venv
    target/venv/bin/pip install -q --disable-pip-version-check -r "$1"
    PATH=$PWD/target/venv/bin:$PATH
}
