"""Tells a column that numbers things from one that measures them, in any order of the rows."""

import numpy as np
import pandas as pd
from scipy.special import chdtr

CHANCE, JUMP = 1e-3, 10


def is_counter(column: pd.Series) -> bool:
    """Whether whole numbers run from 0 or 1 without a gap, or more evenly than chance allows.

    A measurement has some values several times and misses others, so its counts vary at least as
    Poisson's do. A long jump, as from plot 120 to plot 201, starts a new run.
    """
    values, counts = np.unique(column.dropna().to_numpy(float), return_counts=True)
    steps = np.diff(values)
    if np.median(steps) != 1:
        return False
    if values[0] in (0, 1) and steps.max() == 1:
        return True
    counts = np.pad(counts, (0, int((steps[steps <= JUMP] - 1).sum())))
    return bool(chdtr(len(counts) - 1, len(counts) * counts.var() / counts.mean()) < CHANCE)
