"""A programme's cache of kernel rows. What it holds changes no value, only the time taken."""

from typing import Any

from .gram import FOR_CACHE, compute_rows, kernel_value, pack
from .jobs import Kernel, Programme
from .loops import fill, padded, put
from .structs import F32, I32, Ptr
from .team import (
    WIDTH,
    at,
    collect,
    gather,
    inline,
    item,
    leader,
    like,
    load,
    positions,
    routine,
    scatter,
    smaller,
    store,
    sync,
    where,
)


@inline
def resize(programme: Programme, n: int) -> int:
    """Set the number of variables, and return the padded length of their arrays."""
    length = padded(n + 1)
    sync()
    if leader():
        programme.n, programme.length = n, length
        programme.n_slots = min(n, programme.capacity // length)
    sync()
    return length


@routine
def compute_diagonal(programme: Programme, kernel: Kernel, out: Ptr[Any]) -> None:
    sync()
    for t in range(0, programme.length, WIDTH):
        norms = gather(kernel.column_norms, load(programme.columns.index, t))
        store(out, t, kernel_value(kernel, norms, norms + norms))
    sync()


@routine
def use_kernel(programme: Programme, kernel: Ptr[Kernel]) -> None:
    """Empty the cache and get ready to compute rows among ``programme.columns.index``."""
    fill(programme.slot, programme.length, -1)
    if leader():
        programme.kernel, programme.n_filled, programme.cursor = kernel, 0, 0
    pack(item(kernel, 0), programme.columns, programme.length)
    compute_diagonal(programme, item(kernel, 0), programme.diagonal)


@inline
def _give_slots(programme: Programme, variables: I32, count: int, filled: int) -> None:
    """Give the next slots to some variables, taking them from any earlier owners."""
    slot, owner, n_slots = programme.slot, programme.owner, programme.n_slots
    for t in range(0, count, WIDTH):
        inside, turn = positions(t) < count, smaller(positions(t), count - 1)
        place = turn + (filled if filled < n_slots else filled % n_slots)
        place, own = where(place < n_slots, place, place - n_slots), gather(variables, turn)
        former = gather(owner, place)
        sync()
        if filled + count > n_slots:
            scatter(slot, former, like(slot, -1), inside & (turn >= max(n_slots - filled, 0)))
        scatter(slot, own, place, inside)
        scatter(owner, place, own, inside)
        sync()


@routine
def reserve(programme: Programme, variables: I32, count: int) -> None:
    """Give slots to different variables' rows, which ``fill_rows`` completes. The oldest leave.

    Unless all rows fit, ``count`` is at most half of the slots.
    """
    sync()
    slot, new, filled = programme.slot, programme.reserved, programme.n_filled
    n_new, n_missing, n_borrowed = 0, 0, 0
    look = not filled == programme.n_slots == programme.n
    while look:
        before = n_new
        for t in range(0, count, WIDTH):
            own = gather(variables, smaller(positions(t), count - 1))
            n_new = collect(new, n_new, own, (positions(t) < count) & (gather(slot, own) < 0))
        sync()
        _give_slots(programme, at(new, before), n_new - before, filled + before)
        look = n_new > before and filled + n_new > programme.n_slots  # a wanted row may have left
    for t in range(0, n_new, WIDTH):
        own, missing = gather(new, smaller(positions(t), n_new - 1)), positions(t) < n_new
        if programme.borrows:
            outer = gather(programme.outer_slot, gather(programme.members, own))
            n_borrowed = collect(programme.borrowed, n_borrowed, own, missing & (outer >= 0))
            missing = missing & (outer < 0)
        collect(programme.missing_slots, n_missing, gather(slot, own), missing)
        rows = gather(programme.columns.index, own)
        n_missing = collect(programme.missing_rows, n_missing, rows, missing)
    sync()
    if leader():
        programme.n_filled, programme.n_missing = filled + n_new, n_missing
        programme.n_borrowed = n_borrowed
    sync()


@inline
def cached_row(programme: Programme, variable: int) -> F32:
    return at(programme.cache, programme.slot[variable] * programme.length)


@routine
def fill_rows(programme: Programme, begin: int, end: int) -> None:
    """Compute some columns of the rows just reserved, or copy them from the whole's cache."""
    members = programme.members
    for k in range(programme.n_borrowed):
        variable = programme.borrowed[k]
        outer = programme.outer_slot[members[variable]]
        source = at(programme.outer_cache, outer * programme.borrows)
        out = cached_row(programme, variable)
        for t in range(begin, end, WIDTH):
            store(out, t, gather(source, load(members, t)))
    if programme.n_missing:
        compute_rows(
            item(programme.kernel, 0), programme.missing_rows, programme.n_missing,
            programme.columns, begin, end,
            programme.cache, programme.missing_slots, programme.length, FOR_CACHE,
        )  # fmt: skip


@routine
def _fetch(programme: Programme, variable: int) -> None:
    # Four rows cost about as much as two. Once an eighth of all rows has been asked for,
    # most of the others will be too.
    n, wanted = programme.n, programme.wanted
    ahead = programme.n_slots == n and not programme.borrows and 8 * programme.n_filled > n
    count, cursor = 1, programme.cursor
    put(wanted, 0, variable)
    while ahead and count < 4 and cursor < n:
        if programme.slot[cursor] < 0 and cursor != variable:
            put(wanted, count, cursor)
            count += 1
        cursor += 1
    if leader():
        programme.cursor = cursor
    reserve(programme, wanted, count)
    fill_rows(programme, 0, programme.length)
    sync()


@inline
def kernel_row(programme: Programme, variable: int) -> F32:
    """Return a row of K. It stays valid until another row has to be computed."""
    if programme.slot[variable] < 0:
        _fetch(programme, variable)
    return cached_row(programme, variable)
