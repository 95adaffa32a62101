"""The caller's data, in the form that the engine borrows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

Matrix = Any
"""An array, a memory map, a SciPy sparse matrix, a data frame, or nested lists."""


class Table(NamedTuple):
    values: NDArray[Any]
    swapped: bool
    """Whether each value's bytes are in the other order than the machine's."""
    compressed: tuple[NDArray[Any], NDArray[Any]] | None
    """A sparse matrix's row starts and column indices."""
    columns: int
    names: list[str] | None
    of_genes: bool = False
    """Whether the values are genes' expression, and so may be raw counts."""


def table_of(X: Matrix, estimator: BaseEstimator, *, reset: bool) -> Table:
    """Checks `X` against the estimator's columns, or with `reset` records them there."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    is_frame = hasattr(X, "columns")
    # The engine finds NaNs as it reads, and names their place.
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    values, compressed = X, None
    if issparse(X):
        index = np.result_type(X.indptr, X.indices)
        values = np.ascontiguousarray(X.data)
        compressed = np.ascontiguousarray(X.indptr, index), np.ascontiguousarray(X.indices, index)
    if values.dtype.type is np.longdouble:
        values = values.astype(np.float64)
    stored = np.uint8 if values.dtype == bool else values.dtype.newbyteorder("=")
    names = getattr(estimator, "feature_names_in_", None)
    return Table(
        values=np.require(values.view(stored), requirements="A"),
        swapped=not values.dtype.isnative,
        compressed=compressed,
        columns=X.shape[1],
        names=list(names) if is_frame and names is not None else None,
    )
