"""Past each stated limit comes a quick refusal, in little memory, whatever a header claims."""

import resource
import shutil
import struct
import time

import h5py
import numpy as np
import pytest
from harness import blobs, cluster, overrides, refusal, run, save, succeed

MAX_COLUMNS, MAX_LINE = 2**18, 2**24
X, Y = blobs([100, 100])
QUICK = {"method": "kmeans", "k": 2}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def capped(folder):
    return {"cwd": folder, "preexec_fn": cap_memory, "env": {"OPENBLAS_NUM_THREADS": "1"}}


def quick_refusal(folder, *arguments):
    start = time.monotonic()
    message = refusal(*arguments, **capped(folder))
    assert time.monotonic() - start < 10
    return message


@pytest.mark.parametrize("key, most", [("k", 1000), ("anchors", 200_000), ("members", 200)])
@pytest.mark.parametrize("excess", [1, 10**15])
def test_settings_past_their_limit(tmp_path, key, most, excess):
    path = save(tmp_path / "x.h5", X)
    message = quick_refusal(tmp_path, path, *overrides({key: most + excess}))
    assert f"cluster.{key}" in message and f"from 1 to {most}" in message


def claimed(shape):
    def write(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("X", shape, "f4", chunks=(8, 2))[:8, :2] = 1

    return write


def npy_header(shape, descr="<f4"):
    def write(path):
        with path.open("wb") as file:
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_2_0(file, header)
            file.write(bytes(4096))

    return write


def sparse(shape=(3, 4), indptr=(0, 1, 2, 3), indices=(0, 1, 2)):
    def write(path):
        with h5py.File(path, "w") as file:
            file["X/data"], file["X/indptr"], file["X/indices"] = [1.0, 2, 3], indptr, indices
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": shape})

    return write


def text(content):
    return lambda path: path.write_text(content())


WIDE = np.zeros((2, MAX_COLUMNS + 1), "u1")
PAST = {
    "wide.h5": (lambda path: save(path, WIDE), str(MAX_COLUMNS)),
    "wide.npy": (lambda path: np.save(path, WIDE), str(MAX_COLUMNS)),
    "wide.csv": (text(lambda: ("1," * MAX_COLUMNS + "1\n") * 3), str(MAX_COLUMNS)),
    "commas.csv": (text(lambda: "1," * (MAX_LINE // 2 - 1)), str(MAX_COLUMNS)),
    "wide.h5ad": (sparse(shape=(3, 10**12)), str(MAX_COLUMNS)),
    "line.csv": (text(lambda: "1,2\n" * 5000 + "1" * (MAX_LINE + 1)), f"limit of {MAX_LINE}"),
    "quote.csv": (text(lambda: '1,2\n"' + "1,2\n" * MAX_LINE), "never closed"),
    "rows.h5": (claimed((10**11, 2)), "damaged"),
    "more-rows.h5": (claimed((10**15, 2)), "limit"),
    "columns.h5": (claimed((8, 10**11)), "damaged"),
    "rows.npy": (npy_header((10**11, 2)), "truncated"),
    "overflow.npy": (npy_header((2**32, 2**32, 2**32)), "limit"),
    "item.npy": (npy_header((1,), "<U999999999"), "limit"),
    "field.npy": (npy_header((0,), [("a", "|u1", (10**7,))]), str(MAX_COLUMNS)),
    "header.npy": (
        lambda p: p.write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1)),
        "limit",
    ),
    "rows.h5ad": (sparse(shape=(10**12, 4)), "damaged"),
    "indptr.h5ad": (sparse(indptr=(0, 1, 2, 10**15)), "damaged"),
    "indices.h5ad": (sparse(indices=(0, -1, 2)), "damaged"),
}


@pytest.mark.parametrize("name", PAST)
def test_inputs_past_a_limit(tmp_path, name):
    write, cause = PAST[name]
    write(tmp_path / name)
    assert cause in quick_refusal(tmp_path, name, *overrides(QUICK))


def test_the_widest_input_and_the_longest_line_are_read(tmp_path):
    x = (
        np.random.default_rng(0).integers(2, size=(8, MAX_COLUMNS))
        + 9 * (np.arange(8) % 2)[:, None]
    )
    np.savetxt(tmp_path / "wide.csv", x, fmt="%d", delimiter=",")
    (tmp_path / "long.csv").write_text("1,2\n9,9\n" * 3 + "1," + "2".rjust(MAX_LINE - 2) + "\n9,9")
    for name in ("wide.csv", "long.csv"):
        succeed(name, "-o", "out.npy", *overrides(QUICK), **capped(tmp_path))
        assert np.abs(np.diff(np.load(tmp_path / "out.npy"))).tolist() == [1] * 7


def test_a_few_columns_of_a_wide_file_need_little_memory(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f4", (4000, 80_000))
    x[:, 7] = np.arange(4000) % 2
    x.flush()
    succeed("x.npy", "-o", "out.npy", *overrides(QUICK | {"input__columns": 7}), **capped(tmp_path))
    assert np.bincount(np.load(tmp_path / "out.npy")).tolist() == [2000, 2000]
    (tmp_path / "x.npy").unlink()


@pytest.mark.parametrize("compression, text", [("gzip", "S3"), (None, h5py.string_dtype())])
def test_more_files_than_may_be_open_need_little_memory(tmp_path, compression, text):
    with h5py.File(tmp_path / "0.h5", "w") as file:
        file.create_dataset("X", data=X, compression=compression)
        file.create_dataset("name", data=[b"row"] * len(X), dtype=text)
    for number in range(1, 2000):
        shutil.copy(tmp_path / "0.h5", tmp_path / f"{number}.h5")
    settings = QUICK | {"input__ids": "name"}
    succeed("*.h5", "-o", "out.npy", *overrides(settings), **capped(tmp_path))
    assert np.bincount(np.load(tmp_path / "out.npy")).tolist() == [200_000] * 2


def test_a_model_that_claims_a_huge_size(tmp_path):
    path = save(tmp_path / "x.h5", X)
    fitted, names = cluster(path, k=2), []
    with h5py.File(fitted.path) as file:
        file["model"].visititems(
            lambda name, item: names.append(name) if hasattr(item, "shape") else None
        )
    assert "anchors" in names
    for name in names:
        with h5py.File(shutil.copy(fitted.path, tmp_path / "model.h5"), "r+") as file:
            old = file["model"].pop(name)
            file["model"].create_dataset(name, (10**12, *old.shape[1:]), old.dtype, chunks=True)
        assert "damaged" in quick_refusal(tmp_path, "predict", "model.h5", path)


@pytest.mark.parametrize("name", ["x.npy", "x.csv"])
def test_random_damage_never_crashes(tmp_path, name):
    np.save(tmp_path / "x.npy", X[::20])
    np.savetxt(tmp_path / "x.csv", X[::20], fmt="%.1f", delimiter=",", header="a,b")
    whole, rng = np.fromfile(tmp_path / name, "u1"), np.random.default_rng(2)
    for _ in range(60):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=3)] = rng.choice(list(b"09,;\"'( \n\r\t#\xff"), 3)
        damaged[: rng.choice([len(whole), rng.integers(len(whole))])].tofile(tmp_path / name)
        done = run(name, *overrides(QUICK), **capped(tmp_path))
        assert done.returncode in (0, 2), done.stderr


@pytest.mark.parametrize("part", ["heap", "references"])
def test_a_flipped_bit_in_text_of_any_length_never_crashes(tmp_path, part):
    path = save(tmp_path / "x.h5", X[::10], name=[f"cell {row}" for row in range(20)])
    with h5py.File(path) as file:
        references = file["name"].id.get_offset()
    whole, rng, codes = np.fromfile(path, "u1"), np.random.default_rng(4), set()
    start = whole.tobytes().index(b"GCOL") if part == "heap" else references
    for _ in range(60):
        damaged = whole.copy()
        damaged[start + rng.integers(320)] ^= 1 << rng.integers(8)
        damaged.tofile(path)
        codes.add(
            run(
                path, *overrides(QUICK | {"input__ids": "name"}), cwd=tmp_path, timeout=20
            ).returncode
        )
    assert 2 in codes and codes <= {0, 2}
