"""What the host does around the kernels: CuPy arrays, the swarm, memory, checks and the choice."""

import json
import pickle
import sys

import numpy as np
import pytest
from scipy.stats import expon, loguniform, uniform
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import gpusvm
from gpusvm import LSSVR, SVC, SVR, GridSearchCV, SearchCV
from gpusvm.cli.app import app
from gpusvm.devices import CardFault, Limits, NoCardError, open_device
from gpusvm.engine import placement, rates
from gpusvm.engine.load import Load
from gpusvm.optimizers import DE, PSO, GreyWolf
from gpusvm.search.evaluator import Evaluator

from .cases import clouds, split_scores
from .emulation.cupy import CUBLASError

X, y = clouds(20, 2)


def to_card(*arrays, index=0):
    import cupy

    with cupy.cuda.Device(index):
        return [cupy.asarray(array) for array in arrays]


def test_cupy_arrays_go_in_and_come_out(cuda):
    on_card, labels = to_card(X, y)
    np.testing.assert_allclose(gpusvm.gram(on_card, gamma=0.3).get(), rbf_kernel(X, gamma=0.3))
    model, expected = SVC().fit(on_card, labels), SVC().fit(X, y)
    assert (model.device_, expected.device_) == ("cuda:0", "cpu")
    np.testing.assert_array_equal(model.predict(on_card).get(), expected.predict(X))
    assert model.score(on_card, labels) == expected.score(X, y)
    search = GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(on_card, labels)
    assert search.device_ == "cuda:0"
    np.testing.assert_array_equal(search.predict(on_card).get(), expected.predict(X))


@pytest.mark.parametrize(
    ("model", "optimizer", "space"),
    [
        (SVC(), PSO(4), {"C": loguniform(0.1, 3), "gamma": uniform(0.05, 0.5)}),
        (SVR(), GreyWolf(4), {"C": loguniform(0.1, 1), "epsilon": uniform(0.2, 0.2)}),
        (make_pipeline(StandardScaler(), SVC()), DE(4), {"svc__gamma": expon(0.1, 0.1)}),
    ],
    ids=["SVC", "SVR", "pipeline"],
)
def test_a_generation_uploads_once_and_downloads_only_sums(
    cuda, monkeypatch, tmp_path, model, optimizer, space
):
    score, traffic = Evaluator.__call__, []

    def counted(self, candidates):
        sent, got = (getattr(sys.modules["cupy"], name, []) for name in ("uploads", "downloads"))
        del sent[:], got[:]
        scores = score(self, candidates)
        traffic.append((len(sent), len(got)))
        return scores

    monkeypatch.setattr(Evaluator, "__call__", counted)
    on_card, on_cpu = (
        SearchCV(
            model, space, optimizer=optimizer, max_evals=12, cv=2, random_state=1, refit=False,
            device=device, checkpoint=tmp_path / device,
        ).fit(X[:12], y[:12])
        for device in ("cuda", "cpu")
    )  # fmt: skip
    np.testing.assert_allclose(split_scores(on_card)[:, :4], split_scores(on_cpu)[:, :4], atol=5e-3)
    # It downloads the problems' stages and the sums. A new leader or a new size costs more.
    assert cuda is None or (1, 2) in traffic[:4]


def test_running_out_of_memory_shrinks_the_batch(emulate):
    card = emulate(real_bytes=500_000)
    grid = {"gamma": [0.1, 0.2, 0.4, 0.8]}
    on_card, on_cpu = (GridSearchCV(SVC(), grid, cv=2, device=name) for name in ("cuda", "cpu"))
    np.testing.assert_array_equal(split_scores(on_card.fit(X, y)), split_scores(on_cpu.fit(X, y)))
    assert card.launches[0][1] < 8


def test_a_device_can_be_entered_twice(emulated):
    with open_device("cuda") as device, device:
        pass
    with pytest.raises(AssertionError, match="no card was chosen"):
        sys.modules["cupy"].arange(1)


def test_a_second_card(emulate):
    emulate(n_cards=2)
    assert SVC(device="cuda:1").fit(X, y).device_ == "cuda:1"
    assert gpusvm.gram(*to_card(X[:3], index=1)).device.id == 1


def test_a_model_from_a_card_predicts_without_one(emulated, monkeypatch):
    model = SVC(device="cuda").fit(X, y)
    expected = model.predict(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


@pytest.mark.parametrize(
    ("n_cards", "device", "cause"),
    [(None, "cuda", "CuPy"), (0, "cuda", "none was found"), (1, "cuda:1", "no card cuda:1")],
)
def test_no_card(emulate, monkeypatch, n_cards, device, cause):
    emulate(n_cards=n_cards or 0)
    if n_cards is None:
        monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(NoCardError, match=cause):
        GridSearchCV(SVC(), {"C": [1]}, device=device).fit(X, y)


def chosen(load):
    return placement.run_on(Limits(), load, lambda device: device.name)


def test_auto_measures_once_and_keeps_the_rates(emulate, monkeypatch, tmp_path):
    """Each probe takes a time on this clock: the card is 20 times as quick, but copies slowly."""
    emulate()
    clock = [0.0]

    def spend(device, load):
        seconds = load.values * 1e-9 + load.problems * load.rows * 1e-7
        clock[0] += 1e-3 + seconds / 20 + load.result_bytes * 1e-9 if device.is_card else seconds
        return load

    monkeypatch.setattr(rates, "folder", lambda: tmp_path)
    monkeypatch.setattr(rates, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(rates, "_start_seconds", lambda card: 2.0)
    monkeypatch.setattr(
        rates, "_train", lambda on, n, d, k, g, f: spend(on, Load.of_training(n, d, k, g * f))
    )
    monkeypatch.setattr(
        rates,
        "_gram",
        lambda on, n, d, copied: spend(on, Load(n * n, d, 0, 0, 1, 8 * n * n * copied)),
    )
    monkeypatch.setattr(placement, "SMALL_WORK", 0)
    assert chosen(Load.of_training(100_000, 100, 2)) == "cuda:0"
    measured = clock[0]
    assert chosen(Load.of_training(50_000, 100, 2)) == "cpu"  # 1.25 s, less than the card's start
    assert chosen(Load(60_000**2, 16)) == "cuda:0"
    assert chosen(Load(60_000**2, 16, result_bytes=8 * 60_000**2)) == "cpu"  # the copy dominates
    monkeypatch.setattr(rates, "_unsaved", {})  # as in a later process
    assert chosen(Load.of_training(100_000, 100, 2)) == "cuda:0"
    assert clock[0] == measured

    rates.path().write_text(rates.path().read_text().replace("Emulated", "Another"))
    assert chosen(Load.of_training(100_000, 100, 2)) == "cuda:0"
    assert clock[0] == pytest.approx(2 * measured)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert chosen(Load.of_training(200_000, 100, 2)) == "cpu"


def test_the_probes_run_on_both_devices(cuda, monkeypatch, tmp_path):
    monkeypatch.setattr(rates, "folder", lambda: tmp_path)
    if cuda:  # which a new process would not have
        monkeypatch.setattr(rates, "_start_seconds", lambda card: 2.0)
        monkeypatch.setattr(rates, "TRAINING", [(8, 2, 2, 1, 1), (8, 2, 2, 1, 2)])
        monkeypatch.setattr(rates, "GRAMS", [(3, 2, True), (4, 2, False)])
    found, load = rates.measure(open_device("cuda")), Load.of_training(5000, 10, 2)
    assert rates.kept() == found
    assert min(found.cpu_seconds(load), found.card_seconds(load) - found.start) > 0


def test_the_self_check_runs_every_kernel_once(emulate):
    card = emulate(checked=False, n_multiprocessors=2)
    report = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).stdout)
    assert [(c["name"], c["fault"]) for c in report["cards"]] == [("Emulated card", None)]
    assert {(name, width) for name, _, width in card.launches} == {
        (job.__name__, min(width, 64)) for job, width in gpusvm.kernels.jobs.SHIPPED
    }
    assert ("SolveJob", 2, 64) in card.launches  # one team, and one that helps
    card.launches.clear()
    gpusvm.gram(X[:2], device="cuda")
    assert len(card.launches) == 1


def test_a_card_that_fails_its_self_check(emulate, monkeypatch):
    monkeypatch.setattr(emulate(checked=False).kernels(64).gram, "LOG2_E", 1.4)
    with pytest.raises(CardFault, match="Gram matrix is wrong"):
        SVC(device="cuda").fit(X, y)
    with pytest.warns(UserWarning, match="Using the CPU.*Gram matrix is wrong"):
        assert SVC().fit(*to_card(X, y)).device_ == "cpu"
    assert "not usable" in CliRunner().invoke(app, ["doctor"]).stdout


@pytest.mark.parametrize(
    "make",
    [
        SVC,
        SVR,
        lambda **options: GridSearchCV(SVC(), {"C": [10, 20]}, cv=2, refit=False, **options),
        lambda **options: SearchCV(
            SVC(), {"C": [10, 20]}, max_evals=4, cv=2, refit=False, **options
        ),
    ],
    ids=["SVC", "SVR", "grid", "swarm"],
)
def test_a_wrong_winner_is_caught(emulated, monkeypatch, make):
    for width in 32, 64:  # a fault after the self-check
        monkeypatch.setattr(emulated.kernels(width).gram, "LOG2_E", 1.3)
    with pytest.raises(CardFault, match="optimality conditions"):
        make(device="cuda").fit(X, y)
    with pytest.warns(UserWarning, match="Using the CPU.*optimality conditions"):
        assert make().fit(*to_card(X, y)).device_ == "cpu"


def test_a_kernel_that_faults_after_its_launch_has_returned(emulated, monkeypatch):
    on_card = to_card(X, y)
    monkeypatch.setattr(emulated, "launch", lambda *_: sys.modules["cupy"].faults.append(True))
    with pytest.warns(UserWarning, match="Using the CPU.*illegal memory access"):
        assert GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False).fit(*on_card).device_ == "cpu"
    with pytest.raises(CardFault, match="illegal memory access"):
        SVC(device="cuda").fit(X, y)


def test_a_library_that_fails_in_a_search(emulated, monkeypatch):
    def fail(*_, **__):
        raise CUBLASError("CUBLAS_STATUS_EXECUTION_FAILED")

    monkeypatch.setattr(sys.modules["cupy"], "matmul", fail)
    search = GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False)
    with pytest.warns(UserWarning, match="Using the CPU.*CUBLAS_STATUS"):
        assert search.fit(*to_card(X, y)).device_ == "cpu"


def test_cupy_without_its_toolkit_fails_the_self_check(emulate, monkeypatch):
    def fail(*_):
        raise ImportError("libcusolver.so.12: cannot open shared object file")

    emulate(checked=False)
    monkeypatch.setattr(sys.modules["cupy"].linalg, "eigh", fail)
    assert "libcusolver" in CliRunner().invoke(app, ["doctor"]).stdout


def test_a_singular_matrix_is_an_error_as_on_the_cpu(cuda):
    with pytest.raises(np.linalg.LinAlgError):
        LSSVR(C=1e200, device="cuda").fit(np.ones((3, 2)), [1.0, 2.0, 3.0])


def test_gram_leaves_its_input_on_the_card(cuda):
    rows, columns = to_card(X[:5] + 100, X[5:9] + 100)
    downloads = getattr(sys.modules["cupy"], "downloads", [])
    K = gpusvm.gram(rows, columns, gamma="scale")
    assert set(downloads) <= {8}  # single numbers
    np.testing.assert_allclose(K.get(), rbf_kernel(X[:5], X[5:9], 1 / (2 * X[:5].var())))
    with pytest.raises(ValueError, match="NaN"):
        gpusvm.gram(*to_card(X * np.nan))


def test_doctor_without_a_card(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0
    assert 'pip install "cupy-cuda1' in result.stdout
    assert "Python 3.14 or earlier" in result.stdout
    assert f"numpy {np.__version__}" in result.stdout
