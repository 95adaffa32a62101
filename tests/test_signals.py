"""Jobs that are interrupted, lose a rank, or are started by another MPI's launcher."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest
from harness import ENVIRONMENT, Threads, blobs, command, overrides, refusal, run, save, succeed

# Takes minutes, so it is still running when the signal comes.
SLOW = overrides({"k": 300, "members": 200, "anchors": 5000})


@pytest.fixture
def job(tmp_path):
    data = save(tmp_path / "data.h5", blobs([5000, 5000], columns=8)[0])
    return [data, "-o", tmp_path / "result.h5", *overrides({"output__report": f"{data}.html"})]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("ranks", "target", "sent"),
    [
        (1, "job", signal.SIGINT),
        (1, "job", signal.SIGTERM),
        (1, "job", signal.SIGHUP),
        (1, "job", signal.SIGKILL),
        (Threads(3), "job", signal.SIGINT),
        (3, "job", signal.SIGINT),
        (3, "job", signal.SIGTERM),
        (3, 0, signal.SIGKILL),
        (3, 2, signal.SIGKILL),
    ],
)
def test_a_stopped_job_ends_and_keeps_the_earlier_result(job, tmp_path, ranks, target, sent):
    quick = [*job, *overrides({"k": 2, "method": "kmeans"})]
    succeed(*quick)
    before = files(tmp_path)
    # With no grace period, mpirun would kill the ranks before they could tidy up.
    environment = os.environ | ENVIRONMENT | {"OMPI_MCA_odls_base_sigkill_timeout": "1"}
    with subprocess.Popen(
        command(*job, *SLOW, ranks=ranks),
        env=environment,
        # The tests themselves may run under nohup.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any("members" in line for line in process.stderr)
            pids = sorted(child.pid for child in psutil.Process(process.pid).children())
            assert len(pids) == (3 if ranks == 3 else 0)
            os.kill(process.pid if target == "job" else pids[target], sent)
            assert process.wait(timeout=20) != 0
        finally:
            process.terminate()
    deadline = time.monotonic() + 5
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline, "a rank outlived the job"
        time.sleep(0.05)

    after = files(tmp_path)
    assert {name: after[name] for name in before} == before
    # Only a rank 0 that is killed outright cannot remove its drafts.
    if sent != signal.SIGKILL:
        assert after.keys() == before.keys()
    succeed(*quick)
    assert files(tmp_path).keys() == before.keys()


def test_a_running_job_outlives_nohup_and_keeps_its_drafts(job, tmp_path):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(["nohup", *command(*job, *SLOW)], text=True, **pipes) as process:
        try:
            assert any("members" in line for line in process.stderr)
            drafts = set(tmp_path.glob(".*.partial"))
            process.send_signal(signal.SIGHUP)
            succeed(*job, *overrides({"k": 2, "method": "kmeans"}))
            assert process.poll() is None
            assert len(drafts) == 2 and set(tmp_path.glob(".*.partial")) == drafts
        finally:
            process.terminate()


def test_another_machines_draft_goes_only_when_it_is_old(job, tmp_path):
    names = ["0000abcd-99999999-old", "0000abcd-99999999-new", "my-1-notes"]
    old, new, notes = (tmp_path / f".result.h5.{name}.partial" for name in names)
    for path in (old, new, notes):
        path.touch()
    for path in (old, notes):
        os.utime(path, (0, 0))
    succeed(*job, *overrides({"k": 2, "method": "kmeans"}))
    assert set(tmp_path.glob(".*.partial")) == {new, notes}


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
@pytest.mark.parametrize("megabytes", [150, 200, 250, 300, 400, 600])
def test_a_tight_limit_on_memory_gives_a_result_or_a_message(job, kind, megabytes):
    def cap():
        resource.setrlimit(kind, (megabytes << 20,) * 2)

    options = {"preexec_fn": cap, "env": {"OPENBLAS_NUM_THREADS": "2"}, "timeout": 60}
    done = run(*job, "-k2", "--set=cluster.members=2", ranks=Threads(), **options)
    # The loader, or a newer OpenBLAS as it loads, speaks for a limit that the libraries exceed.
    is_unloaded = "shared lib" in done.stderr or done.stderr.startswith("OpenBLAS error: Memory")
    is_refused = done.returncode == 2 and "error: " in done.stderr or is_unloaded
    assert done.returncode == 0 or is_refused and megabytes < 600, done.stderr


@pytest.mark.parametrize(
    ("variables", "speaks"),
    [
        ({"PMI_RANK": "0", "PMI_SIZE": "2"}, True),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, False),
        ({"PMI_ID": "1"}, True),
        ({"PMI_ID": "1", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}, True),
    ],
)
def test_a_rank_of_another_mpis_launcher_writes_nothing(job, tmp_path, variables, speaks):
    """These are what MPICH's launcher sets. scripts/test_portability.sh uses the real one."""
    done = run(*job, env=variables)
    assert done.returncode == 2
    assert ("each is alone in its MPI job" in done.stderr) == speaks
    assert list(files(tmp_path)) == ["data.h5"]


@pytest.mark.parametrize("variable", ["PMIX_RANK", "PALS_RANKID"])
def test_another_launcher_inside_a_step_of_one_task_is_noticed(job, tmp_path, variable):
    done = run(*job, env={"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1", variable: "1"})
    assert done.returncode != 0 and "MPI" in done.stderr
    assert list(files(tmp_path)) == ["data.h5"]


def test_sruns_own_single_task_needs_no_mpi(job):
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    pmix = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"}
    assert "on 1 rank" in succeed(*job, "-k", 2, env=step | pmix).stdout


def test_a_batch_script_is_no_launcher(job):
    done = succeed(*job, "-k", 2, env={"SLURM_PROCID": "0", "SLURM_NTASKS": "48"})
    assert "on 1 rank" in done.stdout


def test_a_steps_shell_is_told_how_to_run_on_one_core(job):
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    assert "mpirun -n 1" in refusal(*job, env=step)
