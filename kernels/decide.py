"""Decision values and one-versus-one votes, in float64 throughout.

Each lane takes one row to classify. Its kernel values are computed once, for every model and
class pair of the ballot.
"""

from .gram import compute_rows, pack
from .jobs import Ballot, DecideJob, DecideSpace, Kernel, Machine
from .loops import fill, padded
from .structs import F64, I32, Lanes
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
    positions,
    routine,
    smaller,
    spread,
    stopped,
    store,
    store_before,
    sync,
    where,
)


@routine
def _list_support(ballot: Ballot, space: DecideSpace) -> int:
    """List the rows that support any of the ballot's machines."""
    used, length = space.used, padded(ballot.n_rows)
    fill(used, length, 0)
    if leader():
        for m in range(ballot.n_models * (ballot.n_classes * (ballot.n_classes - 1) // 2)):
            machine = item(ballot.machines, m)
            support = machine.support
            for k in range(machine.n_support):
                used[support[k]] = 1
    sync()
    count = 0
    for t in range(0, length, WIDTH):
        count = append(space.support, count, t, load(used, t) != 0)
    sync()
    return count


@inline
def _decision(machine: Machine, tile: F64) -> Lanes:
    support, coef, n = machine.support, machine.coef, machine.n_support
    a = b = c = d = spread(0.0)
    for k in range(0, n - 3, 4):
        a = fma(load(tile, support[k] * WIDTH), coef[k], a)
        b = fma(load(tile, support[k + 1] * WIDTH), coef[k + 1], b)
        c = fma(load(tile, support[k + 2] * WIDTH), coef[k + 2], c)
        d = fma(load(tile, support[k + 3] * WIDTH), coef[k + 3], d)
    for k in range(n - n % 4, n):
        a = fma(load(tile, support[k] * WIDTH), coef[k], a)
    return (a + b) + (c + d) + machine.intercept


@routine
def _vote(ballot: Ballot, space: DecideSpace, first: int) -> None:
    """Classify one row in each lane. A tie goes to the first class, as in LIBSVM."""
    k, n_models, end = ballot.n_classes, ballot.n_models, ballot.n_columns
    n_pairs, pair = k * (k - 1) // 2, 0
    fill(space.votes, n_models * k * WIDTH, 0)
    for a in range(k):
        for b in range(a + 1, k):
            value = spread(0.0)
            for m in range(n_models):
                machine = item(ballot.machines, m * n_pairs + pair)
                if not machine.repeats:
                    value = _decision(machine, space.tile)
                if ballot.keep_values:
                    store_before(at(ballot.values, (m * n_pairs + pair) * ballot.stride), first, value, end)
                votes, wins = at(space.votes, m * k * WIDTH), where(value > 0.0, 1, 0)
                store(votes, a * WIDTH, load(votes, a * WIDTH) + wins)
                store(votes, b * WIDTH, load(votes, b * WIDTH) + 1 - wins)
            pair += 1
    for m in range(n_models):
        most = winner = positions(0) * 0
        for a in range(k):
            count = load(space.votes, (m * k + a) * WIDTH)
            winner, most = where(count > most, a, winner), larger(most, count)
        store_before(at(ballot.labels, m * ballot.stride), first, winner, end)


@routine
def run_decide(job: DecideJob, team: int) -> None:
    """Hold ballots until none is left."""
    space = item(job.spaces, team)
    while True:
        task = claim(job.queue.next)
        if task >= job.queue.n_tasks:
            return
        ballot = item(job.ballots, task)
        kernel, n_support = item(job.kernels, ballot.kernel), _list_support(ballot, space)
        for first in range(0, ballot.n_columns, WIDTH):
            if stopped(job.queue.stop):
                return
            index = gather(ballot.columns, smaller(positions(first), ballot.n_columns - 1))
            store(space.columns.index, 0, index)
            pack(kernel, space.columns, WIDTH)
            support = space.support
            compute_rows(kernel, support, n_support, space.columns, WIDTH, space.tile, support, WIDTH)
            _vote(ballot, space, first)
