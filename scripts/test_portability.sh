#!/usr/bin/env bash
# Opt-in, and needs root. Checks that a build against MPICH, and a job across two hosts over TCP,
# give the one-rank labels, and that each build refuses the other MPI's launcher.
# The hosts are network namespaces of its own.
set -euo pipefail
self=$(realpath "$0")
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
mpich_target=$(realpath -m "${MPICH_TARGET_DIR:-target/mpich}")

if [ "${1:-}" != --inside ]; then
    [ "$(id -u)" = 0 ] || { echo "error: making namespaces needs root; use sudo" >&2; exit 2; }
    # Debian keeps Open MPI as the default mpicc and mpirun when both are installed.
    tools=(mpich libmpich-dev iproute2 hdf5-tools)
    require "have ${tools[*]}" "${tools[@]}"
    (MPICC=mpicc.mpich CARGO_TARGET_DIR=$mpich_target build)
    build
    exec unshare --net --uts "$self" --inside
fi

open_mpi=$(command -v srec-mpi) mpich=$mpich_target/release/srec-mpi scratch=$(mktemp -d)
cd "$scratch"
unshare --net --uts sleep infinity &
second_host=$!
trap 'kill "$second_host"; rm -r "$scratch"' EXIT
until [ "$(cat "/proc/$second_host/comm")" = sleep ]; do sleep 0.1; done

# Open MPI calls this in place of ssh.
printf '%s\n' '#!/bin/sh' shift "exec nsenter --target $second_host --net --uts sh -c \"\$*\"" >remote
chmod +x remote
ip link add wire type veth peer name wire netns "$second_host"
connect() { echo "hostname host$1 && ip address add 10.77.0.$1/24 dev wire && ip link set wire up && ip link set lo up"; }
sh -c "$(connect 1)"
./remote host2 "$(connect 2)"
received() { awk '$1 == "wire:" { print $2 }' /proc/net/dev; }

passed=0
pass() { echo "ok: $*"; passed=$((passed + 1)); }
# Runs the command that follows $1 on $job, and looks for $1 in its summary.
gives_the_same_labels() {
    rm -f many.h5
    timeout 300 "${@:2}" "${job[@]}" -o many.h5 --json >summary.json
    grep -q "$1" summary.json
    h5diff one.h5 many.h5 /labels
    h5diff one.h5 many.h5 /confidence
}

"$open_mpi" generate flower --rows 300000 -o flower.h5
"$open_mpi" generate sheets --rows 20000 -o sheets.h5
for data in flower.h5 sheets.h5; do
    job=("$data" --quiet)
    "$open_mpi" "${job[@]}" -o one.h5 >/dev/null
    for ranks in 2 3; do
        gives_the_same_labels "MPICH.*\"ranks\":$ranks" mpirun.mpich -n "$ranks" "$mpich"
        pass "$data: MPICH on $ranks ranks"
    done
    before=$(received)
    gives_the_same_labels '"ranks":5' mpirun.openmpi --host 10.77.0.1:2,10.77.0.2:3 \
        --mca plm_rsh_agent "$scratch/remote" --mca pml ob1 --mca btl tcp,self \
        --mca mpi_yield_when_idle 1 --bind-to none "$open_mpi"
    bytes=$(($(received) - before))
    ((bytes > 1000000))
    pass "$data: 5 ranks on two hosts, with $bytes bytes over TCP from the second"
done

is_refused() {
    local status=0
    timeout 60 "$@" "${job[@]}" -o wrong.h5 2>errors || status=$?
    ((status == 2))
    test "$(grep -c 'each is alone in its MPI job' errors)" = 1
    test ! -e wrong.h5
    pass "$1 with the other MPI's build: $(grep '^error' errors)"
}
is_refused mpirun.mpich -n 3 "$open_mpi"
is_refused mpirun.openmpi -n 3 "$mpich"
echo "$passed passed, 0 failed"
