"""scikit-learn's spectral pipelines, as rivals in the experiments."""

import json
import time
import warnings
from pathlib import Path

import h5py
import numpy as np
from common import call_srec
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits


def spectral(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """On the graph of 10 nearest neighbours, in at most 50 principal components."""
    if min(x.shape) > 50:
        x = PCA(50, random_state=seed).fit_transform(x)
    # The default solver factorises the Laplacian, which takes minutes on a large, wide set.
    solver = "lobpcg" if len(x) > 30_000 and x.shape[1] > 3 else "arpack"
    model = SpectralClustering(
        k, affinity="nearest_neighbors", eigen_solver=solver, random_state=seed
    )
    return model.fit_predict(x.astype(np.float64))


def nystroem(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The normalised cut of a Gaussian kernel, approximated from 1,000 random rows."""
    sample = np.random.default_rng(seed).permutation(x)[:1000]
    # The kernel's width is the distance within which an average cluster's share of pairs lies.
    width = np.quantile(pairwise_distances(sample), 1 / k) or 1.0
    kernel = Nystroem(gamma=width**-2, n_components=len(sample), random_state=seed)
    features = kernel.fit_transform(x.astype(np.float64))
    features /= np.sqrt(np.maximum(features @ features.sum(axis=0), 1e-12))[:, None]
    svd = TruncatedSVD(k, random_state=seed)
    vectors = svd.fit_transform(features) / svd.singular_values_
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(vectors))


RIVALS = {"sklearn-spectral": spectral, "sklearn-nystroem": nystroem}


def run_rival(
    name: str, data: Path, k: int, seed: int, threads: int, result: Path
) -> dict[str, float]:
    """Timed and scored as our own methods are."""
    start = time.perf_counter()
    with h5py.File(data) as file, threadpool_limits(threads), warnings.catch_warnings():
        # A graph in several pieces is the rival's own affair; its score shows the effect.
        warnings.simplefilter("ignore", UserWarning)
        labels = RIVALS[name](file["X"][...], k, seed)
    with h5py.File(result, "w") as file:
        file["labels"] = labels
    seconds = time.perf_counter() - start
    return json.loads(call_srec("score", result, f"{data}:y", "--json")) | {"seconds": seconds}
