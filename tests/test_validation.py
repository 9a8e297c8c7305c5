"""cross_validate and its relatives against scikit-learn's, nested searches included."""

import numpy as np
import pytest
import sklearn.model_selection as theirs
import sklearn.svm
from scipy.stats import loguniform
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusvm as ours
from gpusvm.engine.operands import Operands

from .cases import clouds, folds, waves

X, y = clouds(150, k=3)
GRID = {"C": [0.1, 10], "gamma": [0.03, 0.3]}
GROUPS = np.arange(150) % 9


def assert_same(found, expected, atol=1e-9):
    assert list(found) == list(expected)
    for key in (key for key in expected if key.startswith(("test_", "train_"))):
        np.testing.assert_allclose(found[key], expected[key], rtol=0, atol=atol, err_msg=key)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": ["f1_macro", "accuracy"], "return_train_score": True, "return_indices": True},
        {"cv": GroupKFold(3), "groups": GROUPS},
        {"cv": LeaveOneOut()},
        {"params": {"sample_weight": np.linspace(0.1, 3, 150)}},
        {"scoring": lambda model, X, y: {"score": len(X), "k": len(model.classes_)}},
    ],
    ids=lambda options: "-".join(options),
)
def test_cross_validate(batched_only, options):
    assert_same(*(m.cross_validate(sklearn.svm.SVC(), X, y, **options) for m in (ours, theirs)))


@pytest.mark.parametrize("model", [sklearn.svm.SVR(), Ridge()], ids=str)
def test_cross_val_score(model):
    found, expected = (m.cross_val_score(model, *waves(), cv=4) for m in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("form", ["plain", "pipeline", "precomputed", "weighted", "grouped"])
def test_nested(batched_only, form):
    model, grid, data, inner, outer = sklearn.svm.SVC(), GRID, X, folds(3), {"cv": folds(4)}
    if form == "pipeline":
        model, grid = make_pipeline(StandardScaler(), model), {"svc__C": [0.1, 10]}
    if form == "precomputed":
        model, grid, data = sklearn.svm.SVC(kernel="precomputed"), {"C": [0.001, 1]}, X @ X.T
    if form == "weighted":
        outer["params"] = {"sample_weight": np.linspace(0.1, 3, 150)}
    if form == "grouped":
        inner, outer = (
            GroupKFold(2),
            {"cv": GroupKFold(3), "groups": GROUPS, "params": {"groups": GROUPS}},
        )
    for keep in False, True:
        found, expected = (
            m.cross_validate(
                m.GridSearchCV(model, grid, cv=inner), data, y, return_estimator=keep, **outer
            )
            for m in (ours, theirs)
        )
        assert_same(found, expected)
    for own, other in zip(found["estimator"], expected["estimator"], strict=True):
        np.testing.assert_allclose(
            own.cv_results_["mean_test_score"], other.cv_results_["mean_test_score"]
        )
        assert type(own.best_estimator_) is type(other.best_estimator_)


def test_a_nested_swarm_is_what_scikit_learn_gets_from_it():
    space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}
    search = ours.SearchCV(ours.SVC(), space, max_evals=12, cv=3, random_state=0)
    np.testing.assert_allclose(*(m.cross_val_score(search, X, y, cv=3) for m in (ours, theirs)))


def test_outer_folds_share_their_inner_products(monkeypatch):
    gram, calls = Operands.gram, []
    monkeypatch.setattr(
        Operands, "gram", lambda self, *a: calls.append(self.shape) or gram(self, *a)
    )
    ours.cross_val_score(ours.GridSearchCV(ours.SVC(), GRID, cv=3), *clouds(60, 100), cv=5)
    assert calls == [(60, 60)]


def test_nested_validation_of_noise_scores_chance():
    rng = np.random.default_rng(0)
    search = ours.GridSearchCV(ours.SVC(), {"C": [1, 1000], "gamma": [0.01, 0.1, 1, 10]})
    scores = ours.cross_val_score(search, rng.normal(size=(1000, 10)), np.arange(1000) % 2)
    assert scores.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "options", [{}, {"groups": GROUPS, "cv": GroupKFold(3)}, {"scoring": "f1_macro"}]
)
def test_permutation_test(batched_only, options):
    found, expected = (
        m.permutation_test_score(sklearn.svm.SVC(tol=1e-6), X, y, n_permutations=9, **options)
        for m in (ours, theirs)
    )
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected))


def test_permutation_test_of_a_search():
    found, expected = (
        m.permutation_test_score(
            m.GridSearchCV(sklearn.svm.SVC(tol=1e-6), GRID, cv=2), X, y, cv=3, n_permutations=3
        )
        for m in (ours, theirs)
    )
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected))
