"""Valid files that invite a wrong reading are read rightly, or refused with the cause."""

import os
import re

import anndata
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from harness import ROOT, blobs, cluster, overrides, refusal, run, save, succeed

X, Y = blobs([32, 32], columns=4)
QUICK = {"method": "kmeans", "k": 2}


def refused(path, env=None, **settings):
    return refusal(path, *overrides(QUICK | settings), cwd=path.parent, env=env or {})


def read(path, x=X, **settings):
    """Clusters a file, and checks that its rows were those of `x`."""
    result = cluster(path, **QUICK, **settings)
    means = [x[result.labels.ravel() == label].mean(axis=0) for label in range(2)]
    np.testing.assert_allclose(result["clusters/mean"], means, atol=1e-5)
    return result


def notes(result):
    return " ".join(result.summary["notes"])


def netcdf(path, fill_value=None, **variables):
    """Each variable is its dimensions' letters, its stored values and perhaps its attributes."""
    with netCDF4.Dataset(path, "w") as file:
        for name, (axes, values, *attributes) in variables.items():
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, size)
            variable = file.createVariable(name, values.dtype, list(axes), fill_value=fill_value)
            variable[:] = values
            variable.setncatts(dict(*attributes))
    return path


@pytest.mark.parametrize("key", ["bounds", "climatology", "coordinates"])
def test_a_coordinate_variable_is_not_the_data(key, tmp_path):
    time = ("t", np.arange(64.0), {key: "edges"})
    path = netcdf(tmp_path / "x.nc", t=time, edges=("tv", X[:, 2:]), rain=("t", X[:, 0]))
    read(path, X[:, :1])


def matlab_cell(file):
    file["#refs#/a"] = X.T
    return file.create_dataset("data", data=[[file["#refs#/a"].ref]], dtype=h5py.ref_dtype), "cell"


def matlab_table(file):
    return file.create_dataset("data", data=np.ones((1, 6), "u4")), "table"


def matlab_complex(file):
    values = np.rec.fromarrays([X.T, X.T], names="real,imag")
    return file.create_dataset("data", data=values), "double"


def matlab_pointCloud(file):
    return file.create_dataset("data", data=np.ones((1, 6), "u4")), "pointCloud"


@pytest.mark.parametrize("write", [matlab_cell, matlab_table, matlab_complex, matlab_pointCloud])
def test_unreadable_matlab_data_does_not_give_way_to_a_vector(write, tmp_path):
    with h5py.File(path := tmp_path / "x.mat", "w") as file:
        for item, kind in [write(file), (file.create_dataset("y", data=[Y * 1.0]), "double")]:
            item.attrs["MATLAB_class"] = np.bytes_(kind)
    message = refused(path).replace(str(path), "")
    assert "/data in" in message and write.__name__.removeprefix("matlab_") in message


def test_anndata_without_x_needs_a_dataset(tmp_path):
    obs, var = pd.DataFrame(index=[f"c{row}" for row in range(64)]), pd.DataFrame(index=[*"abcd"])
    anndata.AnnData(obs=obs, var=var, varm={"PCs": X[:4]}).write_h5ad(path := tmp_path / "x.h5ad")
    assert "AnnData without X" in refused(path)


def test_the_chosen_dataset_is_named_if_there_are_others(tmp_path):
    path = save(tmp_path / "x.h5", X, y=Y, z=Y)
    assert "the data is X, and not y, z" in notes(read(path))
    assert "the data is" not in notes(read(path, input__truth="y"))


def test_loom_has_its_cells_in_columns(tmp_path):
    with h5py.File(path := tmp_path / "x.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = X.T, X.T
        file["col_attrs/pca"], file["row_attrs/Gene"] = X, list("abcd")
    for dataset in ([], "matrix", "layers/spliced"):
        assert read(path, input__dataset=dataset).summary["column_names"] == list("abcd")
    read(path, input__dataset="col_attrs/pca")


def test_a_sparse_matrix_of_unknown_direction_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file["matrix/data"], file["matrix/indices"] = X[:, 0], Y
        file["matrix/indptr"], file["matrix/shape"] = np.arange(65), [2, 64]
    for dataset in ([], "matrix/data"):
        assert "sparse matrix" in refused(path, input__dataset=dataset)


def virtual(path, *sources, rows=64):
    """Each source gives 32 rows."""
    layout = h5py.VirtualLayout((rows, 4), "f8")
    for at, source in enumerate(sources):
        layout[32 * at : 32 * at + 32] = h5py.VirtualSource(source, "X", (32, 4))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("X", layout)
    return path


@pytest.mark.parametrize("source", ["gone.h5", "50%%.h5", "nested.h5"])
@pytest.mark.parametrize("env", [{}, {"HDF5_VDS_PREFIX": "elsewhere"}])
def test_a_missing_virtual_source_is_refused(source, env, tmp_path):
    save(tmp_path / "a.h5", X[:32])
    virtual(tmp_path / "nested.h5", "gone.h5", rows=32)
    assert ".h5 is missing" in refused(virtual(tmp_path / "x.h5", "a.h5", source), env)


@pytest.mark.parametrize("prefix", ["none:{}/parts", "${{ORIGIN}}/parts"])
def test_virtual_sources_are_found_where_hdf5_finds_them(prefix, tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    save(tmp_path / "parts/a.h5", X[:32])
    save(tmp_path / "50%.h5", X[32:])
    virtual(tmp_path / "nested.h5", "50%%.h5", rows=32)
    monkeypatch.setenv("HDF5_VDS_PREFIX", prefix.format(tmp_path))
    path = virtual(tmp_path / "x.h5", str(tmp_path / "moved/a.h5"), "nested.h5")
    assert "never written" not in notes(read(path))


def test_a_virtual_source_in_the_latest_format_is_read_or_explained(tmp_path):
    save(tmp_path / "a.h5", X[:32])
    with h5py.File(tmp_path / "b.h5", "w", libver="latest") as file:
        file.create_dataset("X", data=X[32:], compression="gzip")
    path = virtual(tmp_path / "x.h5", "a.h5", "b.h5")
    if "needs a newer HDF5" not in run("check", path, cwd=tmp_path).stderr:
        read(path)


@pytest.mark.parametrize("taken", [..., slice(0, 32)])
def test_a_virtual_source_shorter_than_its_mapping_is_refused(taken, tmp_path):
    layout = h5py.VirtualLayout((32, 4), "f8")
    layout[:] = h5py.VirtualSource("a.h5", "X", (32 if taken is ... else 40, 4))[taken]
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    save(tmp_path / "a.h5", X[:20])
    assert "not what it maps" in refused(path)


def test_a_virtual_dataset_may_name_its_own_file(tmp_path):
    with h5py.File(save(path := tmp_path / "x.h5", X), "r+") as file:
        layout = h5py.VirtualLayout(X.shape, "f8")
        layout[:] = h5py.VirtualSource("x.h5", "X", X.shape)
        file.create_virtual_dataset("view", layout)
    read(path, input__dataset="view")


def test_a_file_that_a_writer_holds_is_refused(tmp_path):
    path = virtual(
        tmp_path / "x.h5", save(tmp_path / "a.h5", X[:32]), save(tmp_path / "b.h5", X[32:])
    )
    with h5py.File(tmp_path / "b.h5"):
        read(path)
    with h5py.File(tmp_path / "b.h5", "r+"):
        assert "b.h5 open for writing" in refused(path)
        assert "b.h5 open for writing" in refused(tmp_path / "b.h5")


def test_a_half_written_table_is_refused(tmp_path):
    with (path := tmp_path / "x.csv").open("w") as file:
        np.savetxt(file, X)
        file.flush()
        done = run(path, *overrides(QUICK), cwd=tmp_path)
    if done.returncode == 0:
        pytest.skip("this file system does not tell who has a file open")
    assert "open for writing" in done.stderr
    x = np.lib.format.open_memmap(path := tmp_path / "x.npy", "w+", "f8", X.shape)
    x[:32] = X[:32]
    assert "open for writing" in refused(path)
    x[32:] = X[32:]
    read(path)


def test_a_numbered_series_of_virtual_sources_is_checked(tmp_path):
    space = h5py.h5s.create_simple((0, 4), (h5py.h5s.UNLIMITED, 4))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (32, 1), (32, 4))
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"p%b.h5", b"X", h5py.h5s.create_simple((32, 4)))
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        h5py.h5d.create(file.id, b"X", h5py.h5t.NATIVE_DOUBLE, space, dcpl=properties)
    save(tmp_path / "p0.h5", X[:32])
    save(tmp_path / "p1.h5", X[32:])
    assert "never written" not in notes(read(path))
    virtual(tmp_path / "p1.h5", "gone.h5", rows=32)
    assert "gone.h5 is missing" in refused(path)


def test_a_cycle_of_virtual_datasets_is_refused(tmp_path):
    virtual(tmp_path / "a.h5", "b.h5", rows=32)
    assert "in a cycle" in refused(virtual(tmp_path / "b.h5", "a.h5", rows=32))


def test_a_truncated_external_file_is_refused(tmp_path):
    first, second = tmp_path / "a.bin", tmp_path / "b.bin"
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        parts = [(first, 16, 1024), (second, 0, h5py.h5f.UNLIMITED)]
        file.create_dataset("X", data=X, external=parts)
    read(path)
    os.truncate(second, 1000)
    assert "b.bin, which is missing or truncated" in refused(path)


def test_unwritten_parts_are_noted_or_refused(tmp_path):
    def half_written(**options):
        with h5py.File(path := tmp_path / "x.h5", "w") as file:
            file.create_dataset("X", X.shape, "f8", chunks=(16, 3), **options)[:32] = X[:32]
        return path

    assert "only 4 of the 8 chunks" in refused(half_written(fill_time="never"))
    save(tmp_path / "a.h5", X[:32])
    for path in (half_written(), virtual(tmp_path / "v.h5", "a.h5")):
        assert "never written" in notes(read(path, np.r_[X[:32], 0 * X[32:]]))


@pytest.mark.parametrize("kind", ["f4", "f8", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("fill_value", [None, False])
def test_netcdfs_default_fill_value_holds_in_either_mode(kind, fill_value, tmp_path):
    values = np.ma.array((X + 50).astype(kind))
    values[3, 1] = np.ma.masked
    result = read(netcdf(tmp_path / "x.nc", fill_value, X=("rc", values)), values.data)
    assert np.flatnonzero(result.labels < 0).tolist() == [3]


@pytest.mark.parametrize(
    "bounds",
    [
        {"valid_range": np.float32([0, 200])},
        {"valid_min": 0.0, "valid_max": np.int16(200)},
        {"valid_range": np.float64([0, 100])},
    ],
)
def test_a_valid_range_is_unpacked_only_in_the_scale_factors_type(bounds, tmp_path):
    values = (X + 50).astype("i2")
    values[3, 1], values[4, 1] = 201, 200
    path = netcdf(tmp_path / "x.nc", X=("rc", values, {"scale_factor": 0.5} | bounds))
    assert np.flatnonzero(read(path, values / 2).labels < 0).tolist() == [3]


def test_a_class_outside_the_valid_range_is_not_scored(tmp_path):
    y = ("r", np.where(np.arange(64) % 6, Y, 99).astype("i2"), {"valid_range": np.int16([0, 1])})
    result = read(netcdf(tmp_path / "x.nc", X=("rc", X), y=y), input__truth="y")
    assert result.summary["scores"]["ari"] == 1


def test_a_variable_may_be_named_like_a_dimension(tmp_path):
    path = netcdf(tmp_path / "x.nc", c=("rc", X))
    read(path)
    read(path, input__dataset="c")


def test_variables_of_one_shape_must_share_their_dimensions(tmp_path):
    cube, y = X.reshape(8, 8, 4), Y.reshape(8, 8)
    grids = {"a": ("yx", cube[..., 0]), "b": ("yx", cube[..., 1]), "turned": ("xy", y.T)}
    path = netcdf(tmp_path / "x.nc", X=("yxc", cube), flat=("r", Y), same=("yx", y), **grids)
    cause = "has the dimensions (x, y), but the rows of"
    assert cause in refused(path, input__dataset=["a", "turned"])
    for dataset, x in [("X", X), (["a", "b"], X[:, :2])]:
        assert cause in refused(path, input__dataset=dataset, input__truth="turned")
        read(path, x, input__dataset=dataset, input__truth="flat", input__ids="same")


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_a_footer_is_refused_as_a_comment(delimiter, tmp_path):
    header = delimiter.join("abcd")
    np.savetxt(path := tmp_path / "x.txt", X, delimiter=delimiter, header=header, footer="end")
    assert "line 66: comments may only stand above the data" in refused(path)


@pytest.mark.parametrize("units", ["", "#units,cm,1,1,kg\n", "# units,1,1,1,1\n", "#note,,,,\n"])
def test_an_id_may_start_with_a_hash(units, tmp_path):
    ids = [f"{'#' if row < 3 else ''}a{row}" for row in range(64)]
    text = pd.DataFrame(X, ids, list("abcd")).to_csv()
    (path := tmp_path / "x.csv").write_text(text.replace("\n", "\n" + units, 1))
    assert read(path)["ids"].astype(str).tolist() == ids


@pytest.mark.parametrize("version", [1, 2, 3])
def test_npy_field_names_need_not_be_ascii(version, tmp_path):
    names = ["größe", "b", "c", "d"]
    with (path := tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.rec.fromarrays(X.T, names=names), (version, 0))
    assert read(path).summary["column_names"] == names


@pytest.mark.parametrize(
    "field, cause", [((("Title", "t"), "f8"), "with titles"), (("t", "m8[15m]"), "times in a unit")]
)
def test_an_unsupported_npy_field_is_not_called_damage(field, cause, tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros(64, [("a", "f8"), field]))
    assert cause in refused(path)


def test_the_documented_pandas_recipe_returns_the_ids(tmp_path, monkeypatch):
    ids = ["NA", "null", "007", '=A"1', "a,b", 'q"q', "SEPT2", *(f"r{row}" for row in range(57))]
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=list("abcd")).assign(id=ids).to_csv("x.csv", index=False)
    succeed("x.csv", "-o", "labels.csv", *overrides(QUICK))
    recipe = re.search(r"```python\n(table = .*?)```", (ROOT / "docs/results.md").read_text(), re.S)
    exec(recipe[1], scope := {"pandas": pd})
    assert scope["table"]["id"].tolist() == ids
