"""Far rows, outlier scores, rare groups, and what confidence says about another run."""

import shutil

import numpy as np
import pytest
from harness import ROOT, blobs, cluster, predict, refusal, save, succeed
from scipy.optimize import linear_sum_assignment
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor


@pytest.mark.parametrize("method", ["srec", "src", "three-way"])
def test_a_wild_row_is_far_and_in_no_core(tmp_path, method):
    x = np.r_[blobs([8000] * 3)[0], [[1e12, 3]]]
    settings = {"member_kinds": ["src"], "fit_rows": 2000} if method == "three-way" else {}
    result = cluster(save(tmp_path / "data.h5", x), k=3, method=method, **settings)
    assert (result["far"][-1], result["region"][-1]) == (1, 1) and result["confidence"][-1] < 0.01
    assert result["region"][result["far"] == 1].all()
    assert result.summary["far_rows"] == result["far"].sum()


@pytest.mark.parametrize("rows, columns", [(3000, 2), (400_000, 2), (40_000, 8), (9000, 100)])
def test_clean_rows_are_not_far_in_a_tight_cluster_or_a_wide_one(tmp_path, rows, columns):
    rng = np.random.default_rng(0)

    def draw(name):
        x = rng.normal(size=(rows, columns))
        x[::2] = 100 * x[::2] + 3000
        return save(tmp_path / name, x.astype("f4"))

    fitted = cluster(draw("data.h5"), k=2, fit_rows=20_000)
    assert fitted["far"].mean() <= 0.001 and fitted.summary["rare_groups"] == []
    assert predict(fitted, draw("new.h5"))["far"].mean() <= 0.002


def test_far_is_relative_to_the_local_density(tmp_path):
    x, y = blobs([3000] * 2, spacing=0)
    x[y == 1] = 100 * x[y == 1] + 3000
    fitted = cluster(save(tmp_path / "data.h5", x), k=2)
    new = save(tmp_path / "new.h5", np.array([[30.0, 0], [3030, 3000]]))
    scored = predict(fitted, new, output__outlier_score=True)
    assert list(scored["far"]) == [1, 0]
    assert scored["outlier_score"][0] > 20 * scored["outlier_score"][1]


def test_the_score_ranks_a_new_class_as_well_as_the_local_outlier_factor(tmp_path):
    x, y = datasets.load_digits(return_X_y=True)
    ours, theirs = [], []
    for digit in range(0, 10, 2):
        fitted = (y != digit) & (np.arange(len(y)) % 2 == 0)
        model = cluster(save(tmp_path / "data.h5", x[fitted]), k=9)
        new = predict(model, save(tmp_path / "new.h5", x[~fitted]), output__outlier_score=True)
        factor = LocalOutlierFactor(novelty=True).fit(x[fitted]).score_samples(x[~fitted])
        ours.append(roc_auc_score(y[~fitted] == digit, new["outlier_score"]))
        theirs.append(roc_auc_score(y[~fitted] == digit, -factor))
    assert np.mean(ours) > np.mean(theirs) - 0.005


@pytest.mark.parametrize("columns, spacing", [(2, 7.0), (12, 7.0), (100, 14.0)])
def test_rows_whose_vote_is_proven_get_what_a_full_search_gives(tmp_path, columns, spacing):
    x, _ = blobs([3000] * 12, columns, spacing)
    x[::500] *= 3
    path = save(tmp_path / "data.h5", x.astype("f4"))
    fitted = cluster(path, k=[12, 4])
    # A row's score needs its true nearest anchors, so no row takes the shortcut.
    searched = predict(fitted, path, output__outlier_score=True)
    assert 0 < fitted["far"].sum() < 1000
    for name in ("labels", "confidence", "region", "far"):
        assert np.array_equal(fitted[name], searched[name])


def with_rare_group(rows, rare, columns):
    x, y = blobs([rows] * 3 + [rare], columns)
    x[y == 3] += 100 / columns**0.5
    return x.astype("f4"), y


@pytest.mark.parametrize(
    "rows, rare, columns, k",
    [(30_000, 100, 2, 4), (700_000, 100, 2, 4), (300_000, 20, 2, "auto"), (60_000, 30, 20, 4)],
)
def test_a_rare_group_becomes_a_cluster(tmp_path, rows, rare, columns, k):
    x, y = with_rare_group(rows, rare, columns)
    path, settings = save(tmp_path / "data.h5", x), {"fit_rows": 10_000} if columns > 2 else {}
    result = cluster(path, k=k, **settings)
    assert result.summary["k"] == 4 and np.array_equal(result.labels == 3, y == 3)
    assert ari(y[::20], result.labels[::20]) > 0.999
    assert result["confidence"][y == 3].min() >= 0.9 and not result["region"][y == 3].any()
    for other in (cluster(path, 3, k=k, **settings), predict(result, path)):
        assert np.array_equal(other.labels, result.labels)


def test_a_guided_fit_gives_a_rare_group_a_cluster_unless_a_must_link_holds_it(tmp_path):
    x, y = with_rare_group(60_000, 20, 2)
    path = save(tmp_path / "data.h5", x, expert=np.where(np.arange(len(y)) % 6000 == 50, y, -1))
    known = cluster(path, fit_rows=3000, input__known="expert")
    assert ari(y, known.labels) > 0.999 and np.array_equal(known.labels == 3, y == 3)
    assert known.summary["fit"]["guidance"]["cluster_classes"][3] == ""
    assert np.array_equal(predict(known, path).labels, known.labels)

    for row in (1, len(y) - 1):
        (tmp_path / "same.csv").write_text(f"a,b\n0,{row}\n")
        linked = cluster(path, fit_rows=3000, input__must_link=str(tmp_path / "same.csv"))
        [group] = linked.summary["rare_groups"]
        assert group["is_cluster"] == (y[row] == 0)


def test_a_rare_group_with_no_room_is_named(tmp_path):
    x, y = with_rare_group(100_000, 40, 2)
    path = save(tmp_path / "data.h5", x)
    result = cluster(path, k=3)
    [group] = result.summary["rare_groups"]
    assert not group["is_cluster"] and 35 <= group["rows"] <= 40
    assert (y[group["examples"]] == 3).all() and result["far"][y == 3].all()
    assert "it has no cluster" in succeed(path, "-k", 3, cwd=tmp_path).stdout


def test_a_rare_group_in_a_column_that_pca_drops(tmp_path):
    x, y = blobs([10_000] * 3 + [30], 100)
    x[y == 3] = x[:30]
    x = np.c_[x, 25.0 * (y == 3) + np.random.default_rng(1).normal(0, 0.1, len(y))]
    path = save(tmp_path / "data.h5", x.astype("f4"))
    result = cluster(path, k=4)
    assert np.array_equal(result.labels == 3, y == 3)
    assert np.array_equal(predict(result, path).labels, result.labels)


def test_confidence_foretells_which_rows_another_seed_moves(tmp_path):
    """There is one cluster too many, and so the largest blob is cut somewhere."""
    path = save(tmp_path / "data.h5", blobs([4000, 1500, 1500, 1000], 6, spacing=6)[0])
    first, second = (cluster(path, k=5, seed=seed) for seed in (0, 1))
    table = np.bincount(5 * first.labels + second.labels, minlength=25).reshape(5, 5)
    moved = linear_sum_assignment(-table)[1][first.labels] != second.labels
    assert roc_auc_score(moved, -first["confidence"]) > 0.75
    sure = first["confidence"] >= 0.99
    assert sure.mean() > 0.3 and moved[sure].mean() < 0.015


def test_a_version_1_result_says_what_it_lacks(tmp_path):
    old = shutil.copy(ROOT / "tests/fixtures/v1-narrow-result.h5", tmp_path)
    job = ["predict", old, ROOT / "tests/fixtures/v1-narrow-data.h5"]
    for wish in (["-k", 7], ["--set", "output.outlier_score=true"]):
        assert "fit again" in refusal(*job, *wish, cwd=tmp_path, ranks=2)
