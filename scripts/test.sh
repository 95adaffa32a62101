#!/usr/bin/env bash
# Runs the linters and every test. Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

python_tools tests/requirements.txt
cargo fmt --all --check
cargo clippy --release --locked --workspace --all-targets -- -D warnings
cargo clippy --release --locked --workspace --all-targets --no-default-features -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --release --locked --workspace --no-deps --lib
shellcheck -x .ci/run scripts/*.sh slurm/*
ruff format --check .
ruff check .
mypy scripts python

build_with_package
cargo test --release --locked --workspace
pytest "$@"
