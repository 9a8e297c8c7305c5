"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005)."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from .jobs import Programme, SolveSpace
from .loops import arg_max
from .rows import kernel_row
from .structs import F32, F64, Ptr
from .team import (
    WIDTH,
    anyone,
    inline,
    larger,
    leader,
    like,
    load,
    positions,
    quotient,
    routine,
    smaller,
    store,
    sync,
    where,
)

TAU = 1e-12  # LIBSVM's curvature for a pair that has none
f32 = np.float32


@inline
def _step(
    up: float, top: float, down: float, bottom: float, move: float, hair: float
) -> tuple[float, float]:
    """Raise one β and lower another, within their bounds, rounding exactly as LIBSVM does."""
    total, new_up, new_down = up + down, up + move, down - move
    if total > top + bottom:
        if new_up > top:
            new_up, new_down = top, total - top
    elif new_down < bottom:
        new_up, new_down = total - bottom, bottom
    near = hair * (abs(new_up) + abs(new_down) + abs(up) + abs(down))
    return (
        top if top - new_up <= near else new_up,
        bottom if new_down - bottom <= near else new_down,
    )


def stepper(row_of: Callable[[Any, int], F32]) -> Any:
    """Return SMO for a kernel matrix ``rows``, whose row i is ``row_of(rows, i)``."""

    @inline
    def take_steps(
        rows: Any, diagonal: Ptr[Any], length: int, beta: F64, lo: F64, hi: F64, g: Ptr[Any],
        rise: F32, fall: F32, tol: float, budget: int, hair: float,
    ) -> int:  # fmt: skip
        """Take at most ``budget`` steps, in the precision of the gradient ``g``; return how many.

        A β that ends within ``hair`` of a bound, relative to the pair's size, is put on it.
        One bound is always zero, so ``lo`` and ``hi`` may be one array that holds the other.
        """
        best, index = like(g, -inf), positions(0) * 0
        floor = like(
            g, hair * 1e-9
        )  # keeps float32 products from being subnormal, which can be slow
        sync()
        for t in range(0, length, WIDTH):  # adding these to g hides the variables that cannot move
            store(rise, t, where(load(beta, t) < larger(load(hi, t), 0.0), f32(0), f32(-inf)))
            store(fall, t, where(load(beta, t) > smaller(load(lo, t), 0.0), f32(0), f32(inf)))
            merit = load(g, t) + load(rise, t)
            index, best = where(merit >= best, positions(t), index), larger(best, merit)
        sync()

        for step in range(budget):
            top, i = arg_max(best, index)
            if not top > -inf:
                return step
            row_i, own = row_of(rows, i), like(g, diagonal[i])
            gaps, best = like(g, 0.0), like(g, -1.0)
            for t in range(0, length, WIDTH):
                drop = larger(like(g, 0.0), top - (load(g, t) + load(fall, t)))
                curvature = own + load(diagonal, t) - (load(row_i, t) + load(row_i, t))
                gain = quotient(drop * drop, larger(like(g, TAU), curvature))
                index, best = where(gain >= best, positions(t), index), larger(best, gain)
                gaps = larger(gaps, drop)
            gain_j, j = arg_max(best, index)
            if not anyone(gaps >= tol) or not gain_j > 0:
                return step

            row_j = row_of(rows, j)
            row_i = row_of(rows, i)  # row j may have taken its place
            bend = np.float64(diagonal[i]) + np.float64(diagonal[j]) - 2.0 * np.float64(row_i[j])
            ceiling, ground = max(hi[i], 0.0), min(lo[j], 0.0)
            move = np.float64(top - g[j]) / max(bend, TAU)
            new_i, new_j = _step(beta[i], ceiling, beta[j], ground, move, hair)
            by_i, by_j = like(g, new_i - beta[i]), like(g, new_j - beta[j])
            sync()
            if leader():
                beta[i], fall[i], rise[i] = new_i, 0.0, f32(0) if new_i < ceiling else f32(-inf)
                beta[j], rise[j], fall[j] = new_j, 0.0, f32(0) if new_j > ground else f32(inf)
            sync()

            best = like(g, -inf)
            for t in range(0, length, WIDTH):
                change = (floor + load(row_i, t)) * by_i + (floor + load(row_j, t)) * by_j
                value = load(g, t) - change
                store(g, t, value)
                merit = value + load(rise, t)
                index, best = where(merit >= best, positions(t), index), larger(best, merit)
            sync()
        return budget

    return take_steps


_on_cached_rows = stepper(kernel_row)


@routine
def smo(
    programme: Programme, space: SolveSpace, diagonal: Ptr[Any], g: Ptr[Any], tol: float,
    budget: int, hair: float,
) -> int:  # fmt: skip
    """Take steps on a programme, which computes its kernel rows as they are needed."""
    return _on_cached_rows(
        programme, diagonal, programme.length, programme.beta, programme.lo,
        programme.hi, g, space.rise, space.fall, tol, budget, hair,
    )  # fmt: skip
