"""Orders the problems of a chain, and says which solution each one starts from.

The order depends only on the data, the folds and the candidates, so scores do too.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.kernels.jobs import Problem
from gpusvm.kernels.structs import dtype_of

from .folds import Folds

# The all-rows problem is extra work, which pays only if the folds are close to it.
LEAST_SHARE_FOR_ALL_ROWS = 0.75


class Shape(NamedTuple):
    """What the ladders of one batch have in common."""

    n_rungs: int
    n_kernels: int  # this and the next are 1, or the number of folds
    n_class_weights: int
    starts: Literal["warm", "cold", "plain", "given"]  # given ones come from another trainer


class Plan(NamedTuple):
    problems: NDArray[Any]
    run_length: int  # how many problems in a row need the same team
    n_nested_folds: int  # how many children of each anchor only hold rows out


def make_plan(shape: Shape, folds: Folds) -> Plan:
    """Plan a chain over folds and rising values of C.

    Where it pays, the problem on all rows climbs through C, as one more fold, and each fold starts
    from it. Otherwise each fold climbs by itself, from the first one's solution for the smallest C.
    """
    n_folds, n_rungs = folds.n_folds, shape.n_rungs
    from_all_rows = (
        (shape.starts, shape.n_kernels) == ("warm", 1)
        and n_folds > 1
        and folds.training_share >= LEAST_SHARE_FOR_ALL_ROWS
    )
    index = np.arange(n_rungs * (n_folds + from_all_rows))
    if from_all_rows:
        step, run_length = n_folds + 1, 1
        rung, fold = index // step, (index - 1) % step
        is_anchor = fold == n_folds
        parent = (rung - is_anchor) * step
    else:
        fold, rung = np.divmod(index, n_rungs)
        is_anchor, step, run_length = index == 0, 1, n_rungs
        parent = np.where(rung > 0, index - 1, 0)
    parent[0] = -1

    problems = np.zeros(len(index), dtype_of(Problem))
    problems["kernel"] = np.minimum(fold, shape.n_kernels - 1)
    problems["class_weights"] = np.minimum(fold, shape.n_class_weights - 1)
    problems["rung"], problems["cell"] = rung, fold * n_rungs + rung
    problems["weights"] = folds.weight_addresses[fold]
    if shape.starts != "warm":
        problems["parent"] = problems["smaller_c"] = -1
        return Plan(problems, 1, 0)
    problems["parent"], problems["is_anchor"] = parent, is_anchor
    problems["smaller_c"] = np.where(rung > 0, index - step, -1)
    nested = from_all_rows and shape.n_class_weights == 1 and folds.only_hold_out
    return Plan(problems, run_length, n_folds * nested)
