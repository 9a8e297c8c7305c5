"""Chooses the device for a piece of work, and runs it there.

The choice rests on the work's size and the machine's hardware, never on a clock, ``n_jobs`` or the
memory budget, so that it is the same in every run.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gpusvm.devices import CardFault, Device, Limits, NoCardError, open_device
from gpusvm.devices.cpu import usable_cores
from gpusvm.devices.cuda import Cuda, card_of

from .checks import self_check

SELF_CHECK_SECONDS = 10.0  # for one launch; it should take milliseconds

# Seconds on one CPU core, fitted to the benchmarks' grid searches.
CPU_VALUE, CPU_FEATURE = 0.5e-9, 0.03e-9  # for a kernel value, and for each of its features
CPU_PROBLEM = 0.2e-9  # for a warm-started problem, times its rows squared
# These are assumptions until a card has been measured. ``ci/gpu`` shows how well they choose.
CARD_START, CARD_LAUNCH = 0.5, 0.5e-3
CARD_PROBLEM = 0.6e-6  # for one team, times the rows: a step waits on memory, whatever its length
CARD_BYTE = 0.1e-9  # to copy a result back
CORES_PER_MULTIPROCESSOR = 0.5  # at kernel values, allowing for cards that are slow in float64

_verdicts: dict[tuple[Any, str], str | None] = {}  # by CuPy and card: its fault, if any
_used: ContextVar[dict[str, None] | None] = ContextVar("used", default=None)


class Load(NamedTuple):
    """The rough size of some work."""

    values: float  # kernel values to compute
    n_features: int
    problems: float = 0
    rows: float = 0  # in each problem
    launches: int = 1  # the problems come in this many batches, one after another
    result_bytes: float = 0

    @classmethod
    def of_training(
        cls, n_rows: int, n_features: int, n_classes: int, n_fits: int = 1, launches: int = 1
    ) -> "Load":
        n_kernels = max(1.0, n_fits / 5)  # folds and values of C share kernel rows
        n_pairs, rows = n_classes * (n_classes - 1) / 2, 2 * n_rows / max(n_classes, 2)
        return cls(0.5 * n_kernels * n_rows**2, n_features, n_fits * n_pairs, rows, launches)

    def arithmetic(self) -> float:
        return self.values * (CPU_VALUE + CPU_FEATURE * self.n_features)

    def cpu_seconds(self) -> float:
        at_once = min(usable_cores(), max(1.0, self.problems / self.launches))
        solving = self.problems * CPU_PROBLEM * self.rows**2 / at_once
        return self.arithmetic() / usable_cores() + solving

    def card_seconds(self, card: Device) -> float:
        teams = card.wide if self.rows > card.wide_from else card.narrow
        in_a_row = max(self.problems / teams.most, self.launches if self.problems else 0)
        return (
            CARD_START
            + CARD_LAUNCH * self.launches
            + CARD_PROBLEM * self.rows * in_a_row
            + CARD_BYTE * self.result_bytes
            + self.arithmetic() / (CORES_PER_MULTIPROCESSOR * card.wide.most)
        )


def verdict(card: Device) -> str | None:
    """Return what is wrong with a card, or None. It is checked on its first use in a process."""
    key = card.xp, card.name
    if key not in _verdicts:
        try:
            with Cuda(int(card.name.partition(":")[2])) as fresh:  # free of the caller's limits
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
    if load.cpu_seconds() <= CARD_START:  # so that small work never imports CuPy
        return None
    try:
        card = open_device("cuda")
    except NoCardError:
        return None
    return card if load.card_seconds(card) < load.cpu_seconds() else None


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
