"""The scikit-learn estimator."""

import inspect
import json
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from ._engine import Model
from ._progress import Printer
from ._request import Request, request, seed_of
from ._table import Matrix, Table, table_of

# The config key that each parameter sets.
KEYS = {
    "n_clusters": "cluster.k",
    "method": "cluster.method",
    "fit_rows": "cluster.fit_rows",
    "metric": "preprocess.metric",
    "transformation": "preprocess.transform",
    "standardize": "preprocess.standardize",
    "pca": "preprocess.pca",
    "missing": "input.missing",
    "outlier_scores": "output.outlier_score",
}


class SREC(ClusterMixin, BaseEstimator):
    """Spectral ensemble clustering: clusters of any shape, in any number of rows.

    It fits on a bounded random sample, and then labels every row. The same data, settings and
    seed give the same labels as the srec-mpi program, on any number of threads.

    Parameters
    ----------
    n_clusters : int, list of int or "auto"
        The number of clusters, `cluster.k` in the program's config and messages. Of a list, the
        first gives `labels_`, and the rest `other_levels_`.
    method : {"srec", "src", "fcapbk", "ap", "three-way", "kmeans"}
        The default is an ensemble of spectral clusterings.
    fit_rows : int or "all", optional
        How many random rows to fit on. Here and below, None keeps the program's default.
    metric : {"euclidean", "cosine"}
        How rows are compared.
    transformation : {"none", "log1p", "arcsinh", "counts"}, optional
        What is applied to the values first, `preprocess.transform` in the config.
    standardize : bool, optional
        Whether to divide each column by its standard deviation.
    pca : int or "off", optional
        How many principal components to keep.
    missing : {"error", "skip", "impute"}
        What becomes of a row with a NaN. A skipped row gets the label -1.
    outlier_scores : bool
        Whether `fit` and `assign` also score each row. With up to three columns, that slows them.
    settings : dict, optional
        Any other config keys, as in `{"cluster.members": 10}`. They win over the parameters.
    random_state : int, RandomState or None
        The program's `seed`. None draws one from NumPy's global generator.
    n_jobs : int, optional
        The most threads to run on. None and -1 mean every usable core, and -2 all but one.
    verbose : bool
        Whether to print progress on `sys.stderr`.

    Attributes
    ----------
    labels_ : ndarray of int32
        Each row's cluster.
    confidence_ : ndarray of float32
        Each row's share of the votes. Absent for "kmeans" and "ap", like `fringe_`.
    fringe_ : ndarray of bool
        Whether a row lies outside its cluster's core.
    far_ : ndarray of bool
        Whether a row lies far from all that was fitted.
    outlier_scores_ : ndarray of float32
        On request: higher for a row less like its neighbourhood.
    other_levels_ : dict of int to ndarray of int32
        With a list in `n_clusters`: the labels for each number after the first.
    n_clusters_ : int
        The number of clusters.
    cluster_classes_ : ndarray of str or None
        After a fit with `known`: each cluster's class, if it has one.
    tree_ : ndarray of shape (leaves - 1, 4)
        How the finest clusters merge, as SciPy's linkage matrix. Only for "srec", "src" and
        "fcapbk", like `leaf_labels_`.
    leaf_labels_ : ndarray of int32
        The cluster of each leaf of the tree.
    summary_ : dict
        What the fit found and which settings it used: the `fit` part of the program's summary.
    n_features_in_, feature_names_in_
        The number of columns, and their names if they had any.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(2000, noise=0.05, random_state=0)
    >>> np.bincount(SREC(n_clusters=2).fit_predict(X)).tolist()
    [1000, 1000]
    """

    labels_: NDArray[np.int32]
    confidence_: NDArray[np.float32]
    fringe_: NDArray[np.bool_]
    far_: NDArray[np.bool_]
    outlier_scores_: NDArray[np.float32]
    other_levels_: dict[int, NDArray[np.int32]]

    def __init__(
        self,
        n_clusters: int | Sequence[int] | Literal["auto"] = "auto",
        *,
        method: str = "srec",
        fit_rows: int | Literal["all"] | None = None,
        metric: str = "euclidean",
        transformation: str | None = None,
        standardize: bool | None = None,
        pca: int | Literal["off"] | None = None,
        missing: str = "error",
        outlier_scores: bool = False,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.fit_rows = fit_rows
        self.metric = metric
        self.transformation = transformation
        self.standardize = standardize
        self.pca = pca
        self.missing = missing
        self.outlier_scores = outlier_scores
        self.settings = settings
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Matrix,
        y: object = None,
        *,
        known: ArrayLike | None = None,
        must_link: ArrayLike | None = None,
        cannot_link: ArrayLike | None = None,
    ) -> Self:
        """Finds the clusters of `X`, and labels its rows. `y` is ignored.

        `known` gives each row's class as a number or a word, with -1, None, NaN or "" where it is
        unknown. `must_link` and `cannot_link` are pairs of row numbers that belong in one cluster,
        or in two. `summary_["guidance"]` says how far the clusters follow these.

        Raises ValueError for bad settings or data. A fit that fails or is interrupted leaves the
        estimator as it was.
        """
        return self._fit(table_of(X, SREC(), reset=True).guided(known, must_link, cannot_link))

    def _fit(self, table: Table) -> Self:
        asked = self._request(seed_of(self.random_state))
        return self._adopt(*Model.fit(table, asked, self._printer()))

    def partial_fit(self, X: Matrix, y: object = None) -> Self:
        """Learns from new rows as `srec-mpi update` does, and labels them. `y` is ignored.

        The first call is a `fit`. Later ones keep the clusters' numbers, and may add or merge
        clusters whatever `n_clusters` is: `summary_["update"]` says which.
        """
        if not hasattr(self, "_model"):
            return self.fit(X)
        table = table_of(X, self, reset=False)
        return self._adopt(*self._model.update(table, self._request(), self._printer()))

    def predict(self, X: Matrix, n_clusters: int | None = None) -> NDArray[np.int32]:
        """Each row's cluster. It depends on that row and the model alone.

        `n_clusters` chooses another level of the tree, with no new fit.
        """
        return self.assign(X, n_clusters).labels

    def assign(self, X: Matrix, n_clusters: int | None = None) -> Bunch:
        """Like `predict`, but gives `labels`, `confidence`, `fringe`, `far` and `outlier_scores`.

        They are for `X` what the attributes of those names are for the fitted rows.
        """
        check_is_fitted(self)
        model = self._model if n_clusters is None else self._model.at_level(n_clusters)
        table = table_of(X, self, reset=False)
        return Bunch(**model.predict(table, self._request(), self._printer()))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model as a result with no rows, for `load` and `srec-mpi predict`.

        It replaces an earlier result, but no other file. Raises OSError if there is no such folder.
        """
        check_is_fitted(self)
        Path(path).parent.stat()
        self._model.save(path)

    def _request(self, seed: int | None = None) -> Request:
        own = {key: getattr(self, name) for name, key in KEYS.items()}
        return request({**own, "seed": seed, **(self.settings or {})}, self.n_jobs)

    def _printer(self) -> Printer | None:
        return Printer() if self.verbose else None

    def _adopt(self, model: Model, found: Mapping[str, Any]) -> Self:
        """Replaces all that an earlier fit left."""
        for message in model.warnings if found else []:
            kind = ConvergenceWarning if "did not converge" in message else UserWarning
            warnings.warn(message, kind, stacklevel=_callers_level())
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._model = model
        self.summary_: dict[str, Any] = json.loads(model.summary_json) or {}
        update = self.summary_.get("update")
        self.n_clusters_ = len(update["clusters"]) if update else model.k
        self.n_features_in_ = model.columns
        if classes := model.classes:
            self.cluster_classes_ = np.array(classes, dtype=object)
        if names := model.column_names:
            self.feature_names_in_ = np.array(names, dtype=object)
        if tree := model.tree():
            self.tree_, self.leaf_labels_ = tree
        for name, values in found.items():
            setattr(self, f"{name}_", values)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        missing = (self.settings or {}).get(KEYS["missing"], self.missing)
        tags.input_tags.allow_nan = missing not in ("error", None)
        return tags

    # A pickle holds the result format, which every later version reads.
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            with TemporaryDirectory() as folder:
                self.save(path := Path(folder, "model.h5"))
                state["_model"] = path.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            with TemporaryDirectory() as folder:
                (path := Path(folder, "model.h5")).write_bytes(state["_model"])
                state = state | {"_model": Model.load(path)}
        super().__setstate__(state)


def _callers_level() -> int:
    """The `stacklevel` of the user's own call, so that a warning names that line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(("srec_mpi.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    return level


def load(path: str | PathLike[str]) -> SREC:
    """Reads the model in a result of the program, or in a file from `SREC.save`.

    The rows' values, such as `labels_`, are not read: there may be billions. Raises OSError if
    the file cannot be opened, and ValueError if it holds no whole result.
    """
    Path(path).open("rb").close()
    model = Model.load(path)
    estimator = SREC()._adopt(model, {})
    used = estimator.summary_
    estimator.set_params(n_clusters=estimator.n_clusters_, random_state=used.get("seed", 0))
    for name in ("method", "metric", "transformation"):
        table, key = KEYS[name].split(".")
        if used.get(table):
            estimator.set_params(**{name: used[table][key]})
    return estimator
