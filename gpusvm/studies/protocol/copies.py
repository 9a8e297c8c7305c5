"""Finds rows that are copies or near copies of each other, from their features alone.

Near copies form a *closed set*: each one's nearest rows are the others, and then comes a gap. Where
rows are merely dense in d dimensions, d·j·log(r[j+1]/r[j]), the gap after a row's j-th neighbour,
is exponential with mean 1. That measures how surprising a set's gap is.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from gpusvm.features.encoder import TableEncoder
from gpusvm.search.replicates import LEAST_COLUMNS, find_units
from gpusvm.tables.model import Schema
from gpusvm.tables.roles import MOST_CODES

from .labels import Labels, count, join, link, number

type Matrix = NDArray[np.float64]

LEAST_SETS, MOST_NEIGHBOURS, MOST_DISTANCES = 8, 128, 4_000_000
SCREENED_ROWS = 1000
OVER_CHANCE = 3  # times as many equal pairs as independent columns would give
PLAIN_GAP, LEAST_GAP = np.log(3), np.log(1.15)  # for a set on its own; in a table full of sets
LONGER, CLEAR = 0.8, 4.0  # the share of steps between runs that are longer; its standard errors
SURPRISING, REPLICATED = 3.0, 0.4  # chance puts about a tenth of the rows in such sets


class Sets(NamedTuple):
    """For each row and number of neighbours, the set that they form."""

    surprise: Matrix  # 0 unless it is closed
    gap: Matrix


def _share_of_pairs(values: NDArray[Any]) -> float:
    """Return how often two rows agree."""
    sizes = np.unique(values, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / (len(values) * (len(values) - 1)))


def exact_copies(X: Matrix, target: pd.Series) -> Labels:
    """Number the rows, so that equal rows share a number unless chance explains them.

    Replicates may differ in their target, so that counts only where the features cannot decide.
    """
    X, y = np.nan_to_num(X, nan=np.pi * 1e300), number(target)
    if X.shape[1] >= LEAST_COLUMNS:
        return find_units(X, np.zeros(len(X), int), None)
    if max(count(column) for column in X.T) > MOST_CODES:
        by_chance = np.prod([_share_of_pairs(column) for column in X.T])
        for also in np.zeros(len(X), int), y:
            copies = find_units(X, also, None)
            if _share_of_pairs(copies) > OVER_CHANCE * by_chance * _share_of_pairs(also):
                return copies
    return np.arange(len(X))


def _gaps(distances: Matrix, n_columns: int) -> tuple[Matrix, Matrix]:
    """Return the log ratio of each neighbour's distance to the next one's, and its surprise."""
    gaps = np.diff(np.log(np.maximum(distances, 1e-9)), axis=1)
    scaled = gaps * np.arange(1, gaps.shape[1] + 1)
    usual = np.mean((scaled.sum(axis=1) - scaled.max(axis=1)) / (gaps.shape[1] - 1))
    return gaps, scaled / max(usual, 1 / n_columns)


def _closed_sets(distances: Matrix, neighbours: NDArray[np.intp], n_columns: int) -> Sets:
    gaps, surprise = _gaps(distances, n_columns)
    marks = np.random.default_rng(0).integers(2**63, size=len(gaps), dtype=np.uint64)
    names = marks[:, None] + np.cumsum(marks[neighbours[:, :-1]], axis=1)  # equal for equal sets
    _, which, sizes = np.unique(names.ravel(), return_inverse=True, return_counts=True)

    def mean(values: Matrix) -> Matrix:
        return (np.bincount(which, values.ravel()) / sizes)[which].reshape(gaps.shape)

    is_closed = sizes[which].reshape(gaps.shape) == np.arange(2, gaps.shape[1] + 2)
    return Sets(mean(surprise) * is_closed, mean(gaps))


def _near(points: Matrix, largest: Labels) -> Labels:
    """Number distinct points by their sets. ``largest`` is how many each one's set may have."""
    n, n_columns = points.shape
    k = min(MOST_NEIGHBOURS, n // 3, max(10, MOST_DISTANCES // n))
    if k < 4:
        return np.arange(n)
    certain = np.log(n * k) + SURPRISING
    if n > 3 * SCREENED_ROWS:  # a sample shows whether all the distances are worth their time
        some = points[np.random.default_rng(0).choice(n, SCREENED_ROWS, replace=False)]
        distances = NearestNeighbors(algorithm="brute").fit(points).kneighbors(some, k + 1)[0]
        gaps, surprise = _gaps(distances[:, 1:], n_columns)
        if np.mean(((surprise > 2 * SURPRISING) & (gaps > PLAIN_GAP / 2)).any(axis=1)) < 0.15:
            return np.arange(n)
    distances, neighbours = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()
    sets, sizes = _closed_sets(distances, neighbours, n_columns), np.arange(2, k + 1)
    possible = (sizes <= largest[:, None]) & (sets.gap > LEAST_GAP)
    chosen = possible & (sets.surprise > SURPRISING)
    is_replicated = chosen.any(axis=1).mean() >= REPLICATED
    if not is_replicated:
        chosen &= (sets.surprise > certain) & (sets.gap > PLAIN_GAP)
    n_copies = (np.where(chosen, sets.gap, 0).argmax(axis=1) + 1) * chosen.any(axis=1)
    linked = np.arange(k) < n_copies[:, None]
    found = link(n, np.nonzero(linked)[0], neighbours[linked])
    if not is_replicated:
        return found
    # The other rows are replicated too, but some lie close to another sample's.
    rows = np.flatnonzero(n_copies)
    radius = np.quantile(distances[rows, n_copies[rows] - 1], 0.95)
    reach = np.minimum(distances[:, int(np.median(n_copies[rows])) - 1], radius)
    is_mutual = distances <= np.minimum(reach[:, None], reach[neighbours])
    linked |= is_mutual & (n_copies == 0)[:, None]
    wider = link(n, np.nonzero(linked)[0], neighbours[linked])
    return wider if np.bincount(wider).max() <= n / LEAST_SETS else found


def _runs(points: Matrix, largest: int) -> Labels:
    """Number runs of one length, if the step from each to the next is longer than those within.

    This finds replicates that are listed together, even where they overlap other samples.
    """
    n = len(points)
    ranks = rankdata(np.linalg.norm(np.diff(points, axis=0), axis=1))
    best, found = LONGER, np.arange(n)
    for size in range(2, min(largest, MOST_NEIGHBOURS) + 1):
        between = ranks[size - 1 :: size]
        n_between, n_within = len(between), len(ranks) - len(between)
        longer = (between.mean() - (n_between + 1) / 2) / n_within  # Mann and Whitney's share
        if longer > best and longer - 0.5 > CLEAR * np.sqrt(n / (12 * n_between * n_within)):
            best, found = longer, np.arange(n) // size
    return found


def near_copies(features: pd.DataFrame, classes: Labels | None) -> Labels:
    """Number the rows, so that near copies share a number.

    A tight cluster that holds much of a class is that class, and not one sample of it.
    """
    measured = features.select_dtypes("number")
    measured = measured.loc[:, measured.nunique() > MOST_CODES]
    # Replicates may differ in a column of codes, such as their own number.
    views = [features, measured] if 3 <= measured.shape[1] < features.shape[1] else [features]
    found = np.arange(len(features))
    for view in views if measured.shape[1] or features.shape[1] >= LEAST_COLUMNS else ():
        schema = Schema.of(view)
        points = TableEncoder(schema.categories).fit_transform(schema.encode(view))
        point = number(find_units(points, np.zeros(len(points)), None))
        first = np.unique(point, return_index=True)[1]
        largest = np.full(len(first), len(first) // LEAST_SETS)
        if classes is not None:
            largest = np.minimum(largest, np.bincount(classes[first])[classes[first]] // 3)
        if count(near := _near(points[first], largest)) < len(first):
            found = join(found, near[point])
        if measured.shape[1] >= 3 and view is views[-1]:
            found = join(found, _runs(points, int(np.median(largest))))
    return found
