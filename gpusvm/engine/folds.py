"""The variables of each binary problem, and the weights by which folds hold rows out."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Device

SCORE_TOLERANCE = 0.005


@lru_cache(16)
def class_pairs(n_classes: int) -> tuple[NDArray[Any], ...]:
    """Return each pair's first class and its second, in LIBSVM's order."""
    return np.triu_indices(n_classes, 1)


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
        self.length = device.wide.pad(self.n)
        self.first = np.cumsum(self.length) - self.length
        self.total = int(self.length.sum())
        self.rows, self.linear = np.zeros(self.total, np.int32), np.zeros(self.total)
        for sides, terms, first in zip(
            sets, targets or repeat((1, -1)), self.first.tolist(), strict=False
        ):
            for rows, term in zip(sides, terms, strict=True):
                self.rows[first : first + len(rows)], self.linear[first : first + len(rows)] = (
                    rows,
                    term,
                )
                first += len(rows)
        self._rows, self._linear = device.put(self.rows), device.put(self.linear)
        self.row_addresses = device.address(self._rows) + 4 * self.first
        self.linear_addresses = device.address(self._linear) + 8 * self.first

    def of_pair(self, pair: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return one set's rows, their signs and their linear terms."""
        place, n = slice(self.first[pair], self.first[pair] + self.n[pair]), self.n[pair]
        signs = np.where(np.arange(n) < self.n_positive[pair], 1, -1)
        return self.rows[place], signs, self.linear[place]


class Pairs:
    """The binary problems that make up a model, over some of a kernel's rows."""

    def __init__(self, variables: Variables, n_rows: int, n_classes: int, classifies: bool) -> None:
        self.variables, self.n_rows = variables, n_rows
        self.n_classes, self.classifies = n_classes, classifies
        self.first_class, self.second_class = class_pairs(n_classes)
        self.n_pairs = len(self.first_class)

    def classes_of(self, pair: int, signs: NDArray[Any]) -> NDArray[Any]:
        """Return the class of each of a pair's variables."""
        return np.where(signs > 0, self.first_class[pair], self.second_class[pair])

    @classmethod
    def of_classes(
        cls, device: Device, labels: NDArray[Any], n_classes: int, rows: NDArray[Any]
    ) -> Self:
        """One against one, for labels 0 to k − 1, in LIBSVM's order."""
        members = [rows[labels[rows] == label] for label in range(n_classes)]
        return cls(Variables(device, list(combinations(members, 2))), len(labels), n_classes, True)

    @classmethod
    def of_regression(cls, device: Device, targets: NDArray[Any], rows: NDArray[Any]) -> Self:
        """A single pair, in which each row has a variable for either edge of the tube."""
        variables = Variables(device, [(rows, rows)], [(targets[rows], targets[rows])])
        return cls(variables, len(targets), 2, False)


class Folds:
    """Each fold's weight on each row: zero for a row that is held out."""

    def __init__(self, device: Device, weights: NDArray[Any]) -> None:
        self.weights, (self.n_folds, n_rows) = weights, weights.shape
        all_rows = weights.max(axis=0)
        self._buffers = [device.put(np.asarray(part, float)) for part in (weights, all_rows)]
        first, last = map(device.address, self._buffers)
        # The all-rows problem counts as one more fold.
        self.weight_addresses = np.append(first + 8 * n_rows * np.arange(self.n_folds), last)
        n_trained, n_cells = np.count_nonzero(weights), self.n_folds * np.count_nonzero(all_rows)
        self.training_share = n_trained / n_cells
        n_whole = np.count_nonzero(weights == np.where(all_rows > 0, all_rows, np.nan))
        self.only_hold_out = bool(n_whole == n_trained)
        # Among few held-out rows, one that falls the other way than in LIBSVM moves the mean score.
        affordable = SCORE_TOLERANCE * (n_cells - n_trained)
        self.n_doubtful = affordable if affordable < 2 else np.inf
