"""The cuML adapter: against the real cuML on a card that has it, and against a stand-in."""

import sys

import numpy as np
import pytest
import sklearn.svm

from gpusvm import SVC, SVR, GridSearchCV, cross_val_score
from gpusvm.devices import open_device
from gpusvm.engine import trainers

from .cases import both_searches, clouds, split_scores, waves
from .emulation.cuml import make_cuml

X, y = clouds(30, 3, k=3)
pytestmark = pytest.mark.filterwarnings("ignore:Solver terminated early")


def install(monkeypatch, **options):
    for name, module in make_cuml(**options).items():
        monkeypatch.setitem(sys.modules, name, module)
    return module


@pytest.fixture
def svm(cuda, monkeypatch):
    return install(monkeypatch) if cuda else pytest.importorskip("cuml.svm")


def assert_like_libsvm(model, X, y, weights=None):
    name, options = type(model).__name__, model.get_params()
    del options["device"], options["trainer"], options["mix"]
    options.pop("probability", None)
    expected = getattr(sklearn.svm, name)(**options).fit(X, y, weights)
    method = "predict" if name == "SVR" else "decision_function"
    np.testing.assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_one_fit_for_each_class_pair(svm, cuda, kernel):
    weights = np.linspace(0.5, 2, 30)
    options = {"class_weight": {0: 2.0}, "decision_function_shape": "ovo", "coef0": 1}
    model = SVC(kernel=kernel, trainer="cuml", **options).fit(X, y, weights)
    assert (model.trainer_, model.device_) == ("cuml", "cuda:0")
    assert_like_libsvm(model.set_params(device="cpu"), X, y, weights)
    if cuda:
        assert svm.fits == [(kernel, (20, 3))] * 3
        assert model.n_iter_.sum() == 0  # nothing was left to do


def test_regression(svm, cuda):
    data = waves(20)
    model = SVR(C=3, trainer="cuml").fit(*data)
    assert model.trainer_ == "cuml"
    assert cuda is None or model.n_iter_ == 0
    assert_like_libsvm(model, *data)


def test_a_stalled_fit_is_finished(emulated, monkeypatch):
    install(monkeypatch, max_steps=2)
    model = SVC(trainer="cuml", decision_function_shape="ovo").fit(X, y)
    assert model.n_iter_.min() > 0
    assert_like_libsvm(model, X, y)


def test_every_fit_of_a_search(svm, cuda):
    by_cuml, native = (
        GridSearchCV(SVC(), {"C": [0.5, 5]}, cv=2, trainer=name).fit(X, y)
        for name in ("cuml", "native")
    )
    np.testing.assert_array_equal(split_scores(by_cuml), split_scores(native))
    assert (by_cuml.trainer_, by_cuml.best_estimator_.trainer_) == ("cuml", "cuml")
    assert cuda is None or [kernel for kernel, _ in svm.fits] == ["precomputed"] * 12 + ["rbf"] * 3


def test_auto_leaves_cuml_only_a_refit_that_suits_it(svm, monkeypatch):
    search = GridSearchCV(SVC(), {"C": [1]}, cv=2, device="cuda")
    assert search.fit(X, y).best_estimator_.trainer_ == "native"
    monkeypatch.setattr(trainers, "LEAST_ROWS", 20)
    assert (search.fit(X, y).trainer_, search.best_estimator_.trainer_) == ("native", "cuml")
    assert SVC(kernel="sigmoid", device="cuda").fit(X, y).trainer_ == "native"


def test_a_search_takes_cumls_estimator(svm, batched_only):
    grid, (X, y) = {"C": [0.5, 5], "nochange_steps": [500]}, clouds(30, 3)
    search = GridSearchCV(svm.SVC(), grid, cv=3).fit(X, y)
    expected = sklearn.model_selection.GridSearchCV(sklearn.svm.SVC(), {"C": grid["C"]}, cv=3)
    np.testing.assert_array_equal(split_scores(search), split_scores(expected.fit(X, y)))
    assert type(search.best_estimator_) is svm.SVC


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_a_search_over_several_classes_scores_the_model_that_it_refits(svm, scheme):
    model, (X, y) = svm.SVC(decision_function_shape=scheme), clouds(100, 3, k=5, spread=0.6)
    ours, theirs = both_searches(model, {"C": [0.1, 5]}, X, y, cv=3, n_jobs=1)
    np.testing.assert_array_equal(split_scores(ours), split_scores(theirs))
    assert "more than two classes" in ours.path_reason_
    np.testing.assert_array_equal(
        cross_val_score(ours, X, y, cv=2),
        sklearn.model_selection.cross_val_score(theirs, X, y, cv=2),
    )


def test_an_error_in_cuml_sends_auto_to_the_cpu(emulated, monkeypatch):
    install(monkeypatch).error = RuntimeError("CUDA error encountered at: file=smosolver.cuh")
    monkeypatch.setattr(trainers, "LEAST_ROWS", 20)
    with sys.modules["cupy"].cuda.Device(0):
        on_card = sys.modules["cupy"].asarray(X)
    with pytest.warns(UserWarning, match="Using the CPU.*cuML failed"):
        assert SVC().fit(on_card, y).device_ == "cpu"


def test_importing_cuml_strands_no_memory(emulated, monkeypatch):
    pool = sys.modules["cupy"].pool
    with open_device("cuda") as device:
        budget, _ = device.budget, device.empty(10**6, np.uint8)
    assert pool.free_bytes() == 10**6  # a little is kept for the next call
    install(monkeypatch)
    assert (open_device("cuda").budget, pool.free_bytes()) == (budget, 0)


def test_what_cuml_needs(emulated):
    with pytest.raises(ValueError, match="needs cuML"):
        SVC(trainer="cuml").fit(X, y)
    with pytest.raises(ValueError, match="needs a card"):
        SVC(trainer="cuml", device="cpu").fit(X, y)
