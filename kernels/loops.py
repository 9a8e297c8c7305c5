"""Small loops and reductions that several kernels share."""

from typing import Any

import numpy as np

from .structs import F64, Lanes, Ptr
from .team import (
    WIDTH,
    fma,
    inline,
    leader,
    load,
    routine,
    store,
    sync,
    team_max,
    where,
)


@inline
def padded(n: int) -> int:
    return (n + WIDTH - 1) // WIDTH * WIDTH


@inline
def put(pointer: Ptr[Any], index: int, value: Any) -> None:
    """Store one scalar for the whole team."""
    sync()
    if leader():
        pointer[index] = value
    sync()


@inline
def fill(out: Ptr[Any], length: int, value: Any) -> None:
    sync()
    for t in range(0, length, WIDTH):
        store(out, t, value)
    sync()


@inline
def copy(out: Ptr[Any], source: Ptr[Any], length: int) -> None:
    sync()
    for t in range(0, length, WIDTH):
        store(out, t, load(source, t))
    sync()


@inline
def arg_max(best: Lanes, index: Lanes) -> tuple[Any, int]:
    """Reduce each lane's best value and its index. Ties go to the last, as in LIBSVM."""
    top = team_max(best)
    return top, np.int64(team_max(where(best == top, index, 0)))  # type: ignore[return-value]


@routine
def add_rows(
    out: F64, begin: int, end: int, a: Ptr[Any], b: Ptr[Any], c: Ptr[Any], d: Ptr[Any],
    times_a: float, times_b: float, times_c: float, times_d: float,
) -> None:  # fmt: skip
    """Add multiples of four rows in float64, with one load and store of ``out`` for all four."""
    for t in range(begin, end, WIDTH):
        total = fma(load(b, t), times_b, fma(load(a, t), times_a, load(out, t)))
        store(out, t, fma(load(d, t), times_d, fma(load(c, t), times_c, total)))
