"""Valid files that invite a wrong reading are read rightly, or refused with the cause."""

import anndata
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from harness import blobs, cluster, overrides, refusal, save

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


def matlab_sparse(file):
    file["data/data"], file["data/ir"], file["data/jc"] = X[:, 0], np.arange(64), [0, 64]
    file["data"].attrs["MATLAB_sparse"] = 64
    return file["data"], "double"


@pytest.mark.parametrize("write", [matlab_cell, matlab_table, matlab_complex, matlab_sparse])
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
    path = save(tmp_path / "x.h5", X, y=Y)
    assert "the data is X, and not y" in notes(read(path))
    assert "the data is" not in notes(read(path, input__truth="y"))


def test_loom_is_refused_but_for_its_cells_attributes(tmp_path):
    with h5py.File(path := tmp_path / "x.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = X.T, X.T
        file["col_attrs/pca"], file["row_attrs/Gene"] = X, list("abcd")
    for dataset in ([], "matrix", "layers/spliced"):
        assert "a Loom file" in refused(path, input__dataset=dataset)
    read(path, input__dataset="col_attrs/pca")


def test_10x_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file["matrix/data"], file["matrix/indices"] = X[:, 0], Y
        file["matrix/indptr"], file["matrix/shape"] = np.arange(65), [2, 64]
    for dataset in ([], "matrix/data"):
        assert "layout of 10x" in refused(path, input__dataset=dataset)
