"""Seeded data and comparisons that several test files use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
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


def waves(n=120, d=3, seed=0):
    """A smooth regression with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.normal(size=n)


def words(n=60, d=2000, per_row=12, seed=0):
    """Wide sparse counts, in which each class prefers its own part of a few common words."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    columns = (d * rng.random((n, per_row)) ** 4).astype(int) + 3 * y[:, None]
    rows = np.repeat(np.arange(n), per_row)
    return sp.csr_array((np.full(rows.size, 0.3), (rows, columns.ravel() % d)), (n, d)), y


def with_int32_indices(X):
    """scikit-learn's SVMs take no other."""
    return sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


def assert_devices_agree(search, X, y, atol=0.0, **fit):
    on_card = split_scores(search.set_params(device="cuda").fit(X, y, **fit))
    assert search.device_ == "cuda:0"
    on_cpu = split_scores(search.set_params(device="cpu").fit(X, y, **fit))
    np.testing.assert_allclose(on_card, on_cpu, rtol=0, atol=atol)
