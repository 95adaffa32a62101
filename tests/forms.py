"""One matrix, and how the real writers save it in every form."""

import decimal
import gzip
import json
import zipfile

import anndata
import h5py
import hdf5plugin
import hdf5storage
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse
import writers
import xarray
import zarr
from harness import save

# If netCDF4 was imported first, h5py would load its filters, which belong to another HDF5.
hdf5plugin.register()

# Whole numbers below 128 are exact in every type. The clusters overlap, so that a value out of
# place moves labels, and there are enough rows for each of three ranks to label some.
GRID, COLUMNS = (90, 100), 6
ROWS = GRID[0] * GRID[1]
RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=ROWS)
X = (RNG.normal(40, 30, (ROWS, COLUMNS)) + 25 * np.eye(3, COLUMNS)[Y]).round().clip(0, 127)
CUBE = X.reshape(*GRID, COLUMNS)
NAMES = list("abcdef")
CLASSES = np.array(["ant", "bee", "émeu"])[Y]
IDS = [f"r{row}" for row in range(ROWS)]
QUICK = {"method": "kmeans", "k": 3, "preprocess__transform": "none"}
FRAME = pd.DataFrame(X, columns=NAMES)


def hdf5(x=X, y=Y, file=None, **options):
    def write(path):
        with h5py.File(path, "w", **(file or {})) as out:
            out.create_dataset("X", data=x, **options)
            out["y"] = y

    return write


def records(text="S8", **types):
    table = FRAME.astype({"a": "u1", "b": ">f4", "c": "f2", "d": "i8"} | types).assign(y=Y)
    table.insert(0, "name", IDS)
    return table.to_records(index=False, column_dtypes={"name": text})


def one_column_each(path):
    with h5py.File(path, "w") as file:
        for name, kind in zip(NAMES, ["f4", "i2", "f8", "u1", "f4", "f4"], strict=True):
            file.create_dataset(f"t/{name}", data=FRAME[name], dtype=kind, compression="gzip")
        file["y"] = Y


def virtual(path):
    layout = h5py.VirtualLayout(X.shape, "f8")
    for part, rows in enumerate([slice(0, 100), slice(100, ROWS)]):
        save(path.with_name(f"{part}.h5"), X[rows])
        layout[rows] = h5py.VirtualSource(f"{part}.h5", "X", X[rows].shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("X", layout)
        file["y"] = Y


def linked(path):
    hdf5(compression="gzip")(path.with_name("other.h5"))
    with h5py.File(path, "w") as file:
        file["values"] = h5py.ExternalLink("other.h5", "X")
        file["y"] = Y


def h5ad(x, y=None, pca=None, **options):
    def write(path):
        obs = pd.DataFrame({"y": pd.Categorical(CLASSES) if y is None else y}, index=IDS)
        var = pd.DataFrame(index=NAMES)
        obsm = {"X_pca": X[:, :2] if pca is None else pca}
        cells = anndata.AnnData(x, obs=obs, var=var, obsm=obsm)
        (cells.write_zarr if path.suffix == ".zarr" else cells.write_h5ad)(path, **options)

    return write


def matlab(x, y):
    return lambda path: hdf5storage.savemat(str(path), {"X": x, "y": y, "title": "run 1"})


def netcdf(x, kind, attributes=None, form="NETCDF4", unlimited=False, **options):
    def write(path):
        with netCDF4.Dataset(path, "w", format=form) as file:
            axes = ["lat", "lon", "band"][-x.ndim :]
            for axis, size in zip(axes, x.shape, strict=True):
                file.createDimension(axis, None if unlimited and axis == axes[0] else size)
            file.createVariable("lon", "f8", ["lon"])[:] = np.arange(x.shape[-2])
            variable = file.createVariable("X", kind, axes, **options)
            variable.setncatts(attributes or {})
            variable[:] = x
            file.createVariable("y", "i4", axes[:-1])[:] = Y.reshape(x.shape[:-1])

    return write


def netcdf_grids(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("lat", GRID[0])
        file.createDimension("lon", GRID[1])
        for name, values in FRAME.assign(y=Y).items():
            file.createVariable(name, "f4", ["lat", "lon"])[:] = values.to_numpy().reshape(GRID)


def npy(x, y=Y):
    return lambda path: (np.save(path, x), np.save(path.with_name("y.npy"), y))


def text(index=False, **options):
    return lambda path: FRAME.assign(y=CLASSES).to_csv(path, index=index, **options)


def old_h5ad(sparse):
    """The layout before AnnData 0.7."""

    def write(path):
        with h5py.File(path, "w") as file:
            matrix = sparse(X)
            for name in ("data", "indices", "indptr"):
                file[f"X/{name}"] = getattr(matrix, name)
            file["X"].attrs.update({"h5sparse_format": matrix.format, "h5sparse_shape": X.shape})
            file["obs"] = np.rec.fromarrays([np.array(IDS, "S"), Y], names="index,y")
            file["var"] = np.array(NAMES, "S").astype([("index", "S1")])
            file["obsm"] = np.rec.fromarrays(
                [X, X[:, :2]], [("X_pca", "f4", 6), ("X_umap", "f8", 2)]
            )
            file["uns/y_categories"] = np.array(["ant", "bee", "emu"], "S")

    return write


def loom(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=X.T, chunks=(4, 64), compression="gzip")
        file["col_attrs/CellID"], file["col_attrs/y"], file["row_attrs/Gene"] = IDS, Y, NAMES


def cell_ranger(*kinds):
    def write(path):
        x, genes = (np.c_[X, Y * 99], [*NAMES, "CD3"]) if kinds else (X, NAMES)
        writers.cell_ranger(path, x, IDS, genes, kinds or None)
        np.save(path.with_name("y.npy"), Y)

    return write


def old_matlab(x, y=Y, **options):
    return lambda path: scipy.io.savemat(path, {"X": x, "y": y, "title": "run 1"}, **options)


def parquet(frame=FRAME, **options):
    return lambda path: frame.assign(y=CLASSES).to_parquet(path, **options)


def vectors(kind, **options):
    def write(path):
        column = pa.array(list(X.astype(kind.value_type.to_pandas_dtype())), kind)
        table = pa.table({"name": IDS, "year": 2000 + Y, "vector": column, "y": Y})
        pq.write_table(table, path, **options)

    return write


def spark_vectors(path, size=None):
    rows = [{"type": 1, "size": size, "indices": None, "values": row} for row in X.tolist()]
    lists = [("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float64()))]
    kind = pa.struct([("type", pa.int8()), ("size", pa.int32()), *lists])
    pq.write_table(pa.table({"features": pa.array(rows, kind), "y": Y}), path)


def parts(ending, write):
    def write_all(folder):
        table = FRAME.assign(y=CLASSES)
        for number, rows in enumerate(
            [slice(0, 0), slice(0, 4000), slice(0, 0), slice(4000, None)]
        ):
            (folder / f"day={number // 2}").mkdir(parents=True, exist_ok=True)
            write(table[rows], folder / f"day={number // 2}/part-{number}.{ending}", index=False)
        for name in ("_SUCCESS", ".part-1.crc", f"part-9.{ending}"):
            (folder / name).touch()

    return write_all


def zarr_group(x=X, version=3, **options):
    def write(path):
        group = zarr.open_group(path, mode="w", zarr_format=version)
        group.create_array("X", data=x, **options)
        group.create_array("y", data=Y)

    return write


def zarr_array(path):
    zarr.create_array(path, data=X.astype("f4"), chunks=(1000, 2))
    np.save(path.with_name("y.npy"), Y)


def zipped(write, *options):
    def write_zip(path):
        write(folder := path.with_name("unzipped.zarr"))
        writers.zipped(folder, path, *options)

    return write_zip


def field(x=CUBE, **options):
    """An xarray dataset, with time first."""

    def write(path):
        values = {"X": (("time", "lat", "lon"), np.moveaxis(x, 2, 0), {"top": np.nan})}
        data = xarray.Dataset(values | {"y": (("lat", "lon"), Y.reshape(GRID))})
        (data.to_zarr if path.suffix == ".zarr" else data.to_netcdf)(path, **options)

    return write


def cytometry(kind, added=0, **keywords):
    table, names = np.c_[np.arange(ROWS) % 1000, X + added, Y], ["Time", *NAMES, "y"]
    return lambda path: writers.fcs(path, table, names, kind, P2S="CD4/8", **keywords)


def patch(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


def far_offsets(path):
    """The data end past what the header can state, and one byte off."""
    start = 10**8 - 1000
    cytometry("<f4", BEGINDATA=start, ENDDATA=start + 32 * ROWS)(path)
    patch(path, start, path.read_bytes()[8192:])
    patch(path, 26, b"%8d99999999" % start)


def supplement(path):
    cytometry("<f4", X, BEGINSTEXT=4000, ENDSTEXT=4042)(path)
    patch(path, 4000, b"/" + b"".join(b"$P%dG/2/" % at for at in range(2, 8)))


def streamed(path):
    netcdf(X, "f8", form="NETCDF3_CLASSIC", unlimited=True)(path)
    patch(path, 4, b"\xff" * 4)


def stored(x, meant, kind, **attributes):
    """The bits of `meant` integers in a variable of another `kind`, with an offset back to X."""

    def write(path):
        netcdf(x.astype(meant).view(kind), kind)(path)
        with netCDF4.Dataset(path, "a") as file:
            file["X"].setncatts(attributes | {"add_offset": X[0, 0] - x[0, 0]})

    return write


def edited(write, key, **metadata):
    def write_and_edit(path):
        write(path)
        file = path / "X" / key
        file.write_text(json.dumps(json.loads(file.read_text()) | metadata))

    return write_and_edit


def parquet_of_other_types(path):
    """Beside the features stand a map, nulls and old timestamps. One row group is empty."""
    table = pa.table(FRAME.astype({"a": "u4", "b": "u2"}).assign(y=Y, at=pd.to_datetime(Y)))
    pairs = pa.array([[(key, key) for key in range(9)]] * ROWS, pa.map_(pa.int8(), pa.float32()))
    table = table.append_column("pairs", pairs).append_column("none", pa.nulls(ROWS))
    with pq.ParquetWriter(path, table.schema, use_deprecated_int96_timestamps=True) as writer:
        for part in (table[:0], table[:4000], table[:0], table[4000:]):
            writer.write_table(part)


def python_2_npy(path):
    npy(X)(path)
    path.write_bytes(path.read_bytes().replace(b"(9000, 6), }  ", b"(9000L, 6L), }", 1))


def turned_csv(path):
    FRAME.set_axis(IDS).T.to_csv(path)
    np.save(path.with_name("y.npy"), Y)


def gzip_members(path):
    content = FRAME.assign(y=CLASSES).to_csv(index=False).encode()
    path.write_bytes(gzip.compress(content[:5000]) + gzip.compress(content[5000:]))


TYPES = {"a": "u1", "b": "f4", "c": "f2", "d": "Int64", "e": "u8"}
DECIMALS = FRAME.map(lambda value: decimal.Decimal(value).quantize(decimal.Decimal("0.01")))
NULLABLE = FRAME.astype({"b": "Int32"}).set_axis(IDS)
BLOSC = {"id": "blosc", "cname": "lz4", "shuffle": 1}
SLASHES = {"name": "v2", "separator": "/"}
SHARDS = zarr.codecs.ShardingCodec(chunk_shape=(700, 4), index_location="start")
TURNED = [zarr.codecs.TransposeCodec(order=(1, 0))]
PACKED = {"X": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -999}}
FIRST = {"input__feature_axis": 0}
BESIDE = {"input__truth": "y.npy"}
FORMS = {
    **{f"{kind}.h5": (hdf5(dtype=kind), {}) for kind in ["f2", "f4", "i1", "u2", "i4", "u8", "g"]},
    "big-endian.h5": (hdf5(dtype=">f8", y=Y.astype(">i2")), {}),
    "user-block.h5": (hdf5(file={"userblock_size": 1024}, y=Y + 0.5), {}),
    "gzip.h5": (hdf5(compression="gzip", y=CLASSES.astype(object)), {}),
    "shuffled.h5": (hdf5(dtype="f4", compression="gzip", shuffle=True, chunks=(700, 4)), {}),
    "row-chunks.h5": (hdf5(compression="gzip", chunks=(1, COLUMNS)), {}),
    "lzf.h5": (hdf5(compression="lzf", y=np.char.encode(CLASSES)), {}),
    "blosc.h5": (hdf5(**hdf5plugin.Blosc("zstd")), {}),
    "cube.h5": (hdf5(CUBE, Y.reshape(GRID)), {}),
    "gzip-cube.h5": (hdf5(CUBE, compression="gzip", chunks=(17, 33, 4)), {}),
    "linked.h5": (linked, {}),
    "virtual.h5": (virtual, {}),
    "records.h5": (lambda path: save(path, records()), {}),
    "text-records.h5": (lambda path: save(path, records(h5py.string_dtype(), e="g")), {}),
    "list.h5": (one_column_each, {"input__dataset": [f"t/{name}" for name in NAMES]}),
    "group.h5": (one_column_each, {"input__dataset": "t"}),
    "wider.h5": (hdf5(np.c_[Y, X[:, 3:], Y, X[:, :3]]), {"input__columns": ["5:", 1, "2:4"]}),
    "dense.h5ad": (h5ad(X, pd.array(Y, dtype="Int64")), {}),
    "csr.h5ad": (h5ad(scipy.sparse.csr_matrix(X, dtype="f4"), compression="gzip"), {}),
    "csc.h5ad": (h5ad(scipy.sparse.csc_matrix(X)), {}),
    "pca.h5ad": (h5ad(X * 0, pca=X), {"input__dataset": "obsm/X_pca", "input__truth": "obs/y"}),
    "matrix.mat": (matlab(X, Y + 1.0), {}),
    "cube.mat": (matlab(CUBE.astype("i2"), Y.reshape(GRID)), {}),
    "plain.nc": (netcdf(X, "f4"), {}),
    "packed.nc": (netcdf(CUBE, "i2", {"scale_factor": 0.25, "add_offset": 9.0}, zlib=True), {}),
    "grids.nc": (netcdf_grids, {"input__dataset": NAMES}),
    "c.npy": (npy(X.astype("f4"), CLASSES), BESIDE),
    "fortran.npy": (npy(np.asfortranarray(X, ">f2")), BESIDE),
    "fortran-cube.npy": (npy(np.asfortranarray(CUBE), np.asfortranarray(Y.reshape(GRID))), BESIDE),
    "records.npy": (npy(records("U8")), {}),
    "fortran-records.npy": (npy(np.asfortranarray(records().reshape(GRID))), {}),
    "index.csv": (text(index=True), {}),
    "tabs.tsv": (text(sep="\t"), {}),
    "excel.csv": (text(sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"), {}),
    "savetxt.txt": (lambda path: np.savetxt(path, np.c_[X, Y]), {"input__truth": COLUMNS}),
    "table.csv.gz": (gzip_members, {}),
    "csv-parts": (parts("csv", pd.DataFrame.to_csv), {}),
    "turned.csv": (turned_csv, BESIDE | FIRST),
    "turned.h5": (hdf5(X.T, compression="gzip"), FIRST),
    "turned-cube.npy": (npy(CUBE.transpose(0, 2, 1).copy()), BESIDE | {"input__feature_axis": -2}),
    "python-2.npy": (python_2_npy, BESIDE),
    "frame.h5ad": (h5ad(X * 0, pca=NULLABLE), {"input__dataset": "obsm/X_pca"}),
    "old-csr.h5ad": (old_h5ad(scipy.sparse.csr_matrix), {}),
    "old-csc.h5ad": (old_h5ad(scipy.sparse.csc_matrix), {}),
    "old-pca.h5ad": (old_h5ad(scipy.sparse.csr_matrix), {"input__dataset": "obsm/X_pca"}),
    "cells.loom": (loom, {}),
    "cells-v2.h5": (cell_ranger(), BESIDE),
    "cells-v3.h5": (cell_ranger(*["Gene Expression"] * COLUMNS, "Antibody Capture"), BESIDE),
    "v5.mat": (old_matlab(X), {}),
    "v7-cube.mat": (old_matlab(CUBE.astype("u1"), Y.reshape(GRID), do_compression=True), {}),
    "sparse.mat": (old_matlab(scipy.sparse.csc_matrix(X), do_compression=True), {}),
    "struct.mat": (old_matlab({"values": X.astype("f4"), "unit": "m"}), {}),
    "classic.nc": (netcdf(X, "f8", form="NETCDF3_CLASSIC"), {}),
    "offset-cube.nc": (netcdf(CUBE, "i1", form="NETCDF3_64BIT_OFFSET", unlimited=True), {}),
    "cdf5.nc": (netcdf(X, "u2", {"scale_factor": 0.5}, "NETCDF3_64BIT_DATA", True), {}),
    "time-cube.nc": (field(encoding={"X": {"zlib": True, "chunksizes": (1, 90, 100)}}), {}),
    "classic-cube.nc": (field(format="NETCDF3_CLASSIC", unlimited_dims=["time"]), {}),
    "columns.parquet": (parquet(), {}),
    "types.parquet": (parquet(FRAME.astype(TYPES), compression="zstd", row_group_size=700), {}),
    "decimals.parquet": (parquet(DECIMALS, compression="gzip", write_statistics=False), {}),
    "pages.parquet": (parquet(compression="lz4", data_page_size=999, data_page_version="2.0"), {}),
    "fixed.parquet": (vectors(pa.list_(pa.float32(), COLUMNS), use_dictionary=False), {}),
    "lists.parquet": (vectors(pa.list_(pa.int16()), row_group_size=4000, data_page_size=999), {}),
    "spark.parquet": (spark_vectors, {}),
    "parquet-parts": (parts("parquet", pd.DataFrame.to_parquet), {}),
    "array.zarr": (zarr_array, BESIDE),
    "v2.zarr": (zarr_group(X.astype(">i2"), 2, chunks=(700, 4), order="F", compressors=BLOSC), {}),
    "shards.zarr": (zarr_group(chunks=(700, 4), shards=(2800, 8)), {}),
    "stored.zip": (zipped(zarr_group(chunks=(500, 6), shards=(4000, 6))), {}),
    "deflated.zip": (zipped(zarr_group(version=2), zipfile.ZIP_DEFLATED, "x.zarr/"), {}),
    "cells.zarr": (h5ad(scipy.sparse.csr_matrix(X)), {}),
    "v2-cube.zarr": (field(zarr_format=2, encoding=PACKED), {}),
    "v3-cube.zarr": (field(zarr_format=3), {}),
    "nested.zarr": (zarr_group(version=2, chunks=(700, 4), chunk_key_encoding=SLASHES), {}),
    "other-keys.zarr": (edited(zarr_group(version=2), ".zarray", _nczarr_array={}), {}),
    "big-endian.zarr": (zarr_group(serializer=zarr.codecs.BytesCodec(endian="big")), {}),
    "index-first.zarr": (zarr_group(chunks=(2800, 8), serializer=SHARDS, compressors=None), {}),
    "turned-shards.zarr": (zarr_group(chunks=(700, 4), shards=(2800, 8), filters=TURNED), {}),
    "zeros.zarr": (zarr_group(attributes={"_ARRAY_DIMENSIONS": ["a", "b"]}), {}),
    "deflated-shards.zip": (zipped(zarr_group(chunks=(50, 6), shards=(4000, 6)), 8), {}),
    "streamed.nc": (streamed, {}),
    "byte-range.nc": (stored(X + 128, "u1", "i1", valid_range=np.int16([0, 255])), {}),
    "signed.nc": (stored(X - 100, "i1", "u1", _Unsigned="false"), {}),
    "index.parquet": (parquet(FRAME.set_axis(pd.Index(RNG.permutation(ROWS), name="n"))), {}),
    "others.parquet": (parquet_of_other_types, {}),
    "gain.fcs": (cytometry("<f4", [0, 7, 0, 0, 0, 0] * X, P3G=8), {}),
    "uncounted.fcs": (cytometry(">u2", TOT=None), {}),
    "far-offsets.fcs": (far_offsets, {}),
    "supplement.fcs": (supplement, {}),
    "floats.fcs": (cytometry(">f4"), {}),
    "integers.fcs": (cytometry("<u2", 4096), {"input__columns": ["CD4/8", "b:f"]}),
}
