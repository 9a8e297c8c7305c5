"""The team that runs a task, as one vectorised CPU thread. ``warp.py`` is the same for CUDA.

Kernels step through arrays ``WIDTH`` elements at a time, and all lanes take every branch together.
Arrays are padded so that no loop has a tail. One lane may read what another stored only after
``sync()``, and only the ``leader()`` stores scalars.
"""

from typing import Any

from numba import njit

from .lanes import (
    WIDTH,
    ballot,
    extract,
    fma,
    gather,
    larger,
    like,
    load,
    low_bits_to_exponent,
    magnitude,
    positions,
    smaller,
    spread,
    store,
    team_max,
    team_sum,
    where,
    widen,
)
from .pointers import at, fetch_add, item, peek
from .structs import I32, Lanes, Ptr

__all__ = [
    "WIDTH", "append", "at", "claim", "exp", "fma", "gather", "inline", "item", "larger", "leader",
    "like", "load", "magnitude", "positions", "routine", "smaller", "spread", "stopped", "store",
    "store_before", "sync", "team_max", "team_sum", "where", "widen",
]  # fmt: skip

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
routine = njit(no_cpython_wrapper=True, **_OPTIONS)
inline = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


@inline
def leader() -> bool:
    """Whether this lane does the team's scalar stores."""
    return True


@inline
def sync() -> None:
    """Order the lanes' loads and stores."""


@inline
def claim(counter: I32) -> int:
    """Take the next number from a work queue."""
    return fetch_add(counter, 1)


@inline
def stopped(flag: I32) -> bool:
    """Whether the host has asked all teams to return."""
    return peek(flag) != 0


@inline
def store_before(pointer: Ptr[Any], start: int, value: Lanes, end: int) -> None:
    """Store the lanes that fall before ``end``, for arrays that are not padded."""
    if start + WIDTH <= end:
        store(pointer, start, value)
    else:
        for t in range(start, end):
            pointer[t] = extract(value, t - start)


@inline
def append(out: I32, count: int, start: int, mask: Lanes) -> int:
    """Add ``start + lane`` to a list where the mask holds; return the list's new length."""
    bits = ballot(mask)
    if bits:
        for lane in range(WIDTH):
            out[count] = start + lane
            count += (bits >> lane) & 1
    return count


@inline
def exp(x: Lanes) -> Lanes:
    """Return eˣ for x ≤ 0, as 2ⁿ·eʳ with a polynomial for eʳ, since libm's is not vectorised."""
    # Adding 1.5·2⁵² rounds to an integer and leaves it, with the exponent's bias, in the low bits.
    magic = 1.5 * 2**52 + 1023 + 64  # 2⁶⁴ too large, so that subnormal results come out right
    rounded = fma(x, 1.4426950408889634, magic)
    n = rounded - magic
    r = fma(n, -1.9082149292705877e-10, fma(n, -0.6931471803691238, x))
    p = fma(fma(fma(r, 1 / 39916800, 1 / 3628800), r, 1 / 362880), r, 1 / 40320)
    p = fma(fma(fma(fma(p, r, 1 / 5040), r, 1 / 720), r, 1 / 120), r, 1 / 24)
    p = fma(fma(fma(fma(p, r, 1 / 6), r, 0.5), r, 1.0), r, 1.0)
    return where(x > -746.0, p * low_bits_to_exponent(rounded), 0.0) * 2.0**-64
