"""Every solution of a batch must meet the optimality conditions, whichever path found it."""

import _thread
import sys
import threading

import numpy as np
import pytest
import sklearn.svm
from gpusvm.kernels.jobs import CONVERGED
from hypothesis import given
from hypothesis import strategies as st

from gpusvm import SVC
from gpusvm.devices import Limits, open_device
from gpusvm.engine.batch import Batch
from gpusvm.engine.folds import Folds, Pairs
from gpusvm.engine.ladders import Ladder, Ladders
from gpusvm.engine.operands import KernelFunction, Operands

from . import reference
from .cases import clouds

TOL = 1e-3


def solve_folds(X, y, function, Cs, weights, class_weights=(1.0, 1.0)):
    """Yield (β, lo, hi, solution) for each fold and C of a binary problem."""
    device = open_device("cpu")
    kernel = Operands.of_features(device, X, centre=False), function
    ladder = Ladder([kernel], np.array([class_weights]), Cs, TOL, -1)
    batch = Batch(
        device,
        Pairs.of_classes(device, y, 2, np.arange(len(y))),
        Folds(device, weights),
        Ladders.of([ladder]),
    ).solve()
    for fold, rung in np.ndindex(len(weights), len(Cs)):
        solution, beta = batch.solution(0, fold, rung), np.zeros(len(y))
        beta[solution.rows] = solution.coef
        bound = weights[fold] * (np.array(class_weights)[y] * Cs[rung])
        yield beta, -bound * (y == 1), bound * (y == 0), solution


def fold_weights(n, n_folds):
    return (np.arange(n) % n_folds != np.arange(n_folds)[:, None]).astype(float)


def assert_optimal(X, y, function, solved):
    K = reference.kernel_matrix(X, X, *function).astype(np.float32).astype(float)
    for beta, lo, hi, solution in solved:
        slack = 3e-8 * np.linalg.norm(beta * K.diagonal())  # a few values may round the other way
        assert solution.status == CONVERGED
        assert ((lo <= beta) & (beta <= hi)).all()
        assert abs(beta.sum()) <= 1e-9 * np.abs(beta).max()
        assert reference.gap(K, 1.0 - 2 * y, lo, hi, beta) < TOL + slack


functions = st.one_of(
    st.builds(KernelFunction, st.just("rbf"), st.sampled_from([1e-4, 0.01, 0.3, 3.0, 100.0])),
    st.builds(
        KernelFunction,
        st.just("poly"),
        st.just(0.2),
        st.sampled_from([0.0, 1.0]),
        st.integers(1, 3),
    ),
    st.sampled_from([KernelFunction("linear"), KernelFunction("hybrid", 0.2, 0.7)]),
)


@given(
    functions, st.sampled_from([12, 31, 32, 150, 400, 700, 1300]), st.integers(1, 12),
    st.sampled_from([2, 3, 10]),
    st.lists(st.sampled_from([1e-3, 0.1, 1, 3, 100, 1000]), min_size=1, max_size=3, unique=True),
    st.sampled_from(["plain", "weighted", "duplicated"]), st.integers(0, 99),
)  # fmt: skip
def test_every_fold_and_c_is_optimal(function, n, d, n_folds, Cs, flavour, seed):
    X, y = clouds(n, d, spread=0.7, seed=seed)
    weights, class_weights = fold_weights(n, n_folds), (1.0, 1.0)
    if flavour == "weighted":
        weights, class_weights = (
            weights * np.random.default_rng(seed).uniform(0.1, 3, n),
            (0.3, 2.0),
        )
    if flavour == "duplicated":
        X[n // 2 :] = X[: n - n // 2]
    assert_optimal(X, y, function, solve_folds(X, y, function, sorted(Cs), weights, class_weights))


@pytest.mark.parametrize(("d", "gamma"), [(30, 0.1), (3, 1.0)])
@pytest.mark.parametrize("n", [5000, 7100])
def test_more_free_variables_than_a_working_set_holds(n, d, gamma):
    (X, y), function = clouds(n, d, spread=0.1), KernelFunction("rbf", gamma)
    K = np.exp(-gamma * sklearn.metrics.euclidean_distances(X, squared=True))
    for beta, lo, hi, _ in solve_folds(X, y, function, [10.0], np.ones((1, n))):
        assert reference.gap(K, 1.0 - 2 * y, lo, hi, beta) < 1.1 * TOL


def test_reaches_the_objective_of_a_plain_solver():
    (X, y), function = clouds(60), KernelFunction("rbf", 0.2)
    K, p = reference.kernel_matrix(X, X, *function), 1.0 - 2 * y
    for beta, lo, hi, _ in solve_folds(X, y, function, [0.1, 10.0], fold_weights(60, 5)):
        best = reference.objective(K, p, reference.solve(K, p, lo, hi))
        assert reference.objective(K, p, beta) == pytest.approx(best, rel=1e-5)


def test_newton_steps_finish_what_smo_crawls_through():
    X, y = clouds(100, spread=0.5, seed=5)
    X *= [0.01, 1, 10, 100]
    ours, theirs = SVC(kernel="linear").fit(X, y), sklearn.svm.SVC(kernel="linear").fit(X, y)
    assert 20 * ours.n_iter_[0] < theirs.n_iter_[0]
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.02)


def test_a_small_cache_changes_no_bit():
    X, y = clouds(3000, 6, spread=0.4)
    roomy = SVC(C=10).fit(X, y)
    with Limits(memory_limit=2**27).applied():
        tight = SVC(C=10).fit(X, y)
    np.testing.assert_array_equal(tight.dual_coef_, roomy.dual_coef_)


def test_cache_offsets_beyond_32_bits():
    X, y = clouds(47000, 2, spread=4, seed=2)
    ours, theirs = (kind(gamma=0.01).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    np.testing.assert_allclose(
        ours.decision_function(X[-200:]), theirs.decision_function(X[-200:]), atol=0.01
    )


def test_ctrl_c_stops_a_long_fit():
    SVC().fit(*clouds())
    X, y = clouds(200_000, 20, spread=0.05)  # takes minutes
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt), Limits(memory_limit=2**30).applied():
        SVC(C=1000).fit(X, y)
    at_work = [frame.f_code.co_filename for frame in sys._current_frames().values()]
    assert not any(name.endswith("cpu.py") for name in at_work)  # idle threads wait elsewhere
