"""Minimum redundancy, maximum relevance (Peng, Long and Ding, 2005)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.parameters import check_count, store

from .columns import Columns
from .information import Levels
from .selector import Selector

DECIMALS = 12  # so that rounding does not break a tie; the first column wins it


class _Greedy:
    """The order of choice, extended as far as anyone has asked."""

    def __init__(self, columns: Levels, target: NDArray[np.int32]) -> None:
        self._columns, self.relevance = columns, columns.information(target)
        self._redundancy = np.zeros(len(self.relevance))
        self._order: list[int] = []

    def first(self, count: int) -> NDArray[np.intp]:
        order = self._order
        while len(order) < count:
            if order:
                self._redundancy += self._columns.information(self._columns.levels[order[-1]])
            merit = self.relevance - self._redundancy / max(1, len(order))
            merit[order] = -np.inf
            order.append(int(merit.round(DECIMALS).argmax()))
        return np.array(order[:count])


class MRMR(Selector):
    """Greedily takes the feature with the greatest I(x; y) − mean I(x; chosen).

    Numbers are cut into ``n_bins`` quantile bins, and a missing value is a level of its own.
    See ``ReliefF`` for the other parameters.

    Attributes
    ----------
    selected_ : the chosen columns, in the order of choice
    scores_ : each column's mutual information with the target
    """

    n_bins: int

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        n_bins: int = 10,
        categorical: Any = "auto",
        task: str = "auto",
    ) -> None:
        store(self, locals())

    def _study(self, X: Columns, y: Columns) -> _Greedy:
        check_count("n_bins", self.n_bins, 2)
        return _Greedy(Levels(X.binned(self.n_bins)), y.binned(self.n_bins)[0])

    def _choose(self, study: _Greedy, count: int) -> NDArray[np.intp]:
        self.scores_ = study.relevance.copy()
        return study.first(count)
