"""Classifies rows with solved machines."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Device, Launch
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .spaces import VALUE_WORK, carve

ROWS_PER_BALLOT = 512  # enough to make listing the support vectors a small part of a task


class Electorate:
    """The rows that each fold's models classify. Results hold one fold after another."""

    def __init__(
        self,
        device: Device,
        folds: Sequence[NDArray[Any]],
        n_classes: int,
        ballot: int = ROWS_PER_BALLOT,
    ) -> None:
        self._most_rows = ballot
        self.device, self.n_classes, self.rows = device, n_classes, np.concatenate(folds)
        self.bounds: list[int] = np.cumsum([0, *map(len, folds)]).tolist()
        self._columns = device.put(self.rows.astype(np.int32))
        self._ballots: dict[tuple[int, int], Buffer] = {}

    def _cut(self, n_groups: int, n_kernels: int) -> Buffer:
        """Return the ballots, small enough that every team gets one."""
        teams = self.device.light(self.device.narrow)
        size = min(self._most_rows, teams.pad(n_groups * self.bounds[-1] // teams.most))
        if (size, n_kernels) not in self._ballots:
            ballots = [
                (fold, fold % n_kernels, first, min(size, end - first))
                for fold, (begin, end) in enumerate(pairwise(self.bounds))
                for first in range(begin, end, size)
            ]
            records = np.array(ballots, dtype_of(jobs.Ballot))
            self._ballots[size, n_kernels] = self.device.put_records(records)
        return self._ballots[size, n_kernels]

    def decide(
        self, kernels: Buffer, machines: Buffer, n_rows: int, n_features: int, keep_values: bool
    ) -> Buffer:
        """Return labels, (n_groups, n_models, n_columns), on the device.

        ``kernels`` is (n_groups, 1 or n_folds) and ``machines`` (n_groups, n_folds, n_models,
        n_pairs), both as words. With ``keep_values`` the result is the decision values,
        (n_groups, n_models, n_pairs, n_columns).
        """

        def run() -> Buffer:
            start, result = self.prepare(kernels, machines, n_rows, n_features, keep_values)
            start()
            return result

        return self.device.retrying(run)

    def prepare(
        self, kernels: Buffer, machines: Buffer, n_rows: int, n_features: int, keep_values: bool
    ) -> tuple[Callable[..., None], Buffer]:
        """Return what starts ``decide``, or only its first tasks, and where the result will be."""
        device, n_columns, width = self.device, self.bounds[-1], self.device.narrow.width
        n_groups, n_folds, n_models, n_pairs, _ = machines.shape
        ballots = self._cut(n_groups, kernels.shape[1])
        n_tasks = n_groups * len(ballots)
        sizes = {
            "": device.narrow.pad(n_rows) + width,
            "columns": width,
            "columns.panels": width * n_features,
            "tile": width * n_rows,
            "losses": width * self.n_classes,
            "finished": device.narrow.pad(self.n_classes),
        }
        labels = device.empty((n_groups, n_models, n_columns), np.int32)
        values = device.empty((n_groups, n_models, n_pairs, n_columns * keep_values), float)
        spaces, teams = carve(device, device.light(device.narrow), jobs.DecideSpace, n_tasks, sizes)
        launch = Launch(
            device, jobs.DecideJob, teams, spaces=spaces,
            ballots=ballots, n_ballots=len(ballots),
            kernels=kernels, n_kernels=kernels.shape[1], n_rows=n_rows,
            columns=self._columns, n_columns=n_columns,
            machines=machines, n_folds=n_folds, n_models=n_models, n_classes=self.n_classes,
            labels=labels, keep_values=keep_values, values=values,
        )  # fmt: skip
        work = n_columns / len(ballots) * n_rows * (VALUE_WORK + n_features + n_models)

        def start(n_first: int = n_tasks) -> None:
            launch.run_queue(n_first, work)

        return start, values if keep_values else labels
