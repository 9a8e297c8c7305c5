"""SVR against LIBSVM."""

import pickle

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVR

from .cases import assert_agrees, needs_data, read, waves

X, y = waves()


@given(
    st.sampled_from(["rbf", "linear", "poly"]), st.sampled_from([20, 150, 600]),
    st.sampled_from([0.01, 1, 30]), st.sampled_from([0, 0.1, 1]), st.booleans(), st.integers(0, 9),
)  # fmt: skip
def test_predictions(kernel, n, C, epsilon, weighted, seed):
    X, y = waves(n, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.2, 2, n) if weighted else None
    options = {"kernel": kernel, "C": C, "epsilon": epsilon, "degree": 2, "coef0": 1, "tol": 1e-5}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (SVR, sklearn.svm.SVR))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.01)


@pytest.mark.parametrize("options", [{"kernel": "linear"}, {}, {"kernel": "sigmoid", "gamma": 0.1}])
def test_fitted_attributes(options):
    ours, theirs = (kind(tol=1e-6, **options).fit(X, y) for kind in (SVR, sklearn.svm.SVR))
    ours = pickle.loads(pickle.dumps(ours))
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ shape_fit_ fit_status_"
    for name in names.split() + ["coef_"] * (options == {"kernel": "linear"}):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-3, strict=True
        )
    assert ours.get_params().keys() == {*theirs.get_params(), "mix", "device", "trainer"}


def test_no_support_vectors():
    model = SVR(epsilon=10).fit(X, y)
    assert len(model.support_) == 0
    np.testing.assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("offset", [1e4, 1e9])
def test_an_offset_in_the_targets_changes_only_the_intercept(offset):
    X, y = waves(600)
    moved, plain = (SVR(C=10).fit(X, y + shift).predict(X) for shift in (offset, 0))
    np.testing.assert_allclose(moved - offset, plain, atol=0.005)


@pytest.mark.parametrize("n", [60, 700])
def test_searches(batched_only, n):
    grid = [
        {"C": [0.01, 1, 100], "gamma": ["scale", 0.02, 20], "epsilon": [0, 0.3]},
        {"C": [0.01, 1], "kernel": ["linear", "poly", "sigmoid"], "gamma": [0.1]},
    ]
    assert_agrees(sklearn.svm.SVR(), grid, *waves(n), cv=KFold(5, shuffle=True, random_state=0))


@needs_data
def test_wheat_yield(batched_only):
    X, y = read("wheat_traits.csv", "grain_yield_dt_ha", ["genotype"])
    grid = {"svr__C": [0.01, 1, 1000], "svr__gamma": [0.001, 0.1, 100]}
    assert_agrees(make_pipeline(StandardScaler(), sklearn.svm.SVR()), grid, X, y, cv=10)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e8])
def test_convergence_does_not_depend_on_the_targets_unit(unit):
    model = SVR(C=100 * unit, epsilon=0.1 * unit, tol=1e-3 * unit).fit(X, y * unit)
    assert model.fit_status_ == 0
    np.testing.assert_allclose(model.predict(X) / unit, SVR(C=100).fit(X, y).predict(X), atol=0.02)
