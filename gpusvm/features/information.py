"""Counts and mutual information between binned columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from gpusvm.kernels.caching import cached


@cached()
def _count(levels: Any, starts: Any, other: Any, counts: Any) -> None:
    for j in range(len(levels)):
        for i in range(len(other)):
            counts[starts[j] + levels[j, i], other[i]] += 1


class Levels:
    """Binned columns, (n_columns, n_rows). The levels of all columns are numbered in one row."""

    def __init__(self, levels: NDArray[np.int32]) -> None:
        self.levels, sizes = levels, levels.max(axis=1) + 1
        self.starts, self._n_levels = np.cumsum(sizes) - sizes, int(sizes.sum())
        self.sizes = self.table(np.zeros(levels.shape[1], np.int32))[:, 0]
        self.entropy = self.total(entr(self.sizes / levels.shape[1]))

    def total(self, by_level: NDArray[Any]) -> NDArray[Any]:
        """Sum over each column's levels."""
        return np.add.reduceat(by_level, self.starts)

    def table(self, other: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return how many rows have each level together with each of another column's."""
        counts = np.zeros((self._n_levels, other.max() + 1), np.int32)
        _count(self.levels, self.starts, other, counts)
        return counts

    def information(self, other: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return each column's mutual information with another, in nats."""
        terms = entr(np.arange(len(other) + 1) / len(other))
        joint = self.total(terms[self.table(other)].sum(axis=1))
        return np.maximum(self.entropy + terms[np.bincount(other)].sum() - joint, 0)
