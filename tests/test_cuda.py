"""The CUDA path: real host code and the kernels' own source, against the CPU."""

import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusvm
from gpusvm import SVC, SVR, GridSearchCV, SearchCV, cross_val_score, permutation_test_score
from gpusvm.devices import Device, Limits
from gpusvm.engine.operands import Operands

from .cases import assert_devices_agree, clouds, folds, split_scores, waves, words
from .emulation.memory import KernelFault


def names(card):
    return [name for name, _, _ in card.launches]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "hybrid"])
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
    assert cuda is None or names(cuda)[:4] == ["CertifyJob", "ChooseJob", "RowsJob", "ChipJob"]


def test_working_sets_over_several_tiles_and_blocks(emulate, monkeypatch):
    monkeypatch.setattr("gpusvm.engine.rounds.TILE_WIDTH", 32)
    monkeypatch.setattr("gpusvm.engine.rounds.LEAST_WARPS", 2)
    card = emulate(shared_bytes=6144, n_multiprocessors=2)  # 32 variables, and two problems
    search = GridSearchCV(SVC(gamma=0.3), {"C": [1]}, cv=folds(3), refit=False)
    assert_devices_agree(search, *clouds(70, 2, spread=1.5))
    assert names(card).count("ChipJob") > 2
    assert ("ChipJob", 2, 32) in card.launches
    assert "SolveJob" not in names(card)


def test_the_general_solver_finishes_what_is_left_in_bounded_launches(emulated, monkeypatch):
    monkeypatch.setattr(emulated.kernels().chip, "MOST_STEPS", 2)
    monkeypatch.setattr("gpusvm.engine.batch.LAUNCH_STEPS", (4, 4))
    grid = [{"C": [30]}, {"kernel": ["sigmoid"]}]
    assert_devices_agree(GridSearchCV(SVC(), grid, cv=2, refit=False), *clouds(24, 2))
    assert names(emulated).count("ChipJob") == 4
    assert names(emulated).count("SolveJob") > 2


def test_long_jobs_are_cut_into_launches(emulated, monkeypatch):
    monkeypatch.setattr("gpusvm.devices.cuda.LAUNCH_WORK", 1)
    X, y = clouds(70, 2)
    model = SVC().fit(X[:9], y[:9])
    expected = model.decision_function(X)
    np.testing.assert_allclose(model.set_params(device="cuda").decision_function(X), expected)
    np.testing.assert_allclose(gpusvm.gram(X[:2], X, device="cuda"), gpusvm.gram(X[:2], X))
    assert names(emulated) == ["DecideJob"] * 3 + ["GramJob"] * 2


def test_swarm_through_a_pipeline(cuda):
    X, y = clouds(24, 2)
    pipeline = make_pipeline(StandardScaler(), SVC())
    space = {"svc__C": [0.5, 2.0], "svc__kernel": ["rbf", "poly"]}
    assert_devices_agree(SearchCV(pipeline, space, max_evals=6, cv=2, random_state=0), X, y)


def test_wide_data_and_a_scorer(cuda, monkeypatch):
    multiply, shapes = Device.multiply, []
    monkeypatch.setattr(Device, "multiply", lambda *a: shapes.append(a[1].shape) or multiply(*a))
    X, y = clouds(14, 130, spread=0.2)
    search = GridSearchCV(SVC(), {"gamma": [0.003, 0.01]}, cv=2, scoring="roc_auc", refit=False)
    assert_devices_agree(search, X, y)
    assert shapes[0] == (14, 130)  # the inner products


def test_libsvms_own_path(cuda):
    X, y = clouds(20, 3)
    grid = [{"kernel": ["sigmoid"]}, {"gamma": [50.0]}, {"C": [0.01], "class_weight": ["balanced"]}]
    assert_devices_agree(GridSearchCV(SVC(), grid, cv=3, refit=False), X, y)


def test_regression(cuda):
    search = GridSearchCV(SVR(), {"C": [0.3, 3]}, cv=2, return_train_score=True)
    assert_devices_agree(search, *waves(18), atol=1e-3)


def test_weights_and_several_metrics(cuda):
    X, y = clouds(22, 2)
    options = {"scoring": {"score": "f1_macro", "auc": "roc_auc"}, "refit": False, "cv": 2}
    search = GridSearchCV(SVC(class_weight="balanced"), {"C": [1]}, **options)
    assert_devices_agree(search, X, y, sample_weight=np.linspace(0, 2, 22))


def test_a_precomputed_kernel(cuda):
    X, y = clouds(18, 3)
    assert_devices_agree(GridSearchCV(SVC(kernel="precomputed"), {"C": [1]}, cv=2), X @ X.T, y)


@pytest.mark.parametrize("tabulated", [True, False])
def test_sparse_rows(cuda, monkeypatch, tabulated):
    if not tabulated:
        monkeypatch.setattr(Operands, "tabulate", lambda *_: None)
    X, y = words(10, 300, 3)
    on_card, on_cpu = (SVC(device=name).fit(X, y).decision_function(X) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_card, on_cpu, atol=2e-3)


def test_probabilities(cuda):
    X, y = clouds(16, 2)
    on_card, on_cpu = (
        SVC(probability=True, random_state=0, device=name).fit(X, y).predict_proba(X)
        for name in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_card, on_cpu, atol=2e-3)


def test_nested_validation_and_permutations(cuda):
    X, y = clouds(20, 2)
    on_card, on_cpu = (
        [
            *cross_val_score(GridSearchCV(SVC(), {"C": [1]}, cv=2, device=name), X, y, cv=KFold(2)),
            *permutation_test_score(SVC(device=name), X, y, cv=2, n_permutations=1)[1],
        ]
        for name in ("cuda", "cpu")
    )
    assert on_card == on_cpu
    assert cuda is None or len(cuda.launches) >= 12


@pytest.fixture
def small_blocks(emulate, monkeypatch):
    """Blocks for any chain of over 40 rows. The general solver takes a small single fit alone."""
    monkeypatch.setattr(Device, "wide_from", 40)
    card = emulate(n_multiprocessors=2)
    for width in 32, 64:  # or else a small single fit would take LIBSVM's path
        monkeypatch.setattr(card.kernels(width).chains, "DENSE_ROWS", 0)
    return card


def watch(monkeypatch, card, module, *names):
    """Return a list that gains (name, block) at each call of some of a module's functions."""
    calls = []

    def spy(name, real):
        def call(*args):
            calls.append((name, card.blockIdx.x))
            return real(*args)

        return call

    for name in names:
        monkeypatch.setattr(module, name, spy(name, getattr(module, name)))
    return calls


def assert_fits_agree(X, y, **options):
    on_card, on_cpu = (SVC(device=name, **options).fit(X, y) for name in ("cuda", "cpu"))
    on_card.set_params(device="cpu")
    np.testing.assert_allclose(on_card.decision_function(X), on_cpu.decision_function(X), atol=0.01)


@pytest.mark.parametrize("width", [32, 64])
def test_newton_steps_and_working_sets(small_blocks, monkeypatch, width):
    monkeypatch.setattr(Device, "wide_from", 40 if width == 64 else 512)
    solver = small_blocks.kernels(width).solver
    monkeypatch.setattr(solver, "DENSE_ROWS", 16)
    monkeypatch.setattr(solver, "LEAST_EXTRA", 12)
    calls = watch(monkeypatch, small_blocks, solver, "newton", "open_block")
    assert_fits_agree(*clouds(70, 2, seed=3), C=300, gamma=0.05)
    assert {name for name, _ in calls} == {"newton", "open_block"}


def test_one_large_fit_gets_help_and_evicts_rows(small_blocks, monkeypatch):
    kernels = small_blocks.kernels(64)
    for name, value in {"DENSE_ROWS": 16, "SMO_ROWS": 16, "VIOLATORS": 40}.items():
        monkeypatch.setattr(kernels.solver, name, value)
    monkeypatch.setattr("gpusvm.engine.spaces.CACHE_SHARES", (0, 0))
    monkeypatch.setattr("gpusvm.kernels.jobs.MIN_SLOTS", 16)
    calls = watch(monkeypatch, small_blocks, kernels.gradient, "_add_slice")
    assert_fits_agree(*clouds(67, 2), C=0.3, gamma=2.0)
    assert {block for _, block in calls} == {0, 1}


def test_blocks_and_warps_in_one_search(small_blocks, monkeypatch):
    monkeypatch.setattr(small_blocks.kernels(64).certify, "ROUNDS_IF_WHOLE", 0)
    X, y = clouds(56, 2, spread=3)
    y[:8] = 2
    search = GridSearchCV(SVC(gamma=0.1), {"C": [1]}, cv=folds(4), refit=False)
    assert_devices_agree(search, X, y)
    assert [width for name, _, width in small_blocks.launches if name == "SolveJob"] == [64, 32]


@pytest.mark.card
@pytest.mark.parametrize(("n", "d", "k"), [(700, 5, 2), (5000, 60, 3), (20_000, 10, 2)])
def test_large_problems_on_a_real_card(n, d, k):
    pytest.importorskip("cupy")
    X, y = clouds(n, d, k, spread=0.6)
    search = GridSearchCV(SVC(), {"C": [0.1, 10], "gamma": [0.2 / d, 2 / d]}, cv=folds())
    assert_devices_agree(search, X, y, atol=0.01)
    with Limits(device_memory_limit=2**28).applied():
        assert_fits_agree(X, y, trainer="native")


@pytest.mark.card
@pytest.mark.parametrize("d", [16, 300])
def test_no_score_on_a_real_card_depends_on_its_memory_limit(d):
    pytest.importorskip("cupy")
    X, y = waves(4000, d)
    grid = {"gamma": list(np.geomspace(0.1, 2, 24) / d)}
    roomy, tight = (
        GridSearchCV(SVR(), grid, cv=3, refit=False, device="cuda", device_memory_limit=limit)
        for limit in (None, 2**29)
    )
    np.testing.assert_array_equal(split_scores(roomy.fit(X, y)), split_scores(tight.fit(X, y)))


@pytest.mark.parametrize("module", ["smo", "rows", "certify", "decide"])
def test_the_emulator_notices_missing_barriers(emulated, monkeypatch, module):
    monkeypatch.setattr(getattr(emulated.kernels(), module), "sync", lambda: None)
    with pytest.raises(KernelFault, match="race between lanes"):
        GridSearchCV(SVC(), {"C": [1]}, cv=2, device="cuda").fit(*clouds(16, 2))


def test_the_emulator_notices_warps_that_do_not_wait_for_the_matrix(emulated, monkeypatch):
    monkeypatch.setattr(emulated.kernels().chip, "sync_warps", lambda: None)
    with pytest.raises(KernelFault, match="race between blocks"):
        GridSearchCV(SVC(), {"C": [1]}, cv=2, device="cuda").fit(*clouds(16, 2))


def test_the_emulator_notices_a_missing_fence(small_blocks, monkeypatch):
    monkeypatch.setattr(small_blocks.kernels(64).gradient, "acquire", lambda: None)
    with pytest.raises(KernelFault, match="race between blocks"):
        SVC(C=0.3, gamma=2.0, device="cuda").fit(*clouds(67, 2))


def test_the_emulator_notices_divergence(emulated):
    with pytest.raises(KernelFault, match="divergent"):
        emulated.run(
            lambda _: emulated.threadIdx.x < 5 and emulated.syncwarp(0xFFFFFFFF) or None, 1, 32, 0
        )
