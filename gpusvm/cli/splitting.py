"""Stratified splits that keep a group's rows, and copies of a row, on one side."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from .columns import Table

N_FOLDS = 5


def find_units(table: Table) -> NDArray[Any]:
    """Number the rows so that those which must stay together share a number."""
    rows = pd.util.hash_pandas_object(table.features, index=False)
    copies = pd.MultiIndex.from_arrays([rows, table.labels]).factorize()[0]
    if table.groups is None:
        return copies
    links = sp.coo_array((np.ones(len(copies)), (table.groups, copies))).tocsr()
    return connected_components(links @ links.T)[1][table.groups]


def split_units(labels: NDArray[Any], units: NDArray[Any], seed: int) -> list[tuple[Any, Any]]:
    """Return ``N_FOLDS`` pairs of training and test rows."""
    _, first_rows, unit = np.unique(units, return_index=True, return_inverse=True)
    units_per_class = pd.Series(unit).groupby(labels).nunique()
    if units_per_class.max() < N_FOLDS:
        raise ValueError(
            f"There are too few rows or groups for a test set and {N_FOLDS} folds: "
            f"some class needs at least {N_FOLDS + 2} distinct ones."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if (labels[first_rows][unit] != labels).any():
            splitter = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=seed)
            return list(splitter.split(labels, labels, unit))
        # Each unit has one class, so the units can be split like rows, which is much quicker.
        drawn = StratifiedKFold(N_FOLDS, shuffle=True, random_state=seed).split(
            first_rows, labels[first_rows]
        )
        return [
            (np.flatnonzero(np.isin(unit, train)), np.flatnonzero(np.isin(unit, test)))
            for train, test in drawn
        ]
