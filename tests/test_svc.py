import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning

from gpusvm import SVC

from .cases import clouds
from .reference import kernel_matrix


def both(X, y, fit=None, **parameters):
    return [kind(**parameters).fit(X, y, **fit or {}) for kind in (SVC, sklearn.svm.SVC)]


def assert_same_decisions(X, y, fit=None, atol=0.01, **parameters):
    ours, theirs = both(X, y, fit, decision_function_shape="ovo", **parameters)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=atol)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_fitted_attributes_are_scikit_learns(kernel, k):
    X, y = clouds(160, k=k)
    X += 0.5
    ours, theirs = both(X, np.array(list("dbca"))[y], kernel=kernel, tol=1e-7, coef0=0.3)
    for name in (
        "classes_",
        "support_",
        "support_vectors_",
        "n_support_",
        "class_weight_",
        "shape_fit_",
    ):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for name in ("dual_coef_", "intercept_") + ("coef_",) * (kernel == "linear"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-3, err_msg=name
        )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert (ours.n_iter_.shape, ours.fit_status_) == (theirs.n_iter_.shape, 0)
    assert (ours.device_, ours.trainer_, hasattr(ours, "coef_")) == (
        "cpu",
        "native",
        kernel == "linear",
    )


def test_parameters_are_scikit_learns():
    ours, theirs = SVC().get_params(), sklearn.svm.SVC().get_params()
    assert ours == theirs | {"probability": False, "mix": 0.5, "device": "auto", "trainer": "auto"}


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties):
    X, y = clouds(100, 2, k=6, spread=0.3)
    ours, theirs = both(X, y, kernel="linear", break_ties=break_ties, tol=1e-8)
    points = np.random.default_rng(0).normal(size=(2000, 2))
    assert (ours.predict(points) == theirs.predict(points)).mean() > 0.998


@pytest.mark.parametrize("C", [1e-3, 0.007, 0.03])
def test_the_intercept_with_no_free_variables(C):
    assert_same_decisions(*clouds(60), C=C, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_intercept_with_no_free_variables_and_unequal_bounds(seed):
    X, y = clouds(100, k=3, seed=seed)
    assert_same_decisions(X, y == 0, C=1e-3, class_weight="balanced", atol=1e-6)


def test_class_and_sample_weights_multiply():
    X, y = clouds(k=3)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    assert_same_decisions(X, y, {"sample_weight": weights}, class_weight={0: 8.0, 2: 0.3})


def test_rows_of_zero_weight_keep_their_numbers():
    X, y = clouds()
    ours = SVC(gamma=0.25, tol=1e-7).fit(X, y, sample_weight=np.arange(120) >= 30)
    np.testing.assert_array_equal(
        ours.support_, sklearn.svm.SVC(gamma=0.25, tol=1e-7).fit(X[30:], y[30:]).support_ + 30
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("offset", [1e4, 1e8])
def test_a_large_offset_changes_nothing(kernel, offset):
    X, y = clouds()
    ours = SVC(kernel=kernel, gamma=0.25).fit(X + offset, y)
    theirs = sklearn.svm.SVC(kernel=kernel, gamma=0.25).fit(X, y)
    np.testing.assert_allclose(
        ours.decision_function(X + offset), theirs.decision_function(X), atol=0.01
    )


def test_huge_c_with_tiny_gamma():
    assert_same_decisions(*clouds(200, spread=0.4), C=1e5, gamma=1e-4, atol=0.02)


def test_precomputed_and_callable_kernels():
    X, y = clouds(k=3)
    assert_same_decisions(kernel_matrix(X, X, gamma=0.2), y, kernel="precomputed")
    assert_same_decisions(X, y, kernel=kernel_matrix)


@pytest.mark.parametrize("d", [8, 400])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows(kernel, d):
    X, y = clouds(60, d, k=3, spread=0.3)
    assert_same_decisions(sp.csr_array(X * (np.abs(X) > 0.8)), y, kernel=kernel)


def test_arrays_of_any_layout_are_left_unchanged():
    X, y = clouds()
    awkward = np.asfortranarray(X, np.float32)
    awkward.flags.writeable = False
    ours, theirs = both(awkward, y)
    np.testing.assert_allclose(
        ours.decision_function(X[::-2]), theirs.decision_function(X[::-2]), atol=0.01
    )


def test_prediction_is_the_same_in_any_chunks(monkeypatch):
    X, y = clouds(1100, k=3)
    model = pickle.loads(pickle.dumps(SVC().fit(X[:50], y[:50])))
    whole = model.decision_function(X)
    monkeypatch.setattr("gpusvm.svm.model.VALUES_PER_CHUNK", 4 * 333)
    np.testing.assert_array_equal(model.decision_function(X), whole)
    np.testing.assert_array_equal(model.decision_function(X[:1]), whole[:1])


def test_max_iter_stops_where_libsvm_does():
    with pytest.warns(ConvergenceWarning):
        ours, theirs = both(*clouds(), max_iter=3)
    assert (ours.fit_status_, ours.n_iter_[0]) == (1, 3)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_)


@pytest.mark.parametrize("parameters", [{"kernel": "linear", "C": 1e10}, {"C": np.inf}])
def test_hopeless_problems_end_with_a_warning(parameters):
    X, y = clouds(40, 2, spread=0.2)
    with pytest.warns(ConvergenceWarning):
        model = SVC(**parameters).fit(np.vstack([X, X[:1]]), np.r_[y, 1 - y[0]])
    assert model.fit_status_ == 1


X, y = clouds(20)


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({}, (np.where(X > 1, np.nan, X), y), "NaN"),
        ({}, (X, 0 * y), "number of classes"),
        ({}, (X, y[1:]), "inconsistent numbers of samples"),
        ({}, (X, X[:, 0]), "continuous"),
        ({}, (X, y, np.full(20, np.nan)), "sample_weight contains NaN"),
        ({}, (X, y, np.ones(3)), "sample_weight has shape"),
        ({}, (X, y, y), "positive weights belong"),
        ({}, (X * 1e200, y), "overflows"),
        ({"C": 0}, (X, y), "'C' parameter"),
        ({"kernel": "cubic"}, (X, y), "'kernel' parameter"),
        ({"kernel": "precomputed"}, (X, y), "square"),
        ({"kernel": "poly", "degree": 12, "gamma": 1}, (100 * X, y), "overflows"),
        ({"class_weight": {0: np.nan}}, (X, y), "class_weight"),
        ({"trainer": "other"}, (X, y), "trainer"),
    ],
)
def test_bad_input(parameters, data, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(**parameters).fit(*data)
