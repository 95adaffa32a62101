#!/usr/bin/env python3
"""Scores SRC in NumPy under each reading of what the SREC paper leaves open.

The file holds its rows in /X and their classes in /y. Each line changes one thing.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import faiss
import h5py
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from baseline import ANCHORS, NEIGHBORS, Array, centres, rows_to_csr
from common import exit_on_error, positive
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

FORMS = ["geometric", "arithmetic", "max", "min"]


@dataclass(frozen=True)
class Reading:
    """The defaults are those of `preset = "paper"`."""

    width: float = 1  # The kernel's, in mean distances to the K nearest anchors.
    local: bool = False  # Whether that mean is each row's own.
    squared: bool = False  # Whether FAISS's squared distances are taken for distances.
    unit_embedding: bool = True
    rows: str = "as stored"
    block: int = 10 * ANCHORS
    restarts: int = 10  # Of the last k-means.


OURS = Reading()
READINGS = {
    "Ours": OURS,
    **{f"Kernel width × {width}": replace(OURS, width=width) for width in (2, 0.7, 0.6, 0.5)},
    **{f"Each row's own width × {w}": replace(OURS, width=w, local=True) for w in (1, 0.5)},
    "Squared distances taken for distances": replace(OURS, squared=True),
    "Embedding not scaled to length 1": replace(OURS, unit_embedding=False),
    "Input rows scaled to length 1": replace(OURS, rows="unit"),
    "Input columns standardized": replace(OURS, rows="standardized"),
    **{f"A block of {rows:,} rows": replace(OURS, block=rows) for rows in (3600, 1500)},
    "One start of the last k-means": replace(OURS, restarts=1),
    "Width × 0.6, rows of length 1": replace(OURS, width=0.6, rows="unit"),
}


def links(x: Array, rows: str, block: int, seed: int) -> tuple[Array, Array]:
    """The squared distances to each row's nearest anchors, and their numbers."""
    rng = np.random.default_rng(seed)
    if rows == "unit":
        x = x / np.linalg.norm(x, axis=1, keepdims=True)
    if rows == "standardized":
        x = (x - x.mean(0)) / x.std(0).clip(1e-12)
    anchors = centres(x[rng.permutation(len(x))[:block]], ANCHORS, rng, 10)
    return faiss.knn(x, anchors, NEIGHBORS)


def src(squared: Array, nearest: Array, k: int, reading: Reading, seed: int) -> Array:
    distance = squared.astype("f8").clip(0) ** (1 if reading.squared else 0.5)
    mean = distance.mean(axis=1 if reading.local else None, keepdims=True).clip(1e-12)
    weight = np.exp(-0.5 * (distance / (reading.width * mean)) ** 2) + 1e-300
    graph = rows_to_csr(weight, nearest, ANCHORS)
    walk = sp.diags(1 / weight.sum(1)) @ graph
    small = (graph.T @ walk).toarray()
    scale = 1 / np.sqrt(small.sum(1) + 1e-300)
    top = [ANCHORS - k, ANCHORS - 1]
    vectors = scipy.linalg.eigh(small * scale * scale[:, None], subset_by_index=top)[1]
    embedding = walk @ (vectors * scale[:, None])
    if reading.unit_embedding:
        embedding /= np.linalg.norm(embedding, axis=1, keepdims=True).clip(1e-300)
    return KMeans(k, n_init=reading.restarts, random_state=seed).fit_predict(embedding)


def scores(y: Array, labels: Array) -> list[float]:
    table = contingency_matrix(y, labels)
    accuracy = table[linear_sum_assignment(-table)].sum() / len(y)
    return [*(normalized_mutual_info_score(y, labels, average_method=f) for f in FORMS), accuracy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=positive, default=10, help="runs to average [10]")
    arguments = parser.parse_args()
    with h5py.File(arguments.data) as file:
        x, y = file["X"][...].astype("f4"), file["y"][...]
    shared_links = cache(lambda *how: links(x, *how))
    print("| Reading | NMI | Its deviation |", " | ".join(FORMS[1:]), "| ACC |")
    print("|---" * (len(FORMS) + 3) + "|")
    for name, reading in READINGS.items():
        runs = []
        for seed in range(arguments.seeds):
            linked = shared_links(reading.rows, reading.block, seed)
            runs.append(scores(y, src(*linked, len(np.unique(y)), reading, seed)))
        nmi, *others = np.mean(runs, axis=0)
        cells = [f"{value:.3f}" for value in (nmi, np.std(runs, axis=0)[0], *others)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    exit_on_error(main)
