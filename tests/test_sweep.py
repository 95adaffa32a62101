"""Random data, settings, methods and rank counts: no panic, hang or NaN, and one answer.

SWEEP_CASES=500 runs the long form.
"""

import json
import os

import h5py
import numpy as np
import pytest
from harness import overrides, run, save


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
    return settings | {"input__missing": "skip"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SWEEP_CASES", 60))))
def test_random_job(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path, settings = save(tmp_path / "data.h5", random_data(rng)), random_settings(rng)
    alone, together = (
        run(path, "-o", tmp_path / f"{ranks}.h5", "-q", "--json", *overrides(settings), ranks=ranks)
        for ranks in (1, rng.choice([2, 3, 4, 7]))
    )
    assert alone.returncode in (0, 2), f"{settings}\n{alone.stderr}"
    assert together.returncode == alone.returncode, f"{settings}\n{together.stderr}"
    if alone.returncode == 2:
        assert alone.stderr in together.stderr
        return
    summaries = [json.loads(done.stdout) for done in (alone, together)]
    with h5py.File(summaries[0]["output"]) as one, h5py.File(summaries[1]["output"]) as many:
        for name in {"labels", "confidence", "region", "member_labels"} & one.keys():
            assert np.array_equal(one[name], many[name]), f"{name}: {settings}"
        labelled = one["labels"][...] >= 0
        for name in {"confidence", "embedding"} & one.keys():
            assert np.isfinite(one[name][...][labelled]).all(), f"{name}: {settings}"
        found = len(np.unique(one["labels"][...][labelled]))
    if isinstance(settings["k"], int) and settings["method"] != "three-way":
        assert found == settings["k"], settings
