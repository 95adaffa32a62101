#!/usr/bin/env python3
"""Times whole commands, and prints Markdown tables with quality beside each time.

peers    with no launcher, beside the baseline, Leiden and scikit-learn, and the wide label pass
ratios   srec-mpi on two ranks beside scripts/baseline.py on all cores, over several seeds
growth   ten times the rows, and one rank against two
threads  one thread against two, and against two MPI ranks
sweep    columns from 2 to 1,024, and k from 2 to 200
methods  every method, command and output option, on small and large inputs, beside peers
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse as sp
from baseline import leiden
from common import RunError, call_srec, exit_on_error, positive, run_srec
from inputs import SHAPES, Inputs
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

Settings = dict[str, object]
Run = dict[str, Any]
PAPER: Settings = {"cluster.preset": "paper"}
MATRIX: Settings = {"input.dataset": "X"}
RATIOS: list[tuple[str, str, list[Settings]]] = [
    ("flower:5000000", "srec", [{}, PAPER, PAPER | {"cluster.fit_rows": "all"}]),
    *((name, "srec", [Settings()]) for name in SHAPES),
    ("mnist", "srec", [{}, PAPER]),
    ("pendigits", "srec", [{}]),
    ("letters", "srec", [{}]),
    ("flower:5000000", "src", [{}]),
    ("mnist", "src", [{}]),
    ("mnist", "fcapbk", [PAPER]),
    ("pendigits:5000", "ap", [PAPER | {"cluster.k": "auto", "cluster.damping": 0.9}]),
]
# scikit-learn's affinity propagation holds several matrices of rows × rows.
MOST_AP_ROWS = 5000


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def describe(settings: Settings) -> str:
    return ", ".join(f"{key.split('.')[1]} = {value}" for key, value in settings.items())


def scores(labels: Path, data: Path) -> Run:
    found = json.loads(call_srec("score", labels, f"{data}:y", "--json"))
    return {key: found[key] for key in ("nmi", "ari")}


def ours(
    data: Path, k: int | str, settings: Settings, ranks: int = 2, launcher: str = "mpirun"
) -> Run:
    """One run. It is scored afterwards, as the baseline is."""
    output = data.with_name("result.h5")
    output.unlink(missing_ok=True)
    summary = run_srec(data, output, MATRIX | {"cluster.k": k} | settings, ranks, launcher)
    return summary | scores(output, data) | {"megabytes": summary["peak_memory_bytes"] / 1e6}


def baseline(data: Path, k: int, method: str, seed: int = 0) -> Run:
    labels, script = data.with_name("labels.npy"), Path(__file__).with_name("baseline.py")
    command = [sys.executable, script, data, k, labels, "--method", method, "--seed", seed]
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        raise RunError(f"the baseline's {method} failed on {data.name}: {done.stderr}")
    return scores(labels, data) | {"wall_seconds": seconds, "megabytes": float(done.stdout)}


def typical(runs: list[Run]) -> Run:
    """The run with the median time, and the mean NMI of them all."""
    middle = sorted(runs, key=lambda run: run["wall_seconds"])[len(runs) // 2]
    return middle | {"nmi": np.mean([run["nmi"] for run in runs])}


def cells(run: Run) -> list[str]:
    return [f"{run['wall_seconds']:.2f}", f"{run['nmi']:.3f}", f"{run['megabytes']:.0f}"]


def time_and_score(run: Run) -> str:
    return "{} ({})".format(*cells(run))


def ratios(inputs: Inputs, seeds: int) -> None:
    header("Input", "Method", "Ratio", "s", "NMI", "MB a rank", "Baseline s", "NMI", "MB")
    for name, method, variants in RATIOS:
        if found := inputs.get(name):
            # The sides take turns, so that a busy spell slows both.
            turns = [
                [baseline(*found, method, seed)]
                + [ours(*found, {"cluster.method": method, "seed": seed} | own) for own in variants]
                for seed in range(seeds)
            ]
            theirs, *runs = (typical(list(side)) for side in zip(*turns, strict=True))
            for settings, run in zip(variants, runs, strict=True):
                ratio = f"{theirs['wall_seconds'] / run['wall_seconds']:.1f}×"
                title = f"{method} {describe(settings)}".strip()
                row(name, title, ratio, *cells(run), *cells(theirs))


def topics(inputs: Inputs, rows: int, columns: int) -> tuple[Path, sp.csr_matrix, np.ndarray]:
    """Ten topics, whose rows have 50 words each, as TF-IDF in an .h5ad. Words follow Zipf's law,
    and a third of a row's are its topic's own."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=rows)
    ranks = (columns ** rng.random((rows, 50), "f4")).astype("i4")
    shifts = (y[:, None] + 1) * (columns // 11) * (rng.random(ranks.shape, "f4") < 1 / 3)
    words = ((ranks + shifts) % columns).astype("i4").ravel()
    entries = (np.ones(len(words), "f4"), words, np.arange(rows + 1) * 50)
    x = sp.csr_matrix(entries, (rows, columns))
    x.sum_duplicates()
    x = TfidfTransformer(sublinear_tf=True).fit_transform(x)
    path = inputs.scratch / f"topics-{rows}.h5ad"
    with h5py.File(path, "w") as file:
        file["X/data"], file["X/indices"], file["X/indptr"] = x.data, x.indices, x.indptr
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": x.shape})
        file["y"] = y
    return path, x, y


def in_python(cluster: Callable[[], np.ndarray], y: np.ndarray) -> Run:
    """A peer's run, without Python's start-up and the reading."""
    start = time.perf_counter()
    labels = cluster()
    seconds = time.perf_counter() - start
    return {"wall_seconds": seconds, "ari": metrics.adjusted_rand_score(y[y >= 0], labels[y >= 0])}


def peers(inputs: Inputs, seeds: int) -> None:
    def median(runs: list[Run]) -> Run:
        return sorted(runs, key=lambda run: run["wall_seconds"])[len(runs) // 2]

    def own(data: Path, k: int | str, settings: Settings | None = None) -> Run:
        varied = [(settings or {}) | {"seed": seed} for seed in range(seeds)]
        return median([ours(data, k, each, launcher="") for each in varied])

    def line(name: str, peer: str, run: Run, theirs: Run) -> None:
        ratio = f"{theirs['wall_seconds'] / run['wall_seconds']:.2f}×"
        sides = [f"{side['wall_seconds']:.2f} ({side['ari']:.3f})" for side in (run, theirs)]
        row(name, peer, ratio, *sides, f"{run['megabytes']:.0f}")

    header("Input", "Peer", "Ratio", "s (ARI)", "Peer's s (ARI)", "MB in all")
    fields = []
    for path in sorted(inputs.data.glob("field/*.h5")):
        with h5py.File(path) as file:
            x, y = file["X"][...].astype("f4"), file["y"][...]
        fields.append((own(inputs.save("field", x, y), "auto"), in_python(partial(leiden, x), y)))
    if fields:
        sums = [
            {
                "wall_seconds": sum(run["wall_seconds"] for run in side),
                "ari": np.mean([run["ari"] for run in side]),
                "megabytes": max(run.get("megabytes", 0) for run in side),
            }
            for side in zip(*fields, strict=True)
        ]
        line(f"{len(fields)} field sets, k unknown", "Leiden", *sums)

    path, words, y = topics(inputs, 20_000, 200_000)
    svd, kmeans = TruncatedSVD(48, random_state=0), KMeans(10, random_state=0)
    theirs = in_python(lambda: kmeans.fit_predict(svd.fit_transform(words)), y)
    line("topics, 20,000 × 200,000", "TruncatedSVD, KMeans", own(path, 10), theirs)
    run = ours(topics(inputs, 1_000_000, 30_000)[0], 10, {}, launcher="")
    alone = f"{run['wall_seconds']:.2f} ({run['ari']:.3f})"
    row("topics, 1M × 30,000", "", "", alone, "", f"{run['megabytes']:.0f}")

    y = np.arange(30_000) % 1000
    x = 10 * np.c_[y % 32, y // 32] + np.random.default_rng(0).normal(size=(len(y), 2))
    theirs = in_python(lambda: KMeans(1000, random_state=0).fit_predict(x), y)
    line("1,000 blobs, 30,000 rows", "KMeans", own(inputs.save("many", x, y), 1000), theirs)

    path = inputs.generate("sheets", 10_000_000)
    passes = [own(path, 20, {"cluster.method": method}) for method in ("srec", "kmeans")]
    for run in passes:
        run["wall_seconds"] = sum(each["max"] for each in run["phases"] if each["name"] == "label")
    line("label pass, 10M × 128", "our k-means", *passes)
    path.unlink()

    for name in ("flower:5000000", "sheets", "mnist", "fashion"):
        if found := inputs.get(name):
            line(name, "baseline", own(*found), baseline(*found, "srec"))


def growth(inputs: Inputs, seeds: int) -> None:
    header("Input", "Ranks", "s", "NMI", "MB a rank", "s after start-up")
    for name, counts in [
        ("flower:20000000", [2]),
        ("flower:200000000", [1, 2]),
        ("sheets:1000000", [2]),
        ("sheets:10000000", [2]),
        ("flower:50000000", [1, 2]),
        ("mnist", [1, 2]),
    ]:
        if found := inputs.get(name):
            turns = [[ours(*found, {"seed": seed}, n) for n in counts] for seed in range(seeds)]
            for ranks, runs in zip(counts, zip(*turns, strict=True), strict=True):
                run = typical(list(runs))
                row(name, ranks, *cells(run), f"{run['seconds']:.2f}")
            found[0].unlink()


def threads(inputs: Inputs, seeds: int) -> None:
    header("Input", "On", "Speedup", "s", "NMI", "MB a process")
    ways = {"1 thread": (1, ""), "2 threads": (2, ""), "2 MPI ranks": (2, "mpirun")}
    for name in ("mnist", "flower:50000000"):
        if found := inputs.get(name):
            turns = [
                [ours(*found, {"seed": seed}, *way) for way in ways.values()]
                for seed in range(seeds)
            ]
            runs = [typical(list(side)) for side in zip(*turns, strict=True)]
            for way, run in zip(ways, runs, strict=True):
                row(name, way, f"{runs[0]['wall_seconds'] / run['wall_seconds']:.2f}×", *cells(run))


def sweep(inputs: Inputs, _seeds: int) -> None:
    header("Columns", "k = 2: s", "k = 20: s", "k = 200: s", "NMI at k = 20")
    for columns in (2, 3, 8, 16, 64, 256, 1024):
        data = inputs.generate("sheets", 200_000, columns)
        runs = [ours(data, k, {}) for k in (2, 20, 200)]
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


def peer_scoring_seconds(result: Path, data: Path) -> float:
    """scikit-learn's NMI and ARI, without Python's start-up."""
    start = time.perf_counter()
    with h5py.File(result) as found, h5py.File(data) as truth:
        pair = found["labels"][...].ravel(), truth["y"][...].ravel()
    metrics.normalized_mutual_info_score(*pair)
    metrics.adjusted_rand_score(*pair)
    return time.perf_counter() - start


def methods(inputs: Inputs, _seeds: int) -> None:
    sets = unfamiliar(inputs)
    header("s (NMI)", *sets)
    for method in ("srec", "src", "fcapbk", "kmeans", "ap", "three-way"):
        runs = [ours(*found, {"cluster.method": method}) for found in sets.values()]
        row(f"method = {method}", *map(time_and_score, runs))
        if method != "three-way":
            peers = (
                ""
                if method == "ap" and run["rows"] > MOST_AP_ROWS
                else time_and_score(baseline(*found, method))
                for found, run in zip(sets.values(), runs, strict=True)
            )
            row("its peer", *peers)
    options: list[Settings] = [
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
        runs = [ours(*found, settings) for found in sets.values()]
        name = "report" if "output.report" in settings else describe(settings)
        row(name, *map(time_and_score, runs))
    commands: dict[str, list[str]] = {}
    for data, k in sets.values():
        result, stem = data.with_name("fitted.h5"), data.with_suffix("")
        run_srec(data, result, MATRIX | {"cluster.k": k})
        for name, arguments in {
            "predict": ["predict", result, data, "-o", data.with_name("result.h5")],
            "predict to .npy": ["predict", result, data, "-o", f"{stem}-labels.npy"],
            "predict to .csv": ["predict", result, data, "-o", f"{stem}-labels.csv"],
            "check": ["check", data, "-o", result],
            "score": ["score", result, f"{data}:y"],
        }.items():
            start = time.perf_counter()
            matrix = [] if name == "score" else ["--set=input.dataset=X"]
            call_srec(*arguments, *matrix, ranks=2 if "predict" in name else 1)
            commands.setdefault(name, []).append(f"{time.perf_counter() - start:.2f}")
        commands.setdefault("its peer", []).append(f"{peer_scoring_seconds(result, data):.2f}")
    for name, times in commands.items():
        row(name, *times)


def main() -> None:
    tables = {table.__name__: table for table in (peers, ratios, growth, threads, sweep, methods)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument(
        "--seeds", type=positive, default=5, help="runs for peers, ratios, growth and threads"
    )
    Inputs.add_arguments(parser)
    args = parser.parse_args()
    # These can hold OpenBLAS to an older instruction set, which would slow the peers most. It has
    # read them already, so the script starts again.
    if [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if os.environ.pop(name, None)]:
        os.execv(sys.executable, sys.orig_argv)
    with tempfile.TemporaryDirectory() as scratch:
        for table in args.tables:
            tables[table](Inputs(args.data, Path(scratch)), args.seeds)


if __name__ == "__main__":
    exit_on_error(main)
