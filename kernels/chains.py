"""Solves a chain of related problems, each from the solution of an earlier one."""

from math import inf

from .jobs import (
    CONVERGED,
    MAX_SHARED_ROWS,
    NOT_FINITE,
    UNCONVERGED,
    Chain,
    Problem,
    Programme,
    SolveJob,
    SolveSpace,
)
from .loops import copy, fill
from .newton import hold_out, keep_as_base
from .programme import make_feasible, resize, settle, survey, use_kernel
from .solver import solve, solve_plainly, try_newton
from .structs import F64, I32
from .team import (
    WIDTH,
    append,
    at,
    claim,
    fma,
    gather,
    inline,
    item,
    larger,
    leader,
    load,
    magnitude,
    positions,
    publish,
    routine,
    spread,
    stopped,
    store,
    sync,
    team_max,
    team_sum,
    wait_for,
    where,
)

FLOAT32_ERROR = 2.0**-25
DOUBTFUL_SHARE = 0.1


@routine
def _set_bounds(whole: Programme, chain: Chain, problem: Problem) -> None:
    sync()
    for t in range(0, whole.length, WIDTH):
        weight = gather(problem.weights, load(whole.columns.index, t))
        positive, inside = positions(t) < chain.n_positive, positions(t) < chain.n
        store(whole.hi, t, where(positive, weight * problem.c_positive, 0.0))
        store(whole.lo, t, where(positive, 0.0, where(inside, weight * -problem.c_negative, 0.0)))
    sync()


@inline
def _forget_gradient(whole: Programme, chain: Chain) -> None:
    fill(whole.settled, whole.length, 0.0)
    copy(whole.gradient, chain.linear, whole.length)


@inline
def _start_cold(whole: Programme, chain: Chain) -> None:
    fill(whole.beta, whole.length, 0.0)
    _forget_gradient(whole, chain)


@routine
def _grow(whole: Programme, chain: Chain, growth: float) -> None:
    """Scale a solution up with C if most of its support vectors were at the bound."""
    bounded = positions(0) * 0
    for t in range(0, whole.length, WIDTH):
        size, limit = magnitude(load(whole.beta, t)), load(whole.hi, t) - load(whole.lo, t)
        bounded = bounded + where(size == 0.0, 0, where(size * growth > 0.999999 * limit, 1, -1))
    if team_sum(bounded) > 0:
        sync()
        for t in range(0, whole.length, WIDTH):
            linear = load(chain.linear, t)
            store(whole.beta, t, load(whole.beta, t) * growth)
            store(whole.settled, t, load(whole.settled, t) * growth)
            store(whole.gradient, t, fma(load(whole.gradient, t) - linear, growth, linear))
        sync()


@routine
def _depends_on_path(
    whole: Programme, chain: Chain, gap: float, intercept: float, tol: float
) -> bool:
    """Whether LIBSVM's answer can differ from this optimum, so that only its own path gives it."""
    held, near = positions(0) * 0, positions(0) * 0
    largest, least = spread(0.0), spread(-inf)
    corner = gap < -tol  # every β is at a bound, so every path finds the same β
    doubt = 1e-12 if corner else 2 * tol
    for t in range(0, whole.length, WIDTH):
        out = (load(whole.lo, t) == load(whole.hi, t)) & (positions(t) < chain.n)
        decision = load(chain.linear, t) - load(whole.gradient, t) + intercept
        held = held + where(out, 1, 0)
        near = near + where(out & (magnitude(decision) < doubt), 1, 0)
        size = magnitude(load(whole.beta, t))
        largest, least = larger(largest, size), larger(least, where(size > 0.0, 0.0 - size, -inf))
    # At a corner any intercept in an interval is optimal. LIBSVM takes the midpoint, or else an
    # end if unequal bounds have left one β a rounding error short.
    if corner and team_max(largest) > -team_max(least):
        return True
    # Where K is nearly the identity, many held-out decisions are smaller than the tolerance.
    return team_sum(near) > DOUBTFUL_SHARE * team_sum(held)


@routine
def _report(whole: Programme, problem: Problem, gap: float, intercept: float, steps: int) -> None:
    count, bounded, listed, squares = 0, positions(0) * 0, whole.listed, spread(0.0)
    sync()
    for t in range(0, whole.length, WIDTH):
        beta = load(whole.beta, t)
        count = append(listed, count, t, beta != 0.0)
        at_bound = (beta == load(whole.lo, t)) | (beta == load(whole.hi, t))
        bounded = bounded + where(at_bound & (beta != 0.0), 1, 0)
        term = beta * load(whole.diagonal, t)
        squares = fma(term, term, squares)
    sync()
    for t in range(0, count, WIDTH):
        index = where(positions(t) < count, load(listed, t), 0)
        store(problem.support, t, gather(whole.columns.index, index))
        store(problem.coef, t, gather(whole.beta, index))
    n_bounded = team_sum(bounded)
    # Rounding K to float32, as LIBSVM also does, can shift decisions by more than the margin.
    trusted = gap < problem.tol and team_sum(squares) * FLOAT32_ERROR**2 < 1.0
    if leader():
        problem.n_support, problem.n_bounded, problem.steps = count, n_bounded, steps
        problem.gap, problem.intercept = gap, intercept
        problem.status = CONVERGED if trusted else UNCONVERGED if gap < inf else NOT_FINITE
    sync()


@inline
def _reuse(problem: Problem, solved: Problem) -> bool:
    """A solution that does not touch C is also the solution for any larger C."""
    if solved.n_bounded > 0 or solved.status != CONVERGED:
        return False
    sync()
    if leader():
        problem.state = solved.state
        problem.support, problem.coef, problem.n_support = (
            solved.support,
            solved.coef,
            solved.n_support,
        )
        problem.intercept, problem.gap = solved.intercept, solved.gap
        problem.n_bounded, problem.steps, problem.status = 0, 0, CONVERGED
    sync()
    return True


@routine
def _share_tableau(space: SolveSpace, problem: Problem) -> bool:
    """Build the tableau of an all-rows solution, if its folds will repay that."""
    whole = space.whole
    _, intercept, n_free = survey(whole)
    if n_free < 2 or whole.length > MAX_SHARED_ROWS:
        return False
    if problem.n_folds * space.work < 0.4 * n_free * (whole.n + n_free):
        return False
    if try_newton(whole, space, intercept, 0.01 * problem.tol) < 0:
        return False
    gap, intercept, _ = survey(whole)
    if not gap < problem.tol:
        return False
    keep_as_base(space.tableau, whole, intercept)
    return True


@inline
def _state(chain: Chain, anchor: Problem, space: SolveSpace) -> F64:
    return anchor.state if chain.is_shared else space.anchor


@routine
def _start_warm(chain: Chain, problem: Problem, space: SolveSpace) -> None:
    """Take over the parent's solution, and its gradient if the kernel is the same."""
    whole, parent = space.whole, item(chain.problems, problem.parent)
    if parent.is_anchor:
        state = _state(chain, parent, space)
        copy(whole.beta, state, whole.length)
        copy(whole.settled, state, whole.length)
        copy(whole.gradient, at(state, whole.length), whole.length)
    if parent.kernel != problem.kernel:
        _forget_gradient(whole, chain)
    if problem.growth > 1.0:
        _grow(whole, chain, problem.growth)


@routine
def _solve_problem(
    chain: Chain, problem: Problem, space: SolveSpace, has_base: bool, stop: I32
) -> bool:
    """Solve and report. Returns whether the tableau now holds a base that folds can start from."""
    whole, tol = space.whole, problem.tol
    _set_bounds(whole, chain, problem)
    if not problem.plain:
        steps = 0
        if problem.parent < 0:
            _start_cold(whole, chain)
        else:
            _start_warm(chain, problem, space)
        if has_base and not problem.is_anchor:
            steps = hold_out(space.tableau, whole, tol)
        make_feasible(whole, 0.0)
        settle(whole)
        steps += solve(space, tol, problem.max_steps, stop)
        if problem.is_anchor:
            has_base = problem.n_folds > 0 and _share_tableau(space, problem)
            state = _state(chain, problem, space)
            copy(state, whole.beta, whole.length)
            copy(at(state, whole.length), whole.gradient, whole.length)
        gap, intercept, _ = survey(whole)
        if not _depends_on_path(whole, chain, gap, intercept, tol):
            _report(whole, problem, gap, intercept, steps)
            return has_base
    _start_cold(whole, chain)
    steps = solve_plainly(space, tol, problem.max_steps, stop)
    gap, intercept, _ = survey(whole)
    _report(whole, problem, gap, intercept, steps)
    return has_base


@routine
def _work_on(job: SolveJob, chain: Chain, space: SolveSpace) -> None:
    """Take runs of a chain's problems until none is left. No result depends on who takes which."""
    whole, stop, solved = space.whole, job.queue.stop, at(chain.progress, 1)
    kernel, has_base = -1, False
    while True:
        first = claim(chain.progress) * chain.run_length
        if first >= chain.n_problems or stopped(stop):
            return
        if kernel < 0:
            copy(whole.columns.index, chain.rows, resize(whole, chain.n))
        for p in range(first, first + chain.run_length):
            problem = item(chain.problems, p)
            if chain.is_shared:
                for earlier in problem.parent, problem.smaller_c:
                    if earlier >= 0 and not wait_for(at(solved, earlier), stop):
                        return
            if problem.smaller_c < 0 or not _reuse(
                problem, item(chain.problems, problem.smaller_c)
            ):
                if problem.kernel != kernel:
                    kernel = problem.kernel
                    use_kernel(whole, at(job.kernels, kernel))
                has_base = _solve_problem(chain, problem, space, has_base, stop)
            if chain.is_shared:
                publish(at(solved, p))


@routine
def run_solve(job: SolveJob, team: int) -> None:
    """Solve chains until none is left."""
    while True:
        task = claim(job.queue.next)
        if task >= job.queue.n_tasks:
            return
        _work_on(job, item(job.chains, task), item(job.spaces, team))
