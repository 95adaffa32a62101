"""Arrays with named dimensions: which holds the features, and the labels as a map."""

import matplotlib
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
from harness import cluster, overrides, refusal, save, succeed
from sklearn.metrics import adjusted_rand_score

matplotlib.use("agg")
QUICK = {"method": "kmeans", "k": 2}
RNG = np.random.default_rng(0)


def cube(folder, dimensions, **coordinates):
    """Axes of the lengths 4, 5, 6 and so on."""
    values = RNG.normal(size=range(4, 4 + len(dimensions.split())))
    array = xarray.DataArray(values, dims=dimensions.split(), name="v")
    array.assign_coords(coordinates).to_netcdf(folder / "x.nc")
    return folder / "x.nc", values


@pytest.mark.parametrize(
    "dimensions, axis, features",
    [
        ("time lat lon", [], [0]),
        ("band y x", [], [0]),
        ("lat lon depth_bin", [], [2]),
        ("month level latitude longitude", [], [0]),
        ("time y x band", [], [3]),
        ("time station", [], [0]),
        ("station time", [], [1]),
        ("row column", [], [1]),
        ("lat lon", [], []),
        ("time lat lon", "lon", [2]),
        ("time member lat lon", ["time", 1], [0, 1]),
        ("z y x", "none", []),
    ],
)
def test_the_features_run_along_what_is_not_space(dimensions, axis, features, tmp_path):
    path, values = cube(tmp_path, dimensions)
    result = cluster(path, **QUICK, input__feature_axis=axis)
    moved = np.moveaxis(values, features, range(values.ndim - len(features), values.ndim))
    assert result.labels.shape == moved.shape[: values.ndim - len(features)]
    rows = save(tmp_path / "rows.h5", moved.reshape(result.labels.size, -1))
    np.testing.assert_array_equal(result.labels.ravel(), cluster(rows, **QUICK).labels)


@pytest.mark.parametrize("dimensions", ["time member lat lon", "depth lat lon", "a b c", "y x"])
def test_an_ambiguous_cube_asks(dimensions, tmp_path):
    message = refusal(cube(tmp_path, dimensions)[0], cwd=tmp_path)
    assert "input.feature_axis" in message and dimensions.replace(" ", ", ") in message


def test_a_curved_grid_is_known_by_its_coordinates_and_keeps_them(tmp_path):
    north = (("b", "c"), RNG.random((5, 6)), {"units": "degrees_north"})
    path, _ = cube(tmp_path, "a b c", a=list("pqrs"), north=north)
    succeed(path, "-o", tmp_path / "labels.nc", *overrides(QUICK))
    labels = xarray.load_dataset(tmp_path / "labels.nc").labels
    xarray.testing.assert_identical(labels.north, xarray.load_dataset(path).north)
    assert cluster(path, **QUICK).summary["column_names"] == list("pqrs")


@pytest.mark.parametrize("prefix", ["", "/", "../"])
def test_the_rarer_forms_of_the_cf_conventions(prefix, tmp_path):
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w") as file:
        for name, size in zip("abcd", (4, 3, 5, 6), strict=True):
            file.createDimension(name, size)
        for name, over, units in [
            ("b", "b", "dbar"),
            ("n", "c", "degreeN"),
            ("e", "d", "degreesE"),
        ]:
            file.createVariable(name, "f8", [over]).units = units
            file[name][:] = np.arange(file[name].size)
        file.createVariable("crs", "i4").earth_radius = 6371e3
        for name in ("in/v", "in/error", "in/volume"):
            file.createVariable(name, "f8", list("abcd"))[:] = RNG.normal(size=(4, 3, 5, 6))
        links = {"coordinates": f"{prefix}n {prefix}e", "grid_mapping": f"{prefix}crs: n e"}
        links |= {"ancillary_variables": "error", "cell_measures": "volume: volume"}
        file["in/v"].setncatts(links)
    succeed(path, "-o", tmp_path / "labels.nc", *overrides(QUICK))
    result = xarray.load_dataset(tmp_path / "labels.nc")
    assert result.labels.dims == tuple("bcd") and set(result.labels.coords) == set("bne")
    assert result[result.labels.grid_mapping].earth_radius == 6371e3


def test_each_listed_variable_gives_a_feature_for_each_time(tmp_path):
    values = RNG.normal(size=(2, 3, 8, 9))
    pairs = {name: (("time", "lat", "lon"), own) for name, own in zip("uv", values, strict=True)}
    xarray.Dataset(pairs).to_netcdf(path := tmp_path / "x.nc")
    result = cluster(path, **QUICK, input__dataset=["u", "v"], input__feature_axis="time")
    expected = cluster(save(tmp_path / "x.h5", values.reshape(6, -1).T), **QUICK)
    np.testing.assert_array_equal(result.labels, expected.labels.reshape(8, 9))


@pytest.mark.parametrize("name", ["x.nc", "classic.nc", "x.zarr"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_field_goes_in_and_xarray_plots_the_map(name, ranks, tmp_path):
    lat, lon = np.linspace(-80, 80, 90, dtype="f4"), np.arange(0, 360, 3)
    north = np.broadcast_to(lat[:, None] > 0, (90, 120))
    values = np.sin(np.arange(12))[:, None, None] * (9 * north) + RNG.normal(size=(12, 90, 120))
    values[:, :5, :7] = np.nan
    coordinates = {"time": pd.date_range("2020", periods=12), "lon": lon}
    coordinates["lat"] = ("lat", lat, {"units": "degrees_north"})
    variables = {"sst": (("time", "lat", "lon"), values, {"grid_mapping": "crs"})}
    data = xarray.Dataset(variables | {"crs": ((), 0, {"earth_radius": 6371e3})}, coordinates)
    if name == "x.zarr":
        data.to_zarr(tmp_path / name)
    else:
        data.to_netcdf(tmp_path / name, format="NETCDF4" if name == "x.nc" else "NETCDF3_CLASSIC")
    for _ in range(2):
        succeed(name, "-k", 2, "-o", "map.nc", ranks=ranks, cwd=tmp_path)
    result = xarray.load_dataset(tmp_path / "map.nc")
    assert result.labels.plot().axes.get_ylabel() == "lat [degrees_north]"
    xarray.align(result, data, join="exact")
    assert result.crs.attrs == data.crs.attrs and result.confidence.dims == ("lat", "lon")
    sea = np.isfinite(values[0])
    np.testing.assert_array_equal(result.labels.notnull(), sea)
    assert adjusted_rand_score(north[sea], result.labels.values[sea]) == 1


@pytest.mark.parametrize("ranks", [1, 3])
def test_files_of_one_grid_are_joined_in_time_and_others_are_stacked(ranks, tmp_path):
    path, _ = cube(
        tmp_path, "time lat lon", lat=np.arange(5.0), time=pd.date_range("2020", periods=4)
    )
    whole = xarray.load_dataset(path)
    for name, parts in {
        "years": [whole.isel(time=[0]), whole.isel(time=[1, 2, 3])],
        "tiles": [whole, whole.assign_coords(lat=whole.lat + 5)],
    }.items():
        (tmp_path / name).mkdir()
        for number, part in enumerate(parts):
            part.to_netcdf(tmp_path / name / f"{number}.nc")
    joined = cluster(tmp_path / "years", ranks, **QUICK)
    np.testing.assert_array_equal(joined.labels, cluster(path, **QUICK).labels)
    assert cluster(tmp_path / "tiles", ranks, **QUICK).labels.shape == (60,)
