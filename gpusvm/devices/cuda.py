"""Runs jobs on a CUDA card: CuPy loads the shipped PTX and launches one block for each team."""

import sys
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any, Self
from weakref import finalize

import numpy as np
from numpy.typing import NDArray

from gpusvm.kernels import jobs
from gpusvm.kernels.sources import ptx_path
from gpusvm.kernels.structs import StructClass

from .base import MEMORY_SHARE, Buffer, Device, Teams

SOLVER_REGISTERS = 256  # for each thread of the general solver
OLDEST_CARD = 75
NOT_READY = 600  # what CUDA says of a stream that is still at work
SPIN_SECONDS, POLL_SECONDS = 0.02, 2e-4
# For each multiprocessor of a card that is as fast in float64 as in float32: about a quarter of a
# second, so that a display's watchdog has no cause to end a launch.
LAUNCH_WORK = 16e9
KEPT_BYTES = 2**28  # the most that some work may leave in CuPy's pool, for the next
_LIBRARIES = "cupy", "cupy_backends", "cupyx", "cuda"  # whose errors have no common base


class NoCardError(RuntimeError):
    """CUDA was asked for, and cannot be used."""


class CardFault(RuntimeError):
    """A card gave a wrong answer, or could not run the kernels."""


def card_of(array: Any) -> int | None:
    """Return the index of the card that holds a CuPy array, or None for anything else."""
    cupy = sys.modules.get("cupy")
    return array.device.id if cupy and isinstance(array, cupy.ndarray) else None


def card_holding(array: Any) -> AbstractContextManager[Any]:
    """Make a CuPy array's card the current one. For anything else, do nothing."""
    index = card_of(array)
    return nullcontext() if index is None else sys.modules["cupy"].cuda.Device(index)


def to_host(array: Any) -> Any:
    """Copy a CuPy array to NumPy, and pass anything else through."""
    return array if card_of(array) is None else array.get()


def like_input(result: NDArray[Any], source: Any) -> Any:
    """Return numbers on the card that holds ``source``, if one does."""
    if card_of(source) is None or np.asarray(result).dtype.kind not in "biuf":
        return result
    with card_holding(source):
        return sys.modules["cupy"].asarray(result)


def open_cupy() -> tuple[Any, int]:
    """Return CuPy and the number of cards."""
    try:
        import cupy
    except ImportError as error:
        raise NoCardError(
            f"device='cuda' needs an NVIDIA card and CuPy, which cannot be imported ({error}). "
            "Install the extra cuda13 or cuda12, as `gpusvm doctor` shows; or use device='cpu'."
        ) from error
    try:
        return cupy, cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise NoCardError(
            f"device='cuda' needs an NVIDIA card, and none was found ({error}). Use device='cpu'."
        ) from error


@cache
def _kernel(cupy: Any, card: int, job: StructClass, width: int) -> Any:
    return cupy.RawModule(path=str(ptx_path(job, width))).get_function(job.__name__)


@cache
def _description(cupy: Any, card: int) -> tuple[str, dict[str, int]]:
    name = cupy.cuda.runtime.getDeviceProperties(card)["name"].decode()
    return name, cupy.cuda.Device(card).attributes


def _hand_back(cupy: Any, card: int) -> None:
    """Free what CuPy's pool holds in reserve. No other allocator can, such as cuML's."""
    with suppress(cupy.cuda.runtime.CUDARuntimeError), cupy.cuda.Device(card):  # after a fault
        cupy.get_default_memory_pool().free_all_blocks()


class Cuda(Device):
    is_card = True
    time_limit = float("inf")  # seconds for one wait

    def __init__(self, index: int = 0, memory_limit: int | None = None) -> None:
        super().__init__()
        self.xp, n_cards = open_cupy()
        if index >= n_cards:
            raise NoCardError(f"There is no card cuda:{index}: this machine has {n_cards}.")
        self.name, self.index, self._card = f"cuda:{index}", index, self.xp.cuda.Device(index)
        try:
            with self._card:
                self._pool = self.xp.get_default_memory_pool()
                if self.xp.cuda.get_allocator() != self._pool.malloc:  # as after `import cuml`
                    self.hand_back()
                free = self._card.mem_info[0] + self._pool.free_bytes()
        except self.xp.cuda.runtime.CUDARuntimeError as error:  # another process may own it
            raise NoCardError(f"{self.name} cannot be opened ({error}).") from error
        if int(self._card.compute_capability) < OLDEST_CARD:
            raise NoCardError(f"{self.name} is too old: gpusvm needs compute capability 7.5.")
        self.model, self._limits = _description(self.xp, index)
        limits = self._limits
        n_multiprocessors = limits["MultiProcessorCount"]
        n_threads = n_multiprocessors * limits["MaxRegistersPerMultiprocessor"] // SOLVER_REGISTERS
        self.narrow, self.wide = (Teams(n, max(1, n_threads // n)) for n in (jobs.WARP, jobs.BLOCK))
        self.shared_bytes = limits["MaxSharedMemoryPerBlockOptin"]
        slowness = limits["SingleToDoublePrecisionPerfRatio"]
        self.launch_work = LAUNCH_WORK * n_multiprocessors / slowness
        self.budget = int(memory_limit or MEMORY_SHARE * free)
        self._entered: list[tuple[ExitStack, int]] = []
        self._stops: list[Buffer] = []  # of the jobs that may be under way

    def hand_back(self) -> None:
        _hand_back(self.xp, self.index)

    def __enter__(self) -> Self:
        stack = ExitStack()
        stack.enter_context(self._card)
        # Or else CuPy ignores cuSOLVER's status, and a failed factorisation gives NaN.
        stack.enter_context(import_module("cupyx").errstate(linalg="raise"))
        self._entered.append((stack, self._pool.total_bytes()))
        return self

    def __exit__(self, *raised: Any) -> None:
        """A library's error, such as that of a kernel's fault, leaves as a ``CardFault``."""
        stack, pool_bytes = self._entered.pop()
        with stack:
            super().__exit__(*raised)
            if self._pool.total_bytes() - pool_bytes > KEPT_BYTES:
                self.hand_back()
                finalize(self, _hand_back, self.xp, self.index).atexit = False  # and the rest later
        kind, error, _ = raised
        is_theirs = kind and kind.__module__.partition(".")[0] in _LIBRARIES
        if is_theirs and not isinstance(error, MemoryError):
            raise CardFault(f"{kind.__name__}: {error}") from error

    def light(self, teams: Teams) -> Teams:
        limits = self._limits
        n_blocks = limits["MaxThreadsPerMultiProcessor"] // teams.width
        n_blocks = min(n_blocks, limits["MaxBlocksPerMultiprocessor"])
        return Teams(teams.width, n_blocks * limits["MultiProcessorCount"])

    def get(self, buffer: Buffer) -> NDArray[Any]:
        self.wait()
        return buffer.get()

    def address(self, buffer: Buffer) -> int:
        return buffer.data.ptr

    def launch(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        kernel = _kernel(self.xp, self.index, job, teams.width)
        if teams.shared_bytes:  # more than 48 KB must be asked for
            kernel.max_dynamic_shared_size_bytes = self.shared_bytes
        grid, block = (int(teams.most),), (teams.width, teams.together)
        kernel(grid, block, (np.int64(address),), shared_mem=teams.shared_bytes)
        self._stops.append(stop)

    def wait(self) -> None:
        """A blocking wait would not see Ctrl-C. A fault ends the query, and is then raised."""
        stream, started = self.xp.cuda.get_current_stream(), time.perf_counter()
        try:
            while self.xp.cuda.runtime.streamQuery(stream.ptr) == NOT_READY:
                waited = time.perf_counter() - started
                if waited > self.time_limit:
                    raise CardFault(f"a kernel did not finish in {self.time_limit:g} s")
                if waited > SPIN_SECONDS:
                    time.sleep(POLL_SECONDS)
        except (KeyboardInterrupt, CardFault):
            beside = self.xp.cuda.Stream(non_blocking=True)
            for stop in self._stops:
                stop.set(np.ones(1, np.int32), stream=beside)
            beside.synchronize()
            raise
        finally:
            self._stops.clear()
            stream.synchronize()
