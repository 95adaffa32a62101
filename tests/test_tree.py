"""One tree: unequal and noisy groups, its levels, and the choice of k."""

import os

import hard_cases
import numpy as np
import pytest
from harness import Result, blobs, cluster, overrides, refusal, save, succeed
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score as ari

SEEDS = range(int(os.environ.get("HARD_SEEDS", 1)))


def assert_every_class_is_found(folder, case, seed):
    x, y = case
    result = cluster(save(folder / "data.h5", x.astype("f4")), k=int(y.max()) + 1, seed=seed)
    assert hard_cases.worst_f1(y, result.labels) >= 0.9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", hard_cases.CASES)
def test_hard_cases(tmp_path, name, seed):
    assert_every_class_is_found(tmp_path, hard_cases.CASES[name](np.random.default_rng(seed)), seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", hard_cases.KINDS)
def test_each_kind_at_random_sizes_and_distances(tmp_path, kind, seed):
    rng = np.random.default_rng([seed, hard_cases.KINDS.index(kind)])
    assert_every_class_is_found(tmp_path, hard_cases.varied(kind, rng), seed)


@pytest.mark.parametrize("seed", range(4))
def test_small_distant_groups_part_before_a_large_one_falls_into_its_parts(tmp_path, seed):
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.normal(0, 3, (8, 20)), 3, axis=0) + rng.normal(0, 1.2, (24, 20))
    shares = np.repeat(0.75 ** np.arange(8), 3)
    part = rng.choice(24, 8000, p=shares / shares.sum())
    x = centres[part] + rng.normal(0, 0.85, (len(part), 20))
    assert_every_class_is_found(tmp_path, (x, part // 3), seed)


@pytest.mark.parametrize("k", [2, "auto"])
def test_thin_spirals_that_run_side_by_side_stay_apart(tmp_path, k):
    rng, y = np.random.default_rng(0), np.arange(800) % 2
    turn = np.sqrt(np.linspace(3**2, 18**2, len(y))) + rng.normal(0, 0.01, len(y))
    x = turn[:, None] * np.c_[np.cos(turn + np.pi * y), np.sin(turn + np.pi * y)]
    assert ari(y, cluster(save(tmp_path / "data.h5", x), k=k).labels) == 1


@pytest.mark.parametrize("k, rows, columns", [(300, 100, 2), (300, 40, 30), (1000, 30, 2)])
def test_auto_counts_many_blobs(tmp_path, k, rows, columns):
    x, y = hard_cases.blobs(np.random.default_rng(0), [rows] * k, columns, 10)
    result = cluster(save(tmp_path / "data.h5", x))
    assert result.summary["k"] == k
    assert ari(y, result.labels) > 0.995
    assert result["region"].mean() < 0.01, "members that are coarser than k must not doubt it"


@pytest.mark.parametrize("columns", [1, 2, 5, 30])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_auto_says_when_there_are_no_clusters(tmp_path, draw, columns):
    x = getattr(np.random.default_rng(columns), draw)(size=(6000, columns))
    printed = succeed(save(tmp_path / "data.h5", x), cwd=tmp_path).stdout
    assert "the data have no clusters" in printed and "clusters  1," in printed


def test_auto_seldom_takes_a_chance_gap_in_one_column_for_a_border(tmp_path):
    draws = (np.random.default_rng(seed).uniform(size=(3000, 1)) for seed in range(19, 31))
    assert sum(cluster(save(tmp_path / "data.h5", x)).summary["k"] > 1 for x in draws) <= 2


def test_auto_gives_a_lone_seed_in_a_tail_no_cluster(tmp_path):
    succeed("generate", "flower", "--rows", 1_000_000, "-o", tmp_path / "flower.h5")
    assert cluster(tmp_path / "flower.h5", seed=33).summary["k"] == 13


def test_auto_names_the_coarser_level(tmp_path):
    x, y = blobs([500] * 6, spacing=0)
    x[:, 0] += 1000 * (y // 3) + 7 * (y % 3)
    printed = succeed(save(tmp_path / "data.h5", x), cwd=tmp_path).stdout
    assert "6 clusters stand out; also worth a look: k = 2 (coarser)" in printed


def is_within(fine, coarse):
    return len(np.unique(np.c_[fine, coarse], axis=0)) == len(np.unique(fine))


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"method": "src"}], ids=str)
@pytest.mark.parametrize("columns", [2, 10])
def test_levels_nest_and_predict_gives_them_without_a_fit(tmp_path, columns, settings):
    path = save(tmp_path / "data.h5", blobs([3000] * 8, columns, spacing=3)[0])
    listed = cluster(path, k=[10, 20, 3], fit_rows=6000, **settings)
    labels = {k: listed[f"levels/{k}/labels"] for k in (3, 10, 20)}
    assert [len(set(labels[k])) for k in labels] == [3, 10, 20]
    assert is_within(labels[20], labels[10]) and is_within(labels[10], labels[3])

    later = Result(tmp_path / "later.h5", {}, "")
    succeed("predict", listed.path, path, "-k", "20,57", "-o", later.path, ranks=2)
    for name in ("labels", "confidence", "region"):
        assert np.array_equal(later[name], listed[f"levels/20/{name}"])
    assert is_within(later["levels/57/labels"], labels[20])


def test_the_tree_is_scipys_linkage(tmp_path):
    result = cluster(save(tmp_path / "data.h5", blobs([400] * 7, 5, spacing=5)[0]), k=7)
    assert hierarchy.is_valid_linkage(result["tree"]) and hierarchy.is_monotonic(result["tree"])
    of_leaves = hierarchy.fcluster(result["tree"], 7, "maxclust")
    assert ari(of_leaves, result["leaves/cluster"]) == 1
    assert result["leaves/fit_rows"].sum() == 2800 - result.summary["fit"]["stray_rows"]


def test_a_level_that_is_not_there_is_refused(tmp_path):
    path = save(tmp_path / "data.h5", blobs([15] * 2)[0])
    for settings, cause in [({}, "at most 30 clusters"), ({"method": "kmeans"}, "no tree")]:
        result = cluster(path, k=30, **settings)
        assert cause in refusal("predict", result.path, path, "-k", 31, cwd=tmp_path, ranks=2)


@pytest.mark.parametrize("method", ["srec", "three-way"])
@pytest.mark.parametrize("members", [0, 2])
def test_a_label_column_abstains_where_it_has_no_label(tmp_path, method, members):
    x, y = blobs([500] * 3)
    gaps = np.random.default_rng(0).random(len(y)) < 0.6
    columns = {name: np.where(gaps, -1, y) for name in "abc"}
    path = save(tmp_path / "data.h5", x, **columns)
    settings = {"k": 3, "method": method, "members": members, "input__member_labels": [*columns]}
    if members:
        settings |= {"member_kinds": ["kmeans"], "member_k": 3}
    result = cluster(path, **settings)
    assert ari(y, result.labels) == 1
    assert all(own["agreement"] == pytest.approx(1) for own in result.summary["fit"]["members"])
    save(path, x, **{name: np.full(len(y), -1) for name in columns})
    assert "labels none" in refusal(path, *overrides(settings), cwd=tmp_path)
