"""Runs jobs on Python threads, which the compiled kernels release the GIL for."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from gpusvm.kernels.structs import Struct

from .base import MEMORY_SHARE, Buffer, Device

_log = logging.getLogger("gpusvm")


def n_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does, except that None means every usable core."""
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = _usable_cores()
    if n_jobs is None:  # joblib tells each of its worker processes its share in this variable
        return max(1, min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores))))
    return max(1, cores + 1 + n_jobs)


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


@cache
def _compiled(job: type[Struct]) -> Any:
    from numba.core import event

    from gpusvm.kernels.cpu import ENTRIES

    class Announce(event.Listener):
        def on_start(self, compiling: Any) -> None:
            if compiling.data["dispatcher"] is ENTRIES[job]:
                _say_compiling()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announce()):
        ENTRIES[job].compile("(int64, int64)")
    return ENTRIES[job]


@cache
def _say_compiling() -> None:
    _log.warning(
        "gpusvm is compiling its kernels for this CPU, once. It takes about half a minute."
    )


class Cpu(Device):
    name = "cpu"

    def __init__(self, n_jobs: int | None = None, memory_limit: int | None = None) -> None:
        super().__init__()
        self.n_teams = n_threads(n_jobs)
        self.budget = int(memory_limit or MEMORY_SHARE * psutil.virtual_memory().available)

    def put(self, array: NDArray[Any]) -> Buffer:
        return np.ascontiguousarray(array)

    def get(self, buffer: Buffer) -> NDArray[Any]:
        return buffer

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return np.empty(shape, dtype)

    def address(self, buffer: Buffer) -> int:
        return buffer.ctypes.data

    def launch(self, job: type[Struct], address: int, n_teams: int, stop: Buffer) -> None:
        entry = _compiled(job)
        # The caller's thread only waits, so that it sees Ctrl-C. New threads are safe after a fork.
        with ThreadPoolExecutor(n_teams, "gpusvm") as pool:
            try:
                teams = [pool.submit(entry, address, team) for team in range(n_teams)]
                while wait(teams, timeout=0.1).not_done:  # some interrupts cannot end a wait
                    pass
                for team in teams:
                    team.result()
            finally:
                stop[0] = 1
