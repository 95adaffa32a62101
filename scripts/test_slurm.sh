#!/usr/bin/env bash
# Opt-in, and needs root. Starts a one-node SLURM in a network namespace of its own, submits each
# script in slurm/, and stops jobs in every way that a cluster does.
# usage: test_slurm.sh [run] [sweep] [scaling] [stops]    (all four by default)
set -euo pipefail
self=$(realpath "$0")
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

if [ "${1:-}" != --inside ]; then
    [ "$(id -u)" = 0 ] || { echo "error: making namespaces needs root; use sudo" >&2; exit 2; }
    tools=(munge slurmctld slurmd slurm-client iproute2 hdf5-tools procps)
    require "have ${tools[*]}" "${tools[@]}"
    [ -n "${SREC_PYTHON:-}" ] || python_tools scripts/requirements.txt
    build
    exec unshare --net "$self" --inside "$@"
fi
shift
(($#)) || set -- run sweep scaling stops

SREC_MPI=$(command -v srec-mpi)
scratch=$(mktemp -d) daemons=()
export SREC_MPI SREC_PROJECT=$PWD SLURM_CONF=$scratch/slurm.conf
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_hwloc_base_binding_policy=none
cd "$scratch"

finish() {
    local status=$?
    timeout 10 scancel --partition test || true
    within 20 is_idle || true
    kill "${daemons[@]}" || true
    wait
    if ((status == 0)); then rm -r "$scratch"; else echo "FAILED; the logs are in $scratch"; fi
}
trap finish EXIT

within() {
    local end=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < end)) || { echo "not true within $1 s: ${*:2}" >&2; return 1; }
        sleep 0.2
    done
}
is_idle() { [ -z "$(squeue --noheader "$@")" ]; }
is_up() { [ "$(sinfo --noheader --format %t)" = idle ]; }
# Submits the script $1 with the config and what follows. sbatch itself gets $options.
submit() {
    sbatch --parsable "${options[@]}" "$SREC_PROJECT/slurm/$1.sbatch" config.toml "${@:2}"
}
same_labels() { h5diff "$1" "$2" /labels && h5diff "$1" "$2" /confidence; }
passed=0
pass() { echo "ok: ${SREC_LAUNCHER%% *}: $*"; passed=$((passed + 1)); }

start_slurm() {
    ip link set lo up
    # Name look-ups fail on a host whose only address is 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    mkdir state spool
    cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$scratch/munge.sock
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=48 RealMemory=96000
PartitionName=test Nodes=localhost Default=YES
CONF
    mungekey --create --keyfile munge.key
    munged --foreground --force --socket "$scratch/munge.sock" --key-file "$scratch/munge.key" \
        --pid-file "$scratch/munge.pid" --seed-file "$scratch/munge.seed" &>munge.log &
    daemons+=($!)
    within 10 test -S munge.sock
    slurmctld -D &>slurmctld.log &
    daemons+=($!)
    slurmd -D -N localhost &>slurmd.log &
    daemons+=($!)
    within 60 is_up
}

test_run() {
    local options=(--wait --mem=16G) job
    rm -f many.h5
    job=$(submit run -o many.h5)
    grep -q "on 48 ranks" "srec-mpi-$job.out"
    same_labels one.h5 many.h5
    pass "48 tasks give the one-rank labels"
    if [ "$SREC_LAUNCHER" = mpirun ]; then return; fi
    options+=(--ntasks 2 --output plain.out)
    if job=$(SREC_LAUNCHER="srun --mpi=none" submit run -o plain.h5); then return 1; fi
    test ! -e plain.h5
    grep -q PMI plain.out
    pass "without PMIx the job fails with a message, and writes nothing"
}

# Under mpirun, the script's own sweep; under srun, one given as arguments, with a spare task.
test_sweep() {
    local options=(--wait) points=() tasks=18 job task settings
    if [ "$SREC_LAUNCHER" != mpirun ]; then
        options+=(--array 0-2) points=(cluster.k=5 "cluster.k=10 seed=1") tasks=2
    fi
    job=$(submit sweep "${points[@]}")
    for ((task = 0; task < tasks; task++)); do
        read -ra settings < <(sed -n 's/^settings: //p' "srec-sweep-${job}_$task.out")
        srec-mpi config.toml "${settings[@]/#/--set=}" -q -o point.h5 >/dev/null
        same_labels point.h5 "sweep-$job/$task.h5"
        grep -q '"ranks":4' "sweep-$job/$task.json"
    done
    pass "$tasks tasks of a sweep give the one-rank labels"
}

test_scaling() {
    local options=(--wait) job
    [ "$SREC_LAUNCHER" = mpirun ] || options+=(--ntasks 4)
    job=$(submit scaling --repeats 1)
    test -s "scaling-$job/scaling.png"
    "${SREC_PYTHON:-python3}" - "scaling-$job/scaling.csv" <<'PYTHON'
import sys, pandas
runs = pandas.read_csv(sys.argv[1]).query("ranks > 1").set_index("study")
assert (runs.ari_with_one_rank["strong"] == 1).all()
assert (runs.rows["weak"] == runs.rows["strong"].max() * runs.ranks["weak"]).all()
PYTHON
    pass "strong and weak scaling, with the one-rank labels"
}

# Each job would run for minutes.
test_stops() {
    local options=(--ntasks 4) result=$scratch/stopped.h5 way job start drafts
    for way in scancel killed-rank time-limit; do
        cp one.h5 "$result"
        job=$(submit run -o "$result" -k 1000 --set cluster.members=200 --set cluster.anchors=10000)
        within 60 grep -qs members "srec-mpi-$job.out"
        case $way in
        scancel) scancel "$job" ;;
        killed-rank) kill -KILL "$(pgrep --newest --full "^$SREC_MPI .*$result")" ;;
        time-limit)
            scontrol update "JobId=$job" EndTime=now+2
            within 120 grep -q "DUE TO TIME LIMIT" "srec-mpi-$job.out"
            ;;
        esac
        start=$(date +%s%3N)
        within 15 is_idle --jobs "$job"
        if pgrep --full "$result"; then return 1; fi
        pass "$way ends every rank in $(($(date +%s%3N) - start)) ms"
        cmp one.h5 "$result"
        srec-mpi config.toml -q -o "$result" >/dev/null
        drafts=$(find . -name '*.partial' -print -delete | wc -l)
        pass "the earlier result stays, and the next run works; drafts left behind: $drafts"
    done
}

start_slurm
srec-mpi generate flower --rows 200000 -o flower.h5
printf '%s\n' 'input = { path = "flower.h5", truth = "y" }' 'cluster.k = 13' >config.toml
srec-mpi config.toml -q -o one.h5
for SREC_LAUNCHER in mpirun "srun --mpi=pmix --kill-on-bad-exit"; do
    export SREC_LAUNCHER
    for part; do "test_$part"; done
done
echo "$passed passed, 0 failed"
