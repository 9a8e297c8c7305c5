"""Tells whether a table of kernel values poses a convex problem, which has only one optimum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf

# Factorising all rows would take longer than training on them, so a sample is examined.
LEAST_ROWS, MOST_ROWS = 96, 512
ROWS_PER_SAMPLED = 16  # for each fit, which keeps the check to a small share of its time
ROUNDING = 3e-6  # how far float32 can move a sample's eigenvalue, relative to the largest value


def spread_sample(rows: NDArray[Any], n_fits: int) -> NDArray[Any]:
    """Return as many rows as some fits can afford to examine, from all parts of the table."""
    affordable = max(LEAST_ROWS, len(rows) // ROWS_PER_SAMPLED) * n_fits
    count = min(len(rows), affordable, MOST_ROWS)
    return rows[np.arange(count) * len(rows) // count]


def _rounding(K: NDArray[np.float64]) -> float:
    return ROUNDING * max(K.max(), -K.min())


def is_symmetric(K: NDArray[np.float64]) -> bool:
    return not (K - K.T).max() > _rounding(K)


def is_convex(K: NDArray[np.float64]) -> bool:
    """Whether K is symmetric, and βᵀKβ ≥ 0 wherever Σβ = 0, up to rounding."""
    means = K.mean(axis=0)
    centred = K - means
    centred -= (means - means.mean())[:, None]
    centred.flat[:: len(K) + 1] += _rounding(K) or 1.0
    _, failure = dpotrf(centred.T, overwrite_a=True, clean=False)
    return not failure and is_symmetric(K)
