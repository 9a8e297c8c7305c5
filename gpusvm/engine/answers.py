"""Compares predictions with the truth on the device. See ``kernels/tally.py``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Launch, Teams
from gpusvm.kernels import jobs

from .decisions import Electorate

TINY = 1e-24  # a variance this small, beside the squared mean, is that of a constant
THREAD_WORK = 2**18  # rows times classes, that are worth one more thread on a CPU


class Answers:
    """The truth for an electorate's rows, and their weights. A regression has no classes."""

    def __init__(
        self, rows: Electorate, truth: NDArray[Any], weights: NDArray[Any] | None, n_classes: int
    ) -> None:
        self.rows, self.truth, self.weights, self.n_classes = rows, truth, weights, n_classes
        counted = np.ones(len(truth)) if weights is None else weights
        n_folds = len(rows.bounds) - 1
        fold = np.repeat(np.arange(n_folds), np.diff(rows.bounds))
        self.totals = np.bincount(fold, counted, n_folds)
        self.is_regular = True
        if n_classes:  # each class's weight in each fold
            cells = fold * n_classes + truth
            self.by_class = np.bincount(cells, counted, n_folds * n_classes).reshape(n_folds, -1)
        else:  # each fold's weighted sum of squares about its mean
            with np.errstate(invalid="ignore"):
                means = np.bincount(fold, counted * truth, n_folds) / self.totals
            self.spread = np.bincount(fold, counted * (truth - means[fold]) ** 2, n_folds)
            # Otherwise scikit-learn has its own words for an error, or its own rule for R².
            self.is_regular = bool((self.spread > TINY * self.totals * means**2).all())
        given = {"bounds": np.array(rows.bounds, np.int32), "weights": counted}
        given["truth"] = truth.astype(float)
        self._buffers = {name: rows.device.put(array) for name, array in given.items()}

    def prepare(self, found: Buffer, machines: Buffer | None) -> Callable[[], NDArray[np.float64]]:
        """Return what sums up the labels or values in ``found``, whenever they have changed.

        Its result is (n_groups, n_models, n_folds, n_sums).
        """
        device, n_folds = self.rows.device, len(self.totals)
        (n_groups, n_models), n_sums = found.shape[:2], 1 + 2 * max(self.n_classes, 1)
        sums = device.empty((n_groups, n_models, n_folds, n_sums), float)
        n_tasks, teams = n_groups * n_models * n_folds, device.light(device.narrow)
        useful = n_tasks if device.is_card else found.size * n_sums // THREAD_WORK + 1
        teams = Teams(teams.width, min(teams.most, n_tasks, useful))
        launch = Launch(
            device, jobs.TallyJob, teams, n_tasks=n_tasks, n_teams=teams.most, n_folds=n_folds,
            n_models=n_models, n_classes=self.n_classes, labels=found, values=found,
            machines=0 if machines is None else machines,
            n_pairs=0 if machines is None else machines.shape[3],
            n_sums=n_sums, sums=sums, **self._buffers,
        )  # fmt: skip

        def tally() -> NDArray[np.float64]:
            launch.start()
            return device.get(sums)

        return tally
