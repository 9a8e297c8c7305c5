"""What the host does around the kernels: CuPy arrays, the swarm, memory, checks and the choice."""

import json
import pickle
import sys

import numpy as np
import pytest
from scipy.stats import expon, loguniform, uniform
from sklearn.metrics.pairwise import rbf_kernel
from typer.testing import CliRunner

import gpusvm
from gpusvm import SVC, SVR, GridSearchCV, SearchCV
from gpusvm.cli.app import app
from gpusvm.devices import CardFault, NoCardError, open_device
from gpusvm.engine import placement
from gpusvm.engine.load import Load
from gpusvm.optimizers import DE, PSO
from gpusvm.search.resident import DeviceGenerator, Resident

from .cases import clouds, split_scores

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


@pytest.mark.parametrize("kind", [PSO, DE])
def test_a_seed_moves_a_swarm_alike_on_both(cuda, kind):
    on_host, on_card = kind(6), kind(6)
    on_host.start(3, 60, np.random.default_rng(0))
    with open_device("cuda") as device:
        on_card.start(3, 60, DeviceGenerator(np.random.default_rng(0), device))
        for _ in range(10):
            points = on_host.ask()
            np.testing.assert_allclose(on_card.ask().get(), points, atol=1e-12)
            scores = np.where(points[:, 1] > 0.8, np.nan, -abs(points - 0.3).sum(axis=1))
            on_host.tell(scores)
            on_card.tell(device.put(scores))


@pytest.mark.parametrize(
    ("optimizer", "space"),
    [
        (PSO(4), {"C": loguniform(0.1, 10), "gamma": uniform(0.05, 1)}),
        (DE(4), {"C": [1, 3.0, 10], "gamma": expon(0.1, 0.3)}),
    ],
)
def test_a_swarm_stays_on_the_card(cuda, monkeypatch, optimizer, space):
    step, downloads = Resident.step, []

    def counted(self, left):
        seen = getattr(sys.modules["cupy"], "downloads", [])
        seen.clear()
        scores = step(self, left)
        downloads.append(list(seen))
        return scores

    monkeypatch.setattr(Resident, "step", counted)
    on_card, on_cpu = (
        SearchCV(
            SVC(), space, optimizer=optimizer, max_evals=10, cv=2, random_state=1, refit=False,
            device=device,
        ).fit(X, y)
        for device in ("cuda", "cpu")
    )  # fmt: skip
    np.testing.assert_array_equal(split_scores(on_card), split_scores(on_cpu))
    for name in "param_C", "param_gamma":
        np.testing.assert_allclose(on_card.cv_results_[name], on_cpu.cv_results_[name])
    assert len(downloads) == 3
    # Two scores, two statuses and two coordinates for each particle. A new leader costs more.
    assert cuda is None or [4 * 6 * 8] in downloads


def test_running_out_of_memory_shrinks_the_batch(emulate):
    card = emulate(real_bytes=500_000)
    grid = {"gamma": [0.1, 0.2, 0.4, 0.8]}
    on_card, on_cpu = (GridSearchCV(SVC(), grid, cv=2, device=name) for name in ("cuda", "cpu"))
    np.testing.assert_array_equal(split_scores(on_card.fit(X, y)), split_scores(on_cpu.fit(X, y)))
    assert card.launches[0][1] < 8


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


def test_auto_weighs_the_work(emulate, monkeypatch):
    emulate(n_multiprocessors=132)
    monkeypatch.setattr(placement, "usable_cores", lambda: 16)

    def chosen(load):
        return placement.run_on(gpusvm.devices.Limits(), load, lambda device: device.name)

    assert chosen(Load.of_training(243, 8, 3, 2700)) == "cpu"
    assert chosen(Load.of_training(13_611, 16, 7, 5000, 20)) == "cuda:0"
    assert chosen(Load.of_training(200_000, 100, 2)) == "cuda:0"
    assert chosen(Load(30_000**2, 16, result_bytes=8 * 30_000**2)) == "cpu"  # the copy dominates
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert chosen(Load.of_training(200_000, 100, 2)) == "cpu"


def test_the_self_check_runs_every_kernel_once(emulate):
    card = emulate(checked=False, n_multiprocessors=2)
    report = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).stdout)
    assert [(c["name"], c["fault"]) for c in report["cards"]] == [("Emulated card", None)]
    assert {(name, width) for name, _, width in card.launches} == {
        (job.__name__, width) for job, width in gpusvm.kernels.jobs.SHIPPED
    }
    assert ("SolveJob", 2, 256) in card.launches  # one team, and one that helps
    card.launches.clear()
    gpusvm.gram(X[:2], device="cuda")
    assert len(card.launches) == 1


def test_a_card_that_fails_its_self_check(emulate, monkeypatch):
    monkeypatch.setattr(emulate(checked=False).kernels().gram, "LOG2_E", 1.4)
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
    monkeypatch.setattr(emulated.kernels().gram, "LOG2_E", 1.3)  # a fault after the self-check
    with pytest.raises(CardFault, match="optimality conditions"):
        make(device="cuda").fit(X, y)
    with pytest.warns(UserWarning, match="Using the CPU.*optimality conditions"):
        assert make().fit(*to_card(X, y)).device_ == "cpu"


def test_a_launch_that_crashes(emulated, monkeypatch):
    def crash(*_):
        raise sys.modules["cupy"].cuda.driver.CUDADriverError("CUDA_ERROR_ILLEGAL_ADDRESS")

    monkeypatch.setattr(emulated, "launch", crash)
    with pytest.warns(UserWarning, match="Using the CPU.*ILLEGAL_ADDRESS"):
        assert SVC().fit(*to_card(X, y)).device_ == "cpu"


def test_doctor_without_a_card(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0
    assert 'pip install "cupy-cuda1' in result.stdout
    assert f"numpy {np.__version__}" in result.stdout
