"""Platt scaling and pairwise coupling."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from gpusvm import SVC
from gpusvm.svm.probability import couple, fit_sigmoids

from .cases import both_searches, clouds, split_scores


@given(st.integers(2, 6), st.integers(0, 99))
def test_coupling_recovers_consistent_probabilities(k, seed):
    p = np.random.default_rng(seed).dirichlet(np.full(k, 2), 5)
    first, second = np.triu_indices(k, 1)
    values = logit(p[:, first] / (p[:, first] + p[:, second]))
    np.testing.assert_allclose(couple(values, -1.0, 0.0, k), p, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
def test_sigmoids_are_logistic_regressions_on_smoothed_labels(scale):
    rng = np.random.default_rng(0)
    pair, positive = np.arange(200) % 2, rng.random(200) < 0.3
    f = np.where(pair, 9, 1) * positive + rng.normal(size=200)  # the second is separable
    for number, (A, B) in enumerate(fit_sigmoids(scale * f, positive, pair, 2).T):
        x, own = f[pair == number], positive[pair == number]
        target = np.where(own, (own.sum() + 1) / (own.sum() + 2), 1 / ((~own).sum() + 2))
        model = LogisticRegression(alpha=0, tol=1e-10)
        model.fit(np.r_[x, x][:, None], np.arange(200) < 100, np.r_[target, 1 - target])
        expected = -model.coef_.item(), -model.intercept_.item()
        np.testing.assert_allclose([A * scale, B], expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The `probability` parameter")  # of the reference
@pytest.mark.parametrize("k", [2, 4])
def test_close_to_libsvm_and_predict_is_untouched(k):
    X, y = clouds(1200, k=k)
    y = np.array(list("dacb"))[y]
    ours, theirs = (
        kind(probability=True, random_state=0).fit(X[:800], y[:800])
        for kind in (SVC, sklearn.svm.SVC)
    )
    found, expected = ours.predict_proba(X[800:]), theirs.predict_proba(X[800:])
    assert np.abs(found - expected).mean() < 0.01
    assert log_loss(y[800:], found) < log_loss(y[800:], expected) + 0.01
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X[800:])), found)
    np.testing.assert_array_equal(ours.dual_coef_, SVC().fit(X[:800], y[:800]).dual_coef_)


def test_rows_without_weight_and_tiny_classes():
    X, y = clouds(60)
    y[0], weights = 2, np.arange(60) < 40
    model = SVC(probability=True, random_state=0, gamma=0.2)
    found = model.fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(found, model.fit(X[:40], y[:40]).predict_proba(X), atol=1e-3)
    np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_a_search_calibrates_each_fold_on_its_training_rows(batched_only, kernel):
    X, y = clouds(150, k=3)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel, probability=True, random_state=0)
    ours, theirs = both_searches(model, {"C": [0.3, 3]}, X, y, scoring="neg_log_loss")
    assert type(theirs) is GridSearchCV
    np.testing.assert_allclose(split_scores(ours), split_scores(theirs), atol=2e-3)
