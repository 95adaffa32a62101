"""What the formats' specifications allow is read, and what they require is written."""

import json

import netCDF4
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import writers
import xarray
import zarr
from harness import cluster, succeed
from test_misreadings import QUICK, X, Y, netcdf, read, refused

WORDS = np.array([b"oak", b"birch"])[Y]
DAYS = {"units": "days since 2000-1-1"}
MAPS = X.T.reshape(4, 8, 8)


def parquet(folder, statistics=True, **columns):
    table = pyarrow.table(dict(zip("abcd", X.T, strict=True)) | columns)
    pyarrow.parquet.write_table(table, folder / "x.parquet", write_statistics=statistics)
    return folder / "x.parquet"


def export(path, ending="nc"):
    succeed(path, "-k", 2, "-o", out := path.with_name(f"labels.{ending}"))
    return out


@pytest.mark.parametrize("ids", [np.arange(64) + 2**60, np.arange(64, dtype="i4")])
def test_parquet_without_statistics_keeps_its_row_numbers(ids, tmp_path):
    np.testing.assert_array_equal(read(parquet(tmp_path, False, n=ids))["ids"], ids)
    holed = parquet(tmp_path, False, n=[*range(63), None])
    assert "row 63" in refused(holed)


def test_binary_keys_are_ids_and_geometries_are_not(tmp_path):
    keys = [bytes([0xFF, row] * 8) for row in range(64)]
    assert read(parquet(tmp_path, id=keys))["ids"].tolist() == [key.hex().encode() for key in keys]
    assert "ids" not in read(parquet(tmp_path, geometry=[2 * key for key in keys]))
    assert read(parquet(tmp_path, id=[b"r%d" % row for row in range(64)]))["ids"][5] == b"r5"


def test_exported_text_has_both_of_parquets_marks(tmp_path):
    path = export(parquet(tmp_path, id=[f"r{row}" for row in range(64)]), "parquet")
    # Readers derive one from the other. In Thrift: the name, UTF8 in field 6, STRING in field 10.
    assert b"\x18\x02id" + b"\x25\x00" + b"\x4c\x1c\x00\x00" in path.read_bytes()


def test_zarr_dimensions_may_lack_names(tmp_path):
    zarr.create_array(path := tmp_path / "x.zarr", data=MAPS, dimension_names=["band", None, "x"])
    assert "(band, dim_1, x)" in refused(path)
    assert read(path, input__feature_axis="band").labels.shape == (8, 8)


@pytest.mark.parametrize("second", ["p", "a/b", ""])
def test_exported_dimensions_are_legal_and_distinct(second, tmp_path):
    path = tmp_path / "x.zarr"
    zarr.create_array(path, data=X.reshape(8, 8, 4), dimension_names=["p", second, "band"])
    assert xarray.load_dataset(export(path)).labels.dims == ("p", "dim_1")


def test_zarr_2_byte_strings_are_text(tmp_path):
    group = zarr.open_group(path := tmp_path / "x.zarr", zarr_format=2)
    group.create_array("X", data=X)
    group.create_array("y", data=WORDS, chunks=(10,))
    assert read(path, input__ids="y")["ids"].tolist() == WORDS.tolist()


def test_an_unknown_zarr_field_is_refused_unless_it_may_be_ignored(tmp_path):
    zarr.create_array(path := tmp_path / "x.zarr", data=X)
    metadata = json.loads((file := path / "zarr.json").read_text())
    file.write_text(json.dumps(metadata | {"offset": {"name": "offset"}}))
    assert 'extension "offset"' in refused(path)
    file.write_text(json.dumps(metadata | {"offset": {"name": "offset", "must_understand": False}}))
    read(path)


@pytest.mark.parametrize("name, keywords", [("CS", {}), ("gate", {"P5TYPE": "Classification"})])
def test_a_cells_subset_is_no_feature(name, keywords, tmp_path):
    path = writers.fcs(tmp_path / "x.fcs", np.c_[X, Y], [*"abcd", name], **keywords)
    assert cluster(path, **QUICK).summary["columns"] == 4


def test_channels_of_the_type_mass_get_its_cofactor(tmp_path):
    types = {f"P{at}TYPE": "Mass" for at in range(1, 5)}
    result = cluster(writers.fcs(tmp_path / "x.fcs", 100 * np.abs(X), "abcd", **types), **QUICK)
    assert any("cofactor 5;" in note for note in result.summary["notes"])


@pytest.mark.parametrize("size, bound", [(1, "i1"), (1, "i2"), (2, "i2"), (2, "i4")])
def test_a_valid_range_makes_bytes_and_shorts_unsigned(size, bound, tmp_path):
    values = (5 * X + 256**size // 2).astype(f"u{size}")
    valid = {"valid_range": np.array([0, 256**size - 2]).astype(bound)}
    read(netcdf(tmp_path / "x.nc", v=("rc", values.view(f"i{size}"), valid)), values)


def test_netcdf_4_characters_form_texts(tmp_path):
    path = netcdf(tmp_path / "x.nc", v=("rc", X), y=("rl", WORDS.view("S1").reshape(64, 5)))
    assert read(path, input__ids="y")["ids"].tolist() == WORDS.tolist()


@pytest.mark.parametrize(
    "places",
    [{"n": {"compress": "lat lon"}}, {"name": {"cf_role": "timeseries_id"}}],
)
@pytest.mark.parametrize("time, marks", [("k", DAYS), ("day", {"standard_name": "time"})])
def test_cf_attributes_tell_places_and_times(places, time, marks, tmp_path):
    others = {name: ("n", np.arange(64), own) for name, own in places.items()}
    others[time] = ("k", np.arange(4.0), marks)
    read(netcdf(tmp_path / "x.nc", v=("kn", X.T, {"coordinates": " ".join(others)}), **others))


def test_a_time_for_each_line_leaves_a_picture_whole(tmp_path):
    scan = ("y", np.arange(8.0), DAYS)
    read(netcdf(tmp_path / "x.nc", v=("byx", MAPS, {"coordinates": "scan"}), scan=scan))


def test_an_exported_map_keeps_to_cf(tmp_path):
    zones = np.array([-9, *range(7)], "i2")
    links = {"coordinates": "zone", "grid_mapping": "globe: lat lon plane: x y"}
    path = netcdf(
        tmp_path / "x.nc",
        v=("tyx", MAPS, links),
        y=("y", np.arange(8) + 2**40, {"ancillary_variables": "error"}),
        zone=("x", zones, {"missing_value": zones[0]}),
        globe=("", np.array(0), {"grid_mapping_name": "latitude_longitude"}),
        plane=("", np.array(0), {"grid_mapping_name": "transverse_mercator"}),
    )
    with netCDF4.Dataset(export(path)) as file:
        assert file.Conventions == "CF-1.9" and file["y"].ncattrs() == []
        assert file["zone"][:].tolist() == [None, *range(7)]
        assert file[file["labels"].grid_mapping].grid_mapping_name == "transverse_mercator"


def test_counts_of_one_are_singular(tmp_path):
    np.save(tmp_path / "x.npy", np.r_[X[:, 0], np.nan])
    printed = succeed("x.npy", "-k", 2, "--set=input.missing=skip", cwd=tmp_path).stdout
    assert "65 rows x 1 column\n" in printed and " 1 row with" in printed
