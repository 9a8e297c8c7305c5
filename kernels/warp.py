"""The team that runs a task, as one CUDA warp, and the kernels rebuilt on it.

``team.py`` documents each operation. Here a lane is a thread, so lanes are plain scalars.
"""

import importlib
import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .jobs import WARP, DecideJob, GramJob, SolveJob
from .sources import FOLDER
from .structs import I32, Ptr

ALL_LANES = 0xFFFFFFFF


def _warp_team(cuda: Any, pointers: Any) -> dict[str, Any]:
    routine = inline = cuda.jit(device=True)
    as_element, fetch_add = pointers.as_element, pointers.fetch_add

    @inline
    def lane() -> int:
        return cuda.threadIdx.x & (WARP - 1)

    @inline
    def leader() -> bool:
        return lane() == 0

    @inline
    def sync() -> None:
        cuda.syncwarp(ALL_LANES)

    @inline
    def team_max(value: Any) -> Any:
        for k in range(5):
            value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, 1 << k))
        return value

    @inline
    def team_sum(value: Any) -> Any:
        for k in range(5):  # addition commutes, so every lane gets the same bits
            value = value + cuda.shfl_xor_sync(ALL_LANES, value, 1 << k)
        return value

    @inline
    def claim(counter: I32) -> int:
        return team_max(fetch_add(counter, 1) if leader() else 0)

    @inline
    def stopped(flag: I32) -> bool:
        return team_max(fetch_add(flag, 0) if leader() else 0) != 0

    @inline
    def publish(flag: I32) -> None:
        sync()
        cuda.threadfence()
        claim(flag)

    @inline
    def wait_for(flag: I32, stop: I32) -> bool:
        while not stopped(flag):
            if stopped(stop):
                return False
        cuda.threadfence()
        return True

    @inline
    def positions(start: int) -> int:
        return start + lane()

    @inline
    def load(pointer: Ptr[Any], start: int) -> Any:
        return pointer[start + lane()]

    @inline
    def store(pointer: Ptr[Any], start: int, value: Any) -> None:
        pointer[start + lane()] = value

    @inline
    def store_before(pointer: Ptr[Any], start: int, value: Any, end: int) -> None:
        if start + lane() < end:
            pointer[start + lane()] = value

    @inline
    def append(out: I32, count: int, start: int, mask: bool) -> int:
        bits = cuda.ballot_sync(ALL_LANES, mask)
        if mask:
            out[count + cuda.popc(bits & ((1 << lane()) - 1))] = start + lane()
        return count + cuda.popc(bits)

    return {
        "WIDTH": WARP,
        "at": pointers.at,
        "item": pointers.item,
        "like": as_element,
        "any_lane": inline(lambda mask: cuda.ballot_sync(ALL_LANES, mask) != 0),
        "exp2": inline(lambda x: math.exp2(x)),
        "fma": inline(lambda a, b, c: a * b + c),
        "gather": inline(lambda pointer, index: pointer[index]),
        "larger": inline(lambda a, b: b if b > a else a),
        "smaller": inline(lambda a, b: b if b < a else a),
        "magnitude": inline(lambda value: abs(value)),
        "spread": inline(lambda value: value),
        "widen": inline(lambda index: np.int64(index)),
        "where": inline(lambda mask, a, b: a if mask else b),
        **locals(),
    }


def warp_entries(cuda: Any, pointers: Any) -> dict[type, Callable[[int], None]]:
    """Return each job's CUDA entry point, which takes the job's address.

    The kernels' modules are imported a second time, in a package whose ``team`` is a warp.
    ``cuda`` and ``pointers`` are ``numba.cuda`` and ``pointers.py``, or an emulator of both.
    """
    name = f"{__name__}_{id(cuda)}"
    package, team = ModuleType(name), ModuleType(f"{name}.team")
    package.__path__ = [str(FOLDER)]
    vars(team).update(_warp_team(cuda, pointers))
    sys.modules.update({name: package, team.__name__: team})

    def entry(job: type, module: str, function: str) -> Callable[[int], None]:
        run = getattr(importlib.import_module(f"{name}.{module}"), function)
        cast = pointers.from_address(job)

        def kernel(address: int) -> None:
            run(cast(address), cuda.blockIdx.x)  # a block is one warp

        return kernel

    return {
        GramJob: entry(GramJob, "gram", "run_gram"),
        SolveJob: entry(SolveJob, "chains", "run_solve"),
        DecideJob: entry(DecideJob, "decide", "run_decide"),
    }
