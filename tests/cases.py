"""Seeded data and comparisons that several test files use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection
from sklearn.model_selection import StratifiedKFold

import gpusvm

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def clouds(n=120, d=4, k=2, spread=1.0, seed=0):
    """Overlapping Gaussian classes of nearly equal size."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % k
    return spread * rng.normal(size=(k, d))[y] + rng.normal(size=(n, d)), y


def read(name, target, drop=(), n_rows=None):
    table = pd.read_csv(DATA / name, na_values="?").drop(columns=list(drop)).fillna(-1)
    if n_rows:
        table = table.sample(n_rows, random_state=0)
    y = table.pop(target).to_numpy()
    return table.to_numpy(float), y


def folds(k=5):
    return StratifiedKFold(k, shuffle=True, random_state=0)


def split_scores(search, part="test_score"):
    return np.array([search.cv_results_[f"split{f}_{part}"] for f in range(search.n_splits_)])


def both_searches(estimator, grid, X, y, fit=None, **options):
    """Run one grid search here and in scikit-learn."""
    return [
        search(estimator, grid, **options).fit(X, y, **fit or {})
        for search in (gpusvm.GridSearchCV, sklearn.model_selection.GridSearchCV)
    ]


def assert_agrees(estimator, grid, X, y, fit=None, **options):
    ours, theirs = both_searches(estimator, grid, X, y, fit, refit=False, **options)
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"],
        theirs.cv_results_["mean_test_score"],
        atol=0.005,
        rtol=0,
    )
