"""Ends a round: updates each problem's float64 gradient, and judges it as the general solver does.

A problem that is neither solved nor getting there is paused, for the general solver to finish.
"""

from math import inf

from .jobs import IN_ROUNDS, PAUSED, SOLVED, Bundle, CertifyJob, Chain, Programme, Round
from .loops import fill, padded, put
from .programme import extremes, survey
from .reports import machine_of, report
from .rounds import bundle_in, fits_whole, n_slots
from .rows import compute_diagonal
from .starts import cold_gradient, depends_on_path, set_bounds
from .team import (
    WIDTH,
    at,
    inline,
    item,
    leader,
    load,
    positions,
    raise_to,
    routine,
    smaller,
    store,
    sync,
    team_sum,
    where,
)

# The rounds that a problem gets. One that does not fit gets more for each set of support vectors.
ROUNDS_IF_WHOLE, LEAST_ROUNDS, ROUNDS_PER_SET = 4, 30, 10
LEAST_MERIT = 1e-6  # keeps a merit below zero


@inline
def _point_at(whole: Programme, chain: Chain, place: int) -> None:
    sync()
    if leader():
        whole.n, whole.length, whole.columns.index = chain.n, padded(chain.n + 1), chain.rows
        whole.beta, whole.gradient = at(chain.betas, place), at(chain.gradients, place)
    sync()


@routine
def _update_gradient(round: Round, whole: Programme, slot: int, member: int) -> None:
    gradient, n, width, tile = whole.gradient, whole.n, round.tile_width, round.first_tiles[slot]
    for left in range(0, n, width):
        changes = at(round.changes, (tile * round.bundle_size + member) * width)
        for t in range(0, min(width, n - left), WIDTH):
            change = where(positions(left + t) < n, load(changes, t), 0.0)
            store(gradient, left + t, load(gradient, left + t) - change)
        tile += 1


@routine
def _rate_variables(bundle: Bundle, whole: Programme) -> int:
    """Give each variable a merit: minus its distance, in gaps, from the worst violator.

    Returns the number of support vectors.
    """
    top, bottom, _, _ = extremes(whole)
    scale, counts = -1.0 / (top - bottom), positions(0) * 0
    for t in range(0, whole.n, WIDTH):
        beta, g = load(whole.beta, t), load(whole.gradient, t)
        up = where(beta < load(whole.hi, t), (top - g) * scale, -inf)
        down = where(beta > load(whole.lo, t), (g - bottom) * scale, -inf)
        raise_to(bundle.rise, t, smaller(up, -LEAST_MERIT))
        raise_to(bundle.fall, t, smaller(down, -LEAST_MERIT))
        counts = counts + where(beta != 0.0, 1, 0)
    return team_sum(counts)


@routine
def _certify(job: CertifyJob, whole: Programme, bundle: Bundle, slot: int, member: int) -> int:
    """Return a problem's next stage."""
    round, chain, p = item(job.round, 0), item(bundle.chain, 0), bundle.first + member
    problem, machine = item(round.solve.problems, p), machine_of(round.solve, chain, p)
    _point_at(whole, chain, problem.cell * round.solve.state_stride)
    set_bounds(whole, chain, problem)
    steps, rounds = (0, 0) if job.begins else (machine.steps, machine.rounds + 1)
    if job.begins:  # and in all of the padding, which wider teams read
        for t in range(0, chain.room, WIDTH):
            store(whole.gradient, t, cold_gradient(chain, t))
        fill(whole.beta, chain.room, 0.0)
    else:
        _update_gradient(round, whole, slot, member)
    gap, intercept, _ = survey(whole)
    sync()
    if leader():
        machine.gap, machine.intercept = gap, intercept
        machine.steps, machine.rounds = steps, rounds
    if gap < chain.tol and not depends_on_path(round.solve, whole, chain, gap, intercept):
        compute_diagonal(whole, item(bundle.kernel, 0), whole.diagonal)
        report(round.solve, whole, machine, chain, gap, intercept, steps)
        return SOLVED
    if not chain.tol <= gap < inf:
        return PAUSED
    most = ROUNDS_IF_WHOLE
    if not job.begins and not fits_whole(round, chain):
        most = LEAST_ROUNDS + ROUNDS_PER_SET * _rate_variables(bundle, whole) // round.set_size
    return IN_ROUNDS if rounds < most else PAUSED


@routine
def run_certify(job: CertifyJob, team: int) -> None:
    round, whole = item(job.round, 0), item(job.spaces, team)
    size = round.bundle_size
    for task in range(team, n_slots(round, job.begins) * size, job.n_spaces):
        slot, member = task // size, task % size
        bundle = bundle_in(round, slot, job.begins)
        stages = at(item(bundle.chain, 0).progress, 1 + bundle.first)
        if job.begins or stages[member] == IN_ROUNDS:
            put(stages, member, _certify(job, whole, bundle, slot, member))
