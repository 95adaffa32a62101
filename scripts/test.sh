#!/usr/bin/env bash
# Runs the linters and every test. Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

python_tools tests/requirements.txt
cargo fmt --check
cargo clippy --release --locked --all-targets -- -D warnings
cargo clippy --release --locked --all-targets --no-default-features -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --release --locked --no-deps --lib
shellcheck -x .ci/run scripts/*.sh slurm/*
ruff format --check .
ruff check .
mypy scripts

build
cargo test --release --locked
pytest "$@"
