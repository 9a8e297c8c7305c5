"""Splits that keep a group's rows, and copies of a row, on one side."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from gpusvm.sweeps.fingerprints import as_texts

N_FOLDS = 5
LEAST_COLUMNS = 10  # with fewer, rows often agree by chance, and are not replicates of one thing


def _profiles(X: Any) -> NDArray[Any]:
    """Return a value for each row that copies share."""
    if sp.issparse(X):
        return sp.csr_array(X).sorted_indices() @ np.cos(np.arange(X.shape[1]) ** 2.0)
    values = np.asarray(X)
    values = values.reshape(len(values), -1)
    if values.dtype.kind not in "biuf":
        texts = pd.DataFrame(as_texts(values), dtype=object)
        return pd.util.hash_pandas_object(texts, index=False).to_numpy()
    bits = np.ascontiguousarray(values + 0.0, float).view(np.uint64)  # adding zero removes −0
    odd = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) * 2 + 1
    return (bits ^ bits >> 32) @ odd


def find_units(X: Any, y: Any, groups: Any) -> NDArray[Any]:
    """Number the rows so that those which must stay together share a number."""
    copies = pd.MultiIndex.from_arrays([_profiles(X), np.ravel(y)]).factorize()[0]
    if groups is None:
        return copies
    groups = np.unique(groups, return_inverse=True)[1]
    links = sp.coo_array((np.ones(len(copies)), (groups, copies))).tocsr()
    return connected_components(links @ links.T)[1][groups]


def find_replicates(X: Any) -> NDArray[Any] | None:
    """Number the distinct rows, if most rows of a wide table are copies of others."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2 or shape[1] < LEAST_COLUMNS:
        return None
    _, units, counts = np.unique(_profiles(X), return_inverse=True, return_counts=True)
    return units if len(counts) >= 2 * N_FOLDS and np.mean(counts[units] > 1) > 0.5 else None


def split_units(
    labels: NDArray[Any], units: NDArray[Any], seed: Any, fewest: int = N_FOLDS, most: int = N_FOLDS
) -> list[tuple[Any, Any]]:
    """Return ``most`` stratified splits, or as few as ``fewest`` if the units are scarce."""
    _, first_rows, unit = np.unique(units, return_index=True, return_inverse=True)
    n_folds = min(most, pd.Series(unit).groupby(labels).nunique().max())
    if n_folds < fewest:
        raise ValueError(
            f"There are too few rows or groups for {fewest} folds: "
            f"no class has {fewest} distinct ones."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if (labels[first_rows][unit] != labels).any():
            splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
            return list(splitter.split(labels, labels, unit))
        # Each unit has one class, so the units can be split like rows, which is much quicker.
        splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
        return [
            (np.flatnonzero(np.isin(unit, train)), np.flatnonzero(np.isin(unit, test)))
            for train, test in splitter.split(first_rows, labels[first_rows])
        ]
