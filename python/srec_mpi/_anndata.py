"""Clustering the cells of an AnnData, in the manner of scanpy's tools."""

from typing import TYPE_CHECKING, Any, Literal

from ._estimator import SREC
from ._table import Matrix, table_of

if TYPE_CHECKING:
    from anndata import AnnData


def annotate(
    adata: "AnnData",
    n_clusters: int | Literal["auto"] = "auto",
    *,
    use_rep: str | None = None,
    layer: str | None = None,
    known: str | None = None,
    key_added: str = "srec",
    copy: bool = False,
    **parameters: Any,
) -> "AnnData | None":
    """Clusters the cells, and fills `adata.obs`.

    `obs[key_added]` gets the clusters as categories "0", "1" and so on, and `obs[key_added +
    "_confidence"]` each cell's share of the votes. `uns[key_added]["params"]` records the run.

    Parameters
    ----------
    adata : AnnData
        The cells.
    n_clusters : int or "auto"
        The number of clusters.
    use_rep : str, optional
        "X", or a key of `obsm`. The default is "X_pca" if that is there, and else "X".
    layer : str, optional
        A key of `layers`, to use in place of "X".
    known : str, optional
        A column of `obs` with the classes of some cells. `obs[key_added + "_class"]` then gets the
        class of each cell's cluster.
    key_added : str
        The name of the column of clusters.
    copy : bool
        Whether to return an annotated copy, and leave `adata` as it is.
    **parameters
        Passed to `SREC`. `outlier_scores=True` adds `obs[key_added + "_outlier_scores"]`.
    """
    import pandas as pd

    if use_rep is None:
        use_rep = "X_pca" if "X_pca" in adata.obsm and layer is None else "X"
    model = SREC(n_clusters, **parameters)
    table = table_of(_matrix(adata, use_rep, layer), SREC(), reset=True)
    classes = None if known is None else _entry(adata, "obs", known)
    model._fit(table._replace(of_genes=use_rep == "X").guided(classes, None, None))

    adata = adata.to_memory(copy=True) if copy else adata
    names = [str(cluster) for cluster in range(model.n_clusters_)]
    adata.obs[key_added] = pd.Categorical.from_codes(model.labels_, names)
    columns = {name: vars(model).get(f"{name}_") for name in ("confidence", "outlier_scores")}
    columns["class"] = None
    if hasattr(model, "cluster_classes_"):
        # A skipped cell's label, -1, picks the last entry.
        columns["class"] = pd.Categorical([*model.cluster_classes_, None])[model.labels_]
    columns = {f"{key_added}_{name}": own for name, own in columns.items() if own is not None}
    for name in adata.uns.get(key_added, {}).get("columns", []):
        if name in adata.obs and name != known:
            del adata.obs[name]
    for name, values in columns.items():
        adata.obs[name] = values
    # Like its columns, an earlier run's colours belong to its clusters.
    adata.uns.pop(f"{key_added}_colors", None)
    used = model.get_params() | {"use_rep": use_rep, "layer": layer, "known": known}
    used |= {"random_state": model.summary_["seed"]}
    adata.uns[key_added] = {"params": {key: own for key, own in used.items() if own is not None}}
    adata.uns[key_added]["columns"] = list(columns)
    return adata if copy else None


def _matrix(adata: "AnnData", use_rep: str, layer: str | None) -> Matrix:
    if use_rep != "X" and layer is not None:
        raise ValueError("use_rep and layer both name the data; give only one of them")
    if layer is not None:
        matrix = _entry(adata, "layers", layer)
    else:
        matrix = adata.X if use_rep == "X" else _entry(adata, "obsm", use_rep)
    if matrix is None:
        raise ValueError("adata has no X; name the data with use_rep or layer")
    # A backed file's sparse X stays sparse.
    return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix


def _entry(adata: "AnnData", part: str, key: str) -> Any:
    entries = getattr(adata, part)
    if key not in entries:
        raise ValueError(f"adata.{part} has no {key!r}; it holds {list(entries)}")
    return entries[key]
