"""Picks the variables of a large problem that are worth solving for as a dense block."""

from math import inf

import numpy as np

from .jobs import Programme, SolveSpace
from .rows import resize, use_kernel
from .structs import F32, I32
from .team import (
    WIDTH,
    collect,
    gather,
    inline,
    item,
    leader,
    load,
    positions,
    routine,
    scatter,
    store,
    sync,
    team_sum,
    where,
)

f32 = np.float32


@inline
def _count_above(merit: F32, length: int, threshold: float) -> int:
    counts = positions(0) * 0
    for t in range(0, length, WIDTH):
        counts = counts + where(load(merit, t) >= f32(threshold), 1, 0)
    return team_sum(counts)


@routine
def take_best(
    members: I32, count: int, merit: F32, length: int, wanted: int, gap: float, low: float
) -> int:
    """Add about ``wanted`` variables to the members: those of the highest merit above ``low``."""
    high = 2.0 * gap  # merits are violations, so they are at most the gap
    for _ in range(40):
        middle = (low + high) / 2
        found = _count_above(merit, length, middle)
        if found > wanted:
            low = middle
        else:
            high = middle
            if 4 * found >= 3 * wanted:
                low = middle
                break
        if high - low < 1e-4 * gap:
            break
    limit = count + wanted
    for t in range(0, length, WIDTH):
        count = collect(members, count, positions(t), load(merit, t) >= f32(high))
    if low < high:  # ties, as at a cold start
        for t in range(0, length, WIDTH):
            if count < limit:
                tied = (load(merit, t) >= f32(low)) & (load(merit, t) < f32(high))
                count = collect(members, count, positions(t), tied)
    sync()
    return min(count, limit)


@routine
def open_block(
    space: SolveSpace, intercept: float, gap: float, n_extra: int, all_free: bool
) -> None:
    """Make a block of the ``n_extra`` worst violators, half from each side.

    With ``all_free``, it also takes every free variable, and those do not count as extra.
    """
    whole, block, members, count = space.whole, space.block, space.block.members, 0
    sync()
    for t in range(0, whole.length, WIDTH):
        beta, residual = load(whole.beta, t), load(whole.gradient, t) - intercept
        rises, falls = beta < load(whole.hi, t), beta > load(whole.lo, t)
        up = where(rises, where(falls, -inf, residual), -inf)
        down = where(falls, where(rises, -inf, 0.0 - residual), -inf)
        if all_free:
            count = collect(members, count, positions(t), rises & falls)
        else:
            up = where(rises & falls & (residual > 0.0), residual, up)
            down = where(rises & falls & (residual <= 0.0), 0.0 - residual, down)
        store(space.rise, t, up)
        store(space.fall, t, down)
    for merit in space.rise, space.fall:  # a margin is one wide
        count = take_best(members, count, merit, whole.length, n_extra // 2, gap, -1.0 - gap)

    for t in range(0, resize(block, count), WIDTH):
        inside = positions(t) < count
        index = where(inside, load(members, t), 0)
        beta = where(inside, gather(whole.beta, index), 0.0)
        store(members, t, index)
        store(block.beta, t, beta)
        store(block.settled, t, beta)
        store(block.lo, t, where(inside, gather(whole.lo, index), 0.0))
        store(block.hi, t, where(inside, gather(whole.hi, index), 0.0))
        store(block.gradient, t, gather(whole.gradient, index))
        store(block.columns.index, t, gather(whole.columns.index, index))
    # Copying from a cached row streams the whole of it; computing costs its features and an exp.
    d = item(whole.kernel, 0).n_features
    if leader():
        block.borrows = whole.length if d == 0 or 4 * whole.n < (d + 16) * count else 0
        block.outer_slot, block.outer_cache = whole.slot, whole.cache
    use_kernel(block, whole.kernel)


@routine
def close_block(whole: Programme, block: Programme) -> None:
    """Copy the block's β back."""
    sync()
    for t in range(0, block.n, WIDTH):
        scatter(whole.beta, load(block.members, t), load(block.beta, t), positions(t) < block.n)
    sync()
