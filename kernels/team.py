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
    "WIDTH", "any_lane", "append", "at", "claim", "exp2", "fma", "gather", "inline", "item",
    "larger", "leader", "like", "load", "magnitude", "positions", "publish", "routine", "smaller",
    "spread", "stopped", "store", "store_before", "sync", "team_max", "team_sum", "wait_for",
    "where", "widen",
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
def publish(flag: I32) -> None:
    """Set a flag, after all the team's earlier stores."""
    fetch_add(flag, 1)


@inline
def wait_for(flag: I32, stop: I32) -> bool:
    """Wait until another team has published. Returns False if the host asks all to return."""
    while not peek(flag):
        if peek(stop):
            return False
    return True


@inline
def store_before(pointer: Ptr[Any], start: int, value: Lanes, end: int) -> None:
    """Store the lanes that fall before ``end``, for arrays that are not padded."""
    if start + WIDTH <= end:
        store(pointer, start, value)
    else:
        for t in range(start, end):
            pointer[t] = extract(value, t - start)


@inline
def any_lane(mask: Lanes) -> bool:
    return ballot(mask) != 0


@inline
def append(out: I32, count: int, start: int, mask: Lanes) -> int:
    """Add ``start + lane`` to a list where the mask holds; return the list's new length."""
    bits = ballot(mask)
    if bits:
        for lane in range(WIDTH):
            out[count] = start + lane
            count += (bits >> lane) & 1
    return count


# A least-squares fit of 2ʳ on [−½, ½], right to 2e-14. It is 2⁶⁴ too small, and 2ⁿ is made that
# much too large, so that subnormal results come out right.
C0, C1, C2, C3, C4, C5, C6, C7, C8, C9 = (
    2.0**-64 * coefficient
    for coefficient in (
        1.0, 0.6931471805599453, 0.2402265069571225, 0.0555041086646268, 0.009618129183582251,
        0.0013333558208661527, 0.00015403439271221593, 1.525266745926456e-05,
        1.3258663993089587e-06, 1.0207020328279507e-07,
    )
)  # fmt: skip


@inline
def exp2(x: Lanes) -> Lanes:
    """Return 2ˣ for x ≤ 0, as 2ⁿ·2ʳ with a polynomial for 2ʳ, since libm's is not vectorised."""
    # Adding 1.5·2⁵² rounds to an integer and leaves it, with the exponent's bias, in the low bits.
    magic = 1.5 * 2**52 + 1023 + 64
    rounded = x + magic
    r = x - (rounded - magic)
    p = fma(fma(fma(fma(r, C9, C8), r, C7), r, C6), r, C5)
    p = fma(fma(fma(fma(fma(p, r, C4), r, C3), r, C2), r, C1), r, C0)
    return where(x > -1076.0, p * low_bits_to_exponent(rounded), 0.0)
