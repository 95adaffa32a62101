"""Spectral ensemble clustering, on the same engine as the srec-mpi program."""

from ._anndata import annotate
from ._engine import __version__
from ._estimator import SREC, load

__all__ = ["SREC", "__version__", "annotate", "load"]
