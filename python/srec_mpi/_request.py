"""Python's values as the program's settings. The engine checks them."""

import json
import operator
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn.utils import check_random_state

Request = tuple[list[tuple[str, str]], int | None]
"""Config keys with their values in TOML, and the most threads to run on."""


def request(settings: Mapping[str, Any], n_jobs: int | None) -> Request:
    """A key whose value is None keeps the program's default."""
    if n_jobs is not None and operator.index(n_jobs) < 0:
        n_jobs = max(cpu_count() + 1 + n_jobs, 1)
    return [(key, _toml(value)) for key, value in settings.items() if value is not None], n_jobs


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    """A number is the seed itself, so that the program gives the same result with it."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(own)}" for key, own in value.items()) + "}"
    return json.dumps(np.asarray(value, dtype=object).tolist(), ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else repr(value)
