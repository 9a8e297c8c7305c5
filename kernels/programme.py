"""A programme's point: whether it is feasible, and whether it is optimal.

With g = p − Kβ, the point β is optimal when no variable that can rise has a larger g than one
that can fall. The difference between the two extremes is LIBSVM's gap.
"""

from math import inf

from .jobs import Programme
from .loops import arg_max, put
from .team import (
    WIDTH,
    larger,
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


@routine
def extremes(programme: Programme) -> tuple[float, float, float, int]:
    """Return the two extremes of g, its sum over the free variables, and their number."""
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
    return team_max(tops), -team_max(bottoms), team_sum(sums), team_sum(counts)


@routine
def survey(programme: Programme) -> tuple[float, float, int]:
    """Return the gap, LIBSVM's intercept and the number of free variables."""
    top, bottom, total, n_free = extremes(programme)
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
