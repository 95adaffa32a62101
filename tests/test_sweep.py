"""Random data, settings, methods and rank counts: no panic, hang or NaN, and one answer.

SWEEP_CASES=500 runs the long form.
"""

import json
import os

import h5py
import numpy as np
import pytest
from harness import Threads, overrides, run, save

CASES = int(os.environ.get("SWEEP_CASES", 60))
BATCH = 20
# About a third of the random jobs ask for more than their rows can give.
MOST_REFUSED = 0.7


def random_data(rng):
    rows = int(
        rng.choice([1, 2, 3, 7, 20, 100, 700, 3000, 9000], p=np.r_[[1] * 4, 2, 3, 4, 4, 3] / 20)
    )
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


def random_settings(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    method = pick("srec", "srec", "srec", "src", "fcapbk", "ap", "three-way", "kmeans")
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
    if method in ("srec", "src", "fcapbk"):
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


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_random_jobs(tmp_path, first):
    ran = [runs_rightly(tmp_path, seed) for seed in range(first, first + BATCH)]
    assert ran.count(False) <= MOST_REFUSED * BATCH


def runs_rightly(tmp_path, seed):
    """Returns False for a job that is refused."""
    rng = np.random.default_rng(seed)
    path, settings = save(tmp_path / "data.h5", random_data(rng)), random_settings(rng)
    several, name = (int, Threads)[seed % 2](rng.choice([2, 3, 4, 7])), f"seed {seed}: {settings}"
    alone, together = (
        run(path, "-o", tmp_path / f"{ranks}.h5", "-q", "--json", *overrides(settings), ranks=ranks)
        for ranks in (1, several)
    )
    assert alone.returncode in (0, 2), f"{name}\n{alone.stderr}"
    assert together.returncode == alone.returncode, f"{name}\n{together.stderr}"
    if alone.returncode == 2:
        assert alone.stderr in together.stderr
        return False
    summaries = [json.loads(done.stdout) for done in (alone, together)]
    with h5py.File(summaries[0]["output"]) as one, h5py.File(summaries[1]["output"]) as many:
        for column in {
            "labels",
            "confidence",
            "region",
            "member_labels",
            "far",
            "outlier_score",
        } & one.keys():
            assert np.array_equal(one[column], many[column], equal_nan=True), f"{column}, {name}"
        labelled = one["labels"][...] >= 0
        for column in {"confidence", "embedding", "outlier_score"} & one.keys():
            assert np.isfinite(one[column][...][labelled]).all(), f"{column}, {name}"
        found = len(np.unique(one["labels"][...][labelled]))
    if isinstance(settings["k"], int) and settings["method"] != "three-way":
        assert found == settings["k"], name
    return True
