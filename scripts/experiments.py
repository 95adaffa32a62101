#!/usr/bin/env python3
"""Repeats the papers' experiments, on a folder of data sets or on generated ones.

Each data set is an HDF5 file with its rows in /X and their classes in /y (-1 for none).
Writes runs.csv with every run, tables.txt, plots of the sweeps, and critical-difference diagrams.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
from common import RunError, call_srec, exit_on_error, positive, run_srec
from experiments_analysis import MEASURES, SCORES, analyse
from experiments_rivals import RIVALS, run_rival

SHAPES = ["moons", "circles", "streaks", "flower", "sheets"]
# Each method's keys in the [cluster] table.
METHODS: dict[str, dict[str, object]] = {
    "k-means": {"method": "kmeans", "preset": "paper"},
    "AP": {"method": "ap"},
    "three-way": {"method": "three-way"},
    "FCAPBK": {"method": "fcapbk", "preset": "paper"},
    "SRC": {"method": "src", "preset": "paper"},
    "U-SENC": {"preset": "paper", "weights": "equal"},
    "SREC": {"preset": "paper"},
    "default": {},
}
# For each key that the SREC paper varies: its values, and the methods that it is varied in.
SWEEPS: dict[str, tuple[list[object], list[str]]] = {
    "anchor_selection": (["random", "kmeans", "rsp"], ["SRC"]),
    "anchors": ([*range(400, 1401, 200)], ["SRC"]),
    "neighbors": ([*range(3, 9)], ["SRC"]),
    "members": ([*range(5, 31, 5)], ["SREC", "U-SENC"]),
}
STUDIES = ["methods", *SWEEPS]


class Trial(NamedTuple):
    study: str
    dataset: str
    method: str
    value: object
    seed: int


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, everyone = parser.add_argument, [*METHODS, *RIVALS]
    add("folder", type=Path, nargs="?", help="holds NAME.h5 files [generate five shapes]")
    add("-o", "--output", type=Path, default=Path("experiments"), help="a folder [experiments]")
    add("--rows", type=positive, default=100_000, help="of each generated set [100000]")
    add("--seeds", type=positive, default=10, help="runs to average [10]")
    add("--ranks", type=positive, default=2, help="also the rivals' threads [2]")
    add("--launcher", default="mpirun", help='such as "srun --mpi=pmix" [mpirun]')
    add("--studies", nargs="+", choices=STUDIES, default=STUDIES, help="[all]")
    add("--methods", nargs="+", choices=everyone, default=everyone, help="[all]")
    add("--sweep-on", nargs="+", metavar="NAME", help="the data sets for the sweeps [all]")
    add("--fit-all", action="store_true", help="fit on every row, not on a bounded sample")
    add("--rival-rows", type=positive, default=100_000, help="scikit-learn's limit [100000]")
    add("--scores", type=Path, help="a CSV of other methods: dataset,method,nmi,ari,acc,seconds")
    add("--resume", action="store_true", help="keep the runs that runs.csv already has")
    return parser.parse_args()


def check_name(name: str) -> str:
    if name.lstrip().startswith(("=", "+", "-", "@")):
        raise RunError(f"a spreadsheet would take the name {name!r} for a formula; rename it")
    return name


def find_datasets(folder: Path | None, rows: int, scratch: Path) -> dict[str, Path]:
    if folder is None:
        for shape in SHAPES:
            call_srec("generate", shape, "--rows", rows, "-o", scratch / f"{shape}.h5")
    paths = sorted((folder or scratch).resolve().glob("*.h5"))
    if not paths:
        raise RunError(f"{folder} holds no .h5 file; give a folder of files with /X and /y")
    return {check_name(path.stem): path for path in paths}


def count_rows_and_classes(path: Path) -> tuple[int, int]:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "X" in file and "y" in file:
                return len(file["X"]), int(np.sum(np.unique(file["y"]) != -1))
    raise RunError(f"{path} is not an HDF5 file with /X and /y; add them, or move it away")


def read_scores(path: Path, datasets: dict[str, Path]) -> pd.DataFrame:
    """Other methods' scores, as lines of the study of methods."""
    try:
        table = pd.read_csv(path, converters={"dataset": str, "method": check_name})
        names, measures = table[["dataset", "method"]], table.reindex(columns=MEASURES)
        measures = measures.astype(float)
    except (ValueError, KeyError) as error:
        raise RunError(
            f"cannot read {path} ({error}); it needs the columns dataset and method, "
            f"and numbers under any of {', '.join(MEASURES)}"
        ) from None
    if measures.isna().all(axis=None) or (measures[SCORES].abs() > 1).any(axis=None):
        raise RunError(f"{path} needs scores under {', '.join(SCORES)}, as fractions of 1")
    if unknown := set(names["dataset"]) - set(datasets):
        raise RunError(f"{path} names {sorted(unknown)}, but the data sets are {list(datasets)}")
    if taken := set(names["method"]) & {*METHODS, *RIVALS}:
        raise RunError(f"{path} names {sorted(taken)}, as this script does; choose other names")
    return names.join(measures).assign(study="methods", value="")


def plan(arguments: argparse.Namespace, rows: dict[str, int]) -> Iterator[Trial]:
    swept = arguments.sweep_on or list(rows)
    if unknown := set(swept) - set(rows):
        raise RunError(f"--sweep-on names {sorted(unknown)}, but the data sets are {list(rows)}")
    for study in arguments.studies:
        values, methods = SWEEPS.get(study, ([""], arguments.methods))
        for dataset in swept if study in SWEEPS else rows:
            for method in filter(arguments.methods.__contains__, methods):
                if method not in RIVALS or rows[dataset] <= arguments.rival_rows:
                    seeds = range(arguments.seeds)
                    yield from (Trial(study, dataset, method, v, s) for v in values for s in seeds)


def run(
    trial: Trial, data: Path, k: int, result: Path, arguments: argparse.Namespace
) -> dict[str, float]:
    """The trial's scores, and its `seconds` from opening the data to having written the labels."""
    if trial.method in RIVALS:
        labels = result.with_stem("rival")
        return run_rival(trial.method, data, k, trial.seed, arguments.ranks, labels)
    cluster = METHODS[trial.method] | {"k": k}
    if trial.study in SWEEPS:
        cluster[trial.study] = trial.value
    if arguments.fit_all:
        cluster["fit_rows"] = "all"
    settings = {"seed": trial.seed, "input.dataset": "X", "input.truth": "y"}
    settings |= {f"cluster.{key}": value for key, value in cluster.items()}
    summary = run_srec(data, result, settings, arguments.ranks, arguments.launcher)
    return summary["scores"] | {"seconds": summary["seconds"]}


def read_runs(log: Path) -> pd.DataFrame:
    return pd.read_csv(log, converters=dict.fromkeys(Trial._fields, str), keep_default_na=False)


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    log = arguments.output / "runs.csv"
    if log.exists() and not arguments.resume:
        raise RunError(f"{log} exists; add --resume to go on with it, or choose another --output")
    # Every node must reach these files, so they cannot go to the system's temporary folder.
    with tempfile.TemporaryDirectory(dir=arguments.output) as folder:
        scratch = Path(folder)
        datasets = find_datasets(arguments.folder, arguments.rows, scratch)
        supplied = [read_scores(arguments.scores, datasets)] if arguments.scores else []
        sizes = {name: count_rows_and_classes(path) for name, path in datasets.items()}
        trials = list(plan(arguments, {name: rows for name, (rows, _) in sizes.items()}))
        if not trials:
            raise RunError("none of --methods takes part in these --studies on these data sets")
        if not log.exists():
            pd.DataFrame(columns=[*Trial._fields, *MEASURES]).to_csv(log, index=False)
        done = set(read_runs(log)[list(Trial._fields)].itertuples(index=False, name=None))
        for number, trial in enumerate(trials, 1):
            if tuple(map(str, trial)) in done:
                continue
            print(f"{number}/{len(trials)}", *trial, file=sys.stderr)
            k = sizes[trial.dataset][1]
            found = run(trial, datasets[trial.dataset], k, scratch / "result.h5", arguments)
            line = pd.DataFrame([[*trial, *(found[measure] for measure in MEASURES)]])
            line.to_csv(log, mode="a", header=False, index=False)
    tables = analyse(pd.concat([read_runs(log), *supplied]), arguments.output)
    (arguments.output / "tables.txt").write_text(tables)
    print(tables, end="")


if __name__ == "__main__":
    exit_on_error(main)
