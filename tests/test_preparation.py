"""The preparation is right by default, is part of the model, and is stated in the summary."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import writers
from harness import blobs, cluster, overrides, predict, refusal, save
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score

X, Y = blobs([300, 300, 300], columns=5)
FRAME = pd.DataFrame(X, columns=list("abcde"))
QUICK = {"method": "kmeans", "k": 3}
RNG = np.random.default_rng(0)


def notes(result):
    return " ".join(result.summary["notes"])


def applied(result):
    return result.summary["fit"]["preprocess"]


def csv(path, table):
    table.to_csv(path, index=False)
    return path


MIXED = {
    "units": FRAME * [3e4, 6e-4, 1, 50, 0.01],
    "time": FRAME.assign(Time=RNG.uniform(0, 1e4, len(X))),
    "run": FRAME.assign(run=RNG.integers(100, 160, len(X))),
}


@pytest.mark.parametrize("name", MIXED)
def test_mixed_units_are_standardized_and_the_summary_says_so(name, tmp_path):
    path = csv(tmp_path / "x.csv", MIXED[name])
    result = cluster(path, 3, k=3)
    assert applied(result)["standardize"] is True and "were standardized" in notes(result)
    np.testing.assert_array_equal(
        result.labels, cluster(path, k=3, preprocess__standardize=True).labels
    )
    for off in ({"preprocess__standardize": False}, {"preset": "paper"}):
        assert applied(cluster(path, **QUICK, **off))["standardize"] is False


def test_clusters_far_apart_along_one_column_are_no_other_unit(tmp_path):
    x = RNG.normal(size=(len(Y), 30))
    x[:, 0] += 500 * Y
    result = cluster(save(tmp_path / "x.h5", x), k=3)
    assert applied(result)["standardize"] is False and adjusted_rand_score(Y, result.labels) == 1


def counts(genes=2600):
    """Cells whose totals differ far more than their types do. The first 90 genes mark the types."""
    rng = np.random.default_rng(1)
    rates = np.tile(rng.lognormal(-1, 1, genes), (3, 1))
    rates[:, :90] = 0.3 + 4 * (np.arange(90) % 3 == np.arange(3)[:, None])
    return rng.poisson(rates[Y] * rng.lognormal(0, 0.7, (len(Y), 1))).astype("f4")


def h5ad(path, x, genes=None):
    var = pd.DataFrame(
        index=[f"g{gene}" for gene in (range(x.shape[1]) if genes is None else genes)]
    )
    anndata.AnnData(scipy.sparse.csr_matrix(x), var=var).write_h5ad(path)
    return path


def test_raw_counts_are_normalized_and_new_cells_are_treated_alike(tmp_path):
    x = counts()
    result = cluster(h5ad(tmp_path / "x.h5ad", x), k=3)
    assert applied(result)["transform"] == "counts" and "2000 of the 2600 genes" in notes(result)
    assert adjusted_rand_score(Y, result.labels) > 0.97
    plain = cluster(save(tmp_path / "x.h5", x), 3, k=3, preprocess__transform="counts")
    np.testing.assert_array_equal(plain.labels, result.labels)
    order = RNG.permutation(x.shape[1])
    new = h5ad(tmp_path / "new.h5ad", np.c_[x[::9, order], x[::9, :1]], [*order, "extra"])
    np.testing.assert_array_equal(predict(result, new).labels, result.labels[::9])
    scaled = h5ad(tmp_path / "scaled.h5ad", x - 1)
    assert "cannot be negative" in refusal("predict", result.path, scaled, cwd=tmp_path)


def test_counts_are_scaled_to_the_median_total(tmp_path):
    x = counts(100)[1:].astype("f8")
    totals = x.sum(axis=1, keepdims=True)
    logs = np.log1p(x * (np.median(totals) / totals))
    result = cluster(h5ad(tmp_path / "x.h5ad", x), **QUICK)
    prepared = cluster(h5ad(tmp_path / "logs.h5ad", logs), **QUICK)
    assert applied(prepared)["transform"] == "none"
    np.testing.assert_allclose(result["model/centre"], prepared["model/centre"], rtol=1e-12)
    np.testing.assert_array_equal(result.labels, prepared.labels)


LIGHT = np.abs(np.sinh(X / 4) * 150).round().clip(0, 60_000)


@pytest.mark.parametrize("keywords, cofactor", [({}, 150), ({"CYT": "DVSSCIENCES-CYTOF-6.7"}, 5)])
def test_a_cytometers_linear_channels_go_through_arcsinh(keywords, cofactor, tmp_path):
    x = np.c_[RNG.integers(60_000, size=(len(X), 2)), LIGHT]
    ranges = {f"P{at}R": 2**16 for at in range(1, 8)}
    names = ["Time", "Event #", *FRAME]
    path = writers.fcs(tmp_path / "x.fcs", x, names, ">u2", P7E="4,1", **ranges, **keywords)
    result = cluster(path, **QUICK)
    assert result.summary["column_names"] == list(FRAME) and f"cofactor {cofactor}" in notes(result)
    by_hand = np.c_[np.arcsinh(LIGHT[:, :4] / cofactor), np.log(10 ** (4 * LIGHT[:, 4] / 2**16))]
    expected = cluster(save(tmp_path / "x.h5", by_hand), **QUICK, preprocess__standardize=False)
    np.testing.assert_allclose(result["model/centre"], expected["model/centre"])
    np.testing.assert_array_equal(predict(result, path).labels, expected.labels)
    done = writers.fcs(tmp_path / "done.fcs", by_hand, list(FRAME))
    assert applied(cluster(done, **QUICK))["transform"] == "none"


def test_each_column_may_have_its_cofactor(tmp_path):
    path, each = (
        csv(tmp_path / "x.csv", pd.DataFrame(LIGHT + 0.5, columns=list(FRAME))),
        [5, 900, 5, 5, 40],
    )
    expected = cluster(save(tmp_path / "x.h5", np.arcsinh((LIGHT + 0.5) / each)), **QUICK)
    arcsinh = QUICK | {"preprocess__transform": "arcsinh"}
    for given in (
        {"preprocess__cofactor": each},
        {"preprocess.cofactor__b": 900, "preprocess.cofactor__e": 40},
    ):
        result = cluster(path, **arcsinh, **given)
        np.testing.assert_allclose(result["model/centre"], expected["model/centre"])
        np.testing.assert_array_equal(predict(result, path).labels, expected.labels)
    for wrong, cause in [
        ({"preprocess__cofactor": [1, 2]}, "has 2 values"),
        ({"preprocess.cofactor__z": 1}, '"z"'),
    ]:
        assert cause in refusal(path, *overrides(arcsinh | wrong), cwd=tmp_path)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_missing_values_are_imputed_by_the_fits_medians(metric, tmp_path):
    x = np.where(RNG.random(X.shape) < 0.03, np.nan, X)
    x[7] = np.nan
    settings, rest = QUICK | {"preprocess__metric": metric}, np.arange(len(x)) != 7
    result = cluster(save(tmp_path / "x.h5", x), 3, **settings, input__missing="impute")
    assert np.flatnonzero(result.labels < 0).tolist() == [7] and "median" in notes(result)
    filled = SimpleImputer(strategy="median").fit_transform(x)[rest]
    means = [filled[result.labels[rest] == label].mean(axis=0) for label in range(3)]
    np.testing.assert_allclose(result["clusters/mean"], means, atol=0.01)
    np.testing.assert_array_equal(
        predict(result, save(tmp_path / "new.h5", x[:200])).labels, result.labels[:200]
    )


def test_a_model_of_whole_rows_can_impute_too(tmp_path):
    result, x = cluster(save(tmp_path / "x.h5", X), **QUICK), X.copy()
    x[:, 2] = np.nan
    found = predict(result, save(tmp_path / "holes.h5", x), input__missing="impute")
    x[:, 2] = result["model/centre"][2]
    np.testing.assert_array_equal(
        found.labels, predict(result, save(tmp_path / "full.h5", x)).labels
    )


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_named_text_column_is_categories(ranks, tmp_path):
    colours = np.array(["red", "green", "blue"])[Y]
    table = pd.DataFrame(
        {"size": 5e4 + RNG.normal(0, 1e3, len(Y)), "colour": colours, "shade": colours}
    )
    table.to_parquet(tmp_path / "x.parquet")
    for path in (csv(tmp_path / "x.csv", table), tmp_path / "x.parquet"):
        result = cluster(path, ranks, k=3, input__columns=["colour", "size", "shade"])
        assert result.summary["column_names"][:4] == [
            "colour=blue",
            "colour=green",
            "colour=red",
            "size",
        ]
        assert adjusted_rand_score(Y, result.labels) == 1
    new = table[:400].copy()
    new.loc[0, "shade"] = "unheard of"
    np.testing.assert_array_equal(
        predict(result, csv(tmp_path / "new.csv", new)).labels, result.labels[:400]
    )


def test_predict_matches_columns_by_name(tmp_path):
    result = cluster(csv(tmp_path / "x.csv", FRAME), k=3)
    wider = FRAME[list("ecabd")].assign(extra=np.nan, note="x", more=RNG.normal(size=len(X)))
    wider.to_parquet(tmp_path / "new.parquet")
    for path in (csv(tmp_path / "new.csv", wider), tmp_path / "new.parquet"):
        np.testing.assert_array_equal(predict(result, path).labels, result.labels)
    fewer = csv(tmp_path / "fewer.csv", wider.drop(columns="b"))
    assert 'fitted on: "b"' in refusal("predict", result.path, fewer, cwd=tmp_path)
