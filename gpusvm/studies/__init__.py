"""Whole workflows, from a table to a report. Each takes a file or a data frame.

The keywords of each function are the fields of ``Options``, which are the commands' options.
"""

from .baselines.study import baselines
from .fuzzy.study import fuzzy
from .kernels.study import kernels
from .markers.study import markers
from .options import Options
from .spectra.study import spectra
from .suite.run import suite
from .tune import tune

__all__ = ["Options", "baselines", "fuzzy", "kernels", "markers", "spectra", "suite", "tune"]
