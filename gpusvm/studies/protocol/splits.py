"""Cuts rows into training and test rows, so that no unit is on both sides."""

import numpy as np

from gpusvm.search.replicates import split_units
from gpusvm.search.splits import Rows, Split

from .labels import Labels, count, number
from .units import Units

N_CROSSED = 3  # folds of each further grouping, which every fold of the first is paired with
FEW_ROWS = 5  # units with fewer are no better held out singly than rows would be


def _each(labels: Labels) -> list[Split]:
    return [
        (np.flatnonzero(labels != one), np.flatnonzero(labels == one)) for one in np.unique(labels)
    ]


def _random(labels: Labels, strata: Labels, seed: int, n_folds: int, fewest: int) -> list[Split]:
    if count(labels) <= n_folds and len(labels) >= FEW_ROWS * count(labels):
        return _each(labels)
    if len(labels) >= FEW_ROWS * count(labels):
        try:
            return split_units(strata, labels, seed, n_folds, n_folds)
        except ValueError:  # few large units, which are spread too thinly over the strata
            strata = np.zeros(len(labels), int)
    return split_units(strata, labels, seed, fewest, n_folds)


def _forward(labels: Labels, n_folds: int, share: float) -> list[Split]:
    """Test on periods of the last ``share`` of the rows, and train on all that came before."""
    starts = np.quantile(labels, 1 - share * np.arange(n_folds, 0, -1) / n_folds, method="higher")
    starts = np.unique(np.maximum(starts, np.unique(labels)[1]))
    return [
        (np.flatnonzero(labels < start), np.flatnonzero((start <= labels) & (labels < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]


def _across(splits: list[Split], units: Units, rows: Rows, seed: int) -> list[Split]:
    for other in units.crossed:
        if (n := count(labels := number(other[rows]))) > 1:
            fold = (np.random.default_rng(seed).permutation(n) % N_CROSSED)[labels]
            splits = [
                (train[fold[train] != one], test[fold[test] == one])
                for train, test in splits
                for one in range(min(n, N_CROSSED))
            ]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def folds(
    units: Units, rows: Rows, strata: Labels, seed: int, n_folds: int, fewest: int
) -> list[Split]:
    """Return splits of some rows, as places among them. ``strata`` is for all the rows."""
    labels, is_forward = units.labels[rows], units.order == "forward"
    if count(labels) < 2:
        labels = units.finer[rows] if count(units.finer[rows]) > 1 else rows
        is_forward = False
    if is_forward:
        return _across(_forward(labels, n_folds, 0.5), units, rows, seed)
    return _across(_random(labels, strata[rows], seed, n_folds, fewest), units, rows, seed)


def outer_folds(units: Units, strata: Labels, seed: int, n_folds: int) -> list[Split]:
    """Return splits that test every row once, or in time, the later half of them."""
    rows = np.arange(len(strata))
    if units.order == "each":
        return _across(_each(units.labels), units, rows, seed)
    return folds(units, rows, strata, seed, n_folds, n_folds)


def last_fifth(units: Units, seed: int) -> list[Split]:
    return _across(_forward(units.labels, 1, 0.2), units, np.arange(len(units.labels)), seed)
