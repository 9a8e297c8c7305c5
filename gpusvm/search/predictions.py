"""Applies metrics to a batch, and brings no more from the device than they need."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context

from gpusvm.engine.answers import Answers
from gpusvm.engine.batch import Batch

from .metrics import Fold, Metric


class Predictions:
    """Those of some candidates, which are each a ladder and a rung of the batch."""

    def __init__(self, batch: Batch, ladder: NDArray[np.intp], rung: NDArray[np.intp]) -> None:
        self._batch, self._places = batch, (ladder, rung)
        self._known: dict[Any, NDArray[Any]] = {}
        self.status: NDArray[Any] | None = None  # by candidate and fold; it comes with the sums

    def score(self, metric: Metric, answers: Answers) -> NDArray[np.float64]:
        """Return a score for each candidate and fold."""
        if metric.of_sums and (metric.of_fold is None or answers.is_regular):
            if answers not in self._known:
                self._known[answers] = self._batch.tally(answers)[self._places]
                self.status = self._known[answers][..., 0]
            return metric.sign * metric.of_sums(self._known[answers][..., 1:], answers)
        assert metric.of_fold
        found, weights = self._decided(answers, metric.needs_values), answers.weights
        folds = (
            Fold(found[:, rows], answers.truth[rows], None if weights is None else weights[rows])
            for rows in (slice(*ends) for ends in pairwise(answers.rows.bounds))
        )
        with config_context(skip_parameter_validation=True):
            return metric.sign * np.transpose(list(map(metric.of_fold, folds)))

    def _decided(self, answers: Answers, needs_values: bool) -> NDArray[Any]:
        if (key := (answers.rows, needs_values)) not in self._known:
            found = self._batch.device.get(self._batch.decide(*key))[self._places]
            sign = -1 if answers.n_classes else 1  # as in decision_function
            self._known[key] = sign * found[:, 0] if needs_values else found
        return self._known[key]
