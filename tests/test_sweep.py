"""Random data, settings, methods and rank counts: no panic, hang or NaN, and one answer.

SWEEP_CASES=500 runs the long form.
"""

import json
import os
import re
import zlib
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from harness import Result, Threads, overrides, run, save

CASES = int(os.environ.get("SWEEP_CASES", 60))
BATCH = 20
# About a fifth of the random jobs ask for more than their rows can give.
MOST_REFUSED = 0.5
# Each feature gets this many jobs on each back end, not counting those that are refused.
FEATURE_CASES = max(1, CASES // 60)
# A feature fails if this many of its cases in a row are refused.
TRIES = 10
CUTS = ("srec", "srec", "src", "fcapbk")
METHODS = (*CUTS, "srec", "ap", "three-way", "kmeans")
# A size that repeats is drawn more often. Features get no tiny input, which would not try them.
FEATURE_SIZES = [20] * 2 + [100] * 3 + [700] * 4 + [3000] * 4 + [9000] * 3
SIZES = [1, 2, 3, 7, *FEATURE_SIZES]
# What may not depend on the ranks, at the root and in each level.
SAME = {"labels", "confidence", "region", "member_labels", "far", "outlier_score", "tree"}
SAME |= {"size", "class", "markers", "example_rows", "far_count"}


def random_data(rng, sizes):
    rows = int(rng.choice(sizes))
    columns = int(rng.choice([1, 2, 2, 3, 4, 9, 70]))
    centres = rng.normal(0, rng.choice([0, 3, 1e3]), (rng.integers(1, 30), columns))
    noise = rng.choice([rng.standard_normal, rng.standard_cauchy, rng.random])((rows, columns))
    x = centres[rng.integers(len(centres), size=rows)] + noise
    match rng.integers(8):
        case 0:
            x = x.round()
        case 1:
            x = x[rng.integers(max(1, rows // 20), size=rows)]
        case 2:
            x[:, rng.integers(columns)] = 5
        case 3:
            x[rng.integers(rows, size=2)] *= rng.choice([1e12, 1e200])
        case 4:
            x[rng.random(rows) < rng.choice([0.05, 0.9])] = np.nan
        case 6 if rows > 100:
            x[:12] = x[0] + 1e5 + rng.random((12, columns))
        case 5:
            x *= 10.0 ** rng.integers(-30, 30, columns)
    return x


def random_settings(rng, methods):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    method = pick(*methods)
    optional = {
        "preset": "paper",
        "fit_rows": pick(5, 300, "all"),
        "exact_search": True,
        "output__outlier_score": True,
        "input__missing": "impute",
        "preprocess__standardize": True,
        "preprocess__metric": "cosine",
        "preprocess__transform": pick("log1p", "arcsinh"),
        "preprocess__pca": pick(1, 3, 8, "off"),
    }
    settings = {"method": method, "k": pick(1, 2, 3, 5, 12, 40), "seed": int(rng.integers(99))}
    if method != "kmeans":
        optional["k"] = "auto"
    if method in CUTS:
        optional |= {
            "k": pick("auto", [2, 6]),
            "neighbors": pick(1, 2, [2, 12]),
            "kernel": pick("gaussian", "local", "linear"),
            "anchor_selection": pick("random", "kmeans", "bisecting"),
            "overcut": pick(1, 2, 5),
            "output__embedding": True,
        }
        optional |= {"layers": pick([50], [200, 60, 45])} if method == "fcapbk" else {}
        optional |= {"anchors": pick(1, 45, [50, 500])} if method != "fcapbk" else {}
    if method in ("srec", "three-way"):
        settings["members"] = pick(1, 2, 5)
        optional |= {"member_k": pick(1, 4, [2, 60]), "output__member_labels": True}
        optional["member_kinds"] = ["src", "kmeans", "fcapbk", "ap"]
    settings |= {key: value for key, value in optional.items() if rng.random() < 0.25}
    if method in ("ap", "three-way") or "member_kinds" in settings:
        settings["anchors"] = pick(45, 250)
    return {"input__missing": "skip"} | settings


class Refused(Exception):
    pass


class Case:
    """Random rows and settings. Each job runs on one thread, and on several ranks or threads."""

    def __init__(self, folder, seed, back_end, methods=METHODS, sizes=SIZES):
        self.rng, self.folder = np.random.default_rng(seed), folder / str(seed)
        self.x, self.settings = random_data(self.rng, sizes), random_settings(self.rng, methods)
        self.several = back_end(int(self.rng.choice([2, 3, 4, 7])))
        self.folder.mkdir()
        self.path, self.jobs = save(self.folder / "data.h5", self.x), 0

    def job(self, *arguments, ending=".h5", **settings):
        """Returns the result of the several."""
        self.jobs += 1
        arguments = [*arguments, "-q", "--json", *overrides(settings)]
        print(self.x.shape, self.several, *arguments)
        outputs = [self.folder / f"{side}{self.jobs}{ending}" for side in ("one", "many")]
        alone = run(*arguments, "-o", outputs[0])
        together = run(*arguments, "-o", outputs[1], ranks=self.several)
        assert alone.returncode in (0, 2), alone.stderr
        assert together.returncode == alone.returncode, together.stderr
        if alone.returncode == 2:
            assert alone.stderr in together.stderr
            print(alone.stderr)
            raise Refused(alone.stderr)
        summaries = [json.loads(done.stdout) for done in (alone, together)]
        one, many = (Result(self.folder / own["output"], own, "") for own in summaries)
        with h5py.File(one.path) as file:
            file.visit_links((names := []).append)
        for name in names:
            if name.split("/")[-1] in SAME and not name.startswith("model"):
                np.testing.assert_array_equal(one[name], many[name], name)
        for name in {"confidence", "embedding", "outlier_score"} & set(names):
            assert np.isfinite(many[name][many.labels >= 0]).all(), name
        return many

    def fit(self, **settings):
        return self.job(self.path, **self.settings | settings)

    def use(self, command, result, path, *arguments, **settings):
        reading = {"input__missing": self.settings["input__missing"]}
        return self.job(command, result.path, path, *arguments, **reading | settings)


def count(labels):
    return len(np.unique(labels[labels >= 0]))


def assert_nested(coarse, fine):
    assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))


def plain_fit(case):
    result, k = case.fit(), case.settings["k"]
    if isinstance(k, int) and case.settings["method"] != "three-way":
        assert count(result.labels) == k


def list_of_k(case):
    levels = [int(k) for k in case.rng.choice(9, 3, replace=False) + 1]
    result = case.fit(k=levels)
    labels = [result[f"levels/{k}/labels"] for k in sorted(levels)]
    assert [count(level) for level in labels] == sorted(levels)
    assert_nested(*labels[:2])
    assert_nested(*labels[1:])


def auto(case):
    result = case.fit(k="auto")
    assert count(result.labels) == result.summary["k"]


def predict_k(case):
    fitted = case.fit()
    assert np.array_equal(case.use("predict", fitted, case.path).labels, fitted.labels)
    k = int(case.rng.integers(1, 12))
    other = case.use("predict", fitted, case.path, "-k", k)
    assert other.summary["k"] == k
    assert_nested(*[fitted.labels, other.labels][:: 1 if k > fitted.summary["k"] else -1])


def update(case):
    fitted, shift = case.fit(), case.rng.choice([0, 1, 100]) * (case.rng.random(case.x.shape[1]))
    new = save(case.folder / "new.h5", np.r_[case.x[::2], case.x[::3] + shift])
    updated = case.use("update", fitted, new)
    assert set(updated.labels) <= {-1, *updated.summary["fit"]["update"]["clusters"]}
    assert np.array_equal(case.use("predict", updated, new).labels, updated.labels)


def known(case):
    rows, classes = len(case.x), case.rng.integers(1, 6)
    is_known = case.rng.random(rows) < case.rng.choice([0.02, 0.3, 1])
    y = np.where(is_known, case.x[:, 0].argsort().argsort() * classes // rows, -1)
    np.save(path := case.folder / "known.npy", y)
    result = case.fit(input__known=str(path))
    assert result.summary["fit"]["guidance"]["known_rows"] == is_known.sum()
    assert set(result["clusters/class"]) <= {b"", *y[is_known].astype(bytes)}


def pairs(case):
    """No row is in two pairs, so that none contradict each other."""
    rows = np.resize(case.rng.permutation(len(case.x)), (max(2, len(case.x) // 20), 2))
    given = {"must_link": rows[::2], "cannot_link": rows[1::2]}
    for kind, listed in given.items():
        np.savetxt(case.folder / f"{kind}.csv", listed, "%d", ",", header="a,b", comments="")
    result = case.fit(**{f"input__{kind}": str(case.folder / f"{kind}.csv") for kind in given})
    for kind, listed in given.items():
        a, b = result.labels[listed].T
        broken = (a >= 0) & (b >= 0) & ((a == b) == (kind == "cannot_link"))
        assert result.summary["fit"]["guidance"][kind]["broken"] == broken.sum()


def within(case):
    first = case.fit()
    inner = case.fit(k=2, input__within=f"{first.path}:0")
    assert (inner.labels[first.labels != 0] == -1).all() and count(inner.labels) > 0


def outlier_scores(case):
    fitted = case.fit(output__outlier_score=True)
    scores = case.use("predict", fitted, case.path, output__outlier_score=True)["outlier_score"]
    np.testing.assert_array_equal(scores, fitted["outlier_score"])
    assert np.array_equal(scores >= 0, fitted.labels >= 0)


def impute(case):
    holed = np.where(case.rng.random(case.x.shape) < 0.1, np.nan, case.x)
    save(case.path, holed)
    labels = case.fit(input__missing="impute", preprocess__metric="euclidean").labels
    assert np.array_equal(labels >= 0, np.isfinite(holed).any(axis=1))


def transforms(case):
    save(case.path, np.abs(case.x).round())
    transform = str(case.rng.choice(["counts", "log1p", "arcsinh"]))
    cofactors = {"preprocess__cofactor": case.rng.uniform(1, 200, case.x.shape[1]).tolist()}
    fitted = case.fit(preprocess__transform=transform, **cofactors if "arc" in transform else {})
    assert np.array_equal(case.use("predict", fitted, case.path).labels, fitted.labels)


def exports(case):
    readers = {
        ".csv": lambda path: pd.read_csv(path).labels,
        ".tsv": lambda path: pd.read_table(path).labels,
        ".parquet": lambda path: pd.read_parquet(path).labels,
        ".npy": np.load,
        ".nc": lambda path: xarray.load_dataset(path).labels.fillna(-1),
    }
    for ending in case.rng.choice(list(readers), 3, replace=False):
        result = case.fit(ending=ending)
        exported = readers[ending](str(result.path).replace(".result.h5", ending))
        assert np.array_equal(exported, result.labels)


def report(case):
    path = case.folder / "page.html"
    result = case.fit(output__report=str(path))
    page = re.sub(r"base64,[^\"]*", "", path.read_text())
    clusters = count(result.labels)
    assert f"<b>{clusters}</b>{'cluster' if clusters == 1 else 'clusters'}</li>" in page
    assert not re.search(r"\b(NaN|inf)\b", page)


FEATURES = {
    **dict.fromkeys([list_of_k, auto, predict_k, update, known, pairs], CUTS),
    **dict.fromkeys([within, outlier_scores, impute, transforms, exports, report], METHODS),
}


def runs(check, case):
    """Returns False for a case that is refused."""
    with suppress(Refused):
        check(case)
        return True
    return False


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_random_jobs(tmp_path, first):
    seeds = range(first, first + BATCH)
    ran = [runs(plain_fit, Case(tmp_path, seed, (int, Threads)[seed % 2])) for seed in seeds]
    assert ran.count(False) <= MOST_REFUSED * BATCH


@pytest.mark.parametrize("number", range(FEATURE_CASES))
@pytest.mark.parametrize("back_end", [int, Threads], ids=["mpi", "threads"])
@pytest.mark.parametrize("check", FEATURES)
def test_random_features(tmp_path, check, back_end, number):
    first = zlib.crc32(f"{check.__name__} {back_end.__name__} {number}".encode())
    seeds = range(first, first + TRIES)
    cases = (Case(tmp_path, seed, back_end, FEATURES[check], FEATURE_SIZES) for seed in seeds)
    assert any(runs(check, case) for case in cases), "every job was refused"
