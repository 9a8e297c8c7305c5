"""The shuffled-label test: how well the same search does when units swap their targets.

The statistic is a search's best cross-validated score. The search is fixed before any label is
seen, and is repeated whole for each shuffle, so choosing a winner flatters alike in all.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from gpusvm.search.splits import Rows, Split
from gpusvm.search.validation import score_targets

from .labels import Labels, count, number
from .trial import Trial

N_SHUFFLES, MOST_ROWS = 99, 300
LEAST_OF_A_UNIT, LEAST_OF_A_CLASS = 4, 10  # rows that a sample keeps, where there are so many


class Probe(NamedTuple):
    """The search that is repeated."""

    name: str
    pipeline: Any
    grid: dict[str, list[Any]]
    columns: list[str] | None = None


class Shuffles(NamedTuple):
    probe: Probe
    n_rows: int
    real: float  # in the metric's own sign, as are the others
    scores: NDArray[np.float64]
    p: float


def _sample(trial: Trial, rng: np.random.Generator) -> Rows:
    """Return some training rows: a few of each of some units, and enough of a rare class."""
    if len(trial.train) <= MOST_ROWS:
        return trial.train
    rows = rng.permutation(trial.train)
    unit = number(trial.problem.units.labels[rows])
    place = pd.Series(unit).groupby(unit).cumcount().to_numpy()
    order = np.lexsort((rng.permutation(count(unit))[unit], place // LEAST_OF_A_UNIT))
    rows, kept = rows[order], np.arange(len(rows)) < MOST_ROWS
    if trial.classes:
        kept |= pd.Series(rows).groupby(trial.y[rows]).cumcount().to_numpy() < LEAST_OF_A_CLASS
    return np.sort(rows[kept])


def swap_units(units: Labels, parts: Labels, rng: np.random.Generator) -> Rows:
    """Return the row that gives each row its target: one of another unit in the same part.

    Rows that shared a target still do, and so do rows whose targets were merely alike.
    """
    units = number(units)
    sizes = np.bincount(units)
    starts, by_unit = np.cumsum(sizes) - sizes, np.lexsort((rng.random(len(units)), units))
    part = parts[by_unit[starts]]
    giver = np.empty(len(sizes), np.intp)
    giver[np.argsort(part, kind="stable")] = np.lexsort((rng.random(len(sizes)), part))
    place = np.empty(len(units), np.intp)
    place[np.argsort(units, kind="stable")] = np.arange(len(units)) - np.repeat(starts, sizes)
    return by_unit[starts[giver[units]] + place % sizes[giver[units]]]


def _orders(trial: Trial, rows: Rows, cv: list[Split], rng: np.random.Generator) -> list[Rows]:
    units = trial.problem.units
    labels = units.labels[rows]
    if units.order == "forward":  # a shuffle would break the drift, so the series is rotated
        in_time, n = np.argsort(labels, kind="stable"), len(rows)
        shifts = np.unique(np.arange(N_SHUFFLES + 1) * n // (N_SHUFFLES + 1))[1:]
        return [np.roll(in_time, shift)[np.argsort(in_time)] for shift in shifts]
    fold = np.zeros(len(rows), int)
    # Where the folds were stratified by the real targets, each must keep its own.
    if np.ptp(trial.strata[rows]) and count(labels) > len(cv) and not units.crossed:
        for place, (_, test) in enumerate(cv, 1):
            fold[test] = place
    return [swap_units(labels, fold, rng) for _ in range(N_SHUFFLES)]


def shuffle_test(trial: Trial, probe: Probe) -> Shuffles | None:
    """Return None if too few rows are left to make the test."""
    trial, rng = trial.using(probe.columns), np.random.default_rng(trial.seed)
    rows = _sample(trial, rng)
    try:
        cv = trial.splits(rows=rows)
    except ValueError:
        return None
    orders = [np.arange(len(rows)), *_orders(trial, rows, cv, rng)]
    X, y, model = trial.X[rows], trial.y[rows], probe.pipeline
    if model[0].selector is None:  # no step sees a target, so all the shuffles share the features
        X, model = clone(model[:-1]).fit_transform(X), model[-1:]
    candidates, targets = list(ParameterGrid(probe.grid)), [y[order] for order in orders]
    found = score_targets(model, candidates, X, targets, cv, trial.scorer)
    real, *others = trial.as_scores(np.fmax.reduce(found, axis=1)).round(12)
    scores = np.array([one for one in others if np.isfinite(one)])
    if np.isnan(real) or not len(scores):
        return None
    p, sign = (1 + np.count_nonzero(scores >= real)) / (1 + len(scores)), trial.metric.sign
    return Shuffles(probe, len(rows), sign * real, sign * scores, p)
