"""Sparse files give the dense file's result, at a cost that follows their entries."""

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from harness import Threads, cluster, predict, refusal, save
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score


def topics(rows, columns):
    """Counts of three topics' words, with one column that is never zero."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 3
    own = rng.integers(1, 60, (rows, 20)) + 100 * y[:, None]
    words = np.c_[own, rng.integers(columns, size=(rows, 20)), np.full(rows, 400)]
    counts = rng.integers(1, 4, words.size).astype("f4")
    # The entries are unsorted, and some repeat a column.
    return sp.csr_matrix((counts, words.ravel(), np.arange(rows + 1) * 41), (rows, columns)), y


def save_sparse(path, x):
    with h5py.File(path, "w") as file:
        file["X/data"], file["X/indices"], file["X/indptr"] = x.data, x.indices, x.indptr
        file["X"].attrs.update({"encoding-type": f"{x.format}_matrix", "shape": x.shape})
    return path


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preprocess__transform": "counts"},
        {
            "preprocess__transform": "log1p",
            "preprocess__metric": "cosine",
            "input__missing": "skip",
        },
        {"preprocess__transform": "arcsinh", "input__missing": "impute"},
        {"preprocess__standardize": True},
    ],
)
def test_sparse_and_dense_files_agree_on_any_ranks(tmp_path, settings):
    x, y = topics(600, 4200)
    if "input__missing" in settings:
        x.data[100], x.data[41 * 9 : 41 * 10] = np.nan, 0
    settings = {"k": 3, "members": 2, "preprocess__transform": "none"} | settings
    dense = cluster(save(tmp_path / "dense.h5", x.toarray()), **settings)
    sparse = cluster(save_sparse(tmp_path / "sparse.h5ad", x), Threads(3), **settings)
    for name in ("labels", "confidence", "clusters/markers"):
        np.testing.assert_array_equal(sparse[name], dense[name])
    np.testing.assert_allclose(sparse["clusters/mean"], dense["clusters/mean"], 1e-6)
    assert "preprocess__standardize" in settings or adjusted_rand_score(y, sparse.labels) > 0.95


def test_a_very_wide_file_needs_little_memory(tmp_path):
    x, y = topics(6000, 200_000)
    result = cluster(save_sparse(tmp_path / "x.h5ad", x), 2, k=3, preprocess__transform="none")
    assert adjusted_rand_score(y, result.labels) > 0.99
    assert result.summary["peak_memory_bytes"] < 400e6


def test_tf_idf_rows_with_few_telling_words_go_to_their_own_topics(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(6000) % 6
    # Words follow Zipf's law, and a third of a row's are its topic's own.
    ranks = (50_000 ** rng.random((len(y), 50))).astype(int)
    words = (ranks + (y[:, None] + 1) * 7000 * (rng.random(ranks.shape) < 1 / 3)) % 50_000
    x = sp.csr_matrix((np.ones(words.size), words.ravel(), np.arange(len(y) + 1) * 50))
    x.sum_duplicates()
    path = save_sparse(tmp_path / "x.h5ad", TfidfTransformer(sublinear_tf=True).fit_transform(x))
    result = cluster(path, k=6)
    assert adjusted_rand_score(y, result.labels) > 0.97
    np.testing.assert_array_equal(predict(result, path, 2).labels, result.labels)


def test_a_bad_entry_is_named(tmp_path):
    x, _ = topics(600, 4200)
    x.data[41 * 8 - 1] = np.inf
    assert "row 7, column 400" in refusal(save_sparse(tmp_path / "x.h5ad", x), "-k3", cwd=tmp_path)
