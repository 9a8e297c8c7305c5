"""The devices that run a batch."""

import re
from numbers import Integral

from .base import Buffer, Device
from .cpu import Cpu, n_threads
from .cuda import Cuda, NoCardError

__all__ = ["Buffer", "Device", "NoCardError", "check_trainer", "n_threads", "open_device"]


def open_device(
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
    device_memory_limit: int | None = None,
) -> Device:
    """Return the device of the given name. ``"auto"`` is the CPU."""
    limits = {"memory_limit": memory_limit, "device_memory_limit": device_memory_limit}
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, Integral) and limit > 0):
            raise ValueError(f"{name} must be a positive whole number of bytes; got {limit!r}.")
    if device in ("auto", "cpu"):
        return Cpu(n_jobs, memory_limit)
    if isinstance(device, str) and (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        return Cuda(int(match[1] or 0), device_memory_limit)
    raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")


def check_trainer(trainer: str) -> str:
    """Return the name of the trainer that will fit the models."""
    if trainer == "cuml":
        raise ValueError("This version of gpusvm cannot train with cuML. Use trainer='native'.")
    if trainer not in ("auto", "native"):
        raise ValueError(f"trainer must be 'auto' or 'native'; got {trainer!r}.")
    return "native"
