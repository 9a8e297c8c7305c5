"""Runs jobs on a CUDA card: CuPy loads the shipped PTX and launches one block for each team."""

import sys
import time
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpusvm.kernels import jobs
from gpusvm.kernels.sources import ptx_path
from gpusvm.kernels.structs import StructClass

from .base import MEMORY_SHARE, Buffer, Device, Teams

# A multiprocessor has 65,536 registers. The solver takes up to 255 for each thread, and the other
# kernels about half as many. Teams that do not fit wait their turn.
WARPS_PER_MULTIPROCESSOR, BLOCKS_PER_MULTIPROCESSOR = 16, 1
OLDEST_CARD = 75
SPIN_SECONDS, POLL_SECONDS = 0.02, 1e-3


class NoCardError(RuntimeError):
    """CUDA was asked for, and cannot be used."""


class CardFault(RuntimeError):
    """A card gave a wrong answer, or could not run the kernels."""


def card_of(array: Any) -> int | None:
    """Return the index of the card that holds a CuPy array, or None for anything else."""
    cupy = sys.modules.get("cupy")
    return array.device.id if cupy and isinstance(array, cupy.ndarray) else None


def to_host(array: Any) -> Any:
    """Copy a CuPy array to NumPy, and pass anything else through."""
    return array if card_of(array) is None else array.get()


def like_input(result: NDArray[Any], source: Any) -> Any:
    """Return numbers on the card that holds ``source``, if one does."""
    if (index := card_of(source)) is None or np.asarray(result).dtype.kind not in "biuf":
        return result
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(index):
        return cupy.asarray(result)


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
def _kernel(cupy: Any, job: StructClass, width: int) -> Any:
    """CuPy loads the module again on each card that launches it."""
    return cupy.RawModule(path=str(ptx_path(job, width))).get_function(job.__name__)


class Cuda(Device):
    is_card = True
    time_limit = float("inf")  # seconds for one launch

    def __init__(self, index: int = 0, memory_limit: int | None = None) -> None:
        super().__init__()
        self.xp, n_cards = open_cupy()
        if index >= n_cards:
            raise NoCardError(f"There is no card cuda:{index}: this machine has {n_cards}.")
        self.name, self._card = f"cuda:{index}", self.xp.cuda.Device(index)
        try:
            with self._card:
                free = self._card.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()
        except self.xp.cuda.runtime.CUDARuntimeError as error:  # another process may own it
            raise NoCardError(f"{self.name} cannot be opened ({error}).") from error
        if int(self._card.compute_capability) < OLDEST_CARD:
            raise NoCardError(f"{self.name} is too old: gpusvm needs compute capability 7.5.")
        n_multiprocessors = self._card.attributes["MultiProcessorCount"]
        self.narrow = Teams(jobs.WARP, WARPS_PER_MULTIPROCESSOR * n_multiprocessors)
        self.wide = Teams(jobs.BLOCK, BLOCKS_PER_MULTIPROCESSOR * n_multiprocessors)
        self.budget = int(memory_limit or MEMORY_SHARE * free)

    def __enter__(self) -> Self:
        self._card.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._card.__exit__(*error)

    def get(self, buffer: Buffer) -> NDArray[Any]:
        return buffer.get()

    def address(self, buffer: Buffer) -> int:
        return buffer.data.ptr

    def launch(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        try:
            self._run_and_wait(job, address, teams, stop)
        except (
            self.xp.cuda.runtime.CUDARuntimeError,
            self.xp.cuda.driver.CUDADriverError,
        ) as error:
            raise CardFault(f"{job.__name__} failed ({error})") from error

    def _run_and_wait(self, job: StructClass, address: int, teams: Teams, stop: Buffer) -> None:
        stream, kernel = self.xp.cuda.get_current_stream(), _kernel(self.xp, job, teams.width)
        kernel((int(teams.most),), (teams.width,), (np.int64(address),))
        started = time.perf_counter()
        try:
            while not stream.done:  # a blocking wait would not see Ctrl-C
                waited = time.perf_counter() - started
                if waited > self.time_limit:
                    raise CardFault(f"{job.__name__} did not finish in {self.time_limit:g} s")
                time.sleep(POLL_SECONDS if waited > SPIN_SECONDS else 0)
        except (KeyboardInterrupt, CardFault):
            beside = self.xp.cuda.Stream(non_blocking=True)
            stop.set(np.ones(1, np.int32), stream=beside)
            beside.synchronize()
            raise
        finally:
            stream.synchronize()
