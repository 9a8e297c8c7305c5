"""Orders the problems of a chain, and says which solution each one starts from.

The order depends only on the data, the folds and the candidates, so scores do too.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALL_ROWS = -1  # the fold that holds nothing out


class Plan(NamedTuple):
    """Each field but the last two has an entry for each problem of a chain."""

    fold: NDArray[np.int64]
    rung: NDArray[np.int64]  # the index of its C
    parent: NDArray[np.int64]  # the problem that it starts from, or −1
    smaller_c: NDArray[np.int64]  # the same fold's problem on the rung below, or −1
    is_anchor: NDArray[np.bool_]
    run_length: int  # how many problems in a row need the same team
    place: NDArray[np.int64]  # (n_folds, n_rungs): where each fold's problems stand


@lru_cache(maxsize=64)
def make_plan(n_folds: int, n_rungs: int, from_all_rows: bool) -> Plan:
    """Plan a chain over folds and rising values of C.

    With ``from_all_rows``, the problem on all rows climbs through C, and each fold starts from it.
    Otherwise each fold climbs by itself, from the first fold's solution for the smallest C.
    """
    index = np.arange(n_rungs * (n_folds + from_all_rows))
    if from_all_rows:
        rung, fold = np.divmod(index, n_folds + 1)
        fold, step, run_length = fold - 1, n_folds + 1, 1
        is_anchor = fold == ALL_ROWS
        parent = (rung - is_anchor) * step
    else:
        fold, rung = np.divmod(index, n_rungs)
        is_anchor, step, run_length = index == 0, 1, n_rungs
        parent = np.where(rung > 0, index - 1, 0)
    parent[0] = -1
    place, real = np.empty((n_folds, n_rungs), np.int64), fold != ALL_ROWS
    place[fold[real], rung[real]] = index[real]
    return Plan(
        fold, rung, parent, np.where(rung > 0, index - step, -1), is_anchor, run_length, place
    )
