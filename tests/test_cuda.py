"""The CUDA path: real host code and the kernels' own source, against the CPU."""

import pickle
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusvm
from gpusvm import SVC, GridSearchCV, SearchCV
from gpusvm.devices import NoCardError

from .cases import clouds, folds, split_scores
from .emulation.cupy import make_cupy
from .emulation.memory import KernelFault


def assert_devices_agree(search, X, y):
    on_card = split_scores(search.set_params(device="cuda").fit(X, y))
    assert search.device_ == "cuda:0"
    np.testing.assert_array_equal(on_card, split_scores(search.set_params(device="cpu").fit(X, y)))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gram(cuda, kernel, dtype):
    X, _ = clouds(46, 3)
    options = {"kernel": kernel, "gamma": 0.3, "coef0": 0.5, "dtype": dtype}
    on_card = gpusvm.gram(X[:9], X[9:], device="cuda", **options)
    np.testing.assert_allclose(
        on_card, gpusvm.gram(X[:9], X[9:], **options), rtol=1e3 * np.finfo(dtype).eps
    )


def test_grid_search(cuda):
    X, y = clouds(51, 3, k=3)
    grid = {"C": [0.1, 30], "gamma": [0.2]}
    assert_devices_agree(GridSearchCV(SVC(), grid, cv=folds(4), refit=False), X, y)
    assert cuda is None or ("SolveJob", 3) in cuda.launches


def test_swarm_through_a_pipeline(cuda):
    X, y = clouds(24, 2)
    pipeline = make_pipeline(StandardScaler(), SVC())
    space = {"svc__C": [0.5, 2.0], "svc__kernel": ["rbf", "poly"]}
    assert_devices_agree(SearchCV(pipeline, space, max_evals=6, cv=2, random_state=0), X, y)


def test_wide_data_and_a_scorer(cuda):
    X, y = clouds(14, 130, spread=0.2)
    search = GridSearchCV(SVC(), {"gamma": [0.003, 0.01]}, cv=2, scoring="roc_auc", refit=False)
    assert_devices_agree(search, X, y)
    assert cuda is None or cuda.launches[0][0] == "GramJob"


def test_libsvms_own_path(cuda):
    X, y = clouds(20, 3)
    grid = [{"kernel": ["sigmoid"]}, {"gamma": [50.0]}, {"C": [0.01], "class_weight": ["balanced"]}]
    assert_devices_agree(GridSearchCV(SVC(), grid, cv=3, refit=False), X, y)


def test_newton_steps_and_working_sets(emulated, monkeypatch):
    solver, calls = emulated.module("solver"), set()
    monkeypatch.setattr(solver, "DENSE_ROWS", 16)
    monkeypatch.setattr(solver, "LEAST_EXTRA", 12)
    for name in "newton", "open_block":
        real = getattr(solver, name)
        monkeypatch.setattr(
            solver, name, lambda *a, name=name, real=real: calls.add(name) or real(*a)
        )
    X, y = clouds(70, 2, seed=3)
    on_card, on_cpu = (SVC(C=300, gamma=0.05, device=name).fit(X, y) for name in ("cuda", "cpu"))
    assert calls == {"newton", "open_block"}
    np.testing.assert_allclose(on_card.decision_function(X), on_cpu.decision_function(X), atol=0.01)


def test_a_model_from_a_card_predicts_without_one(emulated, monkeypatch):
    X, y = clouds(20, 2)
    model = SVC(device="cuda").fit(X, y)
    expected = model.predict(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


@pytest.mark.parametrize(
    ("n_cards", "device", "cause"),
    [(None, "cuda", "CuPy"), (0, "cuda", "none was found"), (1, "cuda:1", "no card cuda:1")],
)
def test_no_card(emulated, monkeypatch, n_cards, device, cause):
    monkeypatch.setitem(
        sys.modules, "cupy", None if n_cards is None else make_cupy(emulated, n_cards)
    )
    with pytest.raises(NoCardError, match=cause):
        GridSearchCV(SVC(), {"C": [1]}, device=device).fit(*clouds())


@pytest.mark.parametrize("module", ["smo", "programme", "chains", "decide"])
def test_the_emulator_notices_missing_barriers(emulated, monkeypatch, module):
    monkeypatch.setattr(emulated.module(module), "sync", lambda: None)
    with pytest.raises(KernelFault, match="race between lanes"):
        GridSearchCV(SVC(), {"C": [1]}, cv=2, device="cuda").fit(*clouds(16, 2))


def test_the_emulator_notices_divergence(emulated):
    with pytest.raises(KernelFault, match="divergent"):
        emulated.run(
            lambda _: emulated.threadIdx.x < 5 and emulated.syncwarp(0xFFFFFFFF) or None, 1, 0
        )
