"""The labels as Parquet and NetCDF hold what the result does."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from harness import blobs, refusal, save, succeed

X, _ = blobs([150, 150])
IDS = {"none": None, "text": [f"é{row}" for row in range(300)], "long": np.arange(300) + 2**60}


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("ending", ["parquet", "nc"])
def test_an_export_has_the_results_columns(ending, ids, tmp_path):
    table = pd.DataFrame(X, columns=["a", "b"])
    table = table if IDS[ids] is None else table.assign(id=IDS[ids])
    table[:100].to_parquet(tmp_path / "p1.parquet", index=False)
    table[100:].to_parquet(tmp_path / "p2.parquet", index=False)
    # The second run finds the first one's outputs in the folder, and passes over them.
    for _ in range(2):
        succeed(tmp_path, "-k", "2,3", "-o", path := tmp_path / f"labels.{ending}")
    found = pd.read_parquet(path) if ending == "parquet" else xarray.load_dataset(path)
    with h5py.File(tmp_path / "labels.result.h5") as result:
        for name in ("labels", "confidence", "region"):
            np.testing.assert_array_equal(found[name], result[name])
        np.testing.assert_array_equal(found["labels_k3"], result["levels/3/labels"])
    if IDS[ids] is not None:
        np.testing.assert_array_equal(found["id"], IDS[ids])
    elif ending == "parquet":
        assert found["row"].tolist() == [*range(100), *range(200)]
        assert found["file"].str.endswith("p2.parquet").sum() == 200


@pytest.mark.parametrize("name", ["out.h5ad", "out.zarr", "out.xlsx", "out.csv.gz"])
def test_an_ending_that_we_cannot_write_is_refused(name, tmp_path):
    message = refusal(save(tmp_path / "x.h5", X), "-o", name, cwd=tmp_path)
    assert ".h5" in message and ".csv, .tsv, .npy, .parquet, .nc" in message


def test_predict_has_a_default_output_that_is_not_its_model(tmp_path):
    succeed(save(tmp_path / "x.h5", X), "-k", 2, cwd=tmp_path)
    done = succeed("predict", "result.h5", "x.h5", "--quiet", cwd=tmp_path)
    assert "predicted.h5" in done.stdout and done.stderr == ""
    with h5py.File(tmp_path / "result.h5") as old, h5py.File(tmp_path / "predicted.h5") as new:
        np.testing.assert_array_equal(old["labels"], new["labels"])
