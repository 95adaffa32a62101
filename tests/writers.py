"""Writes the formats that have no writer of their own at hand, or no single call for it."""

import warnings
import zipfile

import h5py
import numpy as np
import scipy.sparse


def fcs(path, x, names, kind="<f4", start=8192, **keywords):
    """An FCS 3.0 file. A keyword such as P1E is written as $P1E, or left out if it is None."""
    data, kind = np.asarray(x).astype(kind).tobytes(), np.dtype(kind)
    text = {"MODE": "L", "NEXTDATA": 0, "PAR": len(names), "TOT": len(x)}
    text["BYTEORD"] = "4,3,2,1" if kind.byteorder == ">" else "1,2,3,4"
    text["DATATYPE"] = "I" if kind.kind == "u" else "FD"[kind.itemsize // 8]
    for at, name in enumerate(names, 1):
        text |= {f"P{at}N": name, f"P{at}B": 8 * kind.itemsize, f"P{at}R": 1024, f"P{at}E": "0,0"}
    text |= {"BEGINDATA": start, "ENDDATA": (end := start + len(data) - 1)} | keywords
    text = {key: value for key, value in text.items() if value is not None}
    pairs = "".join(f"${key}/{str(value).replace('/', '//')}/" for key, value in text.items())
    offsets = "".join(f"{at:8}" for at in (58, 58 + len(pairs), start, end, 0, 0))
    path.write_bytes(f"FCS3.0    {offsets}/{pairs}".encode().ljust(start) + data)
    return path


def cell_ranger(path, x, barcodes, genes, kinds=None):
    """Version 3 if the features have `kinds`, and else version 2."""
    matrix = scipy.sparse.csc_matrix(x.T.astype("i4"))
    with h5py.File(path, "w") as file:
        group = file.create_group("GRCh38" if kinds is None else "matrix")
        for name in ("data", "indices", "indptr", "shape"):
            group.create_dataset(name, data=getattr(matrix, name), compression="gzip")
        group["barcodes"] = np.array(barcodes, "S")
        group["gene_names" if kinds is None else "features/name"] = np.array(genes, "S")
        if kinds is not None:
            group["features/feature_type"] = np.array(kinds, "S")
    return path


def zipped(folder, path, compression=zipfile.ZIP_STORED, within=""):
    with zipfile.ZipFile(path, "w", compression) as archive, warnings.catch_warnings():
        # Zarr's own writer leaves earlier versions of a key in the archive.
        warnings.simplefilter("ignore")
        files = [file for file in folder.rglob("*") if file.is_file()]
        archive.writestr(within + str(files[0].relative_to(folder)), "outdated")
        for file in files:
            archive.write(file, within + str(file.relative_to(folder)))
    return path
