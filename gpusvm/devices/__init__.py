"""The devices that run a batch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Real

from .base import BudgetError, Buffer, Device, Teams
from .cpu import Cpu, n_threads
from .cuda import CardFault, Cuda, NoCardError, open_cupy
from .launches import Launch, Mirror, column

__all__ = [
    "BudgetError", "Buffer", "CardFault", "Device", "Launch", "Limits", "Mirror", "NoCardError",
    "Teams", "column", "n_threads", "open_device",
]  # fmt: skip


@dataclass(frozen=True)
class Limits:
    """The cores and bytes that work may use, and what "auto" means. None is the default share."""

    n_jobs: int | None = None
    memory_limit: int | None = None
    device_memory_limit: int | None = None
    device: str = "auto"
    trainer: str = "auto"
    rank: int = 0  # among the workers on this machine, which take its cards in turn

    def __post_init__(self) -> None:
        n_threads(self.n_jobs)
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(self.device)):
            raise ValueError(
                f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {self.device!r}."
            )
        if str(self.trainer) not in ("auto", "native", "cuml"):
            raise ValueError(f"trainer must be 'auto', 'native' or 'cuml'; got {self.trainer!r}.")
        for name in "memory_limit", "device_memory_limit":
            limit = getattr(self, name)
            if limit is not None and not (
                isinstance(limit, Real) and 1 <= float(limit) < float("inf")
            ):
                raise ValueError(f"{name} must be a positive number of bytes; got {limit!r}.")

    @staticmethod
    def current(device: str = "auto", trainer: str = "auto") -> "Limits":
        """Return the limits that apply here, with an estimator's own choices on top."""
        outer = _limits.get() or _DEFAULTS
        if device in ("auto", outer.device) and trainer in ("auto", outer.trainer):
            return outer
        return replace(
            outer,
            device=outer.device if device == "auto" else device,
            trainer=outer.trainer if trainer == "auto" else trainer,
        )

    def beside(self, client: object) -> "Limits":
        """With a cluster, cards are the workers' business, and not this process's."""
        return self if client is None else replace(self, device="cpu", trainer="native")

    @staticmethod
    def device_for(device: str) -> str:
        return (_limits.get() or _DEFAULTS).device if device == "auto" else device

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Hold every device opened in this thread to these limits, such as a search's refit."""
        token = _limits.set(self)
        try:
            yield
        finally:
            _limits.reset(token)


_DEFAULTS = Limits()
_limits: ContextVar[Limits | None] = ContextVar("limits", default=None)


def open_device(name: str) -> Device:
    """Return the device named "cpu", "cuda" or "cuda:N", held to the current limits."""
    if name == "cpu":
        limits = Limits.current()
        return Cpu(limits.n_jobs, limits.memory_limit)
    limits = Limits.current(name)
    index = name.partition(":")[2] or (limits.rank and limits.rank % max(1, open_cupy()[1]))
    return Cuda(int(index), limits.device_memory_limit)
