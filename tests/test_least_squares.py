"""Least-squares SVMs against kernel ridge regression, and their searches against refitting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler

from gpusvm import LSSVC, LSSVR, GridSearchCV

from . import reference
from .cases import assert_devices_agree, both_searches, clouds, split_scores, waves

GRID = {"C": [0.1, 3, 1e4], "gamma": [0.05, 1.0]}
SPLITTERS = [
    LeaveOneOut(), KFold(4), RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    ShuffleSplit(3, train_size=0.6, test_size=0.2, random_state=0), TimeSeriesSplit(2),
]  # fmt: skip


def ridge(X, Y, Z, C, *function):
    K, new = (reference.kernel_matrix(rows, X, *function) for rows in (X, Z))
    centre = KernelCenterer().fit(K).transform
    model = KernelRidge(alpha=1 / C, kernel="precomputed").fit(centre(K), Y - Y.mean(axis=0))
    return model.predict(centre(new)) + Y.mean(axis=0)


@given(
    st.sampled_from(["rbf", "linear", "poly", "hybrid"]),
    st.sampled_from([0.01, 1, 1e3]),
    st.integers(0, 9),
)
def test_regression_is_centred_kernel_ridge(kernel, C, seed):
    X, y = waves(50, seed=seed)
    model = LSSVR(C=C, kernel=kernel, gamma=0.3, coef0=0.25, mix=0.25).fit(X[:40], y[:40])
    expected = ridge(X[:40], y[:40], X[40:], C, kernel, 0.3, 0.25)
    np.testing.assert_allclose(model.predict(X[40:]), expected, atol=1e-7)


@pytest.mark.parametrize("k", [2, 4])
def test_each_class_is_regressed_against_the_rest(k):
    X, y = clouds(60, k=k)
    model, expected = LSSVC(gamma=0.2).fit(X, y), ridge(X, 2 * np.eye(k)[y] - 1, X, 1, "rbf", 0.2)
    np.testing.assert_allclose(model.decision_function(X), expected if k > 2 else expected[:, 1])
    np.testing.assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("kind", [LSSVC, LSSVR])
def test_searches_equal_refitting(batched_only, kind, cv):
    data, scoring = (
        (clouds(30, k=3), None) if kind is LSSVC else (waves(30), "neg_mean_squared_error")
    )
    searches = both_searches(kind(), GRID, *data, cv=cv, scoring=scoring, return_train_score=True)
    for part in "test_score", "train_score":
        np.testing.assert_allclose(*(split_scores(search, part) for search in searches), atol=1e-7)


@pytest.mark.parametrize(
    "scoring", ["roc_auc", lambda model, X, y: model.decision_function(X).sum()]
)
def test_features_and_gamma_that_differ_by_fold(batched_only, scoring):
    grid = {"lssvc__C": [1, 100], "lssvc__gamma": ["scale", 0.1]}
    searches = both_searches(
        make_pipeline(StandardScaler(), LSSVC()), grid, *clouds(60), scoring=scoring
    )
    np.testing.assert_allclose(*map(split_scores, searches), atol=1e-7)


def test_one_decomposition_for_each_gamma(monkeypatch):
    eigh, shapes = np.linalg.eigh, []
    monkeypatch.setattr(np.linalg, "eigh", lambda K: shapes.append(K.shape) or eigh(K))
    grid = {"C": np.logspace(-2, 3, 20), "gamma": [0.1, 1]}
    GridSearchCV(LSSVC(), grid, cv=LeaveOneOut()).fit(*clouds(200))
    assert shapes == [(200, 200)] * 2


@pytest.mark.parametrize(
    "cv", [LeaveOneOut(), KFold(3), TimeSeriesSplit(2)], ids=lambda cv: type(cv).__name__
)
def test_on_a_card(cuda, cv):
    search = GridSearchCV(LSSVR(), GRID, cv=cv, scoring="neg_mean_absolute_error")
    assert_devices_agree(search, *waves(12), atol=1e-8)
    X, y = clouds(12, k=3)
    on_card, on_cpu = (
        LSSVC(device=name).fit(X, y).decision_function(X) for name in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_card, on_cpu, atol=1e-9)


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(MemoryError, match="1,000,000 rows needs"):
        LSSVR(device="cpu").fit(*waves(10**6))


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
@pytest.mark.parametrize("gamma", [0.3, "scale"])
@pytest.mark.parametrize("cv", [4, LeaveOneOut()])
def test_a_factor_for_each_c_equals_the_spectrum(monkeypatch, kernel, gamma, cv):
    def scores():
        grid, model = {"C": [1e-3, 1, 100]}, LSSVR(kernel=kernel, gamma=gamma)
        search = GridSearchCV(model, grid, cv=cv, scoring="neg_mean_absolute_error", refit=False)
        return split_scores(search.fit(*waves(41)))

    expected = scores()
    monkeypatch.setattr("gpusvm.engine.spectral.SMALL", 0)
    np.testing.assert_allclose(scores(), expected, rtol=1e-6)
