"""Jobs that are interrupted, lose a rank, or are started by another MPI's launcher."""

import os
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


def test_a_batch_script_is_no_launcher(job):
    done = succeed(*job, "-k", 2, env={"SLURM_PROCID": "0", "SLURM_NTASKS": "48"})
    assert "on 1 rank" in done.stdout


def test_a_steps_shell_is_told_how_to_run_on_one_core(job):
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    assert "mpirun -n 1" in refusal(*job, env=step)
