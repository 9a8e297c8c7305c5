"""Runs jobs on a CUDA card: CuPy loads the shipped PTX and launches one warp per team."""

import time
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpusvm.kernels.jobs import WARP
from gpusvm.kernels.sources import PTX_FOLDER
from gpusvm.kernels.structs import Struct

from .base import MEMORY_SHARE, Buffer, Device

WARPS_PER_MULTIPROCESSOR = 16  # 65,536 registers, at up to 128 for each thread
POLL_SECONDS = 1e-4


class NoCardError(RuntimeError):
    """CUDA was asked for, and cannot be used."""


def _open_cupy(index: int) -> Any:
    try:
        import cupy
    except ImportError as error:
        raise NoCardError(
            f"device='cuda' needs an NVIDIA card and CuPy, which cannot be imported ({error}). "
            'Install it with `pip install ".[cuda12]"` or `".[cuda13]"`, or use device=\'cpu\'.'
        ) from error
    try:
        n_cards = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise NoCardError(
            f"device='cuda' needs an NVIDIA card, and none was found ({error}). Use device='cpu'."
        ) from error
    if index >= n_cards:
        raise NoCardError(f"There is no card cuda:{index}: this machine has {n_cards}.")
    return cupy


@cache
def _kernel(cupy: Any, job: type[Struct]) -> Any:
    name = job.__name__
    return cupy.RawModule(path=str(PTX_FOLDER / f"{name}.ptx")).get_function(name)


class Cuda(Device):
    def __init__(self, index: int = 0, memory_limit: int | None = None) -> None:
        super().__init__()
        self._cupy = _open_cupy(index)
        self._card = self._cupy.cuda.Device(index)
        self.name = f"cuda:{index}"
        self.n_teams = WARPS_PER_MULTIPROCESSOR * self._card.attributes["MultiProcessorCount"]
        with self._card:
            free = self._card.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes()
        self.budget = int(memory_limit or MEMORY_SHARE * free)

    def put(self, array: NDArray[Any]) -> Buffer:
        with self._card:
            return self._cupy.asarray(np.ascontiguousarray(array))

    def get(self, buffer: Buffer) -> NDArray[Any]:
        with self._card:
            return buffer.get()

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
        with self._card:
            return self._cupy.empty(shape, dtype)

    def address(self, buffer: Buffer) -> int:
        return buffer.data.ptr

    def launch(self, job: type[Struct], address: int, n_teams: int, stop: Buffer) -> None:
        with self._card:
            stream = self._cupy.cuda.get_current_stream()
            _kernel(self._cupy, job)((n_teams,), (WARP,), (np.int64(address),))
            try:
                while not stream.done:  # a blocking wait would not see Ctrl-C
                    time.sleep(POLL_SECONDS)
            except KeyboardInterrupt:
                beside = self._cupy.cuda.Stream(non_blocking=True)
                stop.set(np.ones(1, np.int32), stream=beside)
                beside.synchronize()
                raise
            finally:
                stream.synchronize()
