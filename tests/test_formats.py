"""One matrix, saved in every form by the real writers, gives the same result."""

import json

import anndata
import flowio
import h5py
import hdf5plugin
import hdf5storage
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from forms import (
    COLUMNS,
    CUBE,
    FORMS,
    FRAME,
    GRID,
    IDS,
    NAMES,
    PACKED,
    QUICK,
    ROWS,
    X,
    Y,
    field,
    h5ad,
    hdf5,
    netcdf,
)
from harness import cluster, overrides, refusal, run, save, succeed


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = save(tmp_path_factory.mktemp("reference") / "x.h5", X, y=Y)
    return cluster(path, **QUICK, input__truth="y")


def assert_same(result, reference):
    np.testing.assert_array_equal(result.labels.ravel(), reference.labels)
    np.testing.assert_allclose(result["clusters/mean"], reference["clusters/mean"], rtol=1e-12)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_result(name, tmp_path, reference):
    write, settings = FORMS[name]
    write(tmp_path / name)
    for ranks in (1, 3):
        result = cluster(tmp_path / name, ranks, **QUICK, **{"input__truth": "y"} | settings)
        assert_same(result, reference)
        assert result.summary["scores"] == pytest.approx(reference.summary["scores"])
        is_grid = "cube" in name or name in ("packed.nc", "grids.nc", "fortran-records.npy")
        assert result.labels.shape == (GRID if is_grid else (ROWS,))
        if "records" in name or name.endswith("h5ad") or name.startswith("cells"):
            assert result["ids"].astype(str).tolist() == IDS


def test_a_plugin_filter_is_used_or_named(tmp_path, reference):
    hdf5(**hdf5plugin.Zstd())(path := tmp_path / "x.h5")
    job = [path, "-o", tmp_path / "out.h5", *overrides(QUICK)]
    message = refusal(*job, env={"HDF5_PLUGIN_PATH": str(tmp_path)})
    assert "32015" in message and "HDF5_PLUGIN_PATH" in message
    succeed(*job, env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH})
    with h5py.File(tmp_path / "out.h5") as result:
        np.testing.assert_array_equal(result["labels"], reference.labels)


def test_one_column_is_read_from_any_format(tmp_path):
    column = X[:, 0]
    np.save(tmp_path / "x.npy", column)
    np.savetxt(tmp_path / "x.csv", column + 0.5)
    hdf5storage.savemat(str(tmp_path / "x.mat"), {"v": column})
    expected = cluster(save(tmp_path / "x.h5", column), **QUICK).labels
    assert expected.shape == (ROWS,)
    for name in ("x.npy", "x.csv", "x.mat"):
        np.testing.assert_array_equal(cluster(tmp_path / name, **QUICK).labels, expected)


@pytest.mark.parametrize("ranks", [1, 3])
def test_several_files_are_one_input(tmp_path, reference, ranks):
    folder = tmp_path / "run [1]"
    folder.mkdir()
    save(folder / "p0.h5", X[:5000].astype("f4"))
    np.save(folder / "p1.npy", X[5000:5001])
    FRAME[5001:].to_csv(folder / "p2.csv", index=False)
    np.save(folder / "y.npy", Y)
    config = folder / "job.toml"
    config.write_text('[input]\npath = "p*"\ntruth = "y.npy"\n[output]\npath = "p-result.h5"')
    # The second run's pattern also matches the first run's result.
    for job in ([config], [config], [*sorted(folder.glob("p?.*")), "-o", folder / "p-result.h5"]):
        summary = json.loads(succeed(*job, "--json", *overrides(QUICK), ranks=ranks).stdout)
        with h5py.File(folder / "p-result.h5") as result:
            np.testing.assert_array_equal(result["labels"], reference.labels)
            assert result["files/rows"][...].tolist() == [[0, 5000], [5000, 5001], [5001, ROWS]]
            assert result["files/path"][2].endswith(b"p2.csv")
        if job == [config]:
            assert summary["scores"] == pytest.approx(reference.summary["scores"])


def test_files_with_other_columns_are_refused(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    FRAME[NAMES[::-1]].to_csv(tmp_path / "b.csv", index=False)
    assert 'the column "f" where' in refusal("*.csv", cwd=tmp_path)
    succeed("*.csv", *overrides(QUICK | {"input__columns": NAMES}), cwd=tmp_path)
    assert "no data file matches" in refusal("*.npy", cwd=tmp_path)


def test_sparse_columns_are_chosen_by_name(tmp_path):
    h5ad(scipy.sparse.csr_matrix(X.astype("i8")))(tmp_path / "x.h5ad")
    result = cluster(tmp_path / "x.h5ad", **QUICK, input__columns=["f", "b:c"], input__truth="y")
    assert_same(result, cluster(save(tmp_path / "x.h5", X[:, [5, 1, 2]]), **QUICK))
    assert result.summary["column_names"] == ["f", "b", "c"]
    assert sorted(result.summary["classes"]) == ["ant", "bee", "émeu"]


def test_a_column_of_obs_wins_over_a_gene_of_its_name(tmp_path, reference):
    obs, var = pd.DataFrame({"a": Y}, index=IDS), pd.DataFrame(index=NAMES)
    anndata.AnnData(X, obs=obs, var=var).write_h5ad(tmp_path / "x.h5ad")
    result = cluster(tmp_path / "x.h5ad", **QUICK, input__truth="a")
    assert result.summary["scores"] == pytest.approx(reference.summary["scores"])


HOLES = [0, 4500, ROWS - 1]


def with_holes(value):
    x = X.copy()
    x[HOLES, 2] = value
    return x


MASKED = np.ma.masked_equal(with_holes(-1), -1)
FILLED = {
    "fill.nc": netcdf(MASKED, "i2", {"scale_factor": 0.5}, fill_value=-999),
    "default.nc": netcdf(MASKED, "f4"),
    "nan.nc": netcdf(MASKED, "f8", fill_value=np.nan),
    "missing.nc": netcdf(with_holes(1e20), "f4", {"missing_value": np.float32([-5, 1e20])}),
    "range.nc": netcdf(with_holes(500), "i2", {"valid_range": np.int16([0, 127])}),
    "unsigned.nc": netcdf(MASKED + 100, "i1", {"_Unsigned": "true"}, fill_value=-1),
    "classic.nc": netcdf(MASKED, "f4", form="NETCDF3_CLASSIC"),
    "v2.zarr": field(with_holes(np.nan).reshape(CUBE.shape), zarr_format=2, encoding=PACKED),
    "v3.zarr": field(with_holes(np.nan).reshape(CUBE.shape), zarr_format=3),
    "fill.h5": hdf5(with_holes(-9999), fillvalue=-9999),
}


@pytest.mark.parametrize("name", FILLED)
def test_declared_fill_values_are_skipped_and_counted(name, tmp_path):
    FILLED[name](tmp_path / name)
    result = cluster(tmp_path / name, **QUICK, input__dataset="X")
    assert np.flatnonzero(result.labels == -1).tolist() == HOLES
    assert result.summary["skipped_rows"] == len(HOLES)
    nans = save(tmp_path / "nans.h5", with_holes(np.nan))
    np.testing.assert_array_equal(
        result.labels.ravel(), cluster(nans, **QUICK, input__missing="skip").labels
    )


def test_each_field_of_a_list_of_structs_has_its_own_name(tmp_path, reference):
    rows = [[{"at": -value, "size": value} for value in row] for row in X.tolist()]
    pq.write_table(pa.table({"peaks": rows}), tmp_path / "x.parquet")
    assert_same(cluster(tmp_path / "x.parquet", **QUICK, input__columns="peaks.size"), reference)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_column_that_repeats_a_value_far_down_gives_no_ids(ending, ranks, tmp_path, reference):
    frame = FRAME.assign(name=[*IDS[:-1], IDS[2000]])
    getattr(frame, f"to_{ending}")(path := tmp_path / f"x.{ending}", index=False)
    result = cluster(path, ranks, **QUICK)
    assert_same(result, reference)
    assert "ids" not in result and '"name" repeats values' in " ".join(result.summary["notes"])


@pytest.mark.parametrize("ending, rows", [("csv", 300), ("parquet", 3000), ("csv", 80_000)])
def test_shuffled_row_numbers_are_ids_whatever_their_name(ending, rows, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"mass": rng.random(rows), "pay": rng.integers(10**9, size=rows)})
    frame["patient"] = 500 + rng.permutation(rows)
    getattr(frame, f"to_{ending}")(path := tmp_path / f"x.{ending}", index=False)
    result = cluster(path, **QUICK)
    assert result.summary["column_names"] == ["mass", "pay"]
    np.testing.assert_array_equal(result["ids"].astype(int), frame["patient"])
    getattr(frame.rank(method="first").astype(int), f"to_{ending}")(path, index=False)
    assert cluster(path, **QUICK).summary["column_names"] == list(frame)


def test_a_fill_value_of_zero_is_data(tmp_path, reference):
    hdf5(fillvalue=0)(tmp_path / "x.h5")
    assert_same(cluster(tmp_path / "x.h5", **QUICK), reference)


def test_another_nan_is_an_error_that_names_its_place(tmp_path):
    x = X.copy()
    x[ROWS - 2, 4] = np.nan
    netcdf(x, "f4", fill_value=-999)(tmp_path / "x.nc")
    assert f"x.nc, row {ROWS - 2}, column 4" in refusal("x.nc", ranks=3, cwd=tmp_path)


def test_a_sparse_matrix_by_columns_is_turned_in_bands(tmp_path):
    x = np.random.default_rng(3).integers(9, size=(ROWS, 600)) + 3 * Y[:, None] * (Y[:600] == 1)
    anndata.AnnData(scipy.sparse.csc_matrix(x.astype("f4"))).write_h5ad(tmp_path / "x.h5ad")
    expected = cluster(save(tmp_path / "x.h5", x), **QUICK)
    assert_same(cluster(tmp_path / "x.h5ad", 3, **QUICK), expected)


def test_a_wide_parquet_table_is_decoded_ahead_of_its_tiles(tmp_path):
    x = np.tile(X, 30) + np.arange(30 * COLUMNS)
    pd.DataFrame(x).add_prefix("c").to_parquet(tmp_path / "x.parquet", row_group_size=2500)
    expected = cluster(save(tmp_path / "x.h5", x), **QUICK)
    assert_same(cluster(tmp_path / "x.parquet", 3, **QUICK), expected)


def test_the_fcs_writer_of_these_tests_agrees_with_flowio(tmp_path):
    for name in ("floats.fcs", "integers.fcs"):
        FORMS[name][0](tmp_path / name)
        events = flowio.FlowData(tmp_path / name).as_array(preprocess=False)
        np.testing.assert_array_equal(events[:, 1:-1], X)


def test_the_latest_file_format_is_read_or_explained(tmp_path):
    hdf5(file={"libver": "latest"}, compression="gzip")(tmp_path / "x.h5")
    done = run("x.h5", *overrides(QUICK), cwd=tmp_path)
    assert done.returncode == 0 or "needs a newer HDF5" in done.stderr


def test_score_reads_every_format(tmp_path):
    for name in ("csr.h5ad", "cube.mat", "c.npy", "excel.csv", "records.h5", "types.parquet"):
        FORMS[name][0](tmp_path / name)
    np.savetxt(tmp_path / "y.txt", Y, fmt="%d")
    for other in (
        "csr.h5ad:y",
        "cube.mat:y",
        "excel.csv:y",
        "records.h5:X/y",
        "types.parquet:y",
        "y.txt",
    ):
        assert (
            json.loads(succeed("score", "y.npy", other, "--json", cwd=tmp_path).stdout)["ari"] == 1
        )
