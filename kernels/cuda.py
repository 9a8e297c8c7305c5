"""The team that runs a task, as a CUDA warp or a block of warps, and the kernels rebuilt on it.

``team.py`` documents each operation. Here a lane is a thread, so lanes are plain scalars.
"""

import importlib
import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .jobs import RUNNERS, WARP
from .sources import FOLDER
from .structs import F32, I32, Ptr

ALL_LANES = 0xFFFFFFFF
PAUSE_NANOSECONDS = 500


def _team(cuda: Any, pointers: Any, width: int) -> dict[str, Any]:
    routine = inline = cuda.jit(device=True)
    at, fetch_add, exchange = pointers.at, pointers.fetch_add, pointers.exchange
    keep_nearer_zero, start_of = pointers.keep_nearer_zero, pointers.start_of
    fast_divide = cuda.libdevice.fast_fdividef
    team_warps = width // WARP

    @inline
    def lane() -> int:
        return cuda.threadIdx.x

    @inline
    def leader() -> bool:
        return lane() == 0

    @inline
    def sync() -> None:
        if team_warps == 1:
            cuda.syncwarp(ALL_LANES)
        else:
            cuda.syncthreads()

    @inline
    def from_each_warp(value: Any) -> Any:
        """Deal out the warps' values, so that any ``team_warps`` lanes in a row hold them all."""
        cells = cuda.shared.array(WARP, np.float64)  # which holds any lane's type exactly
        sync()
        if lane() & (WARP - 1) == 0:
            cells[lane() >> 5] = value
        sync()
        return type(value)(cells[lane() & (team_warps - 1)])

    def reduction(combine: Any) -> Any:
        @inline
        def swap(value: Any, distance: int, span: int) -> Any:
            """``combine`` commutes, so both lanes get the same bits."""
            if distance >= span:
                return value
            return combine(value, cuda.shfl_xor_sync(ALL_LANES, value, distance))

        @inline
        def among(value: Any, span: int) -> Any:
            value = swap(swap(swap(value, 1, span), 2, span), 4, span)
            return swap(swap(value, 8, span), 16, span)

        @inline
        def reduce(value: Any) -> Any:
            value = among(value, WARP)
            return among(from_each_warp(value), team_warps) if team_warps > 1 else value

        return reduce

    team_max = reduction(inline(lambda a, b: max(a, b)))
    team_sum = reduction(inline(lambda a, b: a + b))

    @inline
    def claim(counter: I32, amount: int) -> int:
        former = np.int32(0)
        if leader():
            former = fetch_add(counter, amount)
        return team_max(np.int32(former))

    @inline
    def acquire() -> None:
        cuda.threadfence()
        sync()

    @inline
    def publish(flag: I32) -> None:
        sync()
        cuda.threadfence()
        if leader():
            fetch_add(flag, 1)

    @inline
    def post(flag: I32, value: int) -> None:
        sync()
        cuda.threadfence()
        if leader():
            exchange(flag, value)

    @inline
    def store(pointer: Ptr[Any], start: int, value: Any) -> None:
        pointer[start + lane()] = value

    @inline
    def store_before(pointer: Ptr[Any], start: int, value: Any, end: int) -> None:
        if start + lane() < end:
            pointer[start + lane()] = value

    @inline
    def scatter(pointer: Ptr[Any], index: int, value: Any, mask: bool) -> None:
        if mask:
            pointer[index] = value

    @inline
    def raise_to(pointer: F32, start: int, value: Any) -> None:
        keep_nearer_zero(at(pointer, start + lane()), value)

    @inline
    def where(mask: bool, a: Any, b: Any) -> Any:
        chosen = a if mask else b
        if isinstance(chosen, int):  # 32 bits, as on the CPU, which halves the shuffles
            return np.int32(chosen)
        return chosen

    @inline
    def larger(a: Any, b: Any) -> Any:
        if isinstance(a + b, np.float32):  # one instruction; no first value here is NaN
            return max(a, b)
        return b if b > a else a

    @inline
    def anyone(mask: bool) -> bool:
        if team_warps > 1:
            return cuda.syncthreads_or(np.int32(mask)) != 0
        return cuda.ballot_sync(ALL_LANES, mask) != 0

    @inline
    def quotient(a: Any, b: Any) -> Any:
        if isinstance(a, np.float32):
            return fast_divide(a, b)
        return a / b

    @inline
    def collect(out: I32, count: int, value: int, mask: bool) -> Any:
        bits = cuda.ballot_sync(ALL_LANES, mask)
        before, total = cuda.popc(bits & ((1 << (lane() & (WARP - 1))) - 1)), cuda.popc(bits)
        if team_warps > 1:
            counts, total = from_each_warp(np.int32(total)), 0
            for warp in range(team_warps):
                found = cuda.shfl_sync(ALL_LANES, counts, warp)
                before, total = before + (found if warp < lane() >> 5 else 0), total + found
        if mask:
            out[count + np.int64(before)] = value
        return count + np.int64(total)

    return {
        "ON_CARD": True,
        "WIDTH": width,
        "as_float32": pointers.as_float32,
        "item": pointers.item,
        "like": pointers.as_element,
        "exp2": inline(lambda x: math.exp2(x)),
        "fma": inline(lambda a, b, c: a * b + c),
        "gather": inline(lambda pointer, index: pointer[index]),
        "load": inline(lambda pointer, start: pointer[start + lane()]),
        "look_up": inline(lambda table, index, start: table[index[start + lane()]]),
        "magnitude": inline(lambda value: abs(value)),
        "n_warps": inline(lambda: cuda.blockDim.y),
        "narrow": inline(lambda value: np.float32(value)),
        "pause": inline(lambda: cuda.nanosleep(PAUSE_NANOSECONDS)),
        "positions": inline(lambda start: np.int32(start + lane())),
        "read": inline(lambda flag: claim(flag, 0)),
        "shared_memory": inline(lambda spaces, team: start_of(cuda.shared.array(0, np.float64))),
        "smaller": inline(lambda a, b: b if b < a else a),
        "spread": inline(lambda value: value),
        "sync_warps": inline(lambda: cuda.syncthreads()),
        "warp": inline(lambda: cuda.threadIdx.y),
        "widen": inline(lambda index: np.int64(index)),
        **locals(),
    }


def rebuild(cuda: Any, pointers: Any, width: int) -> ModuleType:
    """Return a second package of the kernels' modules, whose team is a block of ``width`` threads.

    ``cuda`` and ``pointers`` are ``numba.cuda`` and ``pointers.py``, or an emulator of both.
    The package replaces any earlier one of the same width.
    """
    name = f"{__name__}{width}"
    for stale in [module for module in sys.modules if module.startswith(f"{name}.")]:
        del sys.modules[stale]
    package, team = ModuleType(name), ModuleType(f"{name}.team")
    package.__path__ = [str(FOLDER)]
    vars(team).update(_team(cuda, pointers, width))
    sys.modules.update({name: package, team.__name__: team})
    for module, _, _ in RUNNERS.values():
        importlib.import_module(f"{name}.{module}")
    return package


def entry(package: ModuleType, cuda: Any, pointers: Any, job: type) -> Callable[[int], None]:
    """Return a job's CUDA entry point, which takes the job's address. Each block is one team."""
    module, function, _ = RUNNERS[job]
    run, cast = getattr(getattr(package, module), function), pointers.from_address(job)

    def kernel(address: int) -> None:
        run(cast(address), cuda.blockIdx.x)

    return kernel
