"""The Python package gives the program's results, and behaves as scikit-learn's estimators do."""

import doctest
import pickle
import re
import shutil
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from harness import ROOT, Result, blobs, cluster, predict, refusal, save, succeed
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from srec_mpi import SREC, _estimator, annotate, load

X, Y = blobs([500, 300, 200], columns=6, spacing=5.0)
# Small whole numbers, half of them 0, which every number type holds exactly.
COUNTS = np.maximum(np.round(8 * (X - np.median(X, axis=0))), 0)


def quick(n_clusters=3, **parameters):
    return SREC(n_clusters, settings={"cluster.members": 4}, n_jobs=1, **parameters)


def assert_same(one, other):
    for name in ("labels_", "confidence_", "fringe_", "far_"):
        assert np.array_equal(getattr(one, name), getattr(other, name)), name


@pytest.fixture(scope="module")
def on_counts():
    return quick().fit(COUNTS)


def test_scikit_learns_checks_pass():
    checks = check_estimator(SREC(n_jobs=1), on_fail=None, on_skip=None)
    others = {
        check["check_name"]: check["exception"] for check in checks if check["status"] != "passed"
    }
    # It is skipped unless SciPy was started in its array API mode.
    others.pop("check_array_api_input", None)
    assert len(checks) > 40 and others == {}


def test_too_few_iterations_give_a_convergence_warning():
    model = SREC(method="ap", settings={"cluster.max_iterations": 30}, n_jobs=1)
    with pytest.warns(ConvergenceWarning):
        model.fit(X[::5])


def test_the_tags_follow_the_settings():
    assert get_tags(SREC(settings={"input.missing": "skip"})).input_tags.allow_nan


def test_a_list_of_k_gives_the_programs_levels(tmp_path):
    model = quick([3, 7]).fit(X)
    result = cluster(save(tmp_path / "x.h5", X), k=[3, 7], members=4)
    assert model.n_clusters_ == 3 and np.array_equal(model.labels_, result.labels)
    assert list(model.other_levels_) == [7]
    assert np.array_equal(model.other_levels_[7], result["levels/7/labels"])
    assert np.array_equal(model.assign(X).other_levels[7], model.other_levels_[7])
    assert not hasattr(model.set_params(n_clusters=3).fit(X), "other_levels_")


def test_it_works_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), quick())
    labels = pipeline.fit_predict(X)
    assert adjusted_rand_score(Y, labels) > 0.9
    assert np.array_equal(pipeline.predict(X), labels)


@pytest.mark.parametrize("columns, k", [(2, "auto"), (90, 4)])
def test_it_equals_the_program_and_each_reads_the_others_model(tmp_path, columns, k):
    x = blobs([2500] * 4, columns=columns, spacing=5.0)[0].astype("f4")
    path = save(tmp_path / "data.h5", x)
    theirs = cluster(path, ranks=2, k=k, seed=7, fit_rows=3000, output__outlier_score=True)
    ours = SREC(k, fit_rows=3000, outlier_scores=True, random_state=7, n_jobs=3).fit(x)
    assert np.array_equal(ours.labels_, theirs.labels)
    assert np.array_equal(ours.confidence_, theirs["confidence"])
    assert np.array_equal(ours.fringe_, theirs["region"])
    assert np.array_equal(ours.outlier_scores_, theirs["outlier_score"])
    assert np.array_equal(ours.tree_, theirs["tree"])

    loaded = load(theirs.path)
    assert (loaded.n_clusters_, loaded.random_state) == (ours.n_clusters_, 7)
    assert np.array_equal(loaded.predict(x), theirs.labels)
    for row in range(0, len(x), 97):
        alone = loaded.assign(x[row : row + 1])
        assert (alone.labels, alone.confidence) == (ours.labels_[row], ours.confidence_[row])
    scores = loaded.set_params(outlier_scores=True).assign(x[:9]).outlier_scores
    assert np.array_equal(scores, ours.outlier_scores_[:9])
    ours.save(tmp_path / "ours.h5")
    saved = Result(tmp_path / "ours.h5", {}, "")
    assert np.array_equal(predict(saved, path).labels, ours.labels_)
    finer = Result(tmp_path / "finer.h5", {}, "")
    succeed("predict", saved.path, path, "-k9", "-o", finer.path)
    assert np.array_equal(finer.labels, ours.predict(x, n_clusters=9))


def test_a_rare_group_that_the_sample_misses_is_found_as_by_the_program(tmp_path):
    x, y = blobs([50_000] * 3)
    x[-60:], y[-60:] = x[-60:] + 200, 3
    model = SREC(4, fit_rows=1000, n_jobs=2).fit(x)
    assert len(set(model.labels_[y == 3])) == 1 and model.labels_[-1] not in model.labels_[y < 3]
    theirs = cluster(save(tmp_path / "data.h5", x), k=4, fit_rows=1000)
    assert np.array_equal(model.labels_, theirs.labels)
    assert np.array_equal(model.predict(x), theirs.labels)


def test_partial_fit_is_the_programs_update(tmp_path):
    x, y = blobs([600] * 4)
    first, later = x[y < 3][::2], x[1::2]
    theirs = cluster(save(tmp_path / "first.h5", first), k=3)
    updated = Result(tmp_path / "updated.h5", {}, "")
    succeed("update", theirs.path, save(tmp_path / "later.h5", later), "-o", updated.path)
    ours = SREC(3).partial_fit(first)
    for model in (pickle.loads(pickle.dumps(ours)), load(theirs.path), ours):
        assert np.array_equal(model.partial_fit(later).labels_, updated.labels)
    assert adjusted_rand_score(y[1::2], ours.labels_) > 0.99
    assert np.array_equal(ours.predict(first), theirs.labels)
    assert ours.n_clusters_ == load(updated.path).n_clusters_ == 4


# Four blobs in a square. Only what is known tells which two belong together.
SQUARE, CORNER = blobs([300] * 4, spacing=8.0)


@pytest.mark.parametrize("side", [CORNER % 2, CORNER // 2])
def test_known_classes_are_followed_in_any_form_as_by_the_program(tmp_path, side):
    known = np.where(np.arange(1200) % 30 == 0, side, -1)
    theirs = cluster(save(tmp_path / "data.h5", SQUARE, expert=known), k=2, input__known="expert")
    gaps = pd.Series(known).where(known >= 0)
    for form in (known, gaps, gaps.astype("Int64"), np.ma.masked_less(known, 0)):
        assert np.array_equal(SREC(2).fit_predict(SQUARE, known=form), theirs.labels)
    words = np.array(["left", "right", None])
    adata = anndata.AnnData(obsm={"X_pca": SQUARE}, shape=(1200, 0))
    adata.obs["expert"] = pd.Categorical(words[known])
    annotate(adata, 2, known="expert")
    assert np.mean(adata.obs["srec_class"] == words[side]) > 0.99


@pytest.mark.parametrize("side", [CORNER % 2, CORNER // 2])
def test_pairs_are_followed(side):
    pairs = np.random.default_rng(0).permutation(1200)[:200].reshape(-1, 2)
    same = side[pairs[:, 0]] == side[pairs[:, 1]]
    model = SREC(2).fit(SQUARE, must_link=pairs[same], cannot_link=pairs[~same].tolist())
    assert adjusted_rand_score(side, model.labels_) > 0.98


@pytest.mark.parametrize(
    "guide, cause",
    [
        ({"known": [1, 2]}, "1000 rows but 2 known classes"),
        ({"must_link": [(0, 1000)]}, "names row 1000"),
        ({"must_link": [(0, -1)]}, "pairs of row numbers"),
        ({"must_link": [(0, 1)], "cannot_link": [(1, 0)]}, "must_link joins"),
    ],
)
def test_guidance_that_cannot_hold_is_refused(guide, cause):
    with pytest.raises(ValueError, match=cause):
        quick().fit(X, **guide)


@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_a_version_1_result_loads(tmp_path, name):
    old = Result(shutil.copy(ROOT / f"tests/fixtures/v1-{name}-result.h5", tmp_path), {}, "")
    x = Result(ROOT / f"tests/fixtures/v1-{name}-data.h5", {}, "")["X"]
    model = pickle.loads(pickle.dumps(load(old.path)))
    assert np.array_equal(model.predict(x), old.labels)
    with pytest.raises(ValueError, match="fit again"):
        model.predict(x, n_clusters=17)


def packed(x):
    records = np.zeros(len(x), [("flag", "u1"), ("values", "f8", x.shape[1])])
    records["values"] = x
    return records["values"]


def with_long_indices(x):
    matrix = scipy.sparse.csr_array(x)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def stored_twice(x):
    """Each value in two halves, with the columns in falling order."""
    once = scipy.sparse.csr_matrix(x[:, ::-1])
    lists = (once.data.repeat(2) / 2, x.shape[1] - 1 - once.indices.repeat(2), 2 * once.indptr)
    return scipy.sparse.csr_matrix(lists, shape=x.shape)


FORMS = {
    **{
        kind: lambda x, kind=kind: x.astype(kind)
        for kind in "f2 f4 g i1 u1 i2 u2 i4 u4 i8 u8 >f4 >i2 O".split()  # noqa: SIM905
    },
    "columns first": np.asfortranarray,
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": packed,
    "lists": np.ndarray.tolist,
    "csr": lambda x: scipy.sparse.csr_matrix(x.astype("f4")),
    "csc": lambda x: scipy.sparse.csc_array(x.astype("i8")),
    "long indices": with_long_indices,
    "stored twice": stored_twice,
    "mixed frame": lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "f4", 2: "u1"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_values_gives_the_same_result(on_counts, form):
    assert_same(quick().fit(FORMS[form](COUNTS)), on_counts)


def test_very_sparse_rows_give_the_dense_result():
    rng = np.random.default_rng(0)
    x = np.zeros((len(Y), 600))
    x[np.arange(len(Y))[:, None], 30 * Y[:, None] + rng.integers(40, size=(len(Y), 12))] = 2
    model = quick(metric="cosine").fit(stored_twice(x))
    assert adjusted_rand_score(Y, model.labels_) > 0.9
    assert_same(model, quick(metric="cosine").fit(x))


def test_truth_values_count_as_0_and_1(on_counts):
    expected = on_counts.assign(1.0 * (COUNTS > 0)).confidence
    assert np.array_equal(on_counts.assign(COUNTS > 0).confidence, expected)


@pytest.mark.parametrize("form", ["f4", "i8", ">f4", "columns first", "csr", "map", "frame"])
def test_the_data_is_not_copied(tmp_path, form):
    x = np.tile(COUNTS, (20, 5))
    np.save(tmp_path / "x.npy", x)
    forms = {"map": lambda _: np.load(tmp_path / "x.npy", mmap_mode="r"), "frame": pd.DataFrame}
    data = (FORMS | forms)[form](x)
    # A first fit of each form may import modules, which is no copy.
    quick(fit_rows=500).fit((FORMS | forms)[form](x))
    # NumPy reports its allocations to tracemalloc.
    tracemalloc.start()
    try:
        quick(fit_rows=500).fit(data)
        assert tracemalloc.get_traced_memory()[1] < x.size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("part, value", [("indices", 6), ("indices", -1), ("indptr", 10**6)])
def test_a_broken_sparse_matrix_is_refused(on_counts, part, value):
    matrix = scipy.sparse.csr_matrix(COUNTS)
    getattr(matrix, part)[5] = value
    with pytest.raises(ValueError, match="the sparse matrix"):
        on_counts.predict(matrix)


def test_a_frames_names_are_kept_and_checked(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdeµ"), copy=True)
    model = quick().fit(frame)
    model.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    assert list(loaded.feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(frame[list("bacdeµ")])
    frame.to_csv(tmp_path / "data.csv", index=False)
    labels = predict(Result(tmp_path / "model.h5", {}, ""), tmp_path / "data.csv").labels
    assert np.array_equal(labels, model.labels_)
    frame.loc[7, "c"] = np.nan
    for call in (model.fit, model.predict):
        with pytest.raises(ValueError, match='row 7, column 2 \\("c"\\)'):
            call(frame)
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_a_masked_value_is_missing():
    masked = np.ma.masked_array(COUNTS.astype("i2"))
    masked[4, 1] = np.ma.masked
    with pytest.raises(ValueError, match="row 4, column 1"):
        quick().fit(masked)
    model = pickle.loads(pickle.dumps(quick(missing="skip").fit(masked)))
    assert list(np.flatnonzero(model.labels_ < 0)) == [4]
    assert np.array_equal(model.predict(masked), model.labels_)


@pytest.mark.parametrize(
    "parameters, setting",
    [
        ({"n_clusters": np.int64(0)}, "cluster.k=0"),
        ({"n_clusters": 2.5}, "cluster.k=2.5"),
        ({"n_clusters": 1000, "fit_rows": 50}, "cluster={k=1000, fit_rows=50}"),
        ({"metric": "cosin"}, "preprocess.metric=cosin"),
        ({"settings": {"cluster.neighbours": 5}}, "cluster.neighbours=5"),
        ({"settings": {"cluster": {"anchors": (9, 2)}}}, "cluster.anchors=[9, 2]"),
    ],
)
def test_mistakes_get_the_programs_message(tmp_path, parameters, setting):
    expected = refusal(save(tmp_path / "data.h5", X), "--set", setting, cwd=tmp_path)
    with pytest.raises(ValueError) as raised:
        SREC(**parameters).fit(X)
    assert f"error: {raised.value}\n" == expected


def test_a_failed_fit_or_save_loses_nothing(tmp_path):
    model = quick().fit(X)
    with pytest.raises(ValueError, match="only to files"):
        model.set_params(settings={"input.columns": [0]}).fit(X[:, :2])
    assert np.array_equal(model.set_params(settings=None).predict(X), model.labels_)
    data = save(tmp_path / "data.h5", X)
    with pytest.raises(ValueError, match="not an earlier result"):
        model.save(data)
    with pytest.raises(ValueError, match="not a whole srec-mpi result"):
        load(data)
    for call in (load, model.save):
        with pytest.raises(FileNotFoundError):
            call(tmp_path / "absent" / "model.h5")


def test_a_warning_names_the_callers_line():
    x = X * [1, 1e4, 1, 1e-3, 1, 1]
    for call in (quick().fit, quick().fit_predict, quick().partial_fit, make_pipeline(quick()).fit):
        with pytest.warns(UserWarning) as caught:
            call(x)
        assert {warning.filename for warning in caught} == {__file__}


def test_the_tree_is_scipys_and_its_levels_nest():
    model = quick().fit(X)
    assert is_valid_linkage(model.tree_)
    assert adjusted_rand_score(fcluster(model.tree_, 3, "maxclust"), model.leaf_labels_) == 1
    assert np.array_equal(model.predict(X, n_clusters=3), model.labels_)
    for k in (8, 5, 8):
        finer = model.predict(X, n_clusters=k)
        assert len(set(finer)) == len(set(zip(finer, model.labels_, strict=True))) == k
    for k in (0, -1, len(model.leaf_labels_) + 1):
        with pytest.raises(ValueError, match="k is|cluster.k"):
            model.predict(X, n_clusters=k)
    model.set_params(method="kmeans", settings=None).fit(X)
    assert not hasattr(model, "tree_") and not hasattr(model, "confidence_")


def test_a_drawn_seed_is_recorded():
    model = quick(random_state=np.random.RandomState(1)).fit(X)
    assert_same(clone(model).set_params(random_state=model.summary_["seed"]).fit(X), model)


def test_progress_shows_only_on_request(capfd):
    x = np.tile(X, (30, 1)) + np.random.default_rng(0).normal(size=(30_000, 6))
    SREC(3).fit(x[:3000])
    assert capfd.readouterr() == ("", "")
    SREC(3, verbose=True).fit(x)
    assert re.search(r"^\[ *[\d.]+ s\] members", capfd.readouterr().err, re.M)


def cells():
    names = pd.DataFrame(index=[f"cell{row}" for row in range(len(X))])
    return anndata.AnnData(scipy.sparse.csr_matrix(COUNTS), obs=names, obsm={"X_pca": X})


def test_annotate_fills_obs_as_scanpy_does(tmp_path):
    adata = cells()
    adata.uns["srec_colors"] = ["red"]
    assert annotate(adata, n_clusters=12, use_rep="X_pca") is None
    assert list(adata.obs["srec"].cat.categories) == [str(label) for label in range(12)]
    expected = SREC(12).fit(X)
    assert np.array_equal(adata.obs["srec"].astype(int), expected.labels_)
    assert np.array_equal(adata.obs["srec_confidence"], expected.confidence_)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad").uns
    assert list(stored) == ["srec"] and stored["srec"]["params"]["n_clusters"] == 12

    other = annotate(adata, 3, key_added="coarse", copy=True)
    assert "coarse" not in adata.obs and other.uns["coarse"]["params"]["use_rep"] == "X_pca"
    with pytest.raises(ValueError, match="has no 'X_umap'"):
        annotate(adata, use_rep="X_umap")


@pytest.mark.filterwarnings("ignore:the values were taken as raw counts")
@pytest.mark.parametrize("backed", [None, "r"])
def test_annotate_treats_x_as_the_program_does(tmp_path, backed):
    cells().write_h5ad(path := tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(path, backed=backed)
    annotate(adata, 3, use_rep="X")
    assert np.array_equal(adata.obs["srec"].astype(int), cluster(path, k=3).labels)


def test_the_examples_run(tmp_path, monkeypatch):
    assert doctest.testmod(_estimator) == (0, 3)
    monkeypatch.chdir(tmp_path)
    names = {"X": X, "new": X[::2] + 0.1, "adata": cells()}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert "srec" in names["adata"].obs
