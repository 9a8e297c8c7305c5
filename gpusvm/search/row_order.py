"""Finds the solutions that depend on the order of a fold's training rows.

A block poses all its folds in the table's order, so that they share kernel rows and warm starts.
That is LIBSVM's problem, but if a splitter shuffles or repeats rows, it is not LIBSVM's path. The
path matters in the cases that ``depends_on_path`` knows, in ``kernels/starts.py``.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import column
from gpusvm.engine.batch import Batch
from gpusvm.kernels.jobs import Machine

from .blocks import Block

ROUNDING = 1e-9  # relative to its bound: a β this near to either end is not free
MOST_ROUNDED = 8  # variables of one machine that rounding alone leaves free
SMALL_INTERCEPT = 10  # times the tolerance


def _field(batch: Batch, name: str) -> NDArray[Any]:
    """Return a field of each machine, (n_ladders, n_folds, n_rungs, n_pairs)."""
    return batch.device.get(column(batch._machines, Machine, name)[:, :-1])


def _lacks_free_variables(batch: Batch, index: int, place: int, rung: int) -> bool:
    """Whether some class pair's machine has every β at a bound."""
    ladder, pairs, solution = batch.ladders[index], batch.pairs, batch.solution(index, place, rung)
    pair = np.repeat(np.arange(pairs.n_pairs), solution.counts)
    classes = np.where(solution.coef > 0, pairs.first_class[pair], pairs.second_class[pair])
    weights = ladder.class_weights_of(place)[classes] * batch.folds.weights[place, solution.rows]
    share = np.abs(solution.coef) / (weights * ladder.Cs[rung])
    is_free = (share > ROUNDING) & (share < 1 - ROUNDING)
    return not np.bincount(pair[is_free], minlength=pairs.n_pairs).all()


def _has_rounded_intercept(block: Block, batch: Batch) -> NDArray[np.bool_]:
    """With unequal bounds and no free variable, rounding picks the intercept from an interval."""
    is_weighted = np.array([np.ptp(own[own > 0]) > 0 for own in block.folds.weights])
    is_uneven = [is_weighted | (np.ptp(one.class_weights, axis=1) > 0) for one in batch.ladders]
    n_free = _field(batch, "n_support") - _field(batch, "n_bounded")
    found = np.array(is_uneven)[..., None] & (n_free <= MOST_ROUNDED).any(axis=3)
    for cell in np.argwhere(found).tolist():
        found[*cell] = _lacks_free_variables(batch, *cell)
    return found


def _has_doubtful_votes(block: Block, batch: Batch) -> NDArray[np.bool_]:
    """Whether enough held-out decisions are within the tolerance of zero to move a score."""
    tol = np.array([ladder.tol for ladder in batch.ladders])[:, None, None, None]
    has_slack = _field(batch, "gap") >= -tol  # or else every path ends on the same β
    # Where K is nearly the identity, most decisions are the intercept.
    is_doubtful = np.abs(_field(batch, "intercept")) < SMALL_INTERCEPT * tol
    if np.isfinite(block.folds.n_doubtful):  # so few rows are held out that each one counts
        tests, pairs = block.electorate("test"), block.pairs
        truth = block.sample.targets.values[tests.rows]
        is_own = (truth == pairs.first_class[:, None]) | (truth == pairs.second_class[:, None])
        is_near = is_own & (np.abs(batch.device.get(batch.decide(tests, True))) < 2 * tol)
        for place, (begin, end) in enumerate(pairwise(tests.bounds)):
            is_doubtful[:, place] |= is_near[..., begin:end].sum(axis=3) > block.folds.n_doubtful
    return (is_doubtful & has_slack).any(axis=3)


def depends_on_order(block: Block, batch: Batch) -> NDArray[np.bool_]:
    """Return which solutions have to be found again, (n_ladders, n_folds, n_rungs)."""
    found = _has_rounded_intercept(block, batch)
    return found | _has_doubtful_votes(block, batch) if block.pairs.classifies else found
