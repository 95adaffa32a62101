#!/usr/bin/env python3
"""Times a pass over a large file of each format, beside the Python library that users read it with.

Our reader is timed alone, from opening the file to its last tile, through a test that cargo
builds. The last columns are `predict` with a one-cluster model, which also checks, rescales and
labels each row. Files are in the page cache, and each time is the best of several.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import hdf5plugin
import hdf5storage
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import zarr
from common import call_srec, exit_on_error, positive, run_srec

COLUMNS = 32
# The program sets these for itself, and the timer is not the program.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
Writer = Callable[[Path, np.ndarray], object]
Reader = Callable[[Path], object]


def hdf5(**options: Any) -> Writer:
    def write(path: Path, x: np.ndarray) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=x, **options)

    return write


def write_records(path: Path, x: np.ndarray) -> None:
    hdf5()(path, x.view([(f"c{column}", "f4") for column in range(COLUMNS)]).ravel())


def write_netcdf(path: Path, x: np.ndarray) -> None:
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("row", len(x))
        file.createDimension("column", COLUMNS)
        variable = file.createVariable("X", "i2", ["row", "column"], fill_value=-32768)
        variable.scale_factor = 0.01
        variable[:] = x


def write_csv(path: Path, x: np.ndarray) -> None:
    """Repeats the first rows until the text has as many bytes as the matrix."""
    block = pd.DataFrame(x[:50_000]).add_prefix("c").to_csv(index=False)
    header, body = block.split("\n", 1)
    with path.open("w") as file:
        file.write(header + "\n")
        file.writelines([body] * max(1, round(x.nbytes / len(body))))


def write_csr(path: Path, x: np.ndarray) -> None:
    """Keeps the positive half of the values."""
    anndata.AnnData(scipy.sparse.csr_matrix(np.maximum(x, 0))).write_h5ad(path)


def write_columns(path: Path, x: np.ndarray) -> None:
    pd.DataFrame(x).add_prefix("c").to_parquet(path)


def write_unrounded(path: Path, x: np.ndarray) -> None:
    """These values seldom repeat, so they get no dictionary."""
    write_columns(path, x + np.random.default_rng(1).random(x.shape, dtype=np.float32) / 1000)


def write_vectors(path: Path, x: np.ndarray) -> None:
    pq.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(x.ravel(), COLUMNS)}), path)


def read_zarr(path: Path) -> object:
    return zarr.open_array(path)[...]


def write_zarr(**options: Any) -> Writer:
    return lambda path, x: zarr.create_array(path, data=x, **options)


def read_hdf5(path: Path) -> object:
    with h5py.File(path) as file:
        return file["X"][...]


def read_netcdf(path: Path) -> object:
    with netCDF4.Dataset(path) as file:
        return file["X"][:]


FORMATS: dict[str, tuple[Writer, str, Reader]] = {
    "contiguous.h5": (hdf5(), "h5py", read_hdf5),
    "gzip.h5": (hdf5(compression="gzip", compression_opts=1), "h5py", read_hdf5),
    "lzf.h5": (hdf5(compression="lzf"), "h5py", read_hdf5),
    "blosc.h5": (hdf5(**hdf5plugin.Blosc()), "h5py", read_hdf5),
    "records.h5": (write_records, "h5py", read_hdf5),
    "csr.h5ad": (write_csr, "anndata", anndata.read_h5ad),
    "matlab.mat": (lambda path, x: hdf5storage.savemat(str(path), {"X": x}), "h5py", read_hdf5),
    "packed.nc": (write_netcdf, "netCDF4", read_netcdf),
    "c.npy": (np.save, "NumPy", np.load),
    "fortran.npy": (lambda path, x: np.save(path, np.asfortranarray(x)), "NumPy", np.load),
    "text.csv": (write_csv, "pandas", pd.read_csv),
    "columns.parquet": (write_unrounded, "pyarrow", pq.read_table),
    "dictionary.parquet": (write_columns, "pyarrow", pq.read_table),
    "vectors.parquet": (write_vectors, "pyarrow", pq.read_table),
    "zstd.zarr": (write_zarr(), "zarr-python", read_zarr),
    "blosc.zarr": (
        write_zarr(zarr_format=2, compressors={"id": "blosc"}),
        "zarr-python",
        read_zarr,
    ),
    "shards.zarr": (
        write_zarr(chunks=(8192, COLUMNS), shards=(2**20, COLUMNS)),
        "zarr-python",
        read_zarr,
    ),
}


def python_seconds(read: Reader, path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def build_timer() -> str:
    command = ["cargo", "test", "--release", "--lib", "--no-run", "--message-format=json"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in reversed(lines))))


def reader_seconds(timer: str, path: Path, ranks: int) -> float:
    launcher = ["mpirun", "--use-hwthread-cpus", "--bind-to", "hwthread", "-n", str(ranks)]
    command = [*(launcher if ranks > 1 else []), timer, "timed_pass", "--ignored", "--nocapture"]
    output = subprocess.check_output(
        command, env=os.environ | ALLOCATOR | {"READ_SPEED_FILE": str(path)}
    )
    return float(output.split(b"seconds=")[1].split()[0])


def predict(model: Path, path: Path) -> tuple[float, float]:
    """Its seconds, and its peak memory in megabytes."""
    output = model.with_name("labels.h5")
    summary = json.loads(call_srec("predict", model, path, "-o", output, "--json"))
    phases = [phase for phase in summary["phases"] if phase["name"] in ("open", "label")]
    return sum(phase["max"] for phase in phases), summary["peak_memory_bytes"] / 1e6


def gigabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=f"any of {', '.join(FORMATS)} (default: all)")
    parser.add_argument("--megabytes", type=positive, default=1000, help="of float32 values")
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the files")
    options = parser.parse_args()
    if unknown := set(options.formats) - set(FORMATS):
        parser.error(f"unknown formats: {', '.join(unknown)}")
    shape = (options.megabytes * 10**6 // (4 * COLUMNS), COLUMNS)
    x = np.random.default_rng(0).standard_normal(shape, dtype=np.float32).round(3)
    timer = build_timer()
    print(
        "| File | Size | Library | Its time | 1 rank | 2 ranks | `predict`, 1 rank | Its memory |"
    )
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        sample, model = Path(scratch, "sample.npy"), Path(scratch, "model.h5")
        np.save(sample, x[:1000])
        run_srec(sample, model, {"cluster.method": "kmeans", "cluster.k": 1}, ranks=1)
        for name in options.formats or FORMATS:
            write, library, read = FORMATS[name]
            path = Path(options.keep or scratch, f"{options.megabytes}-{name}")
            if not path.exists():
                write(path, x)
            repeats = range(options.repeats)
            times = [min(python_seconds(read, path) for _ in repeats)]
            times += [min(reader_seconds(timer, path, ranks) for _ in repeats) for ranks in (1, 2)]
            seconds, megabytes = min(predict(model, path) for _ in repeats)
            cells = [name, f"{gigabytes(path):.2f} GB", library]
            cells += [f"{own:.3f} s" for own in [*times, seconds]] + [f"{megabytes:.0f} MB"]
            print("|", " | ".join(cells), "|", flush=True)
            if not options.keep:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    exit_on_error(main)
