"""Solves one programme from a feasible point, choosing between SMO, Newton steps and working sets.

Choices rest on a count of the arithmetic done, never on a clock, so they are repeatable.
"""

from math import log

from .gradient import settle
from .jobs import DENSE_ROWS, MAX_BLOCK_ROWS, MAX_NEWTON_ROWS, Programme, SolveSpace
from .loops import copy
from .newton import newton
from .programme import HAIR, make_feasible, survey
from .rows import compute_diagonal
from .signals import stopped
from .smo import smo
from .structs import I32
from .team import WIDTH, inline, item, leader, load, routine, spread, store, sync, team_sum
from .working_set import close_block, open_block

# These were swept on fifteen tables, where the mean time is flat around them.
LEAST_EXTRA = 128  # bounded variables in a working set, beside half as many as are free
BLOCK_GAP_SHARE = 0.05  # a working set is solved to this share of the whole's gap
# With too many free variables for a working set, SMO on all rows wins while their arrays fit the
# L2 cache. Beyond that, small sets of the worst violators do, and idle teams can help with those.
SMO_ROWS, VIOLATORS, VIOLATORS_GAP_SHARE = 7000, 512, 0.5
SMO_FIRST = 0.25  # the share of the Newton steps' cost that SMO gets to spend before them
LONGEST_BURST = 1 << 26  # steps times rows between two looks at the stop flag


@inline
def newton_cost(n_free: int) -> float:
    """The cost of a round of Newton steps, in SMO steps on the same rows."""
    return n_free * (0.4 * n_free + 8.0)


@routine
def try_newton(programme: Programme, space: SolveSpace, intercept: float, tol: float) -> int:
    """Take Newton steps, and undo them if rounding has made the objective worse."""
    tableau, length = space.tableau, programme.length
    copy(tableau.old_beta, programme.beta, length)
    copy(tableau.old_gradient, programme.gradient, length)
    sums = spread(0.0)  # a working set's β need not sum to zero
    for t in range(0, length, WIDTH):
        sums = sums + load(programme.beta, t)
    steps = newton(tableau, programme, intercept, tol)
    make_feasible(programme, team_sum(sums))
    settle(programme)
    gain = spread(0.0)
    for t in range(0, length, WIDTH):
        slope = load(programme.gradient, t) + load(tableau.old_gradient, t) - 2.0 * intercept
        gain = gain + slope * (load(programme.beta, t) - load(tableau.old_beta, t))
    if team_sum(gain) >= 0:
        return steps
    copy(programme.beta, tableau.old_beta, length)
    copy(programme.settled, tableau.old_beta, length)
    copy(programme.gradient, tableau.old_gradient, length)
    return -steps


@routine
def _improve(programme: Programme, space: SolveSpace, tol: float, budget: int, stop: I32) -> int:
    """Close the gap to ``tol`` with bursts of float32 SMO, and Newton steps where those crawl."""
    length, steps, since_newton = programme.length, 0, 0
    gap, intercept, n_free = survey(programme)
    burst = max(32, min(programme.n, 2 * n_free + 64))
    while gap >= tol and steps < budget and not stopped(stop):
        for t in range(0, length, WIDTH):
            store(space.gradient32, t, load(programme.gradient, t) - intercept)
        goal = max(0.9 * tol, 1e-5 * gap)
        taken = smo(programme, space, programme.diagonal, space.gradient32, goal, burst, HAIR)
        steps, since_newton = steps + max(taken, 1), since_newton + taken
        settle(programme)
        before = gap
        gap, intercept, n_free = survey(programme)
        work = float(taken)
        if gap >= tol and n_free > 1 and length <= MAX_NEWTON_ROWS:
            cost = newton_cost(n_free)
            ahead = taken * log(gap / space.tol) / max(log(before / gap), 0.05)
            if ahead > cost and since_newton + space.credit > SMO_FIRST * cost:
                pivots = try_newton(programme, space, intercept, space.tol)
                steps, since_newton, work = steps + abs(pivots), 0, work + cost
                gap, intercept, n_free = survey(programme)
        burst = min(burst + burst // 2, LONGEST_BURST // length + 1)
        sync()
        if leader():
            space.work += work
        sync()
    if leader():
        space.credit += since_newton
    sync()
    return steps


@routine
def solve(space: SolveSpace, tol: float, max_steps: int, stop: I32) -> int:
    """Solve ``space.whole`` from its settled point, and return the number of steps."""
    whole, n, steps = space.whole, space.whole.n, 0
    sync()
    if leader():
        space.credit, space.tol, space.work = 0, tol, 0.0
    sync()
    while steps < max_steps and not stopped(stop):
        gap, intercept, n_free = survey(whole)
        if not gap >= tol:
            break
        n_extra, budget = LEAST_EXTRA + n_free // 2, max_steps - steps
        all_free = n_free + n_extra <= min(n // 2, MAX_BLOCK_ROWS)
        part, goal, in_block = whole, tol, n > DENSE_ROWS and (all_free or n > SMO_ROWS)
        if in_block:
            open_block(space, intercept, gap, n_extra if all_free else VIOLATORS, all_free)
            goal = max(0.9 * tol, (BLOCK_GAP_SHARE if all_free else VIOLATORS_GAP_SHARE) * gap)
            part, budget = space.block, min(budget, 1000 * space.block.n)
        elif n > DENSE_ROWS:  # until a working set may suit again
            budget = min(budget, 4 * n)
        steps += _improve(part, space, goal, budget, stop)
        if in_block:
            close_block(whole, part)
            settle(whole)
            steps += 1
    return steps


@routine
def solve_plainly(space: SolveSpace, tol: float, max_steps: int, stop: I32) -> int:
    """Take the steps that LIBSVM would: SMO on all variables, with a float64 gradient."""
    whole, steps = space.whole, 0
    # LIBSVM rounds the rows of K to float32, but not its diagonal. ``settled`` is free meanwhile.
    diagonal = whole.settled
    compute_diagonal(whole, item(whole.kernel, 0), diagonal)
    while steps < max_steps and not stopped(stop):
        burst = min(max_steps - steps, LONGEST_BURST // whole.length + 1)
        taken = smo(whole, space, diagonal, whole.gradient, tol, burst, 0.0)
        steps += taken
        if taken < burst:
            break
    copy(whole.settled, whole.beta, whole.length)
    return steps
