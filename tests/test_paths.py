"""Problems whose answer depends on the solver's path, which must then be LIBSVM's."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, GridSearchCV
from gpusvm.svm.convexity import is_convex

from .cases import assert_agrees, assert_devices_agree, both_searches, clouds, split_scores, waves

X, y = make_classification(160, 7, flip_y=0.1, random_state=0)
CS = {"C": [0.1, 1, 10]}


def bootstrap(n):
    trains = np.random.default_rng(0).integers(n, size=(4, n))
    return [(train, np.setdiff1d(range(n), train)) for train in trains]


SPLITTERS = {
    "shuffled": lambda n: ShuffleSplit(4, test_size=0.25, random_state=0),
    "stratified": lambda n: StratifiedShuffleSplit(4, test_size=0.2, random_state=0),
    "bootstrap": bootstrap,
}


@given(st.integers(2, 40), st.floats(0, 3), st.integers(0, 99))
def test_convexity_is_that_of_the_eigenvalues(n, shift, seed):
    A, basis = np.random.default_rng(seed).normal(size=(n, n)), null_space(np.ones((1, n)))
    K = (A + A.T) / np.sqrt(2 * n) + shift * np.eye(n) - 5
    least = np.linalg.eigvalsh(basis.T @ K @ basis)[0]
    assert is_convex(K) == (least > 0) or abs(least) < 1e-4


def test_common_kernels_keep_the_quick_path():
    rows, _ = clouds(500)
    for K in rbf_kernel(rows, gamma=1e-3), rows @ rows.T, -cdist(rows, rows), np.zeros((9, 9)):
        assert is_convex(K.astype(np.float32).astype(float))
    assert not is_convex(np.tanh(rows @ rows.T))


@pytest.mark.parametrize("cv", [5, *SPLITTERS])
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"kernel": "poly", "coef0": -1}, X),
        ({"kernel": "poly", "coef0": -0.5, "degree": 2}, X),
        ({"kernel": "precomputed"}, np.tanh(X @ X.T + 1)),
        ({"max_iter": 20}, X),
    ],
    ids=["cubic", "quadratic", "precomputed", "max_iter"],
)
@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_searches_with_several_optima(batched_only, options, rows, cv):
    assert_agrees(sklearn.svm.SVC(**options), CS, rows, y, cv=cv if cv == 5 else SPLITTERS[cv](160))


def test_a_regression_with_several_optima(batched_only):
    model = sklearn.svm.SVR(kernel="poly", coef0=-1)
    assert_agrees(model, {"C": [0.01, 0.1]}, *waves(), cv=SPLITTERS["shuffled"](120))


@pytest.mark.parametrize(
    "options", [{"kernel": "poly", "coef0": -1}, {"kernel": lambda A, B: np.tanh(A @ B.T + 1)}]
)
def test_a_single_fit_with_several_optima(options):
    rows, labels = make_classification(900, 7, flip_y=0.1, random_state=0)
    ours, theirs = (
        kind(**options).fit(rows[:600], labels[:600]) for kind in (SVC, sklearn.svm.SVC)
    )
    np.testing.assert_array_equal(ours.predict(rows[600:]), theirs.predict(rows[600:]))


@given(st.integers(0, 99), st.sampled_from([0.01, 1]), st.sampled_from([10, 100]))
def test_the_steps_are_libsvms_without_shrinking(seed, gamma, C):
    rows, labels = make_classification(200, 10, flip_y=0.1, random_state=seed)
    K, options = np.tanh(gamma * rows @ rows.T), {"kernel": "precomputed", "C": C, "max_iter": 9999}
    expected = sklearn.svm.SVC(shrinking=False, **options).fit(K, labels).decision_function(K)
    np.testing.assert_allclose(
        SVC(**options).fit(K, labels).decision_function(K), expected, 0, 0.01
    )


def test_a_kernel_that_is_not_symmetric():
    K = rbf_kernel(X) + 0.05 * np.random.default_rng(0).random((160, 160))
    ours, theirs = both_searches(sklearn.svm.SVC(kernel="precomputed"), CS, K, y)
    np.testing.assert_array_equal(split_scores(ours), split_scores(theirs))
    assert "not symmetric" in ours.path_reason_


@pytest.mark.parametrize("name", SPLITTERS)
@pytest.mark.parametrize("weights", [[0.6, 0.3], None])
def test_corners_and_collapsed_kernels_in_shuffled_folds(batched_only, name, weights):
    rows, labels = make_classification(
        240, 12, n_informative=5, n_classes=3, weights=weights, flip_y=0, random_state=5
    )
    grid = {"C": [0.01, 1, 10], "gamma": [1e-3, 0.1, 3, 30], "class_weight": [None, "balanced"]}
    assert_agrees(sklearn.svm.SVC(), grid, rows, labels, cv=SPLITTERS[name](240))


@pytest.mark.parametrize("name", SPLITTERS)
def test_a_scorer_gets_the_model_of_the_split_order(batched_only, name):
    def mean_decision(model, X, y):
        return model.decision_function(X).mean()

    model = make_pipeline(StandardScaler(), sklearn.svm.SVC(gamma=1e-3))
    fit = {"svc__sample_weight": np.where(y, 0.7, 1.1)}
    options = {"cv": SPLITTERS[name](160), "scoring": mean_decision}
    assert_agrees(model, {"svc__C": [0.01, 0.1, 1]}, X, y, fit, **options)


def test_a_card_follows_the_split_order_too(cuda):
    search = GridSearchCV(SVC(class_weight="balanced"), {"C": [0.01, 1], "gamma": [1e-3]})
    search.set_params(cv=ShuffleSplit(2, test_size=0.25, random_state=0), refit=False)
    assert_devices_agree(search, X[:41], y[:41])


def test_shuffled_scores_do_not_depend_on_the_batches(monkeypatch):
    grid = {"C": [0.01, 1], "gamma": [1e-3, 3], "kernel": ["rbf", "sigmoid"]}
    search = GridSearchCV(SVC(class_weight="balanced"), grid, cv=SPLITTERS["shuffled"](160))
    whole = split_scores(search.fit(X, y))
    monkeypatch.setattr("gpusvm.search.batched.UNWATCHED", 1e-9)
    np.testing.assert_array_equal(split_scores(search.set_params(n_jobs=1).fit(X, y)), whole)
