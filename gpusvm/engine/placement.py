"""Chooses the device for a piece of work, and runs it there.

The choice rests on the work's size and on rates that were measured once. It never rests on this
run's clock, ``n_jobs`` or the memory budget, so it is the same in every run.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from subprocess import CalledProcessError
from typing import Any

from gpusvm.devices import CardFault, Device, Limits, NoCardError, open_device
from gpusvm.devices.cuda import Cuda, card_of

from . import rates
from .checks import self_check
from .load import Load

SELF_CHECK_SECONDS = 10.0  # for one wait; it should take milliseconds

SMALL_WORK = 0.25  # seconds on the CPU: no process opens a card in less

_verdicts: dict[tuple[Any, str], str | None] = {}  # by CuPy and card: its fault, if any
_used: ContextVar[dict[str, None] | None] = ContextVar("used", default=None)


def verdict(card: Device) -> str | None:
    """Return what is wrong with a card, or None. It is checked on its first use in a process."""
    key = card.xp, card.name
    if key not in _verdicts:
        try:
            with Cuda(card.index) as fresh:  # free of the caller's limits
                fresh.time_limit = SELF_CHECK_SECONDS
                self_check(fresh)
            _verdicts[key] = None
        except MemoryError as error:  # this may pass
            return f"it is out of memory ({error})"
        except Exception as error:  # CuPy's errors have no common base
            _verdicts[key] = f"it failed its self-check: {error}"
    return _verdicts[key]


def _card_for(limits: Limits, load: Load, source: Any) -> Device | None:
    if limits.device == "cpu" and limits.trainer == "cuml":
        raise ValueError("trainer='cuml' needs a card, so it cannot go with device='cpu'.")
    if limits.device != "auto":
        return None if limits.device == "cpu" else open_device(limits.device)
    if card_of(source) is not None or limits.trainer == "cuml":
        return open_device("cuda" if card_of(source) is None else f"cuda:{card_of(source)}")
    return _faster_card(load) if load.cpu_seconds() > SMALL_WORK else None


def _faster_card(load: Load) -> Device | None:
    """Return the first card if it should finish sooner. Known rates may spare importing CuPy."""
    known = rates.kept()
    if known and known.card_seconds(load) >= known.cpu_seconds(load):
        return None
    try:
        card = open_device("cuda")
    except NoCardError:
        return None
    if verdict(card):  # which the caller reports
        return card
    if not known or known.card_name != card.model:
        try:
            known = rates.measure(card)
        except (CardFault, MemoryError, OSError, CalledProcessError):  # it may be in use elsewhere
            return None
    return card if known.card_seconds(load) < known.cpu_seconds(load) else None


@contextmanager
def devices_used() -> Iterator[dict[str, None]]:
    """Collect the names of the devices that work runs on."""
    used: dict[str, None] = {}
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def note_device(device: Device) -> Device:
    if (used := _used.get()) is not None:
        used[device.name] = None
    return device


def run_on[T](limits: Limits, load: Load, work: Callable[[Device], T], source: Any = None) -> T:
    """Do some work on the device that the limits name. ``source`` is its input, if on a card.

    If a card is at fault, "auto" warns and does the work again on the CPU.
    """
    if card := _card_for(limits, load, source):
        try:
            if fault := verdict(card):
                raise CardFault(fault)
            with card:
                return work(note_device(card))
        except (CardFault, MemoryError) as error:
            automatic = limits.device == "auto" and limits.trainer != "cuml"
            if not automatic and isinstance(error, MemoryError):
                raise
            if not automatic:
                raise CardFault(
                    f"{card.name} cannot be used: {error}. Use device='cpu'."
                ) from error
            warnings.warn(f"Using the CPU in place of {card.name}: {error}.", stacklevel=3)
    with open_device("cpu") as cpu:
        return work(note_device(cpu))


def stays_on_host(device: str, source: Any) -> bool:
    """Whether work too small for "auto" to move would run on the CPU."""
    return Limits.device_for(device) in ("auto", "cpu") and card_of(source) is None


def predict_on[T](device: str, load: Load, work: Callable[[Device], T], source: Any) -> T:
    """Run a fitted model, which may have been trained on a card that this machine lacks."""
    try:
        return run_on(Limits.current(device, "native"), load, work, source)
    except NoCardError:
        return run_on(Limits.current("cpu", "native"), load, work)
