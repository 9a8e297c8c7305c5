"""Orders the problems of a chain, and says which solution each one starts from.

The order depends only on the data, the folds and the candidates, so scores do too.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.kernels.jobs import COLD, FROM_ANCHOR, FROM_PREVIOUS

ALL_ROWS = -1  # the fold that holds nothing out


class Plan(NamedTuple):
    """Each field but the last has an entry for each problem of a chain."""

    fold: NDArray[np.int64]
    rung: NDArray[np.int64]  # the index of its C
    start_rung: NDArray[np.int64]
    start: NDArray[np.int64]
    is_anchor: NDArray[np.bool_]
    smaller_c: NDArray[np.int64]
    place: NDArray[np.int64]  # (n_folds, n_rungs): where each fold's problems stand


@lru_cache(maxsize=64)
def make_plan(n_folds: int, n_rungs: int, from_all_rows: bool) -> Plan:
    """Plan a chain over folds and rising values of C.

    With ``from_all_rows``, the problem on all rows climbs through C, and each fold starts from it.
    Otherwise each fold climbs by itself, and its first problem starts from the previous fold's.
    """
    if from_all_rows:
        rung, fold = np.divmod(np.arange(n_rungs * (n_folds + 1)), n_folds + 1)
        fold -= 1
        is_anchor, step = fold == ALL_ROWS, n_folds + 1
        start, climbs = np.full(len(fold), FROM_ANCHOR), is_anchor & (rung > 0)
    else:
        fold, rung = np.divmod(np.arange(n_folds * n_rungs), n_rungs)
        is_anchor, step = rung == 0, 1
        start, climbs = np.where(is_anchor, FROM_ANCHOR, FROM_PREVIOUS), rung > 0
    start[0] = COLD
    place = np.empty((n_folds, n_rungs), np.int64)
    real = np.flatnonzero(fold != ALL_ROWS)
    place[fold[real], rung[real]] = real
    return Plan(fold, rung, rung - climbs, start, is_anchor, np.where(rung > 0, step, 0), place)
