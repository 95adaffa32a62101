#!/usr/bin/env python3
"""Measures the Python package: a fit beside the program's, its memory, and one row's prediction.

The package must be installed. Each size runs in a new process, and times are the best of several.
"""

import argparse
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np
import psutil
from common import call_srec, exit_on_error, positive, run_srec
from srec_mpi import SREC

# The generator's name, the rows and k.
CASES = [
    ("flower", 1_000_000, 13),
    ("flower", 10_000_000, 13),
    ("sheets", 1_000_000, 20),
    ("sheets", 10_000_000, 20),
]


def cpu_seconds(who: int) -> float:
    return sum(resource.getrusage(who)[:2])


def measure(name: str, rows: int, k: int, threads: int, repeats: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        data, result = Path(folder, "data.h5"), Path(folder, "result.h5")
        call_srec("generate", name, "--rows", rows, "-o", data)
        before = cpu_seconds(resource.RUSAGE_CHILDREN)
        runs = [run_srec(data, result, {"cluster.k": k}, threads, "") for _ in range(repeats)]
        program_cpu = (cpu_seconds(resource.RUSAGE_CHILDREN) - before) / repeats
        with h5py.File(data) as file:
            x = file["X"][...]
        held, before = psutil.Process().memory_info().rss, cpu_seconds(resource.RUSAGE_SELF)
        fits, peak = [], 0
        for _ in range(repeats):
            start = time.perf_counter()
            model = SREC(k, n_jobs=threads).fit(x)
            fits.append(time.perf_counter() - start)
            peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        own_cpu = (cpu_seconds(resource.RUSAGE_SELF) - before) / repeats
        with h5py.File(result) as file:
            if not np.array_equal(file["labels"], model.labels_):
                raise SystemExit(f"error: the labels for {name} differ from the program's")

    def one_row(row: int) -> float:
        start = time.perf_counter()
        model.predict(x[row : row + 1])
        return time.perf_counter() - start

    answers = sum(own.nbytes for own in vars(model).values() if np.shape(own) == (rows,))
    cells = [
        f"{name}, {rows:,} × {x.shape[1]}",
        f"{min(fits):.2f} ({own_cpu:.2f})",
        f"{min(run['wall_seconds'] for run in runs):.2f} ({program_cpu:.2f})",
        f"{(peak - held) / 1e6:.0f}",
        f"{answers / 1e6:.0f}",
        f"{statistics.median(map(one_row, range(1000))) * 1e3:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=positive, default=2, help="for both sides [2]")
    parser.add_argument("--repeats", type=positive, default=3, help="fits of each size [3]")
    arguments = parser.parse_args()
    print(
        "| Input | `fit`, s (CPU s) | Program, s (CPU s) | Peak beyond the array, MB "
        "| The answers, MB | One row, ms |\n|---|---|---|---|---|---|"
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in CASES:
            print(pool.submit(measure, *case, arguments.threads, arguments.repeats).result())


if __name__ == "__main__":
    exit_on_error(main)
