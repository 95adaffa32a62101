"""A file that cannot be read whole gets one message, which names the cause."""

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from forms import (
    FORMS,
    IDS,
    NULLABLE,
    QUICK,
    ROWS,
    X,
    Y,
    hdf5,
    matlab,
    npy,
    old_matlab,
    one_column_each,
    parquet,
    patch,
    records,
    spark_vectors,
    virtual,
    zarr_array,
)
from harness import overrides, refusal, run, save


def pandas_blocks(path):
    with h5py.File(path, "w") as file:
        file["df/block0_values"], file["df/block1_values"] = X, Y
        file["df"].attrs["pandas_type"] = np.bytes_("frame")


def damaged_chunk(path):
    hdf5(compression="gzip")(path)
    with h5py.File(path) as file:
        start = file["X"].id.get_chunk_info(1).byte_offset
    with path.open("r+b") as file:
        file.seek(start + 20)
        file.write(b"damage")


def truncated(write):
    return lambda path: (
        write(path),
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    )


REFUSED = {
    "two.h5": (lambda path: save(path, X, Z=X), {}, f"one of X ({ROWS} x 6), Z"),
    "columns.h5": (one_column_each, {}, "a list of columns from"),
    "name.h5": (hdf5(), {"input__dataset": "x"}, f"X ({ROWS} x 6)"),
    "short-truth.h5": (hdf5(y=Y[1:]), {"input__truth": "y"}, "one value for each"),
    "complex.h5": (hdf5(X * 1j), {"input__dataset": "X"}, "complex"),
    "blocks.h5": (pandas_blocks, {}, "pandas"),
    "one-block.h5": (pandas_blocks, {"input__dataset": "df/block0_values"}, "pandas"),
    "text-feature.h5": (lambda path: save(path, records()), {"input__columns": "name"}, "numbers"),
    "lost.h5": (lambda p: (virtual(p), p.with_name("1.h5").unlink()), {}, "1.h5 is missing"),
    "chunk.h5": (damaged_chunk, {}, "damaged"),
    "cut.h5": (truncated(hdf5()), {}, "truncated"),
    "cut.npy": (truncated(npy(X)), {}, "truncated"),
    "objects.npy": (npy(X.astype(object)), {}, "pickled"),
    "archive.npz": (lambda path: np.savez(path, X), {}, "zip archive"),
    "cell.mat": (old_matlab(X[:9].astype(object)), {}, "MATLAB cell"),
    "complex.mat": (old_matlab(X * 1j), {}, "MATLAB complex"),
    "brotli.parquet": (parquet(compression="brotli"), {}, "snappy, zstd"),
    "sparse.parquet": (lambda path: spark_vectors(path, 99), {}, "sparse vectors"),
    "ragged.parquet": (parquet(pd.DataFrame({"v": [*X[1:], X[0, :2]]})), {}, "has 2 values"),
    "two.parquet": (parquet(pd.DataFrame({"v": [*X], "w": [*X]})), {}, "one of v, w"),
    "null.parquet": (parquet(NULLABLE.shift()), {}, "row 0, column 0"),
    "axis.h5": (hdf5(), {"input__feature_axis": 2}, "has 2 axes"),
    "text.mat": (matlab(X, Y), {"input__dataset": "title"}, "MATLAB char"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_whole_is_refused_by_name(name, tmp_path):
    write, settings, cause = REFUSED[name]
    write(tmp_path / name)
    assert cause in refusal(name, *overrides(QUICK | settings), cwd=tmp_path)


NEW_KINDS = ["columns.parquet", "stored.zip", "floats.fcs", "classic.nc", "v5.mat", "sparse.mat"]
NEW_KINDS += ["cells.loom", "cells-v3.h5", "table.csv.gz"]


@pytest.mark.parametrize("name", NEW_KINDS)
def test_a_truncated_or_mistyped_file_gets_one_message(name, tmp_path):
    truncated(FORMS[name][0])(tmp_path / name)
    assert "truncated" in refusal(name, *overrides(QUICK), ranks=3, cwd=tmp_path)
    (tmp_path / name).write_text("<html>Not found</html>")
    assert name in refusal(name, *overrides(QUICK), cwd=tmp_path)


@pytest.mark.parametrize("key", ["c/3/1", "zarr.json"])
def test_a_truncated_key_of_a_zarr_store_gets_one_message(key, tmp_path):
    zarr_array(tmp_path / "x.zarr")
    truncated(lambda _: None)(tmp_path / "x.zarr" / key)
    assert "damaged" in refusal("x.zarr", *overrides(QUICK), ranks=3, cwd=tmp_path)


@pytest.mark.parametrize("ranks", [1, 3])
def test_zarr_text_that_overruns_its_chunk_gets_one_message(ranks, tmp_path):
    group = zarr.open_group(path := tmp_path / "x.zarr", mode="w", zarr_format=2)
    group["X"] = X
    group.create_array("name", shape=(ROWS,), chunks=(ROWS,), dtype=str, compressors=None)[:] = IDS
    patch(path / "name/0", 4, b"\xff\xff\xff\x7f")
    done = run(path, *overrides(QUICK | {"input__ids": "name"}), ranks=ranks, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("error: ")) == (2, 1)
    assert "damaged" in done.stderr and "panic" not in done.stderr
