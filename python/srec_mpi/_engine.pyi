from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._request import Request
from ._table import Table

__version__: str

_Answers = dict[str, Any]
_Show = Callable[[str, int, int], None] | None

class Model:
    @staticmethod
    def fit(table: Table, request: Request, show: _Show) -> tuple[Model, _Answers]: ...
    def update(self, table: Table, request: Request, show: _Show) -> tuple[Model, _Answers]: ...
    def predict(self, table: Table, request: Request, show: _Show) -> _Answers: ...
    def at_level(self, k: int) -> Model: ...
    @staticmethod
    def load(path: str | PathLike[str]) -> Model: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def tree(self) -> tuple[NDArray[np.float64], NDArray[np.int32]] | None: ...
    k: int
    columns: int
    column_names: list[str] | None
    classes: list[str | None] | None
    warnings: list[str]
    summary_json: str
