import signal
import sys

import pytest
from hypothesis import settings

from gpusvm.devices import NoCardError, open_device
from gpusvm.engine import placement
from gpusvm.search.batched import BatchedScorer

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
# A background job ignores Ctrl-C, and so would the processes that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def emulate(monkeypatch):
    """Put an emulated card behind ``import cupy``. Its slow self-check is taken as passed.

    Unless the shipped PTX is to run, a block has only two warps, which is much quicker.
    """
    pytest.importorskip("greenlet")
    from .emulation.card import Card
    from .emulation.cupy import make_cupy

    def install(checked=True, **options):
        card = Card()
        cupy = make_cupy(card, **options)
        monkeypatch.setattr("gpusvm.engine.rounds.LOADING_WARPS", 2)
        if not options.get("interpret"):
            monkeypatch.setattr("gpusvm.kernels.jobs.BLOCK", 64)
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setitem(sys.modules, "cupyx", cupy.extras)
        monkeypatch.setitem(sys.modules, "cuml", None)
        for index in range(options.get("n_cards", 1) * checked):
            monkeypatch.setitem(placement._verdicts, (cupy, f"cuda:{index}"), None)
        return card

    return install


@pytest.fixture
def emulated(emulate):
    return emulate()


@pytest.fixture(params=["emulator", pytest.param("card", marks=pytest.mark.card)])
def cuda(request):
    """Runs a test under emulation, and again on a real card if there is one."""
    if request.param == "emulator":
        return request.getfixturevalue("emulated")
    try:
        open_device("cuda")
    except NoCardError:
        pytest.skip("no CUDA card")
    return None


@pytest.fixture
def batched_only(monkeypatch):
    """Fail any search that fits its candidates one by one."""
    monkeypatch.setattr("gpusvm.search.one_by_one._fit_and_score", None)


@pytest.fixture
def solved(monkeypatch):
    """Lists the rows that the engine is asked to solve."""
    rows, solve = [], BatchedScorer._score_block

    def counted(self, block, clan):
        rows.extend(clan.rows)
        return solve(self, block, clan)

    monkeypatch.setattr(BatchedScorer, "_score_block", counted)
    return rows


@pytest.fixture(autouse=True, scope="session")
def own_cache_folder(tmp_path_factory):
    """Keep the rates of an emulated card away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "gpusvm.engine.rates.folder", lambda: tmp_path_factory.getbasetemp() / "rates"
        )
        yield
