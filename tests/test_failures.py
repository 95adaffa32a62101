"""Bad input ends every rank with one message, and leaves the earlier result alone."""

import subprocess

import numpy as np
import pytest
from harness import blobs, cluster, refusal, save, succeed


@pytest.fixture
def earlier(tmp_path):
    """A finished result, which the test must leave as it was, with no litter beside it."""
    x, y = blobs([10_000] * 3)
    result = cluster(save(tmp_path / "data.h5", x, y=y), k=3, method="kmeans").path
    before = result.read_bytes()
    yield result
    assert result.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("fit_rows", [100, 30_000])
def test_a_bad_value_in_the_last_ranks_rows(tmp_path, earlier, value, fit_rows):
    x, _ = blobs([10_000] * 3)
    x[29_998, 1] = value
    path = save(tmp_path / "bad.h5", x)
    message = refusal(path, "-k", 3, "-o", earlier, f"--set=cluster.fit_rows={fit_rows}", ranks=3)
    assert "bad.h5, row 29998, column 1" in message


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["empty.h5"], "no rows"),
        (["data.h5", "-k", 30_001], "from 1 to 1000"),
        (["few.h5", "-k", 6], "only 5 rows"),
        (["cut.h5"], "cut.h5"),
        (["absent.h5"], "absent.h5"),
        (["absent.toml"], "absent.toml"),
        (["data.h5", "--set", "input.dataset=Z"], "X"),
        (["data.h5", "--set", "cluster.anchor=9"], "did you mean cluster.anchors?"),
        (["data.h5", "-k", 9, "--set", "cluster.anchors=5"], "raise cluster.anchors"),
        (["data.h5", "--set", "cluster.blocks=9999"], "lower cluster.blocks"),
        (["data.h5", "--frobnicate"], "--frobnicate"),
        (["predict", "data.h5", "data.h5"], "not a whole srec-mpi result"),
    ],
)
def test_bad_configs_and_files(tmp_path, earlier, arguments, cause):
    save(tmp_path / "empty.h5", np.zeros((0, 2)))
    save(tmp_path / "few.h5", np.eye(5))
    (tmp_path / "cut.h5").write_bytes((tmp_path / "data.h5").read_bytes()[:100_000])
    assert cause in refusal(*arguments, "-o", earlier, cwd=tmp_path, ranks=2)


def test_only_an_earlier_result_is_replaced(tmp_path, earlier):
    data, other = tmp_path / "data.h5", save(tmp_path / "other.h5", np.eye(3))
    (tmp_path / "link.h5").symlink_to(data)
    before = data.read_bytes(), other.read_bytes()
    assert "also an input" in refusal(data, "-o", data)
    assert "also an input" in refusal(data, "-o", tmp_path / "link.h5", ranks=2)
    assert "also an input" in refusal("predict", earlier, data, "-o", earlier)
    assert "not an earlier result" in refusal(data, "-o", other, ranks=2)
    assert "not an earlier result" in refusal("generate", "moons", "-o", other)
    assert "cannot write" in refusal(data, "-o", tmp_path / "absent" / "result.h5", ranks=2)
    assert (data.read_bytes(), other.read_bytes()) == before


def test_a_read_only_result_is_refused_at_the_start(tmp_path, earlier):
    earlier.chmod(0o444)
    few = save(tmp_path / "few.h5", np.eye(5))
    # Too large a k would be found later.
    assert "is read-only" in refusal(few, "-k", 6, "-o", earlier, ranks=2)


@pytest.mark.parametrize("mode", [0o664, 0o600])
def test_a_result_keeps_the_mode_of_the_one_it_replaces(tmp_path, mode):
    result = tmp_path / "result.h5"
    job = [save(tmp_path / "data.h5", blobs([50] * 2)[0]), "-k", 2, "-o", result]
    succeed(*job, umask=0o027)
    assert result.stat().st_mode & 0o777 == 0o640
    result.chmod(mode)
    succeed(*job, umask=0o027)
    assert result.stat().st_mode & 0o777 == mode


# Fails as NFS does over quota, on a file that HDF5 has written to.
FAILING_CLOSE = """
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int close(int file) {
    int fails = (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDWR && lseek(file, 0, SEEK_END) > 0;
    int status = syscall(SYS_close, file);
    return fails ? (errno = EDQUOT, -1) : status;
}
"""


def test_a_failure_to_close_the_result_is_reported(tmp_path, earlier):
    shim = tmp_path / "close.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim]
    subprocess.run(compiler, input=FAILING_CLOSE, text=True, check=True)
    job = [tmp_path / "data.h5", "-k", 3, "-o", earlier]
    assert "quota exceeded" in refusal(*job, code=1, env={"LD_PRELOAD": str(shim)})


def test_affinity_propagation_refuses_what_cannot_fit(tmp_path):
    path = save(tmp_path / "data.h5", np.random.default_rng(0).random((200_000, 2)))
    huge = ["--set=cluster.method=ap", "--set=cluster.anchors=200000"]
    assert "lower cluster.anchors" in refusal(path, *huge, cwd=tmp_path, ranks=2)


def test_tied_eigenvalues_are_no_failure(tmp_path):
    np.save(tmp_path / "ties.npy", np.tile(np.eye(40, dtype="f4"), (4, 1)))
    labels = cluster(tmp_path / "ties.npy", k=3, preset="paper").labels.reshape(4, 40)
    assert (labels == labels[0]).all() and set(labels[0]) == {0, 1, 2}
