"""The state of one quadratic programme: its kernel rows, gradient and optimality conditions.

With g = p − Kβ, the point β is optimal when no variable that can rise has a larger g than one
that can fall. The difference between the two extremes is LIBSVM's gap.
"""

from math import inf

from .gram import compute_rows, of_product, pack
from .jobs import FETCH, RBF, Kernel, Programme
from .loops import add_rows, arg_max, fill, padded, put
from .structs import F32, I32, Ptr
from .team import (
    WIDTH,
    append,
    at,
    gather,
    inline,
    item,
    larger,
    leader,
    like,
    load,
    magnitude,
    positions,
    routine,
    smaller,
    spread,
    store,
    sync,
    team_max,
    team_sum,
    where,
)

HAIR = 1e-11  # relative to the largest |β|: nearer than this to a bound is rounding error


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
        if function.kind == RBF:
            store(programme.diagonal, t, 1.0)
        else:
            store(programme.diagonal, t, of_product(function, load(programme.columns.norms, t)))
    sync()


@inline
def reserve(programme: Programme, variable: int) -> int:
    """Give a variable's row a slot in the cache. The oldest row leaves."""
    filled = programme.n_filled
    place = filled if filled < programme.n_slots else filled % programme.n_slots
    sync()
    if leader():
        if filled >= programme.n_slots:
            programme.slot[programme.owner[place]] = -1
        programme.slot[variable], programme.owner[place], programme.n_filled = (
            place,
            variable,
            filled + 1,
        )
    sync()
    return place


@routine
def fetch(programme: Programme, variables: I32, count: int) -> None:
    """Make sure that the rows of up to ``FETCH`` variables are cached."""
    rows, slots, length = programme.missing_rows, programme.missing_slots, programme.length
    while True:  # a row that was present can be evicted by a later one of the same call
        n_missing, filled = 0, programme.n_filled
        for k in range(count):
            variable = variables[k]
            if programme.slot[variable] >= 0:
                continue
            place = reserve(programme, variable)
            if programme.borrows and programme.outer_slot[programme.members[variable]] >= 0:
                source = at(
                    programme.outer_cache,
                    programme.outer_slot[programme.members[variable]] * programme.borrows,
                )
                out = at(programme.cache, place * length)
                for t in range(0, length, WIDTH):
                    store(out, t, gather(source, load(programme.members, t)))
            else:
                put(rows, n_missing, programme.columns.index[variable])
                put(slots, n_missing, place)
                n_missing += 1
        if n_missing:
            compute_rows(
                item(programme.kernel, 0),
                rows,
                n_missing,
                programme.columns,
                length,
                programme.cache,
                slots,
                length,
            )
        sync()
        if programme.n_filled == filled or programme.n_filled <= programme.n_slots:
            return


@routine
def _fetch_one(programme: Programme, variable: int) -> None:
    wanted, count, cursor = at(programme.missing_slots, FETCH), 1, programme.cursor
    put(wanted, 0, variable)
    # Four rows cost about as much as two. Once a good share of all rows has been asked for,
    # most of the others will be too.
    if (
        programme.n_slots == programme.n
        and not programme.borrows
        and 8 * programme.n_filled > programme.n
    ):
        while count < 4 and cursor < programme.n:
            if programme.slot[cursor] < 0 and cursor != variable:
                put(wanted, count, cursor)
                count += 1
            cursor += 1
        sync()
        if leader():
            programme.cursor = cursor
    fetch(programme, wanted, count)


@inline
def cached_row(programme: Programme, variable: int) -> F32:
    return at(programme.cache, programme.slot[variable] * programme.length)


@inline
def kernel_row(programme: Programme, variable: int) -> F32:
    """Return a row of K. It stays valid until another row has to be computed."""
    if programme.slot[variable] < 0:
        _fetch_one(programme, variable)
    return cached_row(programme, variable)


@routine
def settle(programme: Programme) -> int:
    """Bring the float64 gradient up to date with β, and return how many variables had moved."""
    beta, settled, moved, length = (
        programme.beta,
        programme.settled,
        programme.listed,
        programme.length,
    )
    count = 0
    sync()
    for t in range(0, length, WIDTH):
        count = append(moved, count, t, load(beta, t) != load(settled, t))
    for t in range(0, length, WIDTH):
        store(settled, t, load(settled, t) - load(beta, t))
    sync()
    for begin in range(0, count, FETCH):
        last = min(begin + FETCH, count) - 1
        if programme.n_filled != programme.n or programme.n_slots < programme.n:
            fetch(programme, at(moved, begin), last + 1 - begin)
        for k in range(begin, last + 1, 4):
            a, b, c, d = (
                moved[k],
                moved[min(k + 1, last)],
                moved[min(k + 2, last)],
                moved[min(k + 3, last)],
            )
            add_rows(
                programme.gradient, length,
                cached_row(programme, a), cached_row(programme, b),
                cached_row(programme, c), cached_row(programme, d),
                settled[a], settled[b] if b != a else 0.0,
                settled[c] if c != b else 0.0, settled[d] if d != c else 0.0,
            )  # fmt: skip
    sync()
    for t in range(0, length, WIDTH):
        store(settled, t, load(beta, t))
    sync()
    return count


@routine
def survey(programme: Programme) -> tuple[float, float, int]:
    """Return the gap, LIBSVM's intercept and the number of free variables."""
    beta, lo, hi, gradient = programme.beta, programme.lo, programme.hi, programme.gradient
    tops, bottoms, sums, counts = spread(-inf), spread(-inf), spread(0.0), like(programme.slot, 0)
    for t in range(0, programme.length, WIDTH):
        g, rises, falls = (
            load(gradient, t),
            load(beta, t) < load(hi, t),
            load(beta, t) > load(lo, t),
        )
        tops = larger(tops, where(rises, g, -inf))
        bottoms = larger(bottoms, where(falls, 0.0 - g, -inf))
        sums = sums + where(rises & falls, g, g * 0.0)  # so that NaN anywhere reaches the sum
        counts = counts + where(rises & falls, 1, 0)
    top, bottom, total, n_free = (
        team_max(tops),
        -team_max(bottoms),
        team_sum(sums),
        team_sum(counts),
    )
    if total != total:
        return total, total, 0
    if n_free > 0:
        return top - bottom, total / n_free, n_free
    if bottom == inf or top == -inf:  # one side has no rows, so the other always wins
        return -inf, 1.0 if top > -inf else -1.0, 0
    return top - bottom, (top + bottom) / 2, 0


@routine
def make_feasible(programme: Programme, total: float) -> None:
    """Move β into its bounds, snap it to those it nearly touches, and restore Σβ = total."""
    beta, lo, hi, length = programme.beta, programme.lo, programme.hi, programme.length
    sizes = spread(0.0)
    sync()
    for t in range(0, length, WIDTH):
        value = smaller(larger(load(lo, t), load(beta, t)), load(hi, t))
        store(beta, t, value)
        sizes = larger(sizes, magnitude(value))
    hair = HAIR * team_max(sizes)
    sums, to_rise, to_fall = spread(0.0), spread(0.0), spread(0.0)
    for t in range(0, length, WIDTH):
        value, low, high = load(beta, t), load(lo, t), load(hi, t)
        value = where(value - low < hair, low, where(high - value < hair, high, value))
        store(beta, t, value)
        reach = where((value > low) & (value < high), magnitude(value), 0.0)
        sums = sums + value
        to_rise, to_fall = (
            to_rise + smaller(reach, high - value),
            to_fall + smaller(reach, value - low),
        )
    excess = team_sum(sums) - total
    if abs(excess) <= hair:
        sync()
        return

    # Free variables take the excess if they can, each in proportion to its size and its room.
    sign, wall = (-1.0, lo) if excess > 0 else (1.0, hi)
    room, needed = team_sum(to_fall if excess > 0 else to_rise), abs(excess)
    if room > 2 * needed:
        for t in range(0, length, WIDTH):
            value = load(beta, t)
            reach = where((value > load(lo, t)) & (value < load(hi, t)), magnitude(value), 0.0)
            share = smaller(reach, magnitude(load(wall, t) - value))
            store(beta, t, value + share * (sign * needed / room))
        needed = 0.0
    sync()
    while needed > hair:  # otherwise the variables that the gradient favours do
        best, index = spread(-inf), positions(0) * 0
        for t in range(0, length, WIDTH):
            merit = where(load(beta, t) != load(wall, t), load(programme.gradient, t) * sign, -inf)
            index, best = where(merit > best, positions(t), index), larger(best, merit)
        top, i = arg_max(best, index)
        if top == -inf:
            return
        room = abs(wall[i] - beta[i])
        put(beta, i, wall[i] if room <= needed + hair else beta[i] + sign * needed)
        needed -= room
