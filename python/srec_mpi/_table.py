"""The caller's data, in the form that the engine borrows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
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
    known: tuple[NDArray[np.int64], list[str]] | None = None
    """Each row's class, and the classes' names unless they are plain numbers."""
    must_link: Sequence[Sequence[int]] = ()
    cannot_link: Sequence[Sequence[int]] = ()

    def guided(
        self, known: ArrayLike | None, must_link: ArrayLike | None, cannot_link: ArrayLike | None
    ) -> "Table":
        """With what the caller knows about the rows."""
        return self._replace(
            known=None if known is None else _classes(known),
            must_link=_pairs("must_link", must_link),
            cannot_link=_pairs("cannot_link", cannot_link),
        )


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


def _classes(known: ArrayLike) -> tuple[NDArray[np.int64], list[str]]:
    # NumPy would turn a NaN in a list of words into a word.
    values = np.asarray(known, dtype=None if hasattr(known, "dtype") else object)
    if values.ndim != 1:
        raise ValueError(f"known has the shape {values.shape}; give one class for each row")
    if values.dtype.kind in "iu" and not np.ma.is_masked(known):
        return np.ascontiguousarray(values, np.int64), []
    numbers: dict[str, int] = {}
    cells = np.ma.masked_array(values, np.ma.getmask(known)).tolist()
    classes = (numbers.setdefault(_name(cell), len(numbers)) for cell in cells)
    return np.fromiter(classes, np.int64), list(numbers)


def _name(cell: object) -> str:
    """A class as a file would hold it. Empty text means unknown."""
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>") else str(cell)


def _pairs(name: str, pairs: ArrayLike | None) -> list[list[int]]:
    rows = np.asarray([] if pairs is None else pairs)
    if rows.size and (rows.shape[1:] != (2,) or rows.dtype.kind not in "iu" or rows.min() < 0):
        raise ValueError(f"{name} must hold pairs of row numbers from 0, as in [(0, 5), (2, 7)]")
    return rows.tolist()
