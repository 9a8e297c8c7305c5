"""Solves a chain of related problems, each from the solution of an earlier one."""

from math import inf

from .gradient import assist, set_busy, settle
from .jobs import (
    CONVERGED,
    GRANULE,
    MAX_SHARED_ROWS,
    NOT_FINITE,
    UNCONVERGED,
    Chain,
    Machine,
    Problem,
    Programme,
    SolveJob,
    SolveSpace,
)
from .loops import copy, padded
from .newton import hold_out, keep_as_base
from .programme import make_feasible, survey
from .rows import resize, use_kernel
from .signals import stopped, wait_for
from .solver import DENSE_ROWS, solve, solve_plainly, try_newton
from .starts import depends_on_path, forget_gradient, grow, set_bounds, start_cold
from .team import (
    WIDTH,
    append,
    at,
    claim,
    fma,
    gather,
    inline,
    item,
    leader,
    load,
    pause,
    positions,
    publish,
    read,
    routine,
    spread,
    store,
    sync,
    team_sum,
    where,
)

FLOAT32_ERROR = 2.0**-25


@routine
def _allocate(job: SolveJob, n: int) -> int:
    """Return the offset of room for n values in the job's ``support`` and ``coef``."""
    return claim(job.n_used, (n + GRANULE - 1) // GRANULE) * GRANULE


@routine
def _report(
    job: SolveJob,
    whole: Programme,
    machine: Machine,
    tol: float,
    gap: float,
    intercept: float,
    steps: int,
) -> None:
    count, bounded, listed, squares = 0, positions(0) * 0, whole.listed, spread(0.0)
    sync()
    for t in range(0, whole.length, WIDTH):
        beta = load(whole.beta, t)
        count = append(listed, count, t, beta != 0.0)
        at_bound = (beta == load(whole.lo, t)) | (beta == load(whole.hi, t))
        bounded = bounded + where(at_bound & (beta != 0.0), 1, 0)
        term = beta * load(whole.diagonal, t)
        squares = fma(term, term, squares)
    offset = _allocate(job, padded(count))
    support, coef = at(job.support, offset), at(job.coef, offset)
    sync()
    for t in range(0, count, WIDTH):
        index = where(positions(t) < count, load(listed, t), 0)
        store(support, t, gather(whole.columns.index, index))
        store(coef, t, gather(whole.beta, index))
    n_bounded = team_sum(bounded)
    # Rounding K to float32, as LIBSVM also does, can shift decisions by more than the margin.
    trusted = gap < tol and team_sum(squares) * FLOAT32_ERROR**2 < 1.0
    if leader():
        machine.support, machine.coef, machine.n_support = support, coef, count
        machine.n_bounded, machine.steps = n_bounded, steps
        machine.gap, machine.intercept = gap, intercept
        machine.status = CONVERGED if trusted else UNCONVERGED if gap < inf else NOT_FINITE
    sync()


@inline
def _machine(job: SolveJob, chain: Chain, index: int) -> Machine:
    return item(chain.machines, item(job.problems, index).cell * job.n_pairs)


@inline
def _reuse(machine: Machine, solved: Machine) -> bool:
    """A solution that does not touch C is also the solution for any larger C."""
    if solved.n_bounded > 0 or solved.status != CONVERGED:
        return False
    sync()
    if leader():
        machine.support, machine.coef, machine.state = solved.support, solved.coef, solved.state
        machine.n_support, machine.intercept = solved.n_support, solved.intercept
        machine.gap, machine.n_bounded, machine.steps, machine.status = solved.gap, 0, 0, CONVERGED
    sync()
    return True


@routine
def _share_tableau(space: SolveSpace, n_folds: int, tol: float) -> bool:
    """Build the tableau of an all-rows solution, if its folds will repay that."""
    whole = space.whole
    _, intercept, n_free = survey(whole)
    if n_free < 2 or whole.length > MAX_SHARED_ROWS:
        return False
    if n_folds * space.work < 0.4 * n_free * (whole.n + n_free):
        return False
    if try_newton(whole, space, intercept, 0.01 * tol) < 0:
        return False
    gap, intercept, _ = survey(whole)
    if not gap < tol:
        return False
    keep_as_base(space.tableau, whole, intercept)
    return True


@routine
def _keep_state(job: SolveJob, chain: Chain, machine: Machine, space: SolveSpace) -> None:
    """Leave an anchor's β and gradient where its children will find them."""
    whole, state = space.whole, space.anchor
    if chain.is_shared:
        state = at(job.coef, _allocate(job, 2 * whole.length))
    copy(state, whole.beta, whole.length)
    copy(at(state, whole.length), whole.gradient, whole.length)
    if leader():
        machine.state = state


@routine
def _start(job: SolveJob, chain: Chain, problem: Problem, whole: Programme) -> None:
    """Take over the parent's solution, and its gradient if the kernel is the same."""
    if problem.parent < 0:
        start_cold(whole, chain)
        if job.start_stride:
            copy(whole.beta, at(chain.starts, problem.cell * job.start_stride), whole.length)
        return
    parent = item(job.problems, problem.parent)
    if parent.is_anchor:
        state = _machine(job, chain, problem.parent).state
        copy(whole.beta, state, whole.length)
        copy(whole.settled, state, whole.length)
        copy(whole.gradient, at(state, whole.length), whole.length)
    if parent.kernel != problem.kernel:
        forget_gradient(whole, chain)
    if problem.rung > parent.rung:
        grow(whole, chain, chain.Cs[problem.rung] / chain.Cs[parent.rung])


@routine
def _solve_problem(job: SolveJob, chain: Chain, p: int, space: SolveSpace, has_base: bool) -> bool:
    """Solve and report. Returns whether the tableau now holds a base that folds can start from."""
    problem, machine = item(job.problems, p), _machine(job, chain, p)
    whole, tol, stop, steps, plain = space.whole, chain.tol, job.queue.stop, 0, job.plain != 0
    gap = intercept = 0.0
    set_bounds(whole, chain, problem)
    if not plain:
        _start(job, chain, problem, whole)
        if job.n_problems == 1 and whole.n <= DENSE_ROWS and not job.start_stride:
            # A small single fit costs little on LIBSVM's path, and then ends on its very numbers.
            steps = solve_plainly(space, tol, 4 * whole.n + 100, stop)
        elif has_base and not problem.is_anchor:
            steps = hold_out(space.tableau, whole, tol)
        make_feasible(whole, 0.0)
        settle(whole)
        steps += solve(space, tol, chain.max_steps, stop)
        if problem.is_anchor:
            may_share = job.n_nested_folds > 0 and not chain.is_shared
            has_base = may_share and _share_tableau(space, job.n_nested_folds, tol)
            _keep_state(job, chain, machine, space)
        gap, intercept, _ = survey(whole)
        plain = depends_on_path(job, whole, chain, gap, intercept)
    if plain:
        start_cold(whole, chain)
        steps = solve_plainly(space, tol, chain.max_steps, stop)
        gap, intercept, _ = survey(whole)
    _report(job, whole, machine, tol, gap, intercept, steps)
    return has_base


@routine
def _work_on(job: SolveJob, chain: Chain, space: SolveSpace) -> None:
    """Take runs of a chain's problems until none is left. No result depends on who takes which."""
    whole, stop, solved = space.whole, job.queue.stop, at(chain.progress, 1)
    kernel, has_base = -1, False
    while True:
        first = claim(chain.progress, 1) * job.run_length
        if first >= job.n_problems or stopped(stop):
            return
        if kernel < 0:
            copy(whole.columns.index, chain.rows, resize(whole, chain.n))
        for p in range(first, first + job.run_length):
            problem = item(job.problems, p)
            below = problem.smaller_c
            for earlier in problem.parent, below:
                if chain.is_shared and earlier >= 0 and not wait_for(at(solved, earlier), stop):
                    return
            if below < 0 or not _reuse(_machine(job, chain, p), _machine(job, chain, below)):
                if problem.kernel != kernel:
                    kernel = problem.kernel
                    use_kernel(whole, at(chain.kernels, kernel))
                has_base = _solve_problem(job, chain, p, space, has_base)
            if chain.is_shared:
                publish(at(solved, p))


@routine
def run_solve(job: SolveJob, team: int) -> None:
    """Solve chains until none is left, and then help the teams that are still busy."""
    if team < job.n_spaces:
        space = item(job.spaces, team)
        set_busy(space.whole, job.helps)
        while True:
            task = claim(job.queue.next, 1)
            if task >= job.queue.n_tasks:
                break
            _work_on(job, item(job.chains, job.tasks[task]), space)
        set_busy(space.whole, 0)
    if job.helps:
        # A team without a work space may get here before the others have started.
        while read(job.queue.next) < job.n_spaces and not stopped(job.queue.stop):
            pause()
        for k in range(job.n_spaces):
            assist(item(job.spaces, (team + k) % job.n_spaces).whole)
