"""A programme's cache of kernel rows. What it holds changes no value, only the time taken."""

from .gram import compute_rows, kernel_value, pack
from .jobs import Kernel, Programme
from .loops import fill, padded
from .structs import F32, I32, Ptr
from .team import WIDTH, at, gather, inline, item, leader, load, routine, store, sync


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
def use_kernel(programme: Programme, kernel: Ptr[Kernel]) -> None:
    """Empty the cache and get ready to compute rows among ``programme.columns.index``."""
    function, length = item(kernel, 0), programme.length
    fill(programme.slot, length, -1)
    if leader():
        programme.kernel, programme.n_filled, programme.cursor = kernel, 0, 0
    pack(function, programme.columns, length)
    for t in range(0, length, WIDTH):
        norms = load(programme.columns.norms, t)
        store(programme.diagonal, t, kernel_value(function, norms, norms + norms))
    sync()


@routine
def reserve(programme: Programme, variables: I32, count: int) -> None:
    """Give slots to some variables' rows, which ``fill_rows`` then completes. The oldest leave.

    Unless all rows fit, ``count`` is at most half of the slots.
    """
    sync()
    if leader():
        slot, owner, n_slots = programme.slot, programme.owner, programme.n_slots
        n_missing, n_borrowed, filled = 0, 0, programme.n_filled
        before = filled if filled == n_slots == programme.n else -1
        while filled != before:  # a row that was present can be evicted by a later one
            before = filled
            for k in range(count):
                variable, place = variables[k], filled
                if slot[variable] >= 0:
                    continue
                if filled >= n_slots:
                    place = filled % n_slots
                    slot[owner[place]] = -1
                slot[variable], owner[place], filled = place, variable, filled + 1
                if programme.borrows and programme.outer_slot[programme.members[variable]] >= 0:
                    programme.borrowed[n_borrowed] = variable
                    n_borrowed += 1
                else:
                    programme.missing_rows[n_missing] = programme.columns.index[variable]
                    programme.missing_slots[n_missing] = place
                    n_missing += 1
        programme.n_filled, programme.n_missing = filled, n_missing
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
            programme.cache, programme.missing_slots, programme.length,
        )  # fmt: skip


@routine
def _fetch(programme: Programme, variable: int) -> None:
    # Four rows cost about as much as two. Once an eighth of all rows has been asked for,
    # most of the others will be too.
    n, wanted = programme.n, programme.wanted
    ahead = programme.n_slots == n and not programme.borrows and 8 * programme.n_filled > n
    sync()
    if leader():
        for k in range(4):
            wanted[k] = variable
        count, cursor = 1, programme.cursor
        while ahead and count < 4 and cursor < n:
            if programme.slot[cursor] < 0 and cursor != variable:
                wanted[count] = cursor
                count += 1
            cursor += 1
        programme.cursor = cursor
    reserve(programme, wanted, 4)
    fill_rows(programme, 0, programme.length)
    sync()


@inline
def kernel_row(programme: Programme, variable: int) -> F32:
    """Return a row of K. It stays valid until another row has to be computed."""
    if programme.slot[variable] < 0:
        _fetch(programme, variable)
    return cached_row(programme, variable)
