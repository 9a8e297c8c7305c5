"""Tests of whether models differ."""

from itertools import combinations, count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from gpusvm.parameters import check_choice, check_range


class Comparison(NamedTuple):
    models: pd.DataFrame  # mean, sd and letters, best first
    pairs: pd.DataFrame  # difference, statistic, p and adjusted_p
    anova: tuple[float, float] | None  # F and p


def letters(n: int, differing: list[tuple[int, int]]) -> list[str]:
    """Return letters for items 0 to n − 1, of which two share one exactly if they do not differ."""
    groups = {frozenset(range(n))}
    for pair in differing:
        split = {g - {one} if g.issuperset(pair) else g for g in groups for one in pair}
        groups = {group for group in split if not any(group < other for other in split)}
    names = ("".join(name) for size in count(1) for name in product(ascii_lowercase, repeat=size))
    named = list(zip(sorted(map(sorted, groups)), names, strict=False))
    gap = " " * (len(named) > len(ascii_lowercase))
    return [gap.join(name for group, name in named if item in group) for item in range(n)]


def _corrected(differences: NDArray[Any], test_ratio: Any) -> tuple[Any, Any]:
    if test_ratio is None:
        raise ValueError(
            "The corrected test needs test_ratio, a fold's test rows over its training rows: "
            "1 / (k - 1) for k folds, however often they are repeated."
        )
    check_range("test_ratio", test_ratio, 1e-12, np.inf)
    n, mean = len(differences), differences.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(
            mean == 0, 0, mean / np.sqrt((1 / n + test_ratio) * differences.var(axis=0, ddof=1))
        )
    return t, 2 * stats.t.sf(np.abs(t), n - 1)


def _mcnemar(differences: NDArray[Any]) -> tuple[Any, Any]:
    wins, losses = (differences > 0).sum(axis=0), (differences < 0).sum(axis=0)
    fewer = np.minimum(wins, losses)
    return fewer, np.minimum(1, 2 * stats.binom.cdf(fewer, wins + losses, 0.5))


def compare_models(
    scores: Any, *, test_ratio: float | None = None, method: str = "corrected", alpha: float = 0.05
) -> Comparison:
    """Compare models pair by pair. Those that share a letter do not differ at level ``alpha``.

    Parameters
    ----------
    scores : data frame or mapping
        A column for each model, and a row for each fold. All models must have met the same folds.
    test_ratio : float
        A fold's test rows over its training rows, for the corrected test.
    method : {"corrected", "mcnemar", "anova"}
        "corrected" is the paired t test of Nadeau and Bengio (2003), which allows for the overlap
        of training sets. "mcnemar" is exact, and takes a row for each held-out case, 1 where a
        model was right. Both are adjusted by Holm's method. "anova" is one-way ANOVA with Tukey's
        HSD, as the wheat study published it; on overlapping folds its p-values are not valid.
    """
    from statsmodels.stats.multitest import multipletests

    check_choice("method", method, "corrected", "mcnemar", "anova")
    check_range("alpha", alpha, 0, 1)
    table = pd.DataFrame(scores).astype(float)
    if min(table.shape) < 2 or not np.isfinite(table).all(axis=None):
        raise ValueError("scores needs two models or more, each with two or more finite scores.")
    if method == "mcnemar" and not table.isin([0, 1]).all(axis=None):
        raise ValueError(
            "method='mcnemar' needs 1 where a model was right, and 0 where it was wrong."
        )
    table = table.iloc[:, np.argsort(-table.mean().to_numpy(), kind="stable")]
    values, pairs, anova = table.to_numpy(), list(combinations(range(table.shape[1]), 2)), None
    first, second = np.transpose(pairs)
    differences = values[:, first] - values[:, second]
    if method == "anova":
        n, k = values.shape
        overall = stats.f_oneway(*values.T)
        anova = float(overall.statistic), float(overall.pvalue)
        statistic = differences.mean(axis=0) / np.sqrt(values.var(axis=0, ddof=1).mean() / n)
        p = adjusted = stats.studentized_range.sf(statistic, k, k * (n - 1))
    else:
        statistic, p = (
            _mcnemar(differences) if method == "mcnemar" else _corrected(differences, test_ratio)
        )
        adjusted = multipletests(p, method="holm")[1]
    differing = [pair for pair, value in zip(pairs, adjusted, strict=True) if value < alpha]
    index = pd.MultiIndex.from_arrays(
        [table.columns[first], table.columns[second]], names=["better", "worse"]
    )
    found = {
        "difference": differences.mean(axis=0),
        "statistic": statistic,
        "p": p,
        "adjusted_p": adjusted,
    }
    models = {
        "mean": table.mean(),
        "sd": table.std(),
        "letters": letters(table.shape[1], differing),
    }
    return Comparison(pd.DataFrame(models), pd.DataFrame(found, index), anova)
