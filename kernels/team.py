"""The team that runs a task, as one vectorised CPU thread. ``cuda.py`` is the same for a card.

Kernels step through arrays ``WIDTH`` elements at a time, and all lanes take every branch together.
Arrays are padded so that no loop has a tail. One lane may read what another stored only after
``sync()``, and only the ``leader()`` stores scalars.
"""

import sys
from typing import Any

from numba import types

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
    narrow,
    positions,
    smaller,
    spread,
    store,
    team_max,
    team_sum,
    where,
    widen,
)
from .pointers import as_float32, at, exchange, fetch_add, item, keep_nearer_zero, peek
from .routines import inline, routine
from .structs import F32, F64, I32, Lanes, Ptr

__all__ = [
    "ON_CARD", "WIDTH", "acquire", "anyone", "as_float32", "at", "claim", "collect", "exp2", "fma",
    "gather", "inline", "item", "larger", "leader", "like", "load", "look_up", "magnitude",
    "n_warps", "narrow", "pause", "positions", "post", "publish", "quotient", "raise_to", "read",
    "routine", "scatter", "shared_memory", "smaller", "spread", "store", "store_before", "sync",
    "sync_warps", "team_max", "team_sum", "warp", "where", "widen",
]  # fmt: skip

ON_CARD = False


@inline
def leader() -> bool:
    """Whether this lane does the team's scalar stores."""
    return True


@inline
def sync() -> None:
    """Order the lanes' loads and stores."""


@inline
def warp() -> int:
    """This team's place among those that share a block's memory."""
    return 0


@inline
def n_warps() -> int:
    return 1


@inline
def sync_warps() -> None:
    """Order the loads and stores of all the teams of a block."""


@inline
def shared_memory(spaces: Ptr[Any], team: int) -> F64:
    """Return the block's own memory. A CPU has none, and uses some that the host has set aside."""
    return item(spaces, team).memory


@inline
def anyone(mask: Lanes) -> bool:
    return ballot(mask) != 0


@inline
def quotient(a: Lanes, b: Lanes) -> Lanes:
    """Return a / b. In float32 a card may be wrong in the last two bits."""
    return a / b


@inline
def claim(counter: I32, amount: int) -> int:
    """Add to a counter that teams share, and return its former value. Negative may read as 0."""
    return fetch_add(counter, amount)


@inline
def read(flag: I32) -> int:
    """Return a counter that other teams or the host change. Negative may read as 0."""
    return peek(flag)


@inline
def publish(flag: I32) -> None:
    """Add one to a counter, after all the team's earlier stores."""
    fetch_add(flag, 1)


@inline
def post(flag: I32, value: int) -> None:
    """Set a counter, after all the team's earlier stores."""
    exchange(flag, value)


@inline
def acquire() -> None:
    """Make visible what another team stored before it changed the counter just read."""


_yield = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


@inline
def pause() -> None:
    """Let others run while this team waits."""
    _yield()


@inline
def store_before(pointer: Ptr[Any], start: int, value: Lanes, end: int) -> None:
    """Store the lanes that fall before ``end``, for arrays that are not padded."""
    if start + WIDTH <= end:
        store(pointer, start, value)
    else:
        for t in range(start, end):
            pointer[t] = extract(value, t - start)


@inline
def scatter(pointer: Ptr[Any], index: Lanes, value: Lanes, mask: Lanes) -> None:
    """Set ``pointer[index]`` in the lanes where the mask holds."""
    bits = ballot(mask)
    for lane in range(WIDTH):
        if (bits >> lane) & 1:
            pointer[extract(index, lane)] = extract(value, lane)


@inline
def raise_to(pointer: F32, start: int, value: Lanes) -> None:
    """Raise negative numbers to the lanes' negative values, while other teams do the same."""
    for lane in range(WIDTH):
        keep_nearer_zero(at(pointer, start + lane), extract(value, lane))


@inline
def look_up(table: Ptr[Any], index: I32, start: int) -> Lanes:
    """Return ``table[index[start + lane]]``, with one load if the indices are consecutive."""
    first, wanted = index[start], load(index, start)
    return gather(table, wanted) if ballot(wanted != positions(first)) else load(table, first)


@inline
def collect(out: I32, count: int, values: Lanes, mask: Lanes) -> int:
    """Add the lanes' values to a list where the mask holds; return the list's new length."""
    bits = ballot(mask)
    if bits:
        for lane in range(WIDTH):
            out[count] = extract(values, lane)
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
