#!/usr/bin/env python3
"""Times whole commands, and prints Markdown tables with quality beside each time.

ratios   srec-mpi on two ranks beside scripts/baseline.py on all cores
growth   ten times the rows, and one rank against two
sweep    columns from 2 to 1,024, and k from 2 to 200
methods  every method, command and output option, on small and large inputs
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import call_srec, exit_on_error, run_srec
from inputs import Inputs

Settings = dict[str, object]
PAPER: Settings = {"cluster.preset": "paper"}
MATRIX: Settings = {"input.dataset": "X"}
RATIOS: list[tuple[str, str, Settings]] = [
    ("flower:5000000", "srec", {}),
    ("flower:5000000", "srec", PAPER),
    ("flower:5000000", "srec", PAPER | {"cluster.fit_rows": "all"}),
    *((name, "srec", {}) for name in ("moons", "circles", "streaks", "flower", "sheets", "mnist")),
    ("mnist", "srec", PAPER),
    ("pendigits", "srec", {}),
    ("letters", "srec", {}),
    ("flower:5000000", "src", {}),
    ("mnist", "src", {}),
    ("mnist", "fcapbk", PAPER),
    ("pendigits:5000", "ap", PAPER | {"cluster.k": "auto", "cluster.damping": 0.9}),
]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def describe(settings: Settings) -> str:
    return ", ".join(f"{key.split('.')[1]} = {value}" for key, value in settings.items())


def nmi(labels: Path, data: Path) -> float:
    return json.loads(call_srec("score", labels, f"{data}:y", "--json"))["nmi"]


def ours(data: Path, k: int, settings: Settings, ranks: int = 2, runs: int = 3) -> dict[str, Any]:
    """The run with the median time. It is scored afterwards, as the baseline is."""
    output = data.with_name("result.h5")
    done = []
    for _ in range(runs):
        output.unlink(missing_ok=True)
        done.append(run_srec(data, output, MATRIX | {"cluster.k": k} | settings, ranks))
    summary = sorted(done, key=lambda summary: summary["wall_seconds"])[runs // 2]
    return summary | {"nmi": nmi(output, data), "megabytes": summary["peak_memory_bytes"] / 1e6}


def cells(run: dict[str, Any]) -> list[str]:
    return [f"{run['wall_seconds']:.2f}", f"{run['nmi']:.3f}", f"{run['megabytes']:.0f}"]


def baseline(data: Path, k: int, method: str) -> dict[str, Any]:
    labels, script = data.with_name("labels.npy"), Path(__file__).with_name("baseline.py")
    command = [sys.executable, script, data, str(k), labels, "--method", method]
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    return {"wall_seconds": seconds, "nmi": nmi(labels, data), "megabytes": usage.ru_maxrss / 1e3}


def ratios(inputs: Inputs) -> None:
    header("Input", "Method", "Ratio", "s", "NMI", "MB a rank", "Baseline s", "NMI", "MB")
    baselines: dict[tuple[str, str], dict[str, Any]] = {}
    for name, method, settings in RATIOS:
        if found := inputs.get(name):
            theirs = baselines.get((name, method)) or baseline(*found, method)
            baselines[name, method] = theirs
            run = ours(*found, {"cluster.method": method} | settings)
            ratio = f"{theirs['wall_seconds'] / run['wall_seconds']:.1f}×"
            row(name, f"{method} {describe(settings)}".strip(), ratio, *cells(run), *cells(theirs))


def growth(inputs: Inputs) -> None:
    header("Input", "Ranks", "s", "NMI", "MB a rank", "s after start-up")
    for name, counts in [
        ("flower:20000000", [2]),
        ("flower:200000000", [2]),
        ("sheets:1000000", [2]),
        ("sheets:10000000", [2]),
        ("flower:50000000", [1, 2]),
        ("mnist", [1, 2]),
    ]:
        if found := inputs.get(name):
            for ranks in counts:
                run = ours(*found, {}, ranks)
                row(name, ranks, *cells(run), f"{run['seconds']:.2f}")
            found[0].unlink()


def sweep(inputs: Inputs) -> None:
    header("Columns", "k = 2: s", "k = 20: s", "k = 200: s", "NMI at k = 20")
    for columns in (2, 3, 8, 16, 64, 256, 1024):
        data = inputs.generate("sheets", 200_000, columns)
        runs = [ours(data, k, {}, runs=1) for k in (2, 20, 200)]
        row(columns, *(cells(run)[0] for run in runs), cells(runs[1])[1])
        data.unlink()


def unfamiliar(inputs: Inputs) -> dict[str, tuple[Path, int]]:
    """Inputs that the defaults were not tuned on."""
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=5_000_000)
    angle = rng.uniform(0, 2 * np.pi, len(y))
    links = np.c_[np.cos(angle) + 1.3 * y, np.sin(angle) * (y % 2), np.sin(angle) * (1 - y % 2)]
    links += rng.normal(0, 0.05, links.shape)
    tails = rng.normal(0, 5, (8, 10))[y[:5000]] + rng.standard_t(2, (5000, 10))
    field = np.add.outer(np.arange(1000) // 250, np.arange(1000) // 500 * 4)
    spectra = rng.normal(0, 1, (8, 32)).astype("f4")[field]
    spectra += rng.normal(0, 1, spectra.shape)
    sets = {
        "heavy tails, 5,000 × 10": (inputs.save("tails", tails, y[:5000]), 8),
        "3-D chain, 5M": (inputs.save("chain", links.astype("f4"), y), 8),
        "cube, 1,000² × 32": (inputs.save("cube", spectra, field), 8),
    }
    fashion = inputs.get("fashion")
    return sets | ({"Fashion-MNIST": fashion} if fashion else {})


def methods(inputs: Inputs) -> None:
    sets = unfamiliar(inputs)
    header("s (NMI)", *sets)
    names = ("srec", "src", "fcapbk", "kmeans", "ap", "three-way")
    options: list[Settings] = [
        *(Settings({"cluster.method": method}) for method in names),
        PAPER,
        {"cluster.k": "auto"},
        {"cluster.k": [8, 4, 16]},
        {"preprocess.metric": "cosine"},
        {"preprocess.standardize": True},
        {"preprocess.transform": "arcsinh"},
        {"output.embedding": True},
        {"output.member_labels": True},
        {"output.report": str(inputs.scratch / "report.html")},
    ]
    for settings in options:
        runs = [ours(*found, settings, runs=1) for found in sets.values()]
        name = "report" if "output.report" in settings else describe(settings)
        row(name, *("{} ({})".format(*cells(run)) for run in runs))
    commands: dict[str, list[str]] = {}
    for data, k in sets.values():
        result, stem = data.with_name("fitted.h5"), data.with_suffix("")
        run_srec(data, result, MATRIX | {"cluster.k": k})
        for name, arguments in {
            "predict": ["predict", result, data, "-o", data.with_name("result.h5")],
            "predict to .npy": ["predict", result, data, "-o", f"{stem}-labels.npy"],
            "predict to .csv": ["predict", result, data, "-o", f"{stem}-labels.csv"],
            "score": ["score", result, f"{data}:y"],
            "check": ["check", data, "-o", result],
        }.items():
            start = time.perf_counter()
            matrix = [] if name == "score" else ["--set=input.dataset=X"]
            call_srec(*arguments, *matrix, ranks=2 if "predict" in name else 1)
            commands.setdefault(name, []).append(f"{time.perf_counter() - start:.2f}")
    for name, times in commands.items():
        row(name, *times)


def main() -> None:
    tables = {table.__name__: table for table in (ratios, growth, sweep, methods)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", choices=tables)
    Inputs.add_arguments(parser)
    args = parser.parse_args()
    # These can hold OpenBLAS to an older instruction set, which would slow the baseline most.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        for table in args.tables:
            tables[table](Inputs(args.data, Path(scratch)))


if __name__ == "__main__":
    exit_on_error(main)
