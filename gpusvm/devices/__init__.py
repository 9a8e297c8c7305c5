"""The devices that run a batch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real

from .base import Buffer, Device
from .cpu import Cpu, n_threads
from .cuda import Cuda, NoCardError

__all__ = ["Buffer", "Device", "Limits", "NoCardError", "check_trainer", "n_threads", "open_device"]


@dataclass(frozen=True)
class Limits:
    """The cores and bytes that devices may use. None means the default share."""

    n_jobs: int | None = None
    memory_limit: int | None = None
    device_memory_limit: int | None = None

    def __post_init__(self) -> None:
        n_threads(self.n_jobs)
        for name in "memory_limit", "device_memory_limit":
            limit = getattr(self, name)
            if limit is not None and not (
                isinstance(limit, Real) and 1 <= float(limit) < float("inf")
            ):
                raise ValueError(f"{name} must be a positive number of bytes; got {limit!r}.")

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Hold every device opened in this thread to these limits, such as a search's refit."""
        token = _limits.set(self)
        try:
            yield
        finally:
            _limits.reset(token)


_limits: ContextVar[Limits | None] = ContextVar("limits", default=None)


def open_device(device: str = "auto") -> Device:
    """Return the device of the given name. ``"auto"`` is the CPU."""
    limits = _limits.get() or Limits()
    if device in ("auto", "cpu"):
        return Cpu(limits.n_jobs, limits.memory_limit)
    if isinstance(device, str) and (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        return Cuda(int(match[1] or 0), limits.device_memory_limit)
    raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")


def check_trainer(trainer: str) -> str:
    """Return the name of the trainer that will fit the models."""
    if trainer == "cuml":
        raise ValueError("This version of gpusvm cannot train with cuML. Use trainer='native'.")
    if trainer not in ("auto", "native"):
        raise ValueError(f"trainer must be 'auto' or 'native'; got {trainer!r}.")
    return "native"
