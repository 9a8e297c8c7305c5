"""Decision values and one-versus-one votes, in float64 throughout.

Each lane takes one row to classify. Its kernel values are computed once, for every model and
class pair of the ballot.
"""

from .gram import compute_rows, pack
from .jobs import Ballot, DecideJob, DecideSpace, Machine
from .loops import fill, padded, put
from .structs import F64, Lanes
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
    positions,
    routine,
    smaller,
    spread,
    stopped,
    store,
    store_before,
    sync,
    team_max,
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
def _elect(ballot: Ballot, space: DecideSpace, model: int, first: int, favourite: int) -> int:
    """Classify one row in each lane, and return one of the winners as the next favourite.

    The class with the most votes has the fewest losses, and a tie goes to the first, as in LIBSVM.
    Losses only grow, so a class that has fought all its duels and still has the fewest has won.
    Most duels between the other classes are then never needed.
    """
    k, losses, finished, end = ballot.n_classes, space.losses, space.finished, ballot.n_columns
    first_machine = model * (k * (k - 1) // 2)
    fill(losses, k * WIDTH, 0)
    fill(finished, padded(k), 0)
    winner, turn = positions(0) * 0, 0 if ballot.keep_values else favourite
    while turn >= 0:
        for other in range(k):
            if other == turn or finished[other]:
                continue
            a, b = min(turn, other), max(turn, other)
            index = first_machine + a * (2 * k - a - 3) // 2 + b - 1
            value = _decision(item(ballot.machines, index), space.tile)
            if ballot.keep_values:
                store_before(at(ballot.values, index * ballot.stride), first, value, end)
            store(losses, a * WIDTH, load(losses, a * WIDTH) + where(value > 0.0, 0, 1))
            store(losses, b * WIDTH, load(losses, b * WIDTH) + where(value > 0.0, 1, 0))
        put(finished, turn, 1)
        if ballot.keep_values and turn + 1 < k:
            turn += 1
            continue
        winner, fewest = positions(0) * 0, load(losses, 0)
        for c in range(1, k):
            count = load(losses, c * WIDTH)
            winner, fewest = where(count < fewest, c, winner), smaller(fewest, count)
        turn = team_max(where(gather(finished, winner) == 0, winner, -1))
    store_before(at(ballot.labels, model * ballot.stride), first, winner, end)
    return team_max(where(positions(0) == WIDTH - 1, winner, 0))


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
        favourite = 0
        for first in range(0, ballot.n_columns, WIDTH):
            if stopped(job.queue.stop):
                return
            index = gather(ballot.columns, smaller(positions(first), ballot.n_columns - 1))
            sync()
            store(space.columns.index, 0, index)
            pack(kernel, space.columns, WIDTH)
            support = space.support
            compute_rows(
                kernel, support, n_support, space.columns, WIDTH, space.tile, support, WIDTH
            )
            for model in range(ballot.n_models):
                favourite = _elect(ballot, space, model, first, favourite)
