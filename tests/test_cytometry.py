"""FCS values become the dyes' own signals: gains are undone, and spillover is removed once."""

import flowio
import numpy as np
import pytest
import writers
from harness import cluster, overrides, predict, refusal, save

QUICK = {"method": "kmeans", "k": 4}
RNG = np.random.default_rng(0)
NAMES = ["FSC", "FITC", "PE", "APC"]
# Cells with no dye, or one of three.
DYES = np.c_[np.full(2000, 900), 5000 * np.eye(4)[RNG.integers(4, size=2000), 1:]]
DYES = DYES * RNG.lognormal(0, 0.2, DYES.shape) + RNG.uniform(20, 60, DYES.shape)
SHARES = np.array([[1, 0, 0, 0], [0, 1, 0.3, 0.02], [0, 0.05, 1, 0.2], [0, 0, 0.1, 1]])


def keyword(names=("APC", "FITC", "PE"), shares=SHARES):
    """The channels stand in another order than the file's."""
    order = np.ix_([3, 1, 2], [3, 1, 2])
    return ",".join(["3", *names, *map(str, shares[order].ravel())])


def assert_clusters(result, signals, folder):
    plain = save(folder / "plain.h5", np.arcsinh(signals / 150))
    expected = cluster(plain, **QUICK, preprocess__standardize=False)
    np.testing.assert_allclose(result["model/centre"], expected["model/centre"], rtol=1e-9)
    np.testing.assert_array_equal(result.labels, expected.labels)


@pytest.mark.parametrize("names, ranks", [(("APC", "FITC", "PE"), 1), ("423", 3)])
def test_spillover_is_removed_after_the_gains(names, ranks, tmp_path):
    stored = DYES @ SHARES * [1, 1, 4, 1]
    path = writers.fcs(tmp_path / "x.fcs", stored, NAMES, "<f8", P3G=4, SPILLOVER=keyword(names))
    result = cluster(path, ranks, **QUICK)
    assert_clusters(result, DYES, tmp_path)
    np.testing.assert_array_equal(predict(result, path).labels, result.labels)
    assert_clusters(cluster(path, **QUICK, input__columns=["FITC", "APC"]), DYES[:, 1::2], tmp_path)
    assert_clusters(cluster(path, **QUICK, input__compensate=False), DYES @ SHARES, tmp_path)


def test_a_logarithmic_channel_is_compensated_on_its_linear_scale(tmp_path):
    stored = DYES @ SHARES
    stored[:, 2] = 256 * np.log10(stored[:, 2] / 2)
    keywords = {f"P{at}R": 2**16 for at in (1, 2, 4)} | {"P3E": "4,2", "SPILLOVER": keyword()}
    path = writers.fcs(tmp_path / "x.fcs", stored, NAMES, "<u2", **keywords)
    signals = flowio.FlowData(path).as_array() @ np.linalg.inv(SHARES)
    assert_clusters(cluster(path, **QUICK), signals, tmp_path)


@pytest.mark.parametrize("prefix", ["", "Comp-"])
def test_a_file_that_was_compensated_is_not_compensated_again(prefix, tmp_path):
    names = [prefix + name for name in NAMES]
    path = writers.fcs(tmp_path / "x.fcs", DYES, names, "<f8", SPILLOVER=keyword())
    assert_clusters(cluster(path, **QUICK), DYES, tmp_path)
    forced = DYES if prefix else DYES @ np.linalg.inv(SHARES)
    assert_clusters(cluster(path, **QUICK, input__compensate=True), forced, tmp_path)


@pytest.mark.parametrize(
    "text, cause",
    [
        (keyword()[:-4], "not square"),
        (keyword(shares=SHARES * np.nan), "other things than shares"),
        (keyword(shares=np.ones((4, 4))), "no inverse"),
        (keyword(["APC", "FITC", "Cy7"]), '"Cy7"'),
    ],
)
def test_a_matrix_that_cannot_be_applied_is_refused(text, cause, tmp_path):
    path = writers.fcs(tmp_path / "x.fcs", DYES, NAMES, SPILLOVER=text)
    message = refusal(path, *overrides(QUICK), cwd=tmp_path)
    assert cause in message and "input.compensate = false" in message
