"""ReliefF (Kononenko, 1994) and RReliefF (Robnik-Šikonja and Kononenko, 1997)."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from gpusvm.devices import Limits, n_threads
from gpusvm.kernels.caching import cached
from gpusvm.parameters import check_count, store

from .columns import Columns
from .selector import Selector

ROWS = 32  # whose neighbours are found together; their features stay in the cache
_compiled = cached(fastmath={"reassoc", "nsz"}, error_model="numpy")


@_compiled
def _diff(a: Any, b: Any, unknown: Any) -> Any:
    """Numbers span one, and categories are one or more apart, so one formula serves both."""
    gap = abs(a - b)
    return (gap if gap < np.float32(1) else np.float32(1)) if gap == gap else unknown


@_compiled
def _neighbours(X: Any, unknown: Any, labels: Any, first: int, nearest: Any) -> None:
    """Fill in (rows from ``first``, class, k): the nearest other rows, the earlier among equals."""
    distances, last = np.full(nearest.shape, np.inf, np.float32), nearest.shape[2] - 1
    for other in range(len(X)):
        label = labels[other]
        for row in range(len(nearest)):
            total = np.float32(0)
            for j in range(X.shape[1]):
                total += _diff(X[first + row, j], X[other, j], unknown[j])
            if other != first + row and total < distances[row, label, last]:
                place = last
                while place > 0 and total < distances[row, label, place - 1]:
                    distances[row, label, place] = distances[row, label, place - 1]
                    nearest[row, label, place] = nearest[row, label, place - 1]
                    place -= 1
                distances[row, label, place], nearest[row, label, place] = total, other


@_compiled
def _weighted_diffs(X: Any, unknown: Any, nearest: Any, weights: Any) -> Any:
    totals = np.zeros(X.shape[1])
    for row in range(len(X)):
        for other, weight in zip(nearest[row].ravel(), weights[row].ravel()):  # noqa: B905
            for j in range(X.shape[1] if other >= 0 else 0):
                totals[j] += weight * _diff(X[row, j], X[other, j], unknown[j])
    return totals


def _scaled(X: Columns) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return values on the scale of ``_diff``, and each column's diff where one is missing."""
    low, high = np.fmin.reduce(X.values), np.fmax.reduce(X.values)
    scaled, unknown = (X.values - low) / np.where(high > low, high - low, 1), np.zeros(len(low))
    for j in np.flatnonzero(X.is_category | np.isnan(scaled).any(axis=0)):
        is_known = scaled[:, j] == scaled[:, j]
        known, codes, counts = np.unique(
            scaled[is_known, j], return_inverse=True, return_counts=True
        )
        shares = counts / max(1, int(counts.sum()))
        if X.is_category[j]:
            scaled[is_known, j], unknown[j] = codes, shares @ (1 - shares)
        else:
            below = np.cumsum(shares)[:-1]
            unknown[j] = 2 * (below * (1 - below)) @ np.diff(known)
    return np.ascontiguousarray(scaled, np.float32), unknown.astype(np.float32)


class ReliefF(Selector):
    """Scores each feature by how it differs between neighbouring rows, so interactions count.

    A continuous target gets RReliefF. Where a value is missing, the difference is the column's
    mean difference between two known values.

    Parameters
    ----------
    n_features_to_select : int, float or None
        A count or a share. None is half. A search over this ranks only once in each fold.
    n_neighbors : int
        Of each class.
    categorical : "auto", bool, or a list of flags, indices or names
        Which numeric columns hold codes; text always does. "auto" takes whole numbers with at most
        ten distinct values.
    task : {"auto", "classification", "regression"}
        "auto" takes text for classes, and whole numbers with at most 2√n distinct values.

    Attributes
    ----------
    selected_ : the chosen columns, best first
    scores_ : each column's weight
    """

    n_neighbors: int

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        n_neighbors: int = 10,
        categorical: Any = "auto",
        task: str = "auto",
    ) -> None:
        store(self, locals())

    def _study(self, X: Columns, y: Columns) -> NDArray[np.float64]:
        check_count("n_neighbors", self.n_neighbors)
        (values, unknown), target, n = _scaled(X), y.values[:, 0], len(y.values)
        labels = target.astype(np.int32) if y.is_category[0] else np.zeros(n, np.int32)
        nearest = np.full((n, labels.max() + 1, min(self.n_neighbors, n - 1)), -1, np.int32)

        def find(rows: slice) -> None:
            _neighbours(values, unknown, labels, rows.start, nearest[rows])

        with ThreadPoolExecutor(n_threads(Limits.current().n_jobs)) as pool:
            list(pool.map(find, gen_batches(n, ROWS)))
        share = (nearest >= 0) / np.maximum((nearest >= 0).sum(axis=2, keepdims=True), 1) / n
        if y.is_category[0]:
            priors = np.bincount(labels) / n
            by_class = priors / (1 - priors[labels, None])
            by_class[np.arange(n), labels] = -1
            return _weighted_diffs(values, unknown, nearest, share * by_class[:, :, None])
        apart = share * np.abs(target[:, None, None] - target[nearest]) / np.ptp(target)
        alike = share - apart
        weights = apart / max(apart.sum(), 1e-300) - alike / max(alike.sum(), 1e-300)
        return _weighted_diffs(values, unknown, nearest, weights)
