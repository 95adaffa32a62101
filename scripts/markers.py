#!/usr/bin/env python3
"""Clusters an .h5ad of raw counts, and compares each cluster's markers with scanpy's."""

import argparse
import tempfile
from pathlib import Path

import h5py
import scanpy
from common import exit_on_error, positive, run_srec

OURS, THEIRS = 5, 20
METHODS = ("wilcoxon", "t-test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path)
    parser.add_argument("-k", type=positive, required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "result.h5"
        run_srec(arguments.counts, output, {"cluster.k": arguments.k}, ranks=1)
        with h5py.File(output) as result:
            labels, markers = result["labels"][...], result["clusters/markers"][:, :OURS]

    cells = scanpy.read_h5ad(arguments.counts)
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    cells.obs["cluster"] = labels.astype(str)
    for method in METHODS:
        scanpy.tl.rank_genes_groups(
            cells, "cluster", method=method, n_genes=THEIRS, key_added=method
        )
    print(f"| Cluster | Cells | First {OURS} markers | {' | '.join(METHODS)} |")
    print("|---" * (3 + len(METHODS)) + "|")
    for cluster, columns in enumerate(markers):
        genes = list(cells.var_names[columns[columns >= 0]])
        shared = [len(set(genes) & set(cells.uns[m]["names"][str(cluster)])) for m in METHODS]
        fields = [cluster, (labels == cluster).sum(), ", ".join(genes), *shared]
        print(f"| {' | '.join(map(str, fields))} |")


if __name__ == "__main__":
    exit_on_error(main)
