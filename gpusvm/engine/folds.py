"""The rows of each class pair, and the weights by which folds hold rows out."""

from collections.abc import Sequence
from itertools import combinations, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Device

from .spaces import pad


class Variables:
    """Sets of variables on a device: some rows with a positive sign, then some with a negative.

    ``targets`` gives each side's linear term p, which for classification is the sign itself.
    """

    def __init__(
        self,
        device: Device,
        sets: Sequence[tuple[NDArray[Any], NDArray[Any]]],
        targets: Sequence[tuple[Any, Any]] | None = None,
    ) -> None:
        self.n_positive = np.array([len(positive) for positive, _ in sets])
        self.n = self.n_positive + [len(negative) for _, negative in sets]
        self.length = pad(self.n)
        self.first = np.cumsum(self.length) - self.length
        self.rows, linear = np.zeros(self.length.sum(), np.int32), np.zeros(self.length.sum())
        for sides, terms, first in zip(
            sets, targets or repeat((1, -1)), self.first.tolist(), strict=False
        ):
            for rows, term in zip(sides, terms, strict=True):
                self.rows[first : first + len(rows)], linear[first : first + len(rows)] = rows, term
                first += len(rows)
        self._rows, self._linear = device.put(self.rows), device.put(linear)
        self.row_addresses = device.address(self._rows) + 4 * self.first
        self.linear_addresses = device.address(self._linear) + 8 * self.first


class ClassPairs:
    """The one-versus-one problems of labels 0 to k − 1, in LIBSVM's order."""

    def __init__(self, device: Device, labels: NDArray[Any], n_classes: int) -> None:
        self.labels, self.n_classes = labels, n_classes
        members = [np.flatnonzero(labels == label) for label in range(n_classes)]
        self.sets = list(combinations(members, 2))
        self.first_class, self.second_class = np.triu_indices(n_classes, 1)
        self.variables = Variables(device, self.sets)


class Folds:
    """Training weights, zero for a row that is held out, and test rows, for some folds."""

    def __init__(
        self, device: Device, weights: NDArray[Any], tests: Sequence[NDArray[Any]]
    ) -> None:
        self.n_folds, n_rows = weights.shape
        all_rows = weights.max(axis=0)
        self._weights = device.put(np.vstack([weights, all_rows], dtype=float))
        # The last row is the all-rows problem's, so that ALL_ROWS indexes it.
        self.weight_addresses = device.address(self._weights) + 8 * n_rows * np.arange(
            self.n_folds + 1
        )
        self.training_share = np.count_nonzero(weights) / (
            self.n_folds * np.count_nonzero(all_rows)
        )
        self.only_hold_out = bool(((weights == all_rows) | (weights == 0)).all())
        self.test_rows = np.concatenate([np.empty(0, int), *tests]).astype(np.int32)
        self.test_bounds = np.cumsum([0, *map(len, tests)])
