"""A card's rounds, compiled for the CPU from the same source, at sizes that no emulator reaches."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SVR, GridSearchCV
from gpusvm.devices import Limits
from gpusvm.devices.cpu import Cpu
from gpusvm.engine.rounds import Rounds, Sizes
from gpusvm.kernels import jobs

from .cases import assert_agrees, clouds, folds, split_scores, waves
from .test_solver import assert_optimal, fold_weights, functions, solve_folds

T4, H100 = 64 * 1024, 227 * 1024  # shared memory for one block


@pytest.fixture(params=[T4, H100], ids=["T4", "H100"])
def in_rounds(request, monkeypatch):
    """Returns a list of the shares of each batch's problems that its rounds solved."""
    run, shares = Rounds.run, []

    def watched(self, progress):
        found = run(self, progress)
        shares.append(np.mean(found[..., 1:] == jobs.SOLVED))
        return found

    monkeypatch.setattr(Cpu, "shared_bytes", request.param)
    monkeypatch.setattr(Rounds, "run", watched)
    return shares


@given(st.integers(48, 256), st.integers(2, 10**6), st.integers(1, 2048))
def test_a_block_fits_any_card(kilobytes, n, n_problems):
    sizes = Sizes.within(1024 * kilobytes, n, n_problems, jobs.WARP)
    assert sizes.shared_bytes <= 1024 * kilobytes
    assert 1 <= sizes.n_at_once <= 32
    assert min(n, 64) <= sizes.set_size <= jobs.MAX_SET_SIZE


@settings(max_examples=40)
@given(
    functions, st.sampled_from([12, 33, 96, 97, 190, 230, 512, 513, 1100]), st.integers(1, 12),
    st.sampled_from([2, 3, 10]),
    st.lists(st.sampled_from([1e-3, 0.1, 1, 100]), min_size=1, max_size=3, unique=True),
    st.booleans(), st.sampled_from([T4, H100]), st.integers(0, 99),
)  # fmt: skip
def test_every_fold_and_c_is_optimal(function, n, d, n_folds, Cs, is_weighted, room, seed):
    (X, y), weights = clouds(n, d, spread=0.7, seed=seed), fold_weights(n, n_folds)
    if is_weighted:
        weights = weights * np.random.default_rng(seed).uniform(0.1, 3, n)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "shared_bytes", room)
        solved = list(solve_folds(X, y, function, sorted(Cs), weights, (1.0, 1.0 + is_weighted)))
    assert_optimal(X, y, function, solved)


@pytest.mark.parametrize(("n", "k"), [(240, 3), (2500, 2), (1500, 5)])
def test_classes_score_as_in_libsvm(in_rounds, n, k):
    grid = {"C": [0.3, 5], "gamma": [0.02, 0.1]}
    assert_agrees(sklearn.svm.SVC(), grid, *clouds(n, 4, k), cv=folds())
    assert min(in_rounds) > 0.9


def test_a_rare_class_and_a_kernel_for_each_fold(in_rounds):
    X, y = clouds(900, 4, 2)
    y[:6] = 2
    pipeline = make_pipeline(StandardScaler(), sklearn.svm.SVC(class_weight="balanced"))
    assert_agrees(pipeline, {"svc__C": [0.5, 4]}, X, y, cv=folds(3))
    assert min(in_rounds) > 0.5


@pytest.mark.parametrize("n", [80, 700])
def test_a_regression_scores_as_in_libsvm(in_rounds, n):
    assert_agrees(sklearn.svm.SVR(), {"C": [0.3, 3], "epsilon": [0, 0.2]}, *waves(n), cv=4)
    assert max(in_rounds) > 0.5


def test_no_score_depends_on_the_budget_or_the_other_candidates(in_rounds):
    data, gammas = waves(900), [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]

    def scores(gammas, **limits):
        search = GridSearchCV(SVR(), {"gamma": gammas}, cv=3, refit=False, **limits)
        return split_scores(search.fit(*data))

    roomy = scores(gammas)
    np.testing.assert_array_equal(scores(gammas, memory_limit=2**27, n_jobs=1), roomy)
    np.testing.assert_array_equal(scores(gammas[2:3]), roomy[:, 2:3])


def test_bundles_wait_their_turn_when_launches_are_short(in_rounds, monkeypatch):
    search = GridSearchCV(SVR(), {"gamma": [0.1, 0.3, 0.9]}, cv=3, refit=False)
    expected = split_scores(search.fit(*waves(400)))
    monkeypatch.setattr(Cpu, "launch_work", 1e5)
    np.testing.assert_array_equal(split_scores(search.fit(*waves(400))), expected)


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.parametrize("options", [{"kernel": "sigmoid"}, {"max_iter": 100}])
def test_pausing_keeps_libsvms_path(in_rounds, monkeypatch, options):
    X, y = clouds(600, 4, spread=0.5)
    expected = SVC(**options).fit(X, y)
    monkeypatch.setattr("gpusvm.engine.batch.LAUNCH_STEPS", (7, 7))
    with Limits(n_jobs=1).applied():
        paused = SVC(**options).fit(X, y)
    assert paused.n_iter_ == expected.n_iter_ > 70
    np.testing.assert_array_equal(paused.dual_coef_, expected.dual_coef_)
