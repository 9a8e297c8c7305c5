"""Ranks methods over many data sets, as Demšar (2006) advises."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from gpusvm.parameters import check_range

from .comparison import letters


class Ranking(NamedTuple):
    methods: pd.DataFrame  # mean_rank and letters, best first
    pairs: pd.DataFrame  # the difference in mean rank, nemenyi_p, and wilcoxon_p after Holm
    friedman: tuple[float, float]  # χ² and p
    critical_difference: float


def rank_methods(scores: Any, *, alpha: float = 0.05) -> Ranking:
    """Take a row for each data set and a column for each method. More is better; NaN ranks last.

    Methods that share a letter do not differ at level ``alpha`` by Nemenyi's test.
    """
    from statsmodels.stats.multitest import multipletests

    check_range("alpha", alpha, 0, 1)
    table = pd.DataFrame(scores).astype(float).round(12)
    if table.shape[1] < 2 or table.empty:
        raise ValueError("scores needs two methods or more, and a row for each data set.")
    ranks = table.rank(axis=1, ascending=False, na_option="bottom")
    means, (n, k) = ranks.mean().sort_values(kind="stable"), table.shape
    spread = float(np.square(ranks.to_numpy() - (k + 1) / 2).sum())  # which allows for ties
    statistic = (k - 1) * n**2 * float(np.square(means - (k + 1) / 2).sum()) / (spread or 1)
    error, places = np.sqrt(k * (k + 1) / (12 * n)), list(combinations(range(k), 2))
    pairs = [(means.index[a], means.index[b]) for a, b in places]
    gaps = np.array([means[worse] - means[better] for better, worse in pairs])
    differences = [(table[a] - table[b]).dropna().round(12) for a, b in pairs]
    signed = [stats.wilcoxon(own).pvalue if own.any() else 1.0 for own in differences]
    found = {
        "difference": gaps,
        "nemenyi_p": stats.studentized_range.sf(gaps / error, k, np.inf),
        "wilcoxon_p": multipletests(signed, method="holm")[1],
    }
    differing = [pair for pair, p in zip(places, found["nemenyi_p"], strict=True) if p < alpha]
    return Ranking(
        pd.DataFrame({"mean_rank": means, "letters": letters(k, differing)}),
        pd.DataFrame(found, pd.MultiIndex.from_tuples(pairs, names=["better", "worse"])),
        (statistic, float(stats.chi2.sf(statistic, k - 1))),
        float(error * stats.studentized_range.isf(alpha, k, np.inf)),
    )
