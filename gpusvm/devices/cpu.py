"""Runs jobs on Python threads, which the compiled kernels release the GIL for."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from threading import Event
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from gpusvm.kernels.structs import StructClass

from .base import MEMORY_SHARE, Buffer, Device, Teams
from .memory import available_memory

PAD = 32  # two vectors, so that padded float32 arrays start on a pair of cache lines
_log = logging.getLogger("gpusvm")


def n_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does, except that None means every usable core."""
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = usable_cores()
    if n_jobs is None:  # joblib tells each of its worker processes its share in this variable
        return max(1, min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores))))
    return max(1, cores + 1 + n_jobs)


@cache
def usable_cores() -> int:
    return joblib.cpu_count()


@cache
def _compiled(job: StructClass) -> Any:
    from numba.core import event

    from gpusvm.kernels.cpu import entry

    class Announce(event.Listener):
        def on_start(self, compiling: Any) -> None:
            if compiling.data["dispatcher"] is entry(job):
                _say_compiling(entry(job).stats.cache_path is not None)

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announce()):
        entry(job).compile("(int64, int64)")
    return entry(job)


@cache
def _say_compiling(is_kept: bool) -> None:
    when = (
        "once" if is_kept else "in every run until NUMBA_CACHE_DIR names a folder it can write to"
    )
    _log.warning(
        "gpusvm is compiling its kernels for this CPU, %s. It takes about 20 seconds.", when
    )


@cache
def _pool() -> ThreadPoolExecutor:
    """It starts a thread only when none is idle."""
    return ThreadPoolExecutor(4096, "gpusvm")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Cpu(Device):
    name, is_card, xp = "cpu", False, np

    def __init__(self, n_jobs: int | None = None, memory_limit: int | None = None) -> None:
        super().__init__()
        self.narrow = self.wide = Teams(PAD, n_threads(n_jobs))
        self.budget = int(memory_limit or MEMORY_SHARE * available_memory())

    def get(self, buffer: Buffer) -> NDArray[Any]:
        return buffer

    def address(self, buffer: Buffer) -> int:
        return buffer.ctypes.data

    def wait(self) -> None:
        pass

    def launch(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        compiled, gate = _compiled(job), Event()

        def run(team: int) -> None:
            gate.wait()  # or else the first team can take the core that is starting the others
            compiled(address, team)

        running = []
        try:  # this thread only waits, so that it sees Ctrl-C
            for team in range(teams.most):
                running.append(_pool().submit(run, team))
            gate.set()
            while wait(running, timeout=0.1).not_done:  # some interrupts cannot end a wait
                pass
        finally:
            stop[0] = 1
            gate.set()
            wait(running)
        for finished in running:
            finished.result()


class ThisThread(Cpu):
    """The calling thread alone, for jobs that are sure to be over in a millisecond."""

    def __init__(self) -> None:
        super().__init__(1)

    def launch(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        _compiled(job)(address, 0)
