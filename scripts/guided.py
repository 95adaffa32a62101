#!/usr/bin/env python3
"""Measures updates, known classes, pairs and sub-clusters, and prints Markdown tables.

updates  fits on 40% of a set without one class, and updates in five batches
history  100 updates, with one blob that drifts
known    2% of the rows known, with and without wrong classes, beside LabelSpreading
pairs    random true pairs, 1% as many as rows
within   splits a cluster of 0.1% of a large file

updates, known and pairs take HDF5 files with the rows in /X and their classes in /y (-1 for none).
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from benchmark import header, row
from common import call_srec, exit_on_error, positive, run_srec
from sklearn.metrics import adjusted_rand_score
from sklearn.semi_supervised import LabelSpreading

Array = np.ndarray


def read(path: Path, name: str) -> Array:
    with h5py.File(path) as file:
        return np.asarray(file[name])


def save(path: Path, x: Array) -> Path:
    with h5py.File(path, "w") as file:
        file["X"] = x
    return path


def apply(command: str, model: Path, data: Path, output: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads(call_srec(command, model, data, "-o", output, "--json"))
    return summary


def ari(y: Array, labels: Array) -> float:
    return float(adjusted_rand_score(y[y >= 0], labels[y >= 0]))


def class_count(y: Array) -> int:
    return len(np.unique(y[y >= 0]))


def scores(name: str, values: Any) -> None:
    row(name, *(f"{value:.3f}" for value in values))


def update_without(x: Array, y: Array, missing: int, folder: Path, seed: int) -> list[float]:
    """One row of the table of updates, without its last cell."""
    order = np.random.default_rng(seed).permutation(len(y))
    is_first = (np.arange(len(y)) < 0.4 * len(y)) & (y[order] != missing)
    first, later = order[is_first], np.random.default_rng(seed).permutation(order[~is_first])
    model, spare, data = folder / "a.h5", folder / "b.h5", folder / "data.h5"
    k = class_count(y) - 1
    run_srec(save(data, x[first]), model, {"cluster.k": k, "seed": seed}, ranks=1)
    before = read(model, "labels")
    for batch in np.array_split(later, 5):
        apply("update", model, save(data, x[batch]), spare)
        model, spare = spare, model
    apply("predict", model, save(data, x), spare)
    labels = read(spare, "labels")
    new = [labels == cluster for cluster in np.unique(labels[labels >= k])]
    f1 = [2 * np.sum(own & (y == missing)) / (own.sum() + np.sum(y == missing)) for own in new]
    kept = float(np.mean(labels[first] == before))
    return [kept, max(f1, default=0), len(new), ari(y[first], before), ari(y, labels)]


def updates(sets: list[Path], folder: Path, seed: int) -> None:
    aris = ("ARI of the first fit", "ARI at the end", "ARI of one fit")
    header("Set, missing class", "Keep their number", "F1", "New clusters", *aris)
    for path in sets:
        x, y = read(path, "X"), read(path, "y")
        run_srec(path, folder / "all.h5", {"cluster.k": class_count(y), "seed": seed}, ranks=1)
        whole, found = ari(y, read(folder / "all.h5", "labels")), []
        for missing in np.unique(y[y >= 0]):
            found.append([*update_without(x, y, missing, folder, seed), whole])
            scores(f"{path.stem}, {missing}", found[-1])
        scores(f"**{path.stem}, mean**", np.mean(found, axis=0))


def history(folder: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    y = np.arange(5000) % 4

    def batch(step: int) -> Path:
        centres = 15.0 * np.eye(4, 8)
        centres[0, 0] += 0.3 * step
        return save(folder / "data.h5", centres[y] + rng.normal(size=(len(y), 8)))

    model, spare = folder / "a.h5", folder / "b.h5"
    run_srec(batch(0), model, {"cluster.k": 4, "seed": seed}, ranks=1)
    numbers = read(model, "labels")[:4]
    header("Update", "Result, MB", "CPU seconds", "Clusters", "Rows with their blob's first number")
    for step in range(1, 101):
        before = sum(os.times()[2:4])
        summary = apply("update", model, batch(step), spare)
        seconds = sum(os.times()[2:4]) - before
        model, spare = spare, model
        if step in (1, 2, 10, 50, 99, 100):
            kept = np.mean(read(model, "labels") == numbers[y])
            size, clusters = model.stat().st_size / 1e6, summary["fit"]["update"]["clusters"]
            row(str(step), f"{size:.2f}", f"{seconds:.2f}", len(clusters), f"{kept:.4f}")


def known_accuracy(path: Path, y: Array, given: Array, folder: Path, seed: int) -> float:
    np.save(folder / "known.npy", given)
    settings: dict[str, object] = {"input.known": str(folder / "known.npy"), "seed": seed}
    summary = run_srec(path, folder / "a.h5", settings, ranks=1)
    classes = np.array([int(name or -1) for name in summary["fit"]["guidance"]["cluster_classes"]])
    return float(np.mean((classes[read(folder / "a.h5", "labels")] == y)[(y >= 0) & (given < 0)]))


def spreading_accuracy(path: Path, y: Array, given: Array, model: Path) -> float:
    """On the rows as the fit prepared them."""
    with h5py.File(model) as file:
        x = (read(path, "X") - file["model/centre"]) * file["model/scale"]
        x = x @ file["model/projection"] if "model/projection" in file else x
    found = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(x, given).transduction_
    return float(np.mean((found == y)[(y >= 0) & (given < 0)]))


def known(sets: list[Path], folder: Path, seed: int, peer: bool) -> None:
    header("Set", "Accuracy", "With a tenth wrong", *["LabelSpreading"] * peer)
    found = []
    for path in sets:
        y, rng = read(path, "y").astype(int), np.random.default_rng(seed)
        labelled, classes = np.flatnonzero(y >= 0), np.unique(y[y >= 0])
        rows = rng.choice(labelled, round(0.02 * len(labelled)), replace=False)
        right = np.full(len(y), -1)
        right[rows] = y[rows]
        noisy = right.copy()
        for wrong in rows[: round(0.1 * len(rows))]:
            noisy[wrong] = rng.choice(classes[classes != y[wrong]])
        found.append([known_accuracy(path, y, given, folder, seed) for given in (right, noisy)])
        if peer:
            found[-1].append(spreading_accuracy(path, y, right, folder / "a.h5"))
        scores(path.stem, found[-1])
    scores("**Mean**", np.mean(found, axis=0))


def draw_pairs(y: Array, seed: int, balanced: bool) -> tuple[Array, Array]:
    """Must-links and cannot-links: as they come, or as many of one kind as of the other."""
    count = round(0.01 * len(y))
    drawn = np.random.default_rng(seed).choice(np.flatnonzero(y >= 0), (200 * count, 2))
    drawn = drawn[drawn[:, 0] != drawn[:, 1]][: None if balanced else count]
    same, most = y[drawn[:, 0]] == y[drawn[:, 1]], count // 2 if balanced else count
    return drawn[same][:most], drawn[~same][:most]


def pairs(sets: list[Path], folder: Path, seed: int) -> None:
    header("Set", "ARI", "With pairs as drawn", "Share broken", "With half must-links", "Broken")
    found = []
    for path in sets:
        y, result = read(path, "y"), folder / "a.h5"
        settings: dict[str, object] = {"cluster.k": class_count(y), "seed": seed}
        run_srec(path, result, settings, ranks=1)
        found.append([ari(y, read(result, "labels"))])
        for balanced in (False, True):
            kinds = dict(
                zip(("must_link", "cannot_link"), draw_pairs(y, seed, balanced), strict=True)
            )
            for kind, rows in kinds.items():
                np.savetxt(folder / f"{kind}.csv", rows, "%d", ",", header="a,b", comments="")
                settings[f"input.{kind}"] = str(folder / f"{kind}.csv")
            counts = run_srec(path, result, settings, ranks=1)["fit"]["guidance"]
            broken = sum(counts[kind]["broken"] for kind in kinds) / sum(map(len, kinds.values()))
            found[-1] += [ari(y, read(result, "labels")), broken]
        scores(path.stem, found[-1])
    scores("**Mean**", np.mean(found, axis=0))


def within(rows: int, folder: Path, seed: int) -> None:
    """Two large blobs, and every thousandth row in a distant one that has three parts."""
    rng, data = np.random.default_rng(seed), folder / "data.h5"
    parts = np.arange(len(range(0, rows, 1000))) % 3
    with h5py.File(data, "w") as file:
        x = file.create_dataset("X", (rows, 2), "f4")
        for start in range(0, rows, 1_000_000):
            block = rng.standard_normal((min(1_000_000, rows - start), 2), "f4")
            block[1::2, 0] += 12
            own = parts[start // 1000 :][: len(block[::1000])]
            block[::1000] = 0.01 * block[::1000] + np.c_[0.1 * own, np.full(len(own), 30)]
            x[start : start + len(block)] = block
    first, second = folder / "a.h5", folder / "b.h5"
    whole = run_srec(data, first, {"cluster.k": 3, "seed": seed}, launcher="")
    settings = {"input.within": f"{first}:{read(first, 'labels')[0]}", "seed": seed}
    split = run_srec(data, second, settings, launcher="")
    header("Rows", "In the cluster", "Fit rows", "k found", "ARI", "Seconds", "First fit, seconds")
    counts = [rows, split["fit"]["within_rows"], split["fit"]["fit_rows"], split["k"]]
    found = [ari(parts, read(second, "labels")[::1000]), split["seconds"], whole["seconds"]]
    row(*(f"{count:,}" for count in counts), *(f"{value:.2f}" for value in found))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=["updates", "history", "known", "pairs", "within"])
    parser.add_argument("sets", nargs="*", type=Path, metavar="DATA.h5")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=positive, default=50_000_000, help="for within")
    parser.add_argument("--peer", action="store_true", help="run LabelSpreading too")
    given = parser.parse_args()
    if given.table in ("updates", "known", "pairs") and not given.sets:
        parser.error(f"{given.table} needs at least one data file")
    with tempfile.TemporaryDirectory() as name:
        folder, seed = Path(name), given.seed
        match given.table:
            case "updates":
                updates(given.sets, folder, seed)
            case "history":
                history(folder, seed)
            case "known":
                known(given.sets, folder, seed, given.peer)
            case "pairs":
                pairs(given.sets, folder, seed)
            case _:
                within(given.rows, folder, seed)


if __name__ == "__main__":
    exit_on_error(main)
