"""Runs the real binary, with or without mpirun."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "srec-mpi"
# Two mpiruns that start at once can trip over a shared session folder.
SESSIONS = tempfile.TemporaryDirectory()
ENVIRONMENT = {
    "OMPI_MCA_orte_tmpdir_base": SESSIONS.name,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # The same, for Open MPI 5.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Tests run on one node, where these shorten each launch and each failed job's end.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


@dataclass(frozen=True)
class Threads:
    """Stands for `ranks`: this many threads with no launcher, or else the program's own choice."""

    count: int | None = None


def command(*arguments, ranks=1):
    """One rank is one thread, since two tests run at once."""
    words = [str(BINARY), *map(str, arguments)]
    threads = Threads(1) if ranks == 1 else ranks
    if not isinstance(threads, Threads):
        return ["mpirun", "-n", str(ranks), *words]
    has_one_thread = words[1:2] in ([], ["init"], ["completions"], ["generate"], ["report"])
    return words if has_one_thread or not threads.count else [*words, f"--threads={threads.count}"]


def run(*arguments, ranks=1, timeout=120, **options):
    return subprocess.run(
        command(*arguments, ranks=ranks),
        env=os.environ | ENVIRONMENT | options.pop("env", {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def succeed(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def refusal(*arguments, code=2, **options):
    """Runs a job that must fail, and returns its one message."""
    done = run(*arguments, timeout=30, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr[done.stderr.index("error: ") :]


def overrides(settings):
    """`--set` arguments. A key with no table is in [cluster]; `input__truth` is input.truth."""
    arguments = []
    for key, value in settings.items():
        path = key.replace("__", ".") if "__" in key or key == "seed" else f"cluster.{key}"
        arguments += ["--set", f"{path}={json.dumps(value)}"]
    return arguments


@dataclass
class Result:
    path: Path
    summary: dict
    stderr: str

    def __getitem__(self, name):
        with h5py.File(self.path) as file:
            return file[name][...]

    def __contains__(self, name):
        with h5py.File(self.path) as file:
            return name in file

    @property
    def labels(self):
        return self["labels"]


def _job(arguments, folder, ranks, settings):
    output = folder / f"result-{len(list(folder.glob('result-*')))}.h5"
    done = succeed(*arguments, "-o", output, "--json", *overrides(settings), ranks=ranks)
    return Result(output, json.loads(done.stdout), done.stderr)


def cluster(path, ranks=1, **settings):
    """Clusters a file into a new result beside it."""
    return _job([path], path.parent, ranks, settings)


def predict(result, path, ranks=1, **settings):
    return _job(["predict", result.path, path], path.parent, ranks, settings)


def save(path, x, **others):
    with h5py.File(path, "w") as file:
        for name, values in {"X": x, **others}.items():
            file[name] = values
    return path


def blobs(sizes, columns=2, spacing=12.0, seed=0):
    """Unit Gaussians at least `spacing` apart, sorted by class, and their classes."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    side = int(np.ceil(np.sqrt(len(sizes)))) if columns > 1 else len(sizes)
    grid = np.c_[y % side, y // side][:, :columns]
    axes = np.linalg.qr(rng.normal(size=(columns, grid.shape[1])))[0].T
    return rng.normal(size=(len(y), columns)) + spacing * grid @ axes, y
