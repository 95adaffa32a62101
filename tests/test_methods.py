"""SREC's options and outputs, against scikit-learn and NumPy."""

import json

import h5py
import numpy as np
import pytest
from harness import blobs, cluster, predict, save, succeed
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn import datasets, metrics
from sklearn.cluster import KMeans

ari = metrics.adjusted_rand_score


def nmi(a, b):
    return metrics.normalized_mutual_info_score(a, b, average_method="geometric")


def generate(folder, shape, rows):
    succeed("generate", shape, "--rows", rows, "-o", folder / f"{shape}.h5")
    return folder / f"{shape}.h5"


@pytest.fixture
def digits(tmp_path):
    x, y = datasets.load_digits(return_X_y=True)
    return save(tmp_path / "digits.h5", x, y=y), x, y


@pytest.mark.parametrize("shape, k", [("moons", 2), ("circles", 3), ("streaks", 5), ("flower", 13)])
def test_shapes_at_both_presets_and_with_k_unknown(tmp_path, shape, k):
    path = generate(tmp_path, shape, 200_000)
    for settings in ({"k": k, "preset": "paper"}, {}):
        summary = cluster(path, input__truth="y", **settings).summary
        assert summary["k"] == k
        assert summary["scores"]["nmi"] > 0.98
        assert summary["fit"]["vote_agreement"] > 0.999
    assert summary["fit"]["k_candidates"][0]["k"] == k


def test_the_vote_gives_the_cuts_own_partition_in_many_columns(tmp_path):
    summary = cluster(generate(tmp_path, "sheets", 40_000), k=20, input__truth="y").summary
    assert summary["scores"]["nmi"] > 0.98
    assert summary["fit"]["vote_agreement"] > 0.99


def test_digits_beat_kmeans_and_the_fringe_holds_the_errors(digits):
    path, x, y = digits
    result = cluster(path, k=10, input__truth="y")
    assert nmi(y, result.labels) > nmi(y, KMeans(10, random_state=0).fit_predict(x)) + 0.1
    assert 1 - result.summary["fringe_purity"] > 2 * (1 - result.summary["core_purity"])
    confidence, fringe = result["confidence"], result["region"] == 1
    assert confidence.min() >= 0 and confidence.max() <= 1
    assert confidence[fringe].max() <= 0.5001 and confidence[~fringe].min() >= 0.4999
    assert np.all(np.diff(np.bincount(result.labels)) <= 0)


def test_member_weights_are_the_softmax_of_summed_nmi(digits):
    result = cluster(digits[0], k=10, preset="paper", members=5, output__member_labels=True)
    members = result["member_labels"].T
    summed = [sum(nmi(a, b) for b in members) - 1 for a in members]
    weights = [member["weight"] for member in result.summary["fit"]["members"]]
    assert weights == pytest.approx(softmax(summed), abs=1e-9)
    equal = cluster(digits[0], k=10, members=4, weights="equal").summary["fit"]["members"]
    assert [member["weight"] for member in equal] == [0.25] * 4


@pytest.mark.parametrize("selection", ["rsp", "random", "kmeans", "bisecting"])
def test_src_with_each_choice_of_anchors(tmp_path, selection):
    x, y = datasets.make_circles(20_000, noise=0.05, factor=0.5, random_state=0)
    result = cluster(save(tmp_path / "data.h5", x), k=2, method="src", anchor_selection=selection)
    assert ari(y, result.labels) > 0.995


def test_kmeans_is_as_tight_as_scikit_learns(digits):
    path, x, _ = digits
    result = cluster(path, k=10, method="kmeans")
    error = ((x - result["clusters/mean"][result.labels]) ** 2).sum()
    assert error < 1.005 * KMeans(10, n_init=10, random_state=0).fit(x).inertia_
    assert "confidence" not in result


def test_levels_come_from_one_run(tmp_path):
    x, y = blobs([800] * 6, spacing=0)
    x[:, 0] += 100 * (y // 3) + 8 * (y % 3)
    result = cluster(save(tmp_path / "data.h5", x), k=[6, 2, 10])
    assert np.array_equal(result.labels, result["levels/6/labels"])
    assert ari(y, result.labels) > 0.99
    assert ari(y // 3, result["levels/2/labels"]) == 1
    assert len(set(result["levels/10/labels"])) == 10


@pytest.mark.parametrize(
    "settings, by_hand",
    [
        ({"preprocess__standardize": True}, lambda x: (x - x.mean(0)) / x.std(0)),
        ({"preprocess__transform": "log1p"}, np.log1p),
        ({"preprocess__transform": "arcsinh"}, lambda x: np.arcsinh(x / 5)),
        ({"preprocess__metric": "cosine"}, lambda x: x / np.linalg.norm(x, axis=1)[:, None]),
    ],
)
def test_preprocessing_matches_numpy(tmp_path, settings, by_hand):
    x = np.random.default_rng(0).lognormal(size=(1500, 4)) * [1, 30, 5, 200]
    ours = cluster(save(tmp_path / "raw.h5", x), k=5, method="kmeans", **settings)
    theirs = cluster(save(tmp_path / "done.h5", by_hand(x)), k=5, method="kmeans")
    assert ari(ours.labels, theirs.labels) > 0.99


@pytest.mark.parametrize("clusters, classes", [(1, 1), (1, 4), (3, 7), (12, 5), (300, 300)])
def test_scores_match_scikit_learn(tmp_path, clusters, classes):
    rng = np.random.default_rng(clusters)
    truth = rng.integers(classes, size=5000)
    labels = np.where(rng.random(5000) < 0.6, truth % clusters, rng.integers(clusters, size=5000))
    with h5py.File(tmp_path / "pair.h5", "w") as file:
        file["labels"], file["y"] = np.r_[labels, -1], np.r_[truth, 0]
    done = succeed("score", "pair.h5", "pair.h5:y", "--json", cwd=tmp_path, ranks=2)
    table = metrics.cluster.contingency_matrix(labels, truth)
    assert json.loads(done.stdout) == pytest.approx(
        {
            "nmi": nmi(truth, labels),
            "ari": ari(truth, labels),
            "acc": table[linear_sum_assignment(-table)].sum() / 5000,
            "purity": table.max(1).sum() / 5000,
            "rows": 5000,
        }
    )


def test_noise_that_pca_drops_is_not_far_but_a_new_direction_is(tmp_path):
    x, _ = blobs([700] * 3, columns=3000, spacing=40)
    fitted = cluster(save(tmp_path / "data.h5", x[::2].astype("f4")), k=3)
    x[1, :100] += 50
    far = predict(fitted, save(tmp_path / "new.h5", x[1::2].astype("f4")))["far"]
    assert list(np.flatnonzero(far)) == [0]
