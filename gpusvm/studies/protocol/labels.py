"""Numberings of rows, in which rows that belong together share a number from 0."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

type Labels = NDArray[np.intp]


def number(values: Any) -> Labels:
    """Number values in their sorted order. Each missing one has a number of its own."""
    labels = pd.factorize(values, sort=True)[0]
    labels[labels < 0] = labels.max() + 1 + np.arange(np.count_nonzero(labels < 0))
    return labels


def count(labels: Labels) -> int:
    return len(np.unique(labels))


def link(n: int, first: Labels, second: Labels) -> Labels:
    """Number n things, so that each pair shares a number."""
    pairs = sp.coo_array((np.ones(len(first)), (first, second)), shape=(n, n))
    return connected_components(pairs, directed=False)[1].astype(np.intp)


def join(first: Labels, second: Labels) -> Labels:
    """Put rows together if they are together in either numbering."""
    offset = first.max() + 1
    return number(link(int(offset + second.max()) + 1, first, second + offset)[first])


def cells(first: Labels, second: Labels) -> Labels:
    """Put rows together if they are together in both numberings."""
    return number(first * (second.max() + 1) + second)


def is_nested(fine: Labels, coarse: Labels) -> bool:
    return count(cells(fine, coarse)) == count(fine)


def crosses(first: Labels, second: Labels) -> bool:
    """Whether joining them would lose most of the units of both, as with lines and sites."""
    joined = join(first, second)
    largest = [int(np.bincount(own).max()) for own in (first, second, joined)]
    is_swamped = largest[2] > max(len(joined) / 2, *largest[:2])
    return is_swamped or 2 * count(joined) <= min(count(first), count(second))
