"""Inputs that break other tools. Each holds at the defaults, on one rank and on several."""

import numpy as np
import pytest
from harness import blobs, cluster, predict, refusal, save
from sklearn.metrics import adjusted_rand_score as ari


@pytest.fixture
def run(tmp_path):
    def run(x, ranks=3, **settings):
        path = save(tmp_path / "data.h5", x)
        alone, together = cluster(path, **settings), cluster(path, ranks, **settings)
        assert np.array_equal(alone.labels, together.labels)
        return alone

    return run


def test_sorted_rows_are_as_good_as_shuffled(run):
    x, y = blobs([30_000] * 4, spacing=7)
    order = np.random.default_rng(0).permutation(len(x))
    shuffled = ari(y[order], run(x[order], k=4, fit_rows=8000).labels)
    assert ari(y, run(x, k=4, fit_rows=8000).labels) > shuffled - 0.003 > 0.98


@pytest.mark.parametrize("columns", [2, 20])
def test_scale_and_shift_leave_the_partition(tmp_path, columns):
    x, y = blobs([400] * 3, columns)
    whole = np.round(4 * x)
    for changed in [
        *((x * scale).astype("f4") for scale in (1e-6, 1e6)),
        *(x * scale for scale in (1e-100, 1e100)),
        (x + 1e6).astype("f4"),
        whole + 1e12,
        whole.astype("i8") + 10**12,
    ]:
        assert ari(y, cluster(save(tmp_path / "data.h5", changed), k=3).labels) == 1


def test_ten_thousand_columns(run):
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 10
    x = rng.normal(size=(10, 10_000))[y] + rng.normal(size=(2000, 10_000))
    assert ari(y, run(x.astype("f4"), k=10).labels) == 1


@pytest.mark.parametrize("rows", [20, 300, 20_000])
@pytest.mark.parametrize("columns, distance", [(2, 200), (2, 1e12), (10, 1e3), (100, 1e12)])
def test_a_stray_row_spends_no_cluster(run, rows, columns, distance):
    x, y = blobs([rows] * 3, columns, spacing=14)
    labels = run(np.r_[x, np.full((1, columns), distance)], k=3).labels
    assert ari(y, labels[:-1]) == 1


@pytest.mark.parametrize("columns", [2, 12])
@pytest.mark.parametrize("method", ["srec", "src"])
def test_more_pieces_than_clusters(run, columns, method):
    x, y = blobs([500] * 12, columns, spacing=0)
    x[:, 0] += 1000 * (y // 3) + 60 * (y % 3)
    result = run(x, k=4, method=method)
    assert ari(y // 3, result.labels) == 1
    assert result.summary["fit"]["pieces"] == 12


def test_identical_distant_rings(run):
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 1500)
    ring = np.c_[np.cos(angle), np.sin(angle)]
    x = np.concatenate([ring + [20 * place, 0] for place in range(4)])
    assert ari(np.arange(6000) // 1500, run(x, k=4).labels) == 1


@pytest.mark.parametrize("columns", [2, 8])
def test_a_rare_distant_group_is_found(run, columns):
    x, y = blobs([666_333] * 3 + [1000], columns, spacing=9)
    x[y == 3] += 40
    labels = run(x.astype("f4"), k=4).labels
    assert np.array_equal(labels == 3, y == 3)
    assert ari(y[::50], labels[::50]) > 0.999


@pytest.mark.parametrize("columns", [2, 10])
def test_exactly_k_clusters(run, columns):
    x, _ = blobs([3000], columns)
    for k in (1, 20):
        assert len(set(run(x, k=k).labels)) == k
    x, y = blobs([40] * 200, columns, spacing=14)
    labels = run(x, k=200).labels
    assert len(set(labels)) == 200
    assert ari(y, labels) > 0.99


@pytest.mark.parametrize("method", ["srec", "src", "kmeans", "fcapbk", "ap", "three-way"])
def test_two_triples_on_eight_ranks(run, method):
    x = np.array([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]], "f4")
    assert ari([0, 0, 0, 1, 1, 1], run(x, ranks=8, k=2, method=method).labels) == 1


def test_two_distinct_values(run, tmp_path):
    y = np.arange(250) % 5 == 0
    assert ari(y, run(np.c_[y, 3 * y].astype("f4"), k=2).labels) == 1
    assert "only 2 distinct rows" in refusal(tmp_path / "data.h5", "-k", 3, cwd=tmp_path, ranks=2)


def degenerate_inputs():
    x, y = blobs([1000] * 3)
    copied = np.r_[np.arange(3000), np.zeros(27_000, int)]
    grid, grid_classes = blobs([20_000] * 3, spacing=7)
    return {
        "duplicates": (x[copied], y[copied]),
        "constant columns": (np.c_[np.ones((3000, 5)), x, np.zeros(3000)], y),
        "one column": blobs([1000] * 3, columns=1),
        "integer grid": (np.round(grid).astype("i2"), grid_classes),
        "fine integer grid": (np.round(5 * grid).astype("i2"), grid_classes),
    }


@pytest.mark.parametrize("name", degenerate_inputs())
def test_degenerate_inputs_keep_equal_rows_together(run, name):
    x, y = degenerate_inputs()[name]
    labels = run(x, k=3).labels
    assert ari(y, labels) > 0.98
    assert len(np.unique(np.c_[x, labels], axis=0)) == len(np.unique(x, axis=0))


def test_a_zero_row_is_missing_under_cosine(run, tmp_path):
    x, y = blobs([300] * 3, columns=6, spacing=0)
    x = (x + 15 * np.eye(6)[y]) * np.random.default_rng(0).lognormal(0, 2, (900, 1))
    x[17] = 0
    labels = run(x, k=3, preprocess__metric="cosine", input__missing="skip").labels
    assert labels[17] == -1
    assert ari(np.delete(y, 17), np.delete(labels, 17)) == 1
    cosine = "preprocess.metric=cosine"
    assert "row 17" in refusal(tmp_path / "data.h5", "--set", cosine, cwd=tmp_path)


@pytest.mark.parametrize("columns", [2, 3, 80])
def test_predict_repeats_the_fit_in_any_order(tmp_path, columns):
    x, _ = blobs([50_000 if columns < 4 else 5000] * 4, columns, spacing=4)
    fitted = cluster(save(tmp_path / "data.h5", x.astype("f4")), k=4, fit_rows=10_000)
    order = np.random.default_rng(0).permutation(len(x))
    # The short file is too small for the shortcut that proves whole cells of rows.
    for rows in (order, order[:700]):
        again = predict(fitted, save(tmp_path / "new.h5", x[rows].astype("f4")), ranks=2)
        for name in ("labels", "confidence", "region"):
            assert np.array_equal(again[name], fitted[name][rows])


@pytest.mark.parametrize("columns", [2, 30])
def test_heavy_tails_spend_no_cluster_and_stay_with_their_own(run, columns):
    rng = np.random.default_rng(columns)
    x, y = blobs([600] * 8, columns, spacing=30)
    labels = run(x + rng.standard_t(2, x.shape), k=8).labels
    assert np.bincount(labels).min() > 500
    assert ari(y, labels) > 0.96


@pytest.mark.parametrize("preset", ["auto", "paper"])
@pytest.mark.parametrize("tiny", [[4], [4, 4], [10, 12, 9]])
def test_tiny_groups_get_their_clusters_where_k_counts_them(tmp_path, preset, tiny):
    x, y = blobs([400, 400, *tiny], spacing=100.0)
    result = cluster(save(tmp_path / "data.h5", x), k=2 + len(tiny), preset=preset)
    assert ari(y, result.labels) == 1


@pytest.mark.parametrize("method", ["srec", "src"])
def test_the_paper_preset_follows_spirals_across_chance_gaps(tmp_path, method):
    y = np.arange(1000) % 2
    turn = np.sqrt(np.random.default_rng(0).uniform(20, 250, len(y)))
    x = (turn * (1 - 2 * y))[:, None] * np.c_[np.cos(turn), np.sin(turn)]
    result = cluster(save(tmp_path / "data.h5", x), k=2, preset="paper", method=method)
    assert ari(y, result.labels) == 1
