"""FCAPBK, affinity propagation, the three-way vote, and mixed ensembles."""

import numpy as np
import pytest
from harness import blobs, cluster, predict, refusal, save
from sklearn import datasets
from sklearn.cluster import AffinityPropagation, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import pairwise_distances


@pytest.mark.parametrize("layers", [[600], [1000, 128], [1000, 300, 100]])
def test_fcapbk_separates_moons(tmp_path, layers):
    x, y = datasets.make_moons(8000, noise=0.05, random_state=0)
    path = save(tmp_path / "data.h5", x)
    result = cluster(path, k=2, method="fcapbk", layers=layers, neighbors=3)
    assert ari(y, result.labels) > 0.99
    assert np.array_equal(predict(result, path).labels, result.labels)


@pytest.mark.parametrize(
    "seed, damping, preference", [(0, 0.5, None), (1, 0.9, None), (2, 0.7, -90)]
)
def test_affinity_propagation_matches_scikit_learn(tmp_path, seed, damping, preference):
    x, _ = blobs([70] * 6, columns=5, spacing=5, seed=seed)
    given = {} if preference is None else {"preference": preference}
    ours = cluster(save(tmp_path / "data.h5", x), 3, method="ap", damping=damping, **given)
    theirs = AffinityPropagation(damping=damping, max_iter=300, random_state=0, **given).fit(x)
    exemplars, squared = ours["clusters/exemplar_row"], pairwise_distances(x) ** 2
    assert np.array_equal(ours.labels, squared[:, exemplars].argmin(1))
    # After its iteration, scikit-learn moves each exemplar to its cluster's medoid.
    clusters = [np.flatnonzero(ours.labels == label) for label in range(len(exemplars))]
    medoids = [rows[squared[np.ix_(rows, rows)].sum(0).argmin()] for rows in clusters]
    assert sorted(medoids) == list(theirs.cluster_centers_indices_)
    assert ours.summary["fit"]["members"][0]["converged"]
    assert ours.summary["fit"]["members"][0]["iterations"] == theirs.n_iter_


@pytest.mark.parametrize("k", [1, 4, 25])
def test_affinity_propagation_searches_for_k(tmp_path, k):
    x, y = blobs([1000] * 4)
    result = cluster(save(tmp_path / "data.h5", x), k=k, method="ap", anchors=400)
    assert len(set(result.labels)) == k
    assert k != 4 or ari(y, result.labels) == 1
    assert "random sample of 400 rows" in result.stderr


@pytest.mark.parametrize("seed", range(4))
def test_affinity_propagation_keeps_equal_rows_together(tmp_path, seed):
    equal = cluster(save(tmp_path / "equal.h5", np.ones((40, 3))), method="ap", seed=seed)
    assert not equal.labels.any()
    y = np.arange(90) % 3
    x = np.array([[0, 0], [5, 0], [0, 9]])[y]
    assert ari(y, cluster(save(tmp_path / "groups.h5", x), method="ap", seed=seed).labels) == 1


def test_an_early_stop_is_reported(tmp_path):
    result = cluster(save(tmp_path / "data.h5", blobs([100] * 3)[0]), method="ap", max_iterations=2)
    assert "did not converge" in result.stderr
    assert any("did not converge" in note for note in result.summary["notes"])


@pytest.mark.parametrize("core, fringe", [(0.5, 0.25), (0.8, 0.1)])
def test_the_three_way_vote_matches_numpy(tmp_path, core, fringe):
    rng = np.random.default_rng(0)
    x, y = blobs([2500] * 5)
    columns = np.where(rng.random((8, len(y))) < 0.5, y, rng.integers(5, size=(8, len(y))))
    named = {f"m{at}": 10 * rng.permutation(5)[column] for at, column in enumerate(columns)}
    path = save(tmp_path / "data.h5", x, **named)
    settings = {"core_threshold": core, "fringe_threshold": fringe, "fit_rows": 4000}
    result = cluster(
        path, 3, method="three-way", members=0, input__member_labels=list(named), **settings
    )
    ours_of = np.array([np.bincount(result.labels[y == label]).argmax() for label in range(5)])
    shares = (ours_of[columns][:, :, None] == np.arange(5)).mean(0)
    best = shares.max(1)
    assert result["confidence"] == pytest.approx(best)
    assert np.array_equal(shares[np.arange(len(y)), result.labels], best)
    in_core = (best >= core) & ((shares == best[:, None]).sum(1) == 1)
    assert np.array_equal(result["region"], ~in_core)
    listed = np.where((best >= fringe)[:, None], shares >= fringe, shares > 0) & ~in_core[:, None]
    assert np.array_equal(
        np.c_[result["fringe/rows"], result["fringe/clusters"]], np.argwhere(listed)
    )
    assert "cannot label new rows" in refusal("predict", result.path, path, cwd=tmp_path)


def test_the_papers_three_way_ensemble_is_no_worse_than_its_members(tmp_path):
    x, y = datasets.load_digits(return_X_y=True)
    path = save(tmp_path / "data.h5", x[:900], y=y[:900])
    result = cluster(
        path, method="three-way", preset="paper", input__truth="y", output__member_labels=True
    )
    members = [ari(y[:900], labels) for labels in result["member_labels"].T]
    assert len(result.summary["fit"]["members"]) == 7
    assert ari(y[:900], result.labels) > np.mean(members) - 0.02
    assert np.array_equal(predict(result, path)["fringe/rows"], result["fringe/rows"])


@pytest.mark.parametrize("method", ["srec", "three-way"])
def test_mixed_members_and_outside_labels(tmp_path, method):
    x, y = blobs([600] * 4, spacing=8)
    outside = {
        "ward": AgglomerativeClustering(4).fit_predict(x),
        "fine": KMeans(9, random_state=0).fit_predict(x),
    }
    result = cluster(
        save(tmp_path / "data.h5", x, **outside),
        ranks=2,
        k=4,
        method=method,
        members=4,
        member_kinds=["src", "fcapbk", "ap", "kmeans"],
        anchors=300,
        input__member_labels=list(outside),
    )
    assert ari(y, result.labels) > 0.99
