"""With no launcher the ranks are threads: as many as the process may use, and memory holds."""

import json
import os
import resource

import h5py
import numpy as np
import pytest
from harness import Threads, blobs, cluster, predict, refusal, save, succeed

QUICK = ["-k3", "--set=cluster.members=2", "--json"]


@pytest.fixture
def data(tmp_path):
    x, y = blobs([4000] * 3)
    return save(tmp_path / "data.h5", x, y=y)


def ranks_used(data, *more, ranks, **options):
    done = succeed(data, *QUICK, *more, ranks=ranks, cwd=data.parent, **options)
    return json.loads(done.stdout)["ranks"]


@pytest.mark.parametrize("cores", [1, 2])
def test_the_default_is_every_core_that_it_may_use(data, cores):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    used = ranks_used(data, ranks=Threads(), preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    assert used == len(allowed)


@pytest.mark.parametrize(
    "variables",
    [
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
        {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_PROCID": "0", "SLURM_CPUS_ON_NODE": "1"},
    ],
)
def test_one_task_is_one_core_unless_told_otherwise(data, variables):
    assert ranks_used(data, ranks=Threads(), env=variables) == 1
    assert ranks_used(data, ranks=Threads(3), env=variables) == 3


def test_threads_do_not_mix_with_several_mpi_ranks(data):
    assert "each rank is one core" in refusal(data, "--threads=2", ranks=2, cwd=data.parent)
    assert "--threads" in refusal(data, "--threads=0", ranks=Threads(), cwd=data.parent)


@pytest.mark.parametrize("limit, most", [(2**30, 1), (2**31, 3)])
def test_a_limit_on_address_space_means_fewer_threads(data, limit, most):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    options = {"preexec_fn": cap, "env": {"OPENBLAS_NUM_THREADS": "1"}}
    assert ranks_used(data, ranks=Threads(48), **options) == most


def test_one_threads_bad_value_gives_one_message_and_no_litter(tmp_path):
    x, _ = blobs([10_000] * 3)
    x[29_998, 1] = np.nan
    job = [save(tmp_path / "bad.h5", x), "-k3", "--set=cluster.fit_rows=100"]
    assert "row 29998, column 1" in refusal(*job, ranks=Threads(5), cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.h5"]


def test_every_command_runs_on_threads(tmp_path):
    x, y = blobs([6000] * 3)
    path = tmp_path / "packed.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=x, compression="lzf")
        file["y"] = [f"class {label}" for label in y]
    result = cluster(path, Threads(5), k=3, members=2, input__truth="y")
    assert (result.summary["ranks"], result.summary["on_threads"]) == (5, True)
    assert result.summary["scores"]["ari"] == 1
    assert np.array_equal(predict(result, path, Threads(7)).labels, result.labels)
    assert "ARI 1.0000" in succeed("score", result.path, f"{path}:y", ranks=Threads(7)).stdout
    assert "threads   7" in succeed("check", path, ranks=Threads(7), cwd=tmp_path).stdout
