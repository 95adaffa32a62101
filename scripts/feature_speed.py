#!/usr/bin/env python3
"""Times each feature through the program, the Rust library and Python, with its quality.

It needs cargo, and the Python package. The program's times include reading and writing files. The
library and Python start from rows and a model in memory. Each time is the least of its repeats.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from common import RunError, call_srec, exit_on_error, positive
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from srec_mpi import SREC, load

Array = np.ndarray
GROUPS, PARTS, COLUMNS = 8, 3, 20
K = ["-k", GROUPS]
# The program's arguments, in the folder of the inputs.
COMMANDS: dict[str, list[object]] = {
    "fit": ["old.npy", *K],
    "auto": ["old.npy"],
    "list of k": ["old.npy", "-k", f"{GROUPS},{2 * GROUPS},{PARTS * GROUPS}"],
    "impute": ["holed.npy", *K, "--set=input.missing=impute"],
    "known": ["old.npy", *K, "--set=input.known=known.npy"],
    "pairs": ["old.npy", *K, "--set=input.must_link=same.csv", "--set=input.cannot_link=apart.csv"],
    "within": ["old.npy", "-k", PARTS, "--set=input.within=model.h5:0"],
    "predict": ["predict", "model.h5", "new.npy"],
    "predict -k": ["predict", "model.h5", "new.npy", "-k", PARTS * GROUPS],
    "update": ["update", "model.h5", "new.npy"],
    "outlier scores": ["predict", "model.h5", "new.npy", "--set=output.outlier_score=true"],
}
EXPORTS = [".csv", ".parquet", ".npy", ".nc"]


class Timed(NamedTuple):
    wall: float
    cpu: float
    found: Array | None


def timed(work: Callable[[], object]) -> Timed:
    def cpu() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, before = time.perf_counter(), cpu()
    found = work()
    seconds = time.perf_counter() - start, cpu() - before
    return Timed(*seconds, found if isinstance(found, Array) else None)


def make_inputs(rows: int, seed: int) -> dict[str, Array]:
    """Stretched, heavy-tailed groups of unequal sizes, each of three parts. The new rows have one
    more group. The classes number the parts."""
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.normal(0, 3, (GROUPS + 1, COLUMNS)), PARTS, axis=0)
    centres += rng.normal(0, 1.2, centres.shape)
    spreads = rng.lognormal(-0.2, 0.3, centres.shape)

    def draw(groups: int) -> tuple[Array, Array]:
        shares = np.repeat(0.75 ** np.arange(groups), PARTS)
        y = rng.choice(len(shares), rows, p=shares / shares.sum())
        x = rng.standard_normal((rows, COLUMNS), "f4") * spreads.astype("f4")[y]
        x *= np.sqrt(12 / rng.chisquare(12, (rows, 1))).astype("f4")
        return x + centres.astype("f4")[y], y

    (old, old_y), (new, new_y) = draw(GROUPS), draw(GROUPS + 1)
    pairs = rng.permutation(rows)[: rows // 100 * 2].reshape(-1, 2)
    is_same = np.equal(*(old_y[pairs] // PARTS).T)
    return {
        "old": old,
        "new": new,
        "old_y": old_y,
        "new_y": new_y,
        "holed": np.where(rng.random(old.shape, "f4") < 0.02, np.nan, old),
        "known": np.where(rng.random(rows) < 0.02, old_y // PARTS, -1),
        "same": pairs[is_same],
        "apart": pairs[~is_same],
    }


def quality(feature: str, found: Array, data: dict[str, Array]) -> str:
    parts = data["new_y" if "new.npy" in COMMANDS[feature] else "old_y"]
    is_old = parts < GROUPS * PARTS
    if feature == "outlier scores":
        return f"AUC {roc_auc_score(~is_old, found):.3f}"
    if feature == "within":
        return f"ARI {adjusted_rand_score(parts[data['inside']], found):.3f}"
    scored = is_old | (feature == "update")
    # Either the groups or their parts are a right answer for auto.
    sizes = {"predict -k": [1], "auto": [1, PARTS]}.get(feature, [PARTS])
    return f"ARI {max(adjusted_rand_score(parts[scored] // s, found[scored]) for s in sizes):.3f}"


def in_program(feature: str, data: dict[str, Array], threads: int) -> Timed:
    done = timed(
        partial(call_srec, *COMMANDS[feature], "-q", "-o", "out.h5", ranks=threads, launcher="")
    )
    with h5py.File("out.h5") as file:
        found = file["outlier_score" if feature == "outlier scores" else "labels"][...]
    return done._replace(found=found[data["inside"]] if feature == "within" else found)


def in_library(bench: str, feature: str, _data: dict[str, Array], threads: int) -> Timed:
    command = [bench, ".", str(threads), str(GROUPS), feature]
    wall, cpu = map(float, output_of(command).split())
    return Timed(wall, cpu, np.fromfile("found.f32", "f4"))


def in_python(feature: str, data: dict[str, Array], threads: int) -> Timed:
    old, new, srec = data["old"], data["new"], partial(SREC, n_jobs=threads)
    model = load("model.h5").set_params(n_jobs=threads, outlier_scores=feature == "outlier scores")

    calls: dict[str, Callable[[], Array]] = {
        "fit": lambda: srec(GROUPS).fit_predict(old),
        "auto": lambda: srec().fit_predict(old),
        "list of k": lambda: srec([GROUPS, 2 * GROUPS, PARTS * GROUPS]).fit_predict(old),
        "impute": lambda: srec(GROUPS, missing="impute").fit_predict(data["holed"]),
        "known": lambda: srec(GROUPS).fit_predict(old, known=data["known"]),
        "pairs": lambda: srec(GROUPS).fit_predict(
            old, must_link=data["same"], cannot_link=data["apart"]
        ),
        "within": lambda: srec(PARTS).fit_predict(old[data["inside"]]),
        "predict": lambda: model.predict(new),
        "predict -k": lambda: model.predict(new, PARTS * GROUPS),
        "update": lambda: model.partial_fit(new).labels_,
        "outlier scores": lambda: model.assign(new).outlier_scores,
    }
    return timed(calls[feature])


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise RunError(f"{command[0]} failed")
    return done.stdout


def build_bench() -> str:
    manifest = Path(__file__).resolve().parent.parent / "Cargo.toml"
    options = ["--release", "--bench=features", "--message-format=json-render-diagnostics"]
    lines = output_of(["cargo", "build", f"--manifest-path={manifest}", *options]).splitlines()
    built = [json.loads(line) for line in lines if '"executable"' in line]
    return next(own["executable"] for own in built if own["target"]["name"] == "features")


def measure(rows: int, arguments: argparse.Namespace) -> None:
    data, threads = make_inputs(rows, arguments.seed), arguments.threads
    program = partial(call_srec, ranks=threads, launcher="")
    for name, values in data.items():
        np.save(name, values)
    for name in ("same", "apart"):
        np.savetxt(f"{name}.csv", data[name], "%d", ",", header="a,b", comments="")
    program(*COMMANDS["fit"], "-o", "model.h5")
    with h5py.File("model.h5") as file:
        data["inside"] = np.flatnonzero(file["labels"][...] == 0)
    np.save("inside", data["inside"])

    def cell(feature: str, once: Callable[[], Timed]) -> str:
        walls, cpus, found = zip(*(once() for _ in range(arguments.repeats)), strict=True)
        score = "" if found[0] is None else f", {quality(feature, found[0], data)}"
        return f"{min(cpus):.2f} ({min(walls):.2f}){score}"

    print(f"\n| {rows:,} × {COLUMNS}: CPU s (wall s) | Program | Library | Python |")
    print("|---|---|---|---|")
    library = partial(in_library, arguments.bench)
    sides: list[Callable[..., Timed]] = [in_program, library, in_python]
    for feature in filter(arguments.features.__contains__, COMMANDS):
        cells = [cell(feature, partial(side, feature, data, threads)) for side in sides]
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)
    others = {"report": ["report", "model.h5"]} if "report" in arguments.features else {}
    for ending in EXPORTS if "exports" in arguments.features else []:
        others[f"predict to {ending}"] = [*map(str, COMMANDS["predict"]), "-o", f"labels{ending}"]
    for name, words in others.items():
        print(
            f"| {name} | {cell(name, partial(timed, partial(program, *words)))} | | |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, features = parser.add_argument, [*COMMANDS, "report", "exports"]
    add("--rows", type=positive, nargs="+", default=[10_000, 1_000_000], help="[10000 1000000]")
    add("--features", nargs="+", choices=features, default=features, help="[all]")
    add("--threads", type=positive, default=2, help="for every side [2]")
    add("--repeats", type=positive, default=1, help="runs of each [1]")
    add("--seed", type=int, default=0, help="of the inputs [0]")
    add("--bench", type=os.path.abspath, help="benches/features.rs, if already built")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "a missing value")
    arguments.bench = arguments.bench or build_bench()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            measure(rows, arguments)


if __name__ == "__main__":
    exit_on_error(main)
