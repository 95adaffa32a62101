"""A run inflates a compressed file at most twice, whatever its chunks.

A library that is loaded into the program counts the bytes that it reads from the file. No reader
keeps compressed bytes, so each is inflated as often as it is read. Reads of up to 512 bytes are
of headers, and do not count.
"""

import gzip
import subprocess
import zipfile
import zlib

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import writers
import zarr
from harness import Threads, blobs, cluster, overrides, save, succeed

COUNTER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static long *total;

__attribute__((constructor)) static void start(void) {
    total = mmap(0, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("TOTAL"), O_RDWR), 0);
}

static ssize_t count(int file, ssize_t bytes) {
    char link[32], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    if (bytes > 512 && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/counted."))
        __sync_fetch_and_add(total, bytes);
    return bytes;
}

ssize_t read(int file, void *to, size_t len) {
    return count(file, syscall(SYS_read, file, to, len));
}

ssize_t pread(int file, void *to, size_t len, off_t at) {
    return count(file, syscall(SYS_pread64, file, to, len, at));
}

ssize_t pread64(int file, void *to, size_t len, off64_t at) { return pread(file, to, len, at); }
"""
# Two ranks inflate a Parquet page in which the rows of one end and those of the other start.
TWICE = 2.1
# Every method draws the same samples.
QUICK = {"method": "kmeans", "k": 3, "preprocess__pca": 4, "input__ids": ""}
X = np.random.default_rng(0).permutation(blobs([20_000] * 3, columns=16)[0]).astype("f4")


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    """Clusters a file, and returns how many times over it was read, and the labels."""
    folder = tmp_path_factory.mktemp("counter")
    (folder / "count.c").write_text(COUNTER)
    subprocess.run(["cc", "-shared", "-fPIC", "count.c", "-o", "count.so"], cwd=folder, check=True)

    def run(path, ranks, **variables):
        (total := folder / "total").write_bytes(bytes(8))
        variables |= {"LD_PRELOAD": str(folder / "count.so"), "TOTAL": str(total)}
        output = path.with_name("labels.npy")
        (scratch := path.with_name("scratch")).mkdir()
        variables.setdefault("TMPDIR", str(scratch))
        succeed(path, *overrides(QUICK), "-o", output, ranks=ranks, env=variables)
        assert list(scratch.glob("srec*")) == []
        size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
        return np.fromfile(total, "i8")[0] / size, np.load(output)

    return run


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return cluster(save(tmp_path_factory.mktemp("plain") / "x.h5", X), **QUICK).labels


def hdf5(chunks):
    def write(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=X, chunks=chunks, compression=1)

    return write


def cells(path):
    anndata.AnnData(scipy.sparse.csr_matrix(X)).write_h5ad(path, compression="gzip")


def deflated_shards(path):
    folder = path.with_name("x.zarr")
    zarr.create_array(folder, data=X, chunks=(500, 16), shards=(30_000, 16))
    writers.zipped(folder, path, zipfile.ZIP_DEFLATED)


PAGES = {"use_dictionary": False, "data_page_size": 4000, "write_batch_size": 256}
FRAME = pd.DataFrame(X).add_prefix("c")
VECTORS = pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 16)})
FILES = {
    "rows.h5": hdf5((1000, 16)),
    "columns.h5": hdf5((len(X), 1)),
    "whole.h5": hdf5(X.shape),
    "sparse.h5ad": cells,
    "packed.mat": lambda path: scipy.io.savemat(path, {"X": X}, do_compression=True),
    "columns.zarr": lambda path: zarr.create_array(path, data=X, chunks=(len(X), 4)),
    "shards.zip": deflated_shards,
    "columns.parquet": lambda path: FRAME.to_parquet(path, **PAGES),
    "vectors.parquet": lambda path: pq.write_table(VECTORS, path, **PAGES),
    "csv.gz": lambda path: path.write_bytes(
        gzip.compress(FRAME.astype("f8").to_csv(index=False).encode(), 1)
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_ranks_share_what_they_inflate(name, passes, expected, tmp_path):
    FILES[name](path := tmp_path / f"counted.{name}")
    count, labels = passes(path, 3 if name == "whole.h5" else Threads(4))
    assert 0.9 < count < TWICE
    np.testing.assert_array_equal(labels, expected)


def test_ranks_with_no_scratch_file_inflate_for_themselves(passes, expected, tmp_path):
    FILES["whole.h5"](path := tmp_path / "counted.h5")
    count, labels = passes(path, Threads(4), TMPDIR=str(tmp_path / "absent"))
    assert count == pytest.approx(4, abs=0.1)
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("chunks", [(10_000, 16), (5_000_000, 1)])
def test_a_file_that_outgrows_the_cache(chunks, passes, tmp_path):
    """It holds 320 MB: the same 10,000 rows, over and over."""
    x = X[:10_000].round()
    with h5py.File(path := tmp_path / "counted.h5", "w") as file:
        data = file.create_dataset("X", (5_000_000, 16), "f4", chunks=chunks, compression=1)
        for column in range(0, 16, chunks[1]):
            values = np.tile(x[:, column : column + chunks[1]], (chunks[0] // len(x), 1))
            packed = zlib.compress(values, 1)
            for row in range(0, len(data), chunks[0]):
                data.id.write_direct_chunk((row, column), packed)
    count, labels = passes(path, 1)
    assert 0.9 < count < TWICE
    assert (labels.reshape(-1, len(x)) == labels[: len(x)]).all() and len(set(labels[:99])) == 3


def test_vectors_whose_sample_outgrows_memory(passes, tmp_path):
    """The sampled rows hold 330 MB."""
    x = np.tile(X[:1000].round(), (80, 64))
    vectors = pa.table({"v": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])})
    pq.write_table(vectors, path := tmp_path / "counted.parquet")
    count, labels = passes(path, 1)
    assert 0.9 < count < TWICE
    np.save(tmp_path / "x.npy", x)
    succeed("x.npy", *overrides(QUICK), "-o", "plain.npy", cwd=tmp_path)
    np.testing.assert_array_equal(labels, np.load(tmp_path / "plain.npy"))
    (tmp_path / "x.npy").unlink()
