#!/usr/bin/env python3
"""Damages small valid files at random, and runs the program on each, in bounded time and memory.

A run must end in a result or in one error. Each other ending is printed once, and its file is kept.
It needs the packages in tests/requirements.txt. In HDF5 files it damages only what the program
parses itself, since the HDF5 library does not survive all damage to its own structures.
"""

import argparse
import gzip
import importlib
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse
import zarr

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
writers = importlib.import_module("writers")

CPU_SECONDS, MEMORY_BYTES = 10, 1 << 30
X = np.random.default_rng(0).integers(9, size=(24, 3)) + 20.0 * (np.arange(24) % 2)[:, None]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(name=[f"r{row}" for row in range(24)])
RECORD = [("a", "u1", (2, 2)), ("b", "S2"), ("c", ">i2")]
EDGES = [0, 1, 2, 7, 255, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**63, -1]
WORDS = [*b", ; \" ' ( ) [ ] # / . - e E NaN , \\ \xff \xfe\xff".split(), b"\n", b"\r", b"\t", b""]
VALUES: list[Any] = [*EDGES, 0.5, 1e300, None, True, "", "NaN", "<f2", "|O", "F"]
VALUES += [[], [0], [1, 1, 1], {}]


def netcdf(form: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with netCDF4.Dataset(path, "w", format=form) as file:  # type: ignore[arg-type]
            for name, size in {"time": None, "lat": 4, "lon": 6}.items():
                file.createDimension(name, size)
                file.createVariable(name, "f4", [name])[:] = np.arange(size or 3)
            values = file.createVariable("X", "i2", ["time", "lat", "lon"], fill_value=-9)
            values.setncatts({"scale_factor": 0.5, "valid_range": np.array([0, 99], "i2")})
            values[:] = X.T.reshape(3, 4, 6)

    return write


def hdf5(path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=np.tile(X, (8, 1)), compression="gzip", shuffle=True)
        file["name"] = [f"r{row}" for row in range(8 * len(X))]
        file["X"].attrs["_Unsigned"] = "false"


def vectors(**options: Any) -> Callable[[Path], None]:
    table = pa.table({"name": FRAME["name"], "v": [*X[:-1], None]})
    return lambda path: pq.write_table(table, path, row_group_size=16, **options)


def zarr_group(**options: Any) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        group = zarr.open_group(path, mode="w", zarr_format=3 if "shards" in options else 2)
        group.create_array("X", data=X, chunks=(8, 2), attributes={"missing_value": 1}, **options)
        group.create_array("name", shape=(len(X),), dtype=str)[:] = FRAME["name"].to_numpy()

    return write


def zipped(path: Path) -> None:
    zarr_group()(path.with_suffix(".folder"))
    writers.zipped(path.with_suffix(".folder"), path)


SEEDS: dict[str, Callable[[Path], object]] = {
    "classic.nc": netcdf("NETCDF3_CLASSIC"),
    "cdf5.nc": netcdf("NETCDF3_64BIT_DATA"),
    "dense.mat": lambda path: scipy.io.savemat(path, {"X": X, "title": "run"}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"s": {"X": X, "t": {"unit": "m"}}}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": scipy.sparse.csc_matrix(X)}),
    "packed.mat": lambda path: scipy.io.savemat(path, {"X": X}, do_compression=True),
    "floats.fcs": lambda path: writers.fcs(path, X, ["Time", "b", "c"], start=400),
    "dyes.fcs": lambda path: writers.fcs(
        path, X, list("abc"), start=400, P1G=2, SPILLOVER="2,a,c,1,0.1,0.2,1"
    ),
    "integers.fcs": lambda path: writers.fcs(path, X, list("abc"), ">u2", start=400, P1E="4,1"),
    "plain.npy": lambda path: np.save(path, np.asfortranarray(X[:8], "f2")),
    "records.npy": lambda path: np.save(path, np.arange(64, dtype="u1").view(RECORD)),
    "table.csv": lambda path: FRAME.to_csv(path),
    "excel.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", quoting=1),
    "wide.tsv": lambda path: FRAME[:8].to_csv(path, sep="\t", encoding="utf-16"),
    "spaces.txt": lambda path: np.savetxt(path, X, "%g", header="title\na b c"),
    "table.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode(), 0)),
    "columns.parquet": lambda path: pq.write_table(
        pa.table({"a": X[:, 0], "b": X[:, 1].astype("i2"), "name": FRAME["name"]}),
        path,
        compression="none",
        store_schema=False,
    ),
    "vectors.parquet": vectors(store_schema=False, use_dictionary=False),
    "pages.parquet": vectors(store_schema=False, compression="none", data_page_version="2.0"),
    "v2.zarr": zarr_group(order="F"),
    "shards.zarr": zarr_group(shards=(16, 4)),
    "zarr.zip": zipped,
    "heap.h5": hdf5,
}
RESULTS = {"tree.result": [], "kmeans.result": ["--set=cluster.method=kmeans"]}


def damage_bytes(data: bytes, rng: random.Random, places: range | None = None) -> bytes:
    """Within `places`, the length stays the same."""
    at = rng.choice(places or range(max(len(data), 1)))
    size, number = rng.choice([1, 2, 4, 8]), rng.choice(EDGES)
    digits = list(re.finditer(rb"\d+", data))
    match rng.randrange(3 if places else 8):
        case 0 if data:
            return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        case 1:
            return data[:at] + rng.randbytes(1) + data[at + 1 :]
        case 2 | 3:
            at -= at % size
            edge = (number % 256**size).to_bytes(size, rng.choice(["big", "little"]))
            return data[:at] + edge + data[at + size :]
        case 4 if digits:
            start, end = rng.choice(digits).span()
            return data[:start] + b"%d" % number + data[end:]
        case 5:
            return data[:at] + rng.choice(WORDS) * rng.choice([1, 1, 3000]) + data[at + 1 :]
        case 6:
            return data[:at] + data[rng.randrange(len(data) + 1) :]
    return data[:at]


def damage_json(value: Any, rng: random.Random) -> Any:
    if not (isinstance(value, dict | list) and value and rng.random() < 0.9):
        return rng.choice(VALUES)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    value[key] = damage_json(value[key], rng)
    return value


def damage_hdf5(path: Path, rng: random.Random) -> None:
    """In a heap of text, in the references to it, or in a compressed chunk."""
    data = path.read_bytes()
    spans = [(found.start(), 400) for found in re.finditer(b"GCOL", data)]
    with h5py.File(path) as file:
        if "X" in file:
            chunk = file["X"].id.get_chunk_info(0)
            spans += [(chunk.byte_offset, chunk.size), (file["name"].id.get_offset(), 400)]
    start, size = rng.choice(spans)
    path.write_bytes(damage_bytes(data, rng, range(start, start + size)))


def damage_result(path: Path, rng: random.Random) -> None:
    """In an array's values or shape, or in an attribute's JSON."""
    with h5py.File(path, "r+") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if hasattr(item, "shape") else None)
        if rng.random() < 0.25:
            texts = [(item.attrs, key) for item in (file, file["model"]) for key in item.attrs]
            own, key = rng.choice([(own, key) for own, key in texts if isinstance(own[key], str)])
            own[key] = json.dumps(damage_json(json.loads(own[key]), rng))
            return
        values = file.pop(name := rng.choice(names))[...]
        if values.dtype.kind in "iuf" and values.size and rng.random() < 0.7:
            wild = [np.nan, np.inf, 1e38, 1e-38] * 3 if values.dtype.kind == "f" else []
            place = rng.choice([slice(None), 0, -1, rng.randrange(values.size)])
            values.flat[place] = np.array(rng.choice([*EDGES, *wild])).astype(values.dtype)
            file[name] = values
        elif values.ndim and rng.random() < 0.9:
            others = [values[:0], values[1:], values[..., :0], values[..., 1:], values.T]
            file[name] = rng.choice([*others, np.concatenate([values] * 2), values[None]])


def damage(path: Path, rng: random.Random) -> None:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        path = rng.choice(files + 4 * [file for file in files if file.name[0] in ".z"])
    if path.suffix == ".result" and rng.random() < 0.9:
        damage_result(path, rng)
    elif path.suffix in (".h5", ".result"):
        damage_hdf5(path, rng)
    elif path.name.startswith((".z", "zarr.json")) and rng.random() < 0.8:
        path.write_text(json.dumps(damage_json(json.loads(path.read_text()), rng)))
    else:
        data = path.read_bytes()
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = damage_bytes(data, rng)
        path.write_bytes(data)


def limit() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def ending(command: list[str], folder: Path) -> str:
    """Either "result" or "error", or else what went wrong."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"},
            preexec_fn=limit,
            capture_output=True,
            timeout=30 * CPU_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "a hang"
    errors = done.stderr.decode(errors="replace")
    if panic := re.search(r"panicked at (?:\S*/registry/src/[^/]+/)?(\S+)\n(.*)", errors):
        return f"a panic at {panic[1]} {re.sub('[0-9]+', 'N', panic[2])[:80]}"
    if done.returncode == 0:
        return "result"
    if done.returncode == 2 and len(re.findall("^error: ", errors, re.M)) == 1:
        return "error"
    return f"exit {done.returncode}: {re.sub('[0-9]+', 'N', errors.strip())[-80:]}"


def job(name: str, rng: random.Random) -> list[str]:
    """The arguments that read the file `name`."""
    if name in RESULTS:
        options = rng.choice([[], ["-k3"], ["--set=output.outlier_score=true"]])
        uses = [["predict", name, "x.npy", *options], ["update", name, "x.npy"]]
        uses = [[*use, "-o", "out.h5", "--threads=1"] for use in uses]
        return rng.choice([*uses, ["report", name, "-o", "out.html"]])
    quick = ["-k2", "--set=cluster.method=kmeans", "--set=input.missing=skip", "--threads=1"]
    ids = ["--set=input.ids=name"] if name.endswith((".h5", ".zarr")) else []
    return [name, "-o", "out.nc" if name.endswith(".nc") else "out.csv", *quick, *ids]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def fuzz(name: str, options: argparse.Namespace, folder: Path) -> Counter[str]:
    program, whole, endings = str(options.program.resolve()), folder / name, Counter[str]()
    np.save(folder / "x.npy", np.tile(X, (4, 1)) + np.random.default_rng(0).random((96, 3)))
    if name in RESULTS:
        assert ending([program, "x.npy", "-k2", "-o", name, *RESULTS[name]], folder) == "result"
    else:
        SEEDS[name](whole)
        assert ending([program, *job(name, random.Random())], folder) == "result", name
    for number in range(options.runs):
        rng, own = random.Random(f"{options.seed} {name} {number}"), folder / "run"
        copy(whole, own / name)
        copy(folder / "x.npy", own / "x.npy")
        damage(own / name, rng)
        arguments = job(name, rng)
        endings[end := ending([program, *arguments], own)] += 1
        if end not in ("result", "error") and endings[end] == 1:
            kept = options.keep / f"{options.seed}-{name}-{number}"
            copy(own, kept)
            print(f"{end}\n    cd {kept} && srec-mpi {' '.join(arguments)}", flush=True)
        shutil.rmtree(own)
    return endings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=f"of {', '.join(SEEDS | RESULTS)} (default: all)")
    parser.add_argument("--runs", type=int, default=500, help="for each file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--program", type=Path, default=ROOT / "target/release/srec-mpi")
    parser.add_argument("--keep", type=Path, default=ROOT / "target/fuzz", help="for the faults")
    options, faults = parser.parse_args(), 0
    if unknown := set(options.files) - set(SEEDS | RESULTS):
        parser.error(f"unknown files: {', '.join(unknown)}")
    for name in options.files or SEEDS | RESULTS:
        with tempfile.TemporaryDirectory() as folder:
            endings = fuzz(name, options, Path(folder))
        results, errors = endings.pop("result", 0), endings.pop("error", 0)
        print(f"{name}: {results} results, {errors} errors, {endings.total()} faults", flush=True)
        faults += endings.total()
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
