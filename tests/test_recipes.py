"""The recipes and the README's example run as they are printed, and find what is in the data."""

import os
import re
import subprocess
import sys
from pathlib import Path

import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray
from harness import BINARY, ROOT, blobs
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score as ari

RECIPES = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.S | re.M)
)


def execute(language, code):
    path = os.pathsep.join(
        [str(BINARY.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    done = subprocess.run(
        {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language] + [code],
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def single_cells(follow, rng):
    """The largest type has two subtypes."""
    y = np.repeat([0, 1, 2, 3], [200, 200, 250, 150])
    types = np.maximum(y - 1, 0)
    rates = rng.lognormal(0, 1, (3, 300))[types] * rng.lognormal(0, 0.15, (4, 300))[y]
    cells = anndata.AnnData(scipy.sparse.csr_matrix(rng.poisson(rates), dtype="f4"))
    cells.write_h5ad("cells.h5ad")
    follow()
    labels, inner = (pd.read_csv(f"{name}.csv").labels for name in ("cells", "subtypes"))
    assert max(ari(types, labels), ari(y, labels)) > 0.95
    assert np.array_equal(inner >= 0, labels == 0) and inner.max() == 1
    assert np.array_equal(anndata.read_h5ad("annotated.h5ad").obs.srec.cat.codes, labels)
    assert "markers" in Path("cells.html").read_text()


def cytometry(follow, rng):
    y = rng.integers(6, size=(2, 900))
    Path("tubes").mkdir()
    for tube, own in enumerate(y):
        events = 150 * np.sinh(rng.normal(4 * np.eye(6)[own], 0.4))
        with open(f"tubes/{tube}.fcs", "wb") as file:
            flowio.create_fcs(file, events.ravel().tolist(), [f"FL{at}-A" for at in range(6)])
    follow()
    events = pd.read_parquet("events.parquet")
    assert ari(y.ravel(), events.labels) > 0.99 and events.labels_k24.nunique() == 24
    assert "Sizes by file" in Path("events.html").read_text()


def a_cube(follow, rng):
    y = np.add.outer(np.arange(30) // 15 * 2, np.arange(40) // 20)
    axes = ("month", "level", "latitude", "longitude")
    winds = {name: (axes, rng.normal(rng.normal(0, 5, (2, 3, 4))[..., y])) for name in "uvz"}
    grid = {"latitude": np.arange(30.0), "longitude": np.arange(40.0)}
    xarray.Dataset(winds, grid).to_netcdf("wind.nc")
    follow()
    labels = xarray.load_dataset("regions.nc").labels
    assert labels.dims == axes[2:] and ari(y.ravel(), labels.values.ravel()) == 1


def embeddings(follow, rng):
    y = rng.integers(5, size=1000)
    vectors = rng.normal(rng.normal(size=(5, 96))[y]) * rng.lognormal(size=(1000, 1))
    pd.DataFrame({"id": [f"text{at}" for at in range(1000)], "vector": list(vectors)}).to_parquet(
        "texts.parquet"
    )
    follow()
    topics = pd.read_csv("topics.csv")
    assert ari(y, topics.labels) == 1 and topics.outlier_score.between(0.5, 2).all()
    assert pd.read_csv("subtopics.csv").labels.nunique() == 20 and topics.id[7] == "text7"


def weekly_updates(follow, _):
    x, y = blobs([400] * 4)
    is_first = (np.arange(1600) % 2 == 0) & (y < 3)
    weeks = [(x[own], y[own]) for own in (is_first, ~is_first)]
    for week, (x, _) in enumerate(weeks, 1):
        pd.DataFrame(x, columns=["a", "b"]).to_csv(f"week{week}.csv", index=False)
    follow()
    assert ari(np.concatenate([y for _, y in weeks]), pd.read_csv("all.csv").labels) == 1
    assert "appeared" in Path("week2.html").read_text()


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_works(tmp_path, monkeypatch, heading):
    def follow():
        for language, code in re.findall(r"```(\w+)\n(.*?)```", RECIPES[heading], re.S):
            execute(language, code)

    monkeypatch.chdir(tmp_path)
    globals()[heading.lower().replace(" ", "_")](follow, np.random.default_rng(0))


def test_the_readmes_example_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "README.md").read_text()
    execute("sh", "\n".join(re.findall(r"^\$ (.*)", readme, re.M)))
    labels = pd.read_csv("labels.csv").labels
    assert ari(load_digits().target, labels) > 0.75
    code = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    assert execute("python", code).split()[0] == str(labels.nunique())
