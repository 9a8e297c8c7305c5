"""Scores on held-out rows, with 95% intervals that count independent units and not rows.

A score's variance comes from a jackknife that leaves out whole units. A score for classes then
gets Clopper and Pearson's interval on its effective number of units (Korn and Graubard 1998), and
an error gets a t interval on a log scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from .classes import clopper_pearson
from .metrics import FOR_NUMBERS, Metric, Values, numbered

TAIL = 0.025
LEAST_UNITS = 3  # that can show how units differ
N_PERIODS = 5  # of the tested rows, which count as the units where the target drifts
MOST_BLOCKS = 100  # that the jackknife leaves out in turn; more units than this share blocks
# In cross-validation a unit moves the score twice: when it is tested, and when it trains the other
# folds' models. The jackknife sees only the first.
OVERLAP = 2
# The saved model is none of the folds' models. The logarithm of its squared error differs from
# theirs by about this much over the number of units, up to a limit. benchmarks/calibration.py
# checks both allowances.
REFIT, MOST_REFIT = 4, 0.15


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that their model did not see. A row may come once in each repeat."""

    truth: Values
    output: Values  # what the metric takes: predictions, or decision values
    units: Sequence[Values]  # one numbering of the rows, or several that cross
    n_classes: int
    repeat: Values
    fold: Values  # which model made the prediction
    drifts: bool = False  # if so, R² is against each fold's own mean, which the drift cannot help

    @classmethod
    def once(cls, truth: Values, output: Values, units: Values, n_classes: int) -> Self:
        """Return the predictions of one model."""
        zeros = np.zeros(len(truth), int)
        return cls(truth, output, [units], n_classes, zeros, zeros)

    def where(self, kept: Values) -> Self:
        return replace(
            self, truth=self.truth[kept], output=self.output[kept], repeat=self.repeat[kept],
            fold=self.fold[kept], units=[own[kept] for own in self.units],
        )  # fmt: skip

    def within(self, parts: Values) -> Self:
        """Take each part's means from the numbers and their predictions, in every repeat."""
        cells = self.repeat * (parts.max() + 1) + parts
        return replace(
            self,
            truth=self.truth - _means(self.truth, cells),
            output=self.output - _means(self.output, cells),
        )

    def score(self, metric: Metric) -> float:
        """Return the mean over repeats of the score on all their rows. NaN if they support none."""
        return self._scorer(metric)(np.ones(len(self.truth), bool))

    def estimate(self, metric: Metric) -> Estimate:
        scorer = self._scorer(metric)
        value = scorer(np.ones(len(self.truth), bool))
        variance, freedom = self._jackknife(scorer)
        if np.isnan(value) or not freedom:
            return Estimate(value, np.nan, np.nan)
        t = stats.t.isf(TAIL, freedom)
        if self.n_classes:
            low, high = self._as_share(metric, value, variance, (stats.norm.isf(TAIL) / t) ** 2)
        else:
            error = value if metric.sign < 0 else 1 - value
            spread = np.hypot(variance**0.5 / (error or 1), self._refit_spread(metric))
            factor = np.exp(min(t * spread, 50))
            low, high = error / factor, error * factor
            low, high = (low, high) if metric.sign < 0 else (1 - high, 1 - low)
        return Estimate(value, float(min(low, value)), float(max(high, value)))

    def mean_over(self, parts: Values, metric: Metric) -> Estimate:
        """Return the mean score of the independent parts that support one, with a t interval."""
        found = np.array([self.where(parts == one).score(metric) for one in np.unique(parts)])
        found = found[np.isfinite(found)]
        if len(found) < 2:
            return Estimate(float(found[0]) if len(found) else np.nan, np.nan, np.nan)
        mean = float(found.mean())
        margin = float(stats.t.isf(TAIL, len(found) - 1) * stats.sem(found) * OVERLAP**0.5)
        return Estimate(mean, max(mean - margin, metric.least), min(mean + margin, 1))

    def gain(self, other: Self, metric: Metric) -> Estimate:
        """Return how much better these predictions are than others for the same rows."""
        ours, theirs = self._scorer(metric), other._scorer(metric)

        def difference(kept: Values) -> float:
            return metric.sign * (ours(kept) - theirs(kept))

        value = difference(np.ones(len(self.truth), bool))
        variance, freedom = self._jackknife(difference)
        margin = float(stats.t.isf(TAIL, freedom) * variance**0.5)
        return Estimate(value, value - margin, value + margin)

    def _scorer(self, metric: Metric) -> Callable[[Values], float]:
        """Return the function that scores the rows in a mask."""
        truth, output = self.truth, self.output
        if self.n_classes:
            truth, output = numbered(truth, output, metric.ranks)
        elif self.drifts and metric == FOR_NUMBERS["r2"]:
            level = _means(truth, self.fold)
            truth, output = truth - level, output - level
        # Two models' decision values are on different scales, so only a fold's own are ranked.
        parts = self.fold if metric.ranks else self.repeat
        members = [np.flatnonzero(parts == part) for part in np.unique(parts)]

        def score(kept: Values) -> float:
            found = [
                (metric.formula(truth[rows], output[rows]), len(rows) if metric.ranks else 1)
                for rows in (own[kept[own]] for own in members)
                if metric.supports(truth[rows], self.n_classes)
            ]
            return (
                float(np.average([v for v, _ in found], weights=[w for _, w in found]))
                if found
                else np.nan
            )

        return score

    def _jackknife(self, statistic: Callable[[Values], float]) -> tuple[float, int]:
        """Return a statistic's variance, and the degrees of freedom of that."""
        variance, freedom = 0.0, len(self.truth)
        for own in self.units:
            names, unit = np.unique(own, return_inverse=True)
            block = (np.random.default_rng(0).permutation(len(names)) % MOST_BLOCKS)[unit]
            found = np.array([statistic(block != one) for one in np.unique(block)])
            found = found[np.isfinite(found)]
            if len(found) < 2:
                return np.nan, 0
            variance += (len(found) - 1) * float(found.var())
            freedom = min(freedom, len(names) - 1)
        return variance * (OVERLAP if np.ptp(self.fold) else 1), freedom

    def _n_units(self, rows: Values) -> float:
        """Return Kish's effective number of units in some rows."""
        sizes = [np.unique(own[rows], return_counts=True)[1] for own in self.units]
        return float(min(own.sum() ** 2 / (own**2).sum() for own in sizes))

    def _refit_spread(self, metric: Metric) -> float:
        if not np.ptp(self.fold):
            return 0
        spread = min(REFIT / self._n_units(np.ones(len(self.truth), bool)), MOST_REFIT)
        return spread if metric.sign > 0 else spread / 2  # MAE and RMSE are not squared

    def _as_share(
        self, metric: Metric, value: float, variance: float, shrink: float
    ) -> tuple[float, float]:
        span, n = 1 - metric.least, self._n_units(np.ones(len(self.truth), bool))
        if metric.needs != "a row":  # such a score is only as sure as its rarest classes
            each = np.array([self._n_units(self.truth == one) for one in np.unique(self.truth)])
            n = min(n, len(each) ** 2 / np.sum(1 / each))
        share = float(np.clip((value - metric.least) / span, 0, 1))
        # One more unit might have gone the other way, which keeps a perfect score in doubt.
        n_effective = shrink * (share * (1 - share) + 1 / n) / (variance / span**2 + 1 / n**2)
        low, high = clopper_pearson(share * n_effective, n_effective, TAIL)
        low = 0 if low < 1e-4 else low
        return metric.least + span * float(low), metric.least + span * float(high)


def _means(values: Values, parts: Values) -> Values:
    """Return the mean of each row's part."""
    return np.bincount(parts, values)[parts] / np.bincount(parts)[parts]
