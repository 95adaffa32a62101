"""What a result says about each cluster, against NumPy and scikit-learn."""

import anndata
import numpy as np
import pytest
from harness import Threads, blobs, cluster, predict, save
from scipy.sparse import csr_matrix
from sklearn.metrics import silhouette_samples

DESCRIPTIONS = [
    *("stability", "silhouette", "silhouette_rows", "example_rows"),
    *("markers", "marker_effects", "effect"),
]


def cohens_d(x, inside):
    own, rest = x[inside], x[~inside]
    return (own.mean(0) - rest.mean(0)) / np.sqrt((own.var(0) + rest.var(0)) / 2)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Three files of overlapping, unequal groups with some missing rows, at two levels."""
    folder = tmp_path_factory.mktemp("parts")
    x, _ = blobs([14000, 9000, 5000, 2000], columns=6, spacing=4.5)
    x[::97, 2] = np.nan
    for name, rows in enumerate(np.split(x, [5000, 5003])):
        save(folder / f"part{name}.h5", rows)
    settings = {"k": [4, 7], "fit_rows": 3000, "members": 4, "input__missing": "skip"}
    return x, [cluster(folder / "part*.h5", ranks, **settings) for ranks in (1, 3, Threads(6))]


@pytest.mark.parametrize("level", ["", "levels/7/"])
def test_descriptions_match_independent_answers(parts, level):
    x, (result, *_) = parts
    labels, region = result[level + "labels"], result[level + "region"]
    of = {name: result[f"{level}clusters/{name}"] for name in DESCRIPTIONS}
    rows, usable, k = of["silhouette_rows"], labels >= 0, labels.max() + 1
    assert 1000 < len(rows) <= 2000
    silhouettes = silhouette_samples(x[rows], labels[rows])
    for c in range(k):
        assert of["silhouette"][c] == pytest.approx(silhouettes[labels[rows] == c].mean(), abs=1e-4)
        confidence = result[level + "confidence"][labels == c]
        assert of["stability"][c] == pytest.approx(confidence.mean(), abs=1e-4)
        assert of["effect"][c] == pytest.approx(cohens_d(x[usable], labels[usable] == c), abs=0.3)
        assert list(of["markers"][c]) == list(np.argsort(-abs(of["effect"][c])))
        assert np.array_equal(of["marker_effects"][c], of["effect"][c][of["markers"][c]])
        examples = of["example_rows"][c]
        assert len(set(examples)) == min(10, ((labels == c) & (region == 0)).sum() + 1)
        examples = examples[examples >= 0]
        assert (labels[examples] == c).all() and not region[examples].any()
    by_file = [np.bincount(labels[a:b] + 1, minlength=k + 1)[1:] for a, b in result["files/rows"]]
    assert np.array_equal(result[level + "files/cluster_sizes"], by_file)


def test_descriptions_are_the_same_on_any_rank_count(parts):
    first, *others = parts[1]
    names = [f"{level}clusters/{name}" for level in ("", "levels/7/") for name in DESCRIPTIONS]
    names += ["files/cluster_sizes", "sample/rows", "sample/points", "preview/points"]
    for other in others:
        for name in names:
            assert np.array_equal(other[name], first[name], equal_nan=True), name


def test_a_rare_cluster_is_sampled_and_an_empty_one_is_blank(tmp_path):
    fitted = cluster(save(tmp_path / "fit.h5", blobs([900, 800, 700, 600])[0]), k=4)
    x, y = blobs([300_000, 30, 100_000, 0])
    x[5] = 1e12
    result = predict(fitted, save(tmp_path / "new.h5", x), ranks=2)
    assert "HDF5-DIAG" not in result.stderr
    rare, empty = result.labels[y == 1][0], result["clusters/size"].argmin()
    for name in ("clusters/silhouette_rows", "sample/rows"):
        assert (y[result[name]] == 1).sum() == 30
    assert (y[result["clusters/example_rows"][rare]] == 1).all()
    assert (np.delete(result["clusters/silhouette"], empty) > 0.8).all(), "the far row is left out"
    assert result["clusters/far_count"].sum() == result["far"].sum() > 0
    assert np.isnan(result["clusters/silhouette"][empty])
    assert (result["clusters/markers"][empty] == -1).all()
    assert (result["clusters/example_rows"][empty] == -1).all()


def test_counts_have_raised_markers_among_all_genes(tmp_path):
    """More genes than the preparation keeps, with the markers last."""
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [200, 100])
    rates = np.tile(rng.uniform(0.05, 1, 2500), (2, 1))
    rates[0, -10:-5] = rates[1, -5:] = 12
    anndata.AnnData(csr_matrix(rng.poisson(rates[y]), dtype="f4")).write(tmp_path / "cells.h5ad")
    markers = cluster(tmp_path / "cells.h5ad", k=2)["clusters/markers"]
    assert np.array_equal(np.sort(markers[:, :5]).ravel(), np.arange(2490, 2500))


def test_examples_spread_over_a_long_cluster(tmp_path):
    rng = np.random.default_rng(0)
    x = np.c_[rng.uniform(0, 100, 4000), rng.normal(size=4000) + 200 * (np.arange(4000) % 2)]
    for rows in cluster(save(tmp_path / "bars.h5", x), k=2)["clusters/example_rows"]:
        assert np.diff([0, *np.sort(x[rows, 0]), 100]).max() < 20


@pytest.mark.parametrize("setting", [{"transform": "log1p"}, {"standardize": True}], ids=str)
def test_a_40_fold_marker_comes_first(tmp_path, setting):
    """Among loud columns of noise and of 1.6-fold changes, and with a projection."""
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [900, 600, 300])
    means = np.full((3, 120), 500.0)
    means[1, :30] *= 1.6
    means[2, 30:60] *= 1.6
    means[:, 77] = [2, 80, 2]
    x = means[y] * rng.lognormal(0, 0.2, (len(y), 120))
    settings = {f"preprocess__{key}": value for key, value in setting.items()}
    result = cluster(save(tmp_path / "data.h5", x), k=3, preprocess__pca=10, **settings)
    marked = result.labels[y == 1][0]
    assert result["clusters/markers"][marked, 0] == 77
    assert result["clusters/marker_effects"][marked, 0] > 5
    assert set(result["clusters/markers"][marked, 1:]) <= set(range(30))
