"""Univariate F and chi-square tests on binned features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from gpusvm.parameters import check_choice, check_count, store

from .columns import Columns
from .information import Levels
from .selector import Selector

FAR = -600.0  # below this log p, SciPy's tails begin to underflow, and a series takes over
TERMS = np.arange(400)


def log_chi2_tail(statistic: NDArray[Any], degrees: NDArray[Any]) -> NDArray[np.float64]:
    found = np.where(degrees > 0, stats.chi2.logsf(statistic, np.maximum(degrees, 1)), 0.0)
    far = found < FAR
    a, x = degrees[far] / 2, statistic[far] / 2
    series = 1 + np.cumprod((a[:, None] - 1 - TERMS) / x[:, None], axis=1).sum(axis=1)
    found[far] = (a - 1) * np.log(x) - x - special.gammaln(a) + np.log(series)
    return found


def log_f_tail(between: NDArray[Any], within: NDArray[Any], n_groups: Any, n: Any) -> NDArray[Any]:
    """Return log p from the sums of squares. The F test's p is the beta integral I_z(a, b)."""
    a, b = np.broadcast_arrays((n - n_groups) / 2, (n_groups - 1) / 2, between)[:2]
    with np.errstate(all="ignore"):
        z = np.maximum(within / (within + between), np.finfo(float).eps)
        found = np.where((a > 0) & (b > 0) & (between > 0), np.log(special.betainc(a, b, z)), 0.0)
    far = found < FAR
    a, b, z = a[far], b[far], z[far]
    ratios = ((a + b)[:, None] + TERMS) / (a[:, None] + 1 + TERMS) * z[:, None]
    series = 1 + np.cumprod(ratios, axis=1).sum(axis=1)
    found[far] = a * np.log(z) + b * np.log1p(-z) - special.betaln(a, b) + np.log(series / a)
    return found


def _chi_square(columns: Levels, classes: NDArray[np.int32]) -> NDArray[np.float64]:
    observed = columns.table(classes)
    expected = np.outer(columns.sizes, np.bincount(classes) / len(classes))
    terms = (observed - expected) ** 2 / np.where(expected > 0, expected, 1)
    degrees = (columns.total(columns.sizes > 0) - 1) * (observed.shape[1] - 1)
    return log_chi2_tail(columns.total(terms.sum(axis=1)), degrees)


def _one_way(groups: Any, responses: Any) -> NDArray[np.float64]:
    """Test each response across the groups that go with it, leaving out missing responses."""
    parts = []
    for group, response in zip(groups, responses, strict=True):
        group, response = group[response == response], response[response == response]
        centred, sizes = response - response.sum() / max(1, len(response)), np.bincount(group)
        means = np.bincount(group, centred) / np.maximum(sizes, 1)
        within = np.square(centred - means[group]).sum()
        between = (sizes * means**2).sum() * (np.ptp(response) > 0 if len(response) else 0)
        parts.append((between, within, np.count_nonzero(sizes), len(response)))
    return log_f_tail(*np.array(parts, float).T)


class BinnedTest(Selector):
    """Scores each feature by −log p, after cutting numbers into ``n_bins`` quantile bins.

    Classes get a chi-square test of independence, and a continuous target an F test across the
    feature's levels. A missing value is a level of its own. ``group_by="target"`` is the barley
    study's own F test instead: each feature's values across the target's levels. See ``ReliefF``
    for the other parameters.

    Attributes
    ----------
    selected_ : the chosen columns, best first
    scores_ : −log p for each column, which stays finite where p would underflow
    """

    n_bins: int
    group_by: str

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        n_bins: int = 10,
        group_by: str = "feature",
        categorical: Any = "auto",
        task: str = "auto",
    ) -> None:
        store(self, locals())

    def _study(self, X: Columns, y: Columns) -> NDArray[np.float64]:
        check_count("n_bins", self.n_bins, 2)
        check_choice("group_by", self.group_by, "feature", "target")
        n_features, target = len(X.is_category), y.binned(self.n_bins)[0]
        if self.group_by == "target":
            return -_one_way([target] * n_features, X.values.T)
        if y.is_category[0]:
            return -_chi_square(Levels(X.binned(self.n_bins)), target)
        return -_one_way(X.binned(self.n_bins), [y.values[:, 0]] * n_features)
