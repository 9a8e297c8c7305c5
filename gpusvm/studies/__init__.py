"""Whole workflows, from a table to a report. Each takes a file or a data frame.

The keywords of each function are the fields of ``Options``, which are the commands' options.
"""

from .barley import markers
from .dry_bean import baselines
from .options import Options
from .sorghum import spectra
from .soybean import fuzzy
from .suites import suite
from .tuning import tune
from .wheat import kernels

__all__ = ["Options", "baselines", "fuzzy", "kernels", "markers", "spectra", "suite", "tune"]
