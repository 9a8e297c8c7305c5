"""Writes a solved problem's machine."""

from math import inf

from .jobs import CONVERGED, GRANULE, NOT_FINITE, UNCONVERGED, Chain, Machine, Programme, SolveJob
from .loops import padded
from .team import (
    WIDTH,
    at,
    claim,
    collect,
    fma,
    gather,
    inline,
    item,
    larger,
    leader,
    load,
    positions,
    routine,
    spread,
    store,
    sync,
    team_max,
    team_sum,
    where,
)

FLOAT32_ERROR = 2.0**-25


@routine
def allocate(job: SolveJob, n: int) -> int:
    """Return the offset of room for n values in the job's ``support`` and ``coef``."""
    return claim(job.n_used, (n + GRANULE - 1) // GRANULE) * GRANULE


@routine
def report(
    job: SolveJob,
    whole: Programme,
    machine: Machine,
    chain: Chain,
    gap: float,
    intercept: float,
    steps: int,
) -> None:
    count, bounded, listed, squares = 0, positions(0) * 0, whole.listed, spread(0.0)
    highest = lowest = spread(-inf)
    sync()
    for t in range(0, whole.length, WIDTH):
        target = where(positions(t) < whole.n, load(chain.linear, t), chain.linear[0])
        highest, lowest = larger(highest, target), larger(lowest, 0.0 - target)
        beta = load(whole.beta, t)
        count = collect(listed, count, positions(t), beta != 0.0)
        at_bound = (beta == load(whole.lo, t)) | (beta == load(whole.hi, t))
        bounded = bounded + where(at_bound & (beta != 0.0), 1, 0)
        term = beta * load(whole.diagonal, t)
        squares = fma(term, term, squares)
    offset = allocate(job, padded(count))
    support, coef = at(job.support, offset), at(job.coef, offset)
    sync()
    for t in range(0, count, WIDTH):
        index = where(positions(t) < count, load(listed, t), 0)
        store(support, t, gather(whole.columns.index, index))
        store(coef, t, gather(whole.beta, index))
    n_bounded = team_sum(bounded)
    # Rounding K to float32, as LIBSVM also does, can shift decisions by more than the margin,
    # which in a regression is taken as half the range of the targets.
    margin = (team_max(highest) + team_max(lowest)) / 2
    trusted = gap < chain.tol and team_sum(squares) * FLOAT32_ERROR**2 <= margin * margin
    if leader():
        machine.support, machine.coef, machine.n_support = support, coef, count
        machine.n_bounded, machine.steps = n_bounded, steps
        machine.gap, machine.intercept = gap, intercept
        machine.status = CONVERGED if trusted else UNCONVERGED if gap < inf else NOT_FINITE
    sync()


@inline
def machine_of(job: SolveJob, chain: Chain, index: int) -> Machine:
    return item(chain.machines, item(job.problems, index).cell * job.n_pairs)
