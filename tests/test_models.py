"""The accuracy-weighted ensemble, the neuro-fuzzy classifier and the hybrid kernel."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from scipy.optimize import approx_fprime
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from gpusvm import SVC, AccuracyWeightedEnsemble, GridSearchCV, NeuroFuzzyClassifier
from gpusvm.models.fuzzy import loss_and_gradient

from . import reference
from .cases import clouds, folds


def test_votes_by_hand():
    y = np.repeat(["L", "M", "H"], [50, 10, 40])
    X = np.arange(100)[:, None]
    members = [(c, DummyClassifier(strategy="constant", constant=c)) for c in "LMH"]
    voting = AccuracyWeightedEnsemble(members).fit(X, y)
    np.testing.assert_allclose(voting.weights_, [0.5, 0.1, 0.4])
    np.testing.assert_allclose(voting.predict_proba(X[:1]), [[0.4, 0.5, 0.1]])  # H, L, M
    assert voting.predict(X[:1]) == ["L"]
    # The mean code is 0.5 + 0.2 + 1.2 = 1.9, between the cuts at 1.67 and 2.33.
    assert voting.set_params(ordered=["L", "M", "H"]).fit(X, y).predict(X[:1]) == ["M"]
    assert voting.set_params(estimators=members[:2]).fit(X, y).predict(X[:1]) == ["L"]
    assert voting.set_params(estimators=members[1:]).fit(X, y).predict(X[:1]) == ["H"]
    with pytest.raises(ValueError, match="no order of their own"):
        voting.set_params(ordered=True).fit(X, y)


def test_the_six_kernels_are_weighted_out_of_fold():
    X, y = clouds(600, k=3)
    kernels = [{"kernel": name} for name in ("linear", "rbf", "sigmoid")]
    kernels += [{"kernel": "poly", "degree": degree, "coef0": 1} for degree in (1, 2, 3)]
    expected = [
        cross_val_score(sklearn.svm.SVC(gamma=0.25, **k), X, y, cv=folds()).mean() for k in kernels
    ]
    np.testing.assert_allclose(
        AccuracyWeightedEnsemble(cv=folds()).fit(X, y).accuracies_, expected, atol=0.005
    )


def test_the_ensemble_on_a_card(cuda):
    X, y = clouds(10, 2)
    on_card, on_cpu = (
        AccuracyWeightedEnsemble(cv=2, device=name).fit(X, y) for name in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_card.predict_proba(X), on_cpu.predict_proba(X))


def test_untrained_rules_are_naive_bayes():
    X, y = clouds(200, k=3)
    X *= [1, 10, 0.1, 3]
    priors = np.array([X[y == c].std(axis=0).prod() for c in range(3)])
    expected = GaussianNB(priors=priors / priors.sum(), var_smoothing=0).fit(X, y).predict_proba(X)
    found = NeuroFuzzyClassifier(1, min_width=1e-6, max_iter=0).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_gradient():
    (X, y), rng = clouds(30, 3), np.random.default_rng(0)
    loss = partial(
        loss_and_gradient, X=X, one_hot=np.eye(2)[y], weights=np.array([[0.3, 0], [0.7, 0], [0, 1]])
    )
    point = rng.normal(size=18) / 2
    np.testing.assert_allclose(
        loss(point)[1], approx_fprime(point, lambda p: loss(p)[0]), atol=1e-6
    )


def test_rules_learn_an_interaction_and_read_as_sentences():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.choice([10, 20], (200, 2)) + rng.normal(size=(200, 2)), columns=["leaf", "stem"]
    )
    y = np.where((X["leaf"] > 15) == (X["stem"] > 15), "sound", "sick")
    model = NeuroFuzzyClassifier(2, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_proba(X * 1e6)).all()
    np.testing.assert_allclose(np.abs(model.centres_ - 15), 5, atol=4)
    for rule, label in zip(model.rules(), ["sick", "sick", "sound", "sound"], strict=True):
        assert rule.startswith("IF ")
        assert all(part in rule for part in ("leaf is about", "stem is about", f"THEN {label}"))


def test_the_hybrid_kernel_is_batched(batched_only):
    X, y = clouds(300, k=3)
    grid = {"C": [0.1, 10], "mix": [0, 0.3, 1], "gamma": [0.2]}
    results = GridSearchCV(SVC(kernel="hybrid"), grid, cv=folds()).fit(X, y).cv_results_
    for own, score in zip(results["params"], results["mean_test_score"], strict=True):
        kernel = partial(reference.kernel_matrix, kernel="hybrid", gamma=0.2, coef0=own["mix"])
        expected = cross_val_score(sklearn.svm.SVC(C=own["C"], kernel=kernel), X, y, cv=folds())
        assert score == pytest.approx(expected.mean(), abs=0.005)
