"""Solves a chain of related problems, each from the solution of an earlier one."""

from .gradient import assist, set_busy, settle
from .jobs import (
    CONVERGED,
    DENSE_ROWS,
    MAX_SHARED_ROWS,
    PAUSED,
    PAUSED_ON_PLAIN_PATH,
    SOLVED,
    UNTOUCHED,
    Chain,
    Machine,
    Problem,
    Programme,
    SolveJob,
    SolveSpace,
)
from .loops import copy
from .newton import hold_out, keep_as_base
from .programme import make_feasible, survey
from .reports import allocate, machine_of, report
from .rows import resize, use_kernel
from .signals import stopped, wait_for
from .solver import solve, solve_plainly, try_newton
from .starts import depends_on_path, forget_gradient, grow, set_bounds, start_cold
from .team import (
    WIDTH,
    at,
    claim,
    inline,
    item,
    leader,
    pause,
    post,
    read,
    routine,
    sync,
)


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
        state = at(job.coef, allocate(job, 2 * whole.length))
    copy(state, whole.beta, whole.length)
    copy(at(state, whole.length), whole.gradient, whole.length)
    if leader():
        machine.state = state


@routine
def _start(job: SolveJob, chain: Chain, problem: Problem, whole: Programme) -> None:
    """Take over the parent's solution, and its gradient if the kernel is the same."""
    if problem.parent < 0:
        start_cold(whole, chain)
        if job.is_proposed:
            copy(whole.beta, at(chain.betas, problem.cell * job.state_stride), whole.length)
        return
    parent = item(job.problems, problem.parent)
    if parent.is_anchor:
        state = machine_of(job, chain, problem.parent).state
        copy(whole.beta, state, whole.length)
        copy(whole.settled, state, whole.length)
        copy(whole.gradient, at(state, whole.length), whole.length)
    if parent.kernel != problem.kernel:
        forget_gradient(whole, chain)
    if problem.rung > parent.rung:
        grow(whole, chain, chain.Cs[problem.rung] / chain.Cs[parent.rung])


@routine
def _solve_problem(
    job: SolveJob, chain: Chain, p: int, stage: int, space: SolveSpace, has_base: bool
) -> tuple[int, int, bool]:
    """Solve and report, or else pause after a launch's steps.

    Returns the next stage, the steps taken, and whether the tableau now holds a base for folds.
    """
    problem, machine = item(job.problems, p), machine_of(job, chain, p)
    whole, tol, stop, steps, taken = space.whole, chain.tol, job.queue.stop, 0, 0
    is_new, plain = stage == UNTOUCHED, job.plain != 0 or stage == PAUSED_ON_PLAIN_PATH
    place = problem.cell * job.state_stride
    kept_beta, kept_gradient = at(chain.betas, place), at(chain.gradients, place)
    gap = intercept = 0.0
    set_bounds(whole, chain, problem)
    if not is_new:
        steps = machine.steps
        copy(whole.beta, kept_beta, whole.length)
        copy(whole.settled, kept_beta, whole.length)
        copy(whole.gradient, kept_gradient, whole.length)
    budget = min(chain.max_steps - steps, job.launch_steps)
    if not plain:
        if is_new:
            _start(job, chain, problem, whole)
            if job.n_problems == 1 and whole.n <= DENSE_ROWS and not job.is_proposed:
                # A small fit costs little on LIBSVM's path, and then ends on its very numbers.
                steps = solve_plainly(space, tol, 4 * whole.n + 100, stop)
            elif has_base and not problem.is_anchor:
                steps = hold_out(space.tableau, whole, tol)
            make_feasible(whole, 0.0)
            settle(whole)
        taken = solve(space, tol, budget, stop)
        if problem.is_anchor:
            may_share = job.n_nested_folds > 0 and not chain.is_shared
            has_base = may_share and _share_tableau(space, job.n_nested_folds, tol)
            _keep_state(job, chain, machine, space)
        gap, intercept, _ = survey(whole)
        is_over = not gap >= tol or steps + taken >= chain.max_steps
        plain = is_new = is_over and depends_on_path(job, whole, chain, gap, intercept)
    if plain:
        if is_new:
            start_cold(whole, chain)
            steps, budget = 0, min(chain.max_steps, job.launch_steps)
        taken = solve_plainly(space, tol, budget, stop)
        gap, intercept, _ = survey(whole)
    steps += taken
    if gap >= tol and taken >= job.launch_steps and steps < chain.max_steps:
        copy(kept_beta, whole.beta, whole.length)
        copy(kept_gradient, whole.gradient, whole.length)
        if leader():
            machine.steps = steps
        return PAUSED_ON_PLAIN_PATH if plain else PAUSED, taken, has_base
    report(job, whole, machine, chain, gap, intercept, steps)
    return SOLVED, taken, has_base


@routine
def _work_on(job: SolveJob, chain: Chain, space: SolveSpace, spent: int) -> int:
    """Take runs of a chain's problems until none is left. No result depends on who takes which.

    ``spent`` counts the team's steps in this launch, and is returned with these added.
    """
    whole, stop, stages = space.whole, job.queue.stop, at(chain.progress, 1)
    kernel, has_base = -1, False
    while spent < job.launch_steps:
        first = claim(chain.progress, 1) * job.run_length
        if first >= job.n_problems or stopped(stop):
            break
        for p in range(first, first + job.run_length):
            problem, stage = item(job.problems, p), read(at(stages, p))
            if stage == SOLVED:
                continue
            below = problem.smaller_c
            for earlier in problem.parent, below:
                if chain.is_shared and earlier >= 0 and not wait_for(at(stages, earlier), stop):
                    return spent
            if below >= 0 and _reuse(machine_of(job, chain, p), machine_of(job, chain, below)):
                post(at(stages, p), SOLVED)
                continue
            if kernel < 0:
                copy(whole.columns.index, chain.rows, resize(whole, chain.n))
            if problem.kernel != kernel:
                kernel = problem.kernel
                use_kernel(whole, at(chain.kernels, kernel))
            reached, taken, has_base = _solve_problem(job, chain, p, stage, space, has_base)
            post(at(stages, p), reached)
            spent += taken + whole.n // WIDTH
    return spent


@routine
def run_solve(job: SolveJob, team: int) -> None:
    """Solve chains until none is left, and then help the teams that are still busy."""
    if team < job.n_spaces:
        space, spent = item(job.spaces, team), 0
        set_busy(space.whole, job.helps)
        while spent < job.launch_steps:
            task = claim(job.queue.next, 1)
            if task >= job.queue.n_tasks:
                break
            spent = _work_on(job, item(job.chains, job.tasks[task]), space, spent)
        set_busy(space.whole, 0)
    if job.helps:
        # A team without a work space may get here before the others have started.
        while read(job.queue.next) < job.n_spaces and not stopped(job.queue.stop):
            pause()
        for k in range(job.n_spaces):
            assist(item(job.spaces, (team + k) % job.n_spaces).whole)
