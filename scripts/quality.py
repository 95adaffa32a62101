#!/usr/bin/env python3
"""Scores srec-mpi and its peers, and prints Markdown tables. True labels serve only to score.

defaults    the presets and methods, k = "auto", the fringe, and the model's vote
peers       scikit-learn, UMAP, Leiden and Genie, one run each
field       real sets with k given and unknown, and how many rows another seed moves
outliers    each class left out of the fit in turn, beside LocalOutlierFactor
departures  the defaults with one choice at a time put back to the paper's
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from benchmark import PAPER, Settings, describe, header, row
from common import exit_on_error, positive, run_srec
from field_quality import field, outliers
from inputs import SHAPES, Inputs
from joblib import Parallel, delayed
from sklearn import cluster, decomposition, metrics, mixture, neighbors

REAL = ("mnist", "usps", "pendigits", "letters")
Sets = list[tuple[Path, int]]
Peer = Callable[[np.ndarray, int], np.ndarray]


def summaries(sets: Sets, settings: Settings, seeds: int) -> list[dict[str, Any]]:
    """Labels do not depend on the rank count, so runs go side by side on one rank each."""

    def run(data: Path, k: int, seed: int) -> dict[str, Any]:
        output = data.with_name(f"{data.stem}-result-{seed}.h5")
        fixed = {"cluster.k": k, "input.truth": "y", "seed": seed}
        summary = run_srec(data, output, fixed | settings, ranks=1)
        output.unlink()
        return summary

    jobs = (delayed(run)(*found, seed) for found in sets for seed in range(seeds))
    return Parallel(n_jobs=-1, prefer="threads")(jobs)


def mean_score(runs: list[dict[str, Any]], score: str) -> str:
    return f"{np.mean([run['scores'][score] for run in runs]):.3f}"


def columns(inputs: Inputs, names: list[str], with_field: bool = False) -> dict[str, Sets]:
    found = {name: [one] for name in names if (one := inputs.get(name))}
    groups = {"battery": inputs.battery(), "field": inputs.field() if with_field else []}
    return found | {name: sets for name, sets in groups.items() if sets}


def headline(name: str) -> str:
    return "ari" if name in ("battery", "field") else "nmi"


def defaults(inputs: Inputs, seeds: int) -> None:
    header(
        "Input",
        "NMI",
        "ACC",
        "Paper preset",
        "Its SRC",
        'k = "auto"',
        "Its k",
        "Wrong in core, fringe",
        "Vote agrees",
    )
    for name, sets in columns(inputs, [*REAL, *SHAPES]).items():
        variants: list[Settings] = [
            {},
            PAPER,
            PAPER | {"cluster.method": "src"},
            {"cluster.k": "auto"},
        ]
        usual, *others = [summaries(sets, settings, seeds) for settings in variants]
        wrong = [
            np.mean([1 - run[part] for run in usual if run[part] is not None] or [0])
            for part in ("core_purity", "fringe_purity")
        ]
        agrees = [
            np.mean([run["fit"]["vote_agreement"] for run in runs]) for runs in (usual, others[0])
        ]
        row(
            name + (" (ARI)" if name == "battery" else ""),
            mean_score(usual, headline(name)),
            mean_score(usual, "acc"),
            *(mean_score(runs, headline(name)) for runs in others),
            ""
            if name == "battery"
            else ", ".join(map(str, sorted({run["k"] for run in others[2]}))),
            "{:.1%}, {:.0%}".format(*wrong),
            "{:.2%}, paper {:.2%}".format(*agrees),
        )
    header("FCAPBK, paper preset", "NMI", "ACC")
    for name in ("letters", "mnist:7000"):
        if found := inputs.get(name):
            runs = summaries([found], PAPER | {"cluster.method": "fcapbk"}, seeds)
            row(name, mean_score(runs, "nmi"), mean_score(runs, "acc"))


def departures(inputs: Inputs, seeds: int) -> None:
    sets = columns(inputs, list(REAL))
    header("Defaults, but", *sets)
    changes: list[Settings] = [
        {},
        {"preprocess.pca": "off"},
        {"cluster.anchors": 1000},
        {"cluster.kernel": "gaussian"},
        {"cluster.neighbors": 5},
        {"cluster.overcut": 1},
        {"cluster.method": "src"},
    ]
    for settings in changes:
        scores = (
            mean_score(summaries(sets[name], settings, seeds), headline(name)) for name in sets
        )
        row(describe(settings) or "nothing", *scores)


def leiden(x: np.ndarray, k: int) -> np.ndarray:
    """The resolution whose number of clusters is nearest k, on a 15-neighbour graph."""
    import igraph

    edges = np.transpose(neighbors.kneighbors_graph(x, 15, n_jobs=-1).nonzero())
    graph = igraph.Graph(len(x), edges).simplify()
    runs = [graph.community_leiden("modularity", resolution=r) for r in np.geomspace(0.02, 3, 14)]
    return np.array(min(runs, key=lambda run: abs(len(run) - k)).membership)


def umap_mixture(x: np.ndarray, k: int) -> np.ndarray:
    import umap

    embedding = umap.UMAP(n_components=10, min_dist=0).fit_transform(x)
    return mixture.GaussianMixture(k, n_init=3, random_state=0).fit_predict(embedding)


def genie(x: np.ndarray, k: int) -> np.ndarray:
    import genieclust

    return genieclust.Genie(k).fit_predict(x)


def spectral(x: np.ndarray, k: int) -> np.ndarray:
    solver = "lobpcg" if len(x) > 10_000 else None
    options = {"affinity": "nearest_neighbors", "eigen_solver": solver, "n_jobs": -1}
    return cluster.SpectralClustering(k, random_state=0, **options).fit_predict(x)


def peer_score(peer: Peer, data: Path, k: int, score: str) -> float:
    with h5py.File(data) as file:
        x, y = file["X"][...].astype("f4"), file["y"][...]
    if x.shape[1] > 50:
        x = decomposition.PCA(50, random_state=0).fit_transform(x)
    pair = y[y >= 0], peer(x, k)[y >= 0]
    if score == "ari":
        return metrics.adjusted_rand_score(*pair)
    return metrics.normalized_mutual_info_score(*pair, average_method="geometric")


def peers(inputs: Inputs, _seeds: int) -> None:
    sets = columns(inputs, list(REAL), with_field=True)
    header("Peer", *sets)
    runs: list[tuple[str, Peer, tuple[str, ...]]] = [
        (
            "scikit-learn HDBSCAN, k unknown",
            lambda x, _: cluster.HDBSCAN(copy=True).fit_predict(x),
            ("battery",),
        ),
        ("Genie", genie, ("battery",)),
        ("scikit-learn spectral", spectral, (*REAL, "battery")),
        ("Leiden", leiden, (*REAL, "field")),
        ("UMAP, then a Gaussian mixture", umap_mixture, (*REAL, "field")),
    ]
    for title, peer, names in runs:
        scores = {
            name: f"{np.mean([peer_score(peer, *one, headline(name)) for one in sets[name]]):.3f}"
            for name in sets.keys() & names
        }
        row(title, *(scores.get(name, "") for name in sets))


def main() -> None:
    tables = {table.__name__: table for table in (defaults, field, outliers, peers, departures)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", type=positive, default=5)
    Inputs.add_arguments(parser)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for table in args.tables:
            tables[table](Inputs(args.data, Path(scratch)), args.seeds)


if __name__ == "__main__":
    exit_on_error(main)
