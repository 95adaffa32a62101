"""The same answer on any number of ranks or threads."""

import numpy as np
import pytest
from harness import Threads, blobs, cluster, save
from sklearn.metrics import adjusted_rand_score


def assert_same_results(results):
    for result in results[1:]:
        for name in ("labels", "confidence", "region", "fringe/rows", "model/anchors"):
            assert (name in result) == (name in results[0])
            assert name not in result or np.array_equal(result[name], results[0][name]), name


@pytest.mark.parametrize("columns", [2, 70])
def test_a_file_larger_than_the_fit(tmp_path, columns):
    x, _ = blobs([6000] * 5, columns, spacing=4)
    path = save(tmp_path / "data.h5", x.astype("f4"))
    counts = (1, 2, 3, 7, 48, Threads(48)) if columns == 2 else (1, 2, 7, Threads(2), Threads(7))
    assert_same_results([cluster(path, ranks, k=5, fit_rows=9000, members=6) for ranks in counts])


def test_ranks_that_take_several_hyperslabs_each(tmp_path):
    path = save(tmp_path / "data.h5", blobs([300_001] * 3, spacing=5)[0].astype("f4"))
    results = [cluster(path, ranks, k=3, members=2) for ranks in (1, 3, Threads(2))]
    assert_same_results(results)
    for name in ("clusters/typical_row", "clusters/example_rows", "sample/rows"):
        assert all(np.array_equal(result[name], results[0][name]) for result in results)


def test_more_fit_rows_than_the_members_pool(tmp_path):
    x, y = blobs([15_000] * 3, 10, spacing=8)
    path = save(tmp_path / "data.h5", x.astype("f4"))
    results = [cluster(path, ranks, k=3, members=2) for ranks in (1, Threads(5))]
    assert_same_results(results)
    assert adjusted_rand_score(y, results[0].labels) > 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper", "members": 2, "fit_rows": "all"},
        {"k": "auto", "members": 3},
        {"k": [5, 2, 9], "members": 2, "preprocess__standardize": True},
        {"method": "src", "anchor_selection": "kmeans", "preprocess__pca": 3},
        {"method": "src", "anchor_selection": "bisecting", "kernel": "linear", "anchors": 300},
        {"method": "kmeans"},
        {"method": "fcapbk", "layers": [400, 100, 30]},
        {"method": "ap", "anchors": 500},
        {"method": "three-way", "k": "auto", "anchors": 400, "members": 3},
        {"member_kinds": ["src", "fcapbk", "ap", "kmeans"], "members": 4, "anchors": 300},
    ],
    ids=str,
)
def test_every_method(tmp_path, settings):
    x, _ = blobs([1200] * 5, 9, spacing=4)
    path = save(tmp_path / "data.h5", np.r_[x, x[:500]])
    assert_same_results(
        [cluster(path, ranks, **{"k": 5} | settings) for ranks in (1, 5, Threads(3))]
    )


@pytest.mark.parametrize("method", ["srec", "src"])
def test_a_small_job_leaves_spare_ranks_idle(tmp_path, method):
    path = save(tmp_path / "data.h5", blobs([300] * 3, 5)[0])
    results = [cluster(path, ranks, k=3, method=method) for ranks in (1, Threads(100))]
    assert_same_results(results)
    assert results[1].summary["ranks"] == 48
