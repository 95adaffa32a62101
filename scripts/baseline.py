#!/usr/bin/env python3
"""The speed baseline: the papers' methods as published, tuned on FAISS, SciPy and LAPACK.

It reads /X, uses every core, saves the labels, and prints its peak memory in MB.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import h5py
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial import cKDTree

Array = np.ndarray
Rng = np.random.Generator
ANCHORS, NEIGHBORS, MEMBERS = 1000, 5, 20


def centres(
    rows: Array, k: int, rng: Rng, iterations: int, restarts: int = 1, plus_plus: bool = False
) -> Array:
    """k-means on at most 256 rows per centre, FAISS's own cap."""
    options = {"init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS} if plus_plus else {}
    model = faiss.Kmeans(
        rows.shape[1],
        int(k),
        niter=iterations,
        nredo=restarts,
        seed=int(rng.integers(1 << 30)),
        min_points_per_centroid=1,
        **options,
    )
    model.train(rows)
    return np.asarray(model.centroids)


def nearest_anchors(x: Array, anchors: Array) -> tuple[Array, Array]:
    """A KD-tree in few dimensions, an inverted file in many: the faster in each."""
    d = x.shape[1]
    if d <= 8:
        distance, index = cKDTree(anchors).query(x, NEIGHBORS, workers=-1)
        return distance.astype("f4"), index
    ivf = faiss.IndexIVFFlat(faiss.IndexFlatL2(d), d, int(len(anchors) ** 0.5))
    ivf.cp.min_points_per_centroid = 1
    ivf.train(anchors)
    ivf.add(anchors)
    ivf.nprobe = 4
    squared, index = ivf.search(x, NEIGHBORS)
    return np.sqrt(np.maximum(squared, 0)), np.maximum(index, 0)


def rows_to_csr(weight: Array, column: Array, columns: int) -> sp.csr_matrix:
    n, width = weight.shape
    starts = np.arange(0, n * width + 1, width)
    return sp.csr_matrix((weight.ravel(), column.ravel(), starts), shape=(n, columns))


def transfer_cut(graph: sp.csr_matrix, k: int, rng: Rng, restarts: int) -> Array:
    walk = sp.diags(1 / np.asarray(graph.sum(1)).ravel()) @ graph
    small = (graph.T @ walk).toarray().astype("f8")
    scale = 1 / np.sqrt(small.sum(1) + 1e-30)
    p = len(scale)
    vectors = scipy.linalg.eigh(small * scale * scale[:, None], subset_by_index=[p - k, p - 1])[1]
    embedding = walk @ (vectors * scale[:, None]).astype("f4")
    faiss.normalize_L2(embedding)
    return faiss.knn(embedding, centres(embedding, k, rng, 20, restarts, True), 1)[1].ravel()


def src(x: Array, k: int, rng: Rng, restarts: int = 1) -> Array:
    block = x[rng.choice(len(x), min(len(x), 10 * ANCHORS), replace=False)]
    anchors = centres(block, min(ANCHORS, len(x)), rng, 10)
    distance, index = nearest_anchors(x, anchors)
    weight = np.exp(-(distance**2) / (2 * distance.mean() ** 2)) + np.float32(1e-16)
    return transfer_cut(rows_to_csr(weight, index, len(anchors)), k, rng, restarts)


def nmi(a: Array, b: Array) -> float:
    joint = np.bincount(a * (b.max() + 1) + b) / len(a)
    h_a, h_b, h_ab = (
        -(p[p > 0] * np.log(p[p > 0])).sum()
        for p in (np.bincount(a) / len(a), np.bincount(b) / len(b), joint)
    )
    return (h_a + h_b - h_ab) / np.sqrt(h_a * h_b)


def srec(x: Array, k: int, rng: Rng) -> Array:
    sizes = rng.integers(k, max(k, min(int(len(x) ** 0.5), 50)) + 1, MEMBERS)
    members = np.array([src(x, size, rng) for size in sizes])
    sample = members[:, rng.choice(len(x), min(len(x), 100_000), replace=False)]
    agreement = np.zeros(MEMBERS)
    for i, j in zip(*np.triu_indices(MEMBERS, 1), strict=True):
        agreement[[i, j]] += nmi(sample[i], sample[j])
    weight = np.exp(agreement - agreement.max()).astype("f4")
    column = members.T + np.cumsum(sizes) - sizes
    graph = rows_to_csr(np.tile(weight, (len(x), 1)), column, sizes.sum())
    return transfer_cut(graph, k, rng, 10)


def fcapbk(x: Array, k: int, rng: Rng) -> Array:
    """FCAPBK's published settings, on scikit-learn's bisecting k-means and FAISS."""
    from sklearn.cluster import BisectingKMeans

    graph, layer = None, x
    for count in (2000, 256) if len(x) >= 20_000 else (1000, 128):
        model = BisectingKMeans(count, random_state=int(rng.integers(1 << 30))).fit(layer)
        squared, index = faiss.knn(layer, model.cluster_centers_, NEIGHBORS + 1)
        gaps = squared[:, -1:] - squared[:, :-1] + np.float32(1e-16)
        links = rows_to_csr(gaps / gaps.sum(1, keepdims=True), index[:, :-1], count)
        graph, layer = links if graph is None else graph @ links, model.cluster_centers_
    assert graph is not None
    scaled = graph @ sp.diags(1 / np.sqrt(np.asarray(graph.sum(0)).ravel() + 1e-30))
    values, vectors = scipy.linalg.eigh((scaled.T @ scaled).toarray())
    embedding = np.ascontiguousarray(scaled @ (vectors[:, -k:] / np.sqrt(values[-k:])), "f4")
    return faiss.knn(embedding, centres(embedding, k, rng, 20, 10, True), 1)[1].ravel()


def kmeans(x: Array, k: int, rng: Rng) -> Array:
    return faiss.knn(x, centres(x, k, rng, 20, 10, True), 1)[1].ravel()


def affinity(x: Array, _k: int, _rng: Rng) -> Array:
    """scikit-learn's affinity propagation, for at most 100 iterations."""
    from sklearn.cluster import AffinityPropagation

    return AffinityPropagation(damping=0.9, max_iter=100, random_state=0).fit_predict(x)


def leiden(x: Array) -> Array:
    """The quickest form of what most users run when k is unknown: PCA, FAISS's 15 neighbours, and
    igraph's Leiden."""
    import igraph
    from sklearn.decomposition import PCA

    x = PCA(50, random_state=0).fit_transform(x) if x.shape[1] > 64 else x - x.mean(0)
    rows, columns = x.shape
    index: faiss.Index = faiss.IndexFlatL2(columns)
    if rows > 25_000:
        lists = faiss.IndexIVFFlat(index, columns, int(rows**0.5))
        lists.train(x)
        lists.nprobe = 12
        index = lists
    index.add(x)
    squared, nearest = index.search(x, 15)
    distance = np.sqrt(squared[:, 1:].clip(0))
    beyond = distance - distance[:, :1]
    weight = np.exp(-2 * beyond / beyond.mean(1, keepdims=True).clip(1e-12))
    links = rows_to_csr(weight, nearest[:, 1:], rows)
    links = sp.triu(links + links.T, 1).tocoo()
    random.seed(0)
    graph = igraph.Graph(rows, np.c_[links.row, links.col].tolist())
    found = graph.community_leiden("modularity", weights=links.data.tolist(), n_iterations=2)
    return np.array(found.membership)


def main() -> None:
    methods: dict[str, Callable[..., Array]] = {
        "srec": srec,
        "src": partial(src, restarts=10),
        "fcapbk": fcapbk,
        "kmeans": kmeans,
        "ap": affinity,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("k", type=int)
    parser.add_argument("labels", help="a .npy file to write")
    parser.add_argument("--method", choices=methods, default="srec")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with h5py.File(args.data) as file:
        x = file["X"][...].astype("f4", copy=False).reshape(-1, file["X"].shape[-1])
    labels = methods[args.method](x, args.k, np.random.default_rng(args.seed))
    np.save(args.labels, labels)
    # getrusage would count the peak of the process that started this one.
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


if __name__ == "__main__":
    main()
