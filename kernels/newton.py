"""Active-set Newton steps, by principal pivoting.

The residual r = g − b of a *basic* variable is held at zero while its β moves; any other variable
holds its β while its residual moves. The matrix [[K, 1], [1ᵀ, 0]], swept on the basic set, maps
changes in what is held to changes in what moves. Sweeping one variable in or out is a rank-one
update, so the tableau is kept as its base minus a list of updates, and a column costs one
matrix-vector product. There are no triangular solves, which suit neither vectors nor warps.

A step follows a straight path from time 1 down to time 0. At time τ the moving quantity of a
variable is ``end + τ·rate``, a held β is ``goal − τ·pace``, and a held residual is ``τ·pace``.
When a moving quantity leaves ``[low, high]``, that variable is swept and the path bends.

The base is K, or the tableau of the all-rows solution. From there a fold is a short path on
which the held-out β go to zero. Results are only proposals: the solver checks the true gradient.
"""

from math import inf

from .jobs import Programme, Tableau
from .loops import add_rows, arg_max, copy, put
from .rows import kernel_row
from .structs import F64
from .team import (
    WIDTH,
    at,
    collect,
    fma,
    inline,
    larger,
    leader,
    load,
    magnitude,
    positions,
    routine,
    spread,
    store,
    sync,
    team_max,
    where,
)

MIN_PIVOT = 1e-8  # with K scaled to one: the square root of float64's precision
MIN_CURVATURE = 1e-6  # float32 kernel values cannot tell less than this from zero


@routine
def _column(tableau: Tableau, programme: Programme, j: int) -> F64:
    """Compute column j of the tableau in the place of the next update."""
    n, length, count, updates = programme.n, programme.length, tableau.count, tableau.updates
    out = at(updates, count * length)
    sync()
    if tableau.on_base:
        source = at(tableau.base, j * length)
        for t in range(0, length, WIDTH):
            store(out, t, load(source, t))
    elif j == n:
        for t in range(0, length, WIDTH):
            store(out, t, where(positions(t) == n, 0.0, 1.0))
    else:  # Σβ is constant, so adding one to K changes nothing but makes the first pivot safe
        row, scale = kernel_row(programme, j), tableau.scale
        for t in range(0, length, WIDTH):
            store(out, t, where(positions(t) == n, 1.0, fma(load(row, t), scale, 1.0)))
    last, inverse = count - 1, tableau.inverse_pivots
    for m in range(0, count, 4):
        a, b = at(updates, m * length), at(updates, min(m + 1, last) * length)
        c, d = at(updates, min(m + 2, last) * length), at(updates, min(m + 3, last) * length)
        add_rows(
            out, 0, length, a, b, c, d, -a[j] * inverse[m],
            -b[j] * inverse[m + 1] if m + 1 < count else 0.0,
            -c[j] * inverse[m + 2] if m + 2 < count else 0.0,
            -d[j] * inverse[m + 3] if m + 3 < count else 0.0,
        )  # fmt: skip
    sync()
    return out


@inline
def _pivot_of(tableau: Tableau, column: F64, j: int) -> float:
    """The rank-one updates leave the diagonal of a swept variable too large by two."""
    return column[j] - 2.0 * tableau.basic[j]


@inline
def _steer(tableau: Tableau, length: int, column: F64, change: float, time: float) -> None:
    """Change one variable's pace from now on, given its column."""
    rate, end = tableau.rate, tableau.end
    sync()
    for t in range(0, length, WIDTH):
        store(rate, t, fma(load(column, t), change, load(rate, t)))
        store(end, t, fma(load(column, t), -change * time, load(end, t)))
    sync()


@routine
def _sweep(
    tableau: Tableau,
    programme: Programme,
    column: F64,
    j: int,
    time: float,
    pace: float,
    goal: float,
) -> None:
    """Swap what variable j holds and what it moves, and give the newly held quantity a pace."""
    leaving, pivot = tableau.basic[j] != 0, _pivot_of(tableau, column, j)
    sign = -1.0 if leaving else 1.0
    if j < programme.n:
        pivot = sign * max(sign * pivot, MIN_PIVOT)
    old_pace = tableau.pace[j]
    held_now = time * old_pace if leaving else tableau.goal[j] - time * old_pace
    change = (sign * pace - tableau.rate[j]) / pivot
    _steer(tableau, programme.length, column, change, time)
    if leader():
        rate = -sign * (old_pace + change)
        tableau.rate[j], tableau.end[j] = rate, held_now - time * rate
        tableau.pace[j], tableau.goal[j], tableau.basic[j] = pace, goal, 0 if leaving else 1
        bounded = j < programme.n and not leaving
        tableau.low[j] = programme.lo[j] if bounded else -inf
        tableau.high[j] = programme.hi[j] if bounded else inf
        column[j] = pivot - sign
        tableau.inverse_pivots[tableau.count] = 1.0 / pivot
        tableau.count += 1
    sync()


@inline
def _push(tableau: Tableau, length: int, column: F64, j: int, distance: float) -> None:
    """Make the path move the β of a variable that is not basic."""
    _steer(tableau, length, column, distance, 1.0)
    if leader():
        tableau.pace[j] = distance
        tableau.goal[j] += distance
    sync()


@routine
def _follow(tableau: Tableau, programme: Programme, limit: int, ready: int, two_way: bool) -> float:
    """Follow the path, and return the time left when it ends or the updates reach ``limit``.

    ``ready`` is the variable whose column is already computed. On a ``two_way`` path a variable
    that leaves the basis can come back.
    """
    end, rate, low, high = tableau.end, tableau.rate, tableau.low, tableau.high
    time = 1.0
    while True:
        best, index = spread(0.0), positions(0) * 0
        for t in range(0, programme.length, WIDTH):
            beyond = larger(load(end, t) - load(high, t), load(low, t) - load(end, t))
            when = beyond / (magnitude(load(rate, t)) + 1e-300)
            index, best = where(when > best, positions(t), index), larger(best, when)
        first, j = arg_max(best, index)
        if first < 1e-12:
            return 0.0
        time = min(time, first)
        if tableau.count >= limit:
            return time
        leaving, above = tableau.basic[j] != 0, end[j] > high[j]
        bound = high[j] if above else low[j]
        if j == ready:
            column = at(tableau.updates, tableau.count * programme.length)
        else:
            column = _column(tableau, programme, j)
        _sweep(tableau, programme, column, j, time, 0.0, bound)
        if leaving and two_way:
            put(low if above else high, j, 0.0)
        ready = -1


@routine
def _optimise(tableau: Tableau, programme: Programme, tol: float, limit: int, two_way: bool) -> int:
    """Finish the path, then drive the worst violator until none is left. Sets β."""
    length, lo, hi = programme.length, programme.lo, programme.hi
    end, goal, basic = tableau.end, tableau.goal, tableau.basic
    time, n_drives = _follow(tableau, programme, limit, -1, two_way), 0
    while time == 0.0 and tableau.count < limit and n_drives < 2 * length:
        best, index = spread(0.0), positions(0) * 0
        sync()
        for t in range(0, length, WIDTH):
            held, residual = load(basic, t) == 0, load(end, t)
            store(tableau.rate, t, 0.0)
            store(tableau.pace, t, 0.0)
            store(tableau.low, t, where(held, -inf, load(tableau.low, t)))
            store(tableau.high, t, where(held, inf, load(tableau.high, t)))
            up = where(held & (load(goal, t) < load(hi, t)), residual, 0.0)
            violation = larger(up, where(held & (load(goal, t) > load(lo, t)), 0.0 - residual, 0.0))
            index, best = where(violation > best, positions(t), index), larger(best, violation)
        sync()
        worst, j = arg_max(best, index)
        if worst < 0.4 * tol * tableau.scale:  # on either side of the intercept, so within tol
            break
        column, rising = _column(tableau, programme, j), end[j] > 0
        # Aim beyond the minimum: the path bends where the residual reaches zero.
        reach = 2.0 * worst / max(column[j], MIN_PIVOT)
        wall = hi[j] if rising else lo[j]
        room = abs(wall - goal[j])
        _push(tableau, length, column, j, min(reach, room) * (1.0 if rising else -1.0))
        if room <= reach:
            put(goal, j, wall)
        put(tableau.low if rising else tableau.high, j, 0.0)
        time, n_drives = _follow(tableau, programme, limit, j, False), n_drives + 1
    sync()
    for t in range(0, length, WIDTH):
        moving = fma(load(tableau.rate, t), time, load(end, t))
        fixed = fma(load(tableau.pace, t), -time, load(goal, t))
        store(programme.beta, t, where(load(basic, t) != 0, moving, fixed))
    sync()
    return tableau.count + n_drives


@routine
def _begin(tableau: Tableau, programme: Programme, intercept: float, on_base: int) -> None:
    """Start a path that goes nowhere yet, from the programme's settled point."""
    sync()
    for t in range(0, programme.length, WIDTH):
        beta, lo, hi = load(programme.settled, t), load(programme.lo, t), load(programme.hi, t)
        residual = (load(programme.gradient, t) - intercept) * tableau.scale
        low, high, end, flags = spread(-inf), spread(inf), residual, positions(0) * 0
        if on_base:
            flags = load(tableau.base_basic, t)
            basic, movable = flags != 0, lo < hi
            end = where(basic, beta, residual)
            low = where(movable & (beta == hi), 0.0 - larger(spread(0.0), 0.0 - residual), low)
            high = where(movable & (beta == lo), larger(spread(0.0), residual), high)
            low, high = where(basic & movable, lo, low), where(basic & movable, hi, high)
        store(tableau.basic, t, flags)
        store(tableau.end, t, end)
        store(tableau.low, t, low)
        store(tableau.high, t, high)
        store(tableau.goal, t, beta)
        store(tableau.rate, t, 0.0)
        store(tableau.pace, t, 0.0)
    if leader():
        tableau.count, tableau.on_base = 0, on_base
    sync()


@routine
def newton(tableau: Tableau, programme: Programme, intercept: float, tol: float) -> int:
    """Improve β from a settled point that has free variables. Returns the number of steps."""
    beta, length, free = programme.beta, programme.length, programme.listed
    n_free, largest = 0, spread(1e-300)
    sync()
    for t in range(0, length, WIDTH):
        value = load(beta, t)
        n_free = collect(
            free,
            n_free,
            positions(t),
            (value > load(programme.lo, t)) & (value < load(programme.hi, t)),
        )
        largest = larger(largest, magnitude(load(programme.diagonal, t)))
    scale = 1.0 / team_max(largest)
    if leader():
        tableau.scale = scale
    _begin(tableau, programme, intercept, 0)
    limit = min(tableau.capacity - 1, 3 * n_free + 64)
    for k in range(min(n_free, limit - 1)):
        j = free[k]
        column = _column(tableau, programme, j)
        if column[j] > MIN_CURVATURE:  # the others are driven one by one, to a bound
            _sweep(
                tableau, programme, column, j, 1.0, (programme.gradient[j] - intercept) * scale, 0.0
            )
        if k == 0:
            column = _column(tableau, programme, programme.n)
            _sweep(tableau, programme, column, programme.n, 1.0, 0.0, 0.0)
    return _optimise(tableau, programme, tol, limit, False)


@routine
def keep_as_base(tableau: Tableau, programme: Programme, intercept: float) -> None:
    """Multiply out the tableau that ``newton`` left, so that folds can start from it."""
    length = programme.length
    for j in range(programme.n):
        copy(at(tableau.base, j * length), _column(tableau, programme, j), length)
    copy(tableau.base_basic, tableau.basic, length)
    if leader():
        tableau.base_intercept = intercept
    sync()


@routine
def hold_out(tableau: Tableau, programme: Programme, tol: float) -> int:
    """Go from the base's solution to that of a fold, whose bounds pin some variables to zero."""
    length, held, n_held = programme.length, programme.listed, 0
    _begin(tableau, programme, tableau.base_intercept, 1)
    for t in range(0, length, WIDTH):
        active = (load(programme.settled, t) != 0.0) | (load(tableau.basic, t) != 0)
        pinned = (load(programme.lo, t) == load(programme.hi, t)) & (positions(t) < programme.n)
        n_held = collect(held, n_held, positions(t), active & pinned)
    sync()
    for k in range(n_held):  # bounded variables first, while their columns are still the base's
        j = held[k]
        if tableau.basic[j] == 0:
            _push(tableau, length, at(tableau.base, j * length), j, -programme.settled[j])
    for k in range(n_held):
        j = held[k]
        if tableau.basic[j] != 0:
            _sweep(
                tableau,
                programme,
                _column(tableau, programme, j),
                j,
                1.0,
                -programme.settled[j],
                0.0,
            )
    return _optimise(tableau, programme, tol, min(tableau.capacity - 1, n_held + length), True)
