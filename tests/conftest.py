import sys

import pytest
from hypothesis import settings

from gpusvm.devices import NoCardError, open_device

from .emulation.card import Card
from .emulation.cupy import make_cupy

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture
def emulated(monkeypatch):
    """An emulated card, behind ``import cupy``."""
    card = Card()
    monkeypatch.setitem(sys.modules, "cupy", make_cupy(card))
    return card


@pytest.fixture(params=["emulator", "card"])
def cuda(request):
    """Runs a test under emulation, and again on a real card if there is one."""
    if request.param == "emulator":
        return request.getfixturevalue("emulated")
    try:
        open_device("cuda")
    except NoCardError:
        pytest.skip("no CUDA card")
    return None
