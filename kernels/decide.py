"""Decision values and one-versus-one votes, in float64 throughout.

Each lane takes one row to classify. Its kernel values are computed once, for every model and
class pair of the ballot.
"""

from .gram import EXACT, compute_rows, pack
from .jobs import DecideJob, DecideSpace, Machine
from .loops import fill, padded, put
from .signals import stopped
from .structs import F64, Lanes, Ptr
from .team import (
    WIDTH,
    at,
    claim,
    collect,
    fma,
    gather,
    inline,
    item,
    like,
    load,
    positions,
    routine,
    scatter,
    smaller,
    spread,
    store,
    store_before,
    sync,
    team_max,
    where,
)


@routine
def _list_support(job: DecideJob, space: DecideSpace, machines: Ptr[Machine], n: int) -> int:
    """List the rows that support any of n machines."""
    used, length = space.used, padded(job.n_rows)
    fill(used, length, 0)
    for m in range(n):
        machine = item(machines, m)
        support, count = machine.support, machine.n_support
        for t in range(0, count, WIDTH):
            rows = gather(support, smaller(positions(t), count - 1))
            scatter(used, rows, like(used, 1), positions(t) < count)
        sync()
    count = 0
    for t in range(0, length, WIDTH):
        count = collect(space.support, count, positions(t), load(used, t) != 0)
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
def _elect(
    job: DecideJob, space: DecideSpace, machines: Ptr[Machine], model: int,
    first: int, end: int, favourite: int,
) -> int:  # fmt: skip
    """Classify one row in each lane, and return one of the winners as the next favourite.

    The class with the most votes has the fewest losses, and a tie goes to the first, as in LIBSVM.
    Losses only grow, so a class that has fought all its duels and still has the fewest has won.
    Most duels between the other classes are then never needed.
    """
    k, losses, finished = job.n_classes, space.losses, space.finished
    values = at(job.values, model * (k * (k - 1) // 2) * job.n_columns)
    fill(losses, k * WIDTH, 0)
    fill(finished, padded(k), 0)
    winner, turn = positions(0) * 0, 0 if job.keep_values else favourite
    while turn >= 0:
        for other in range(k):
            if other == turn or finished[other]:
                continue
            a, b = min(turn, other), max(turn, other)
            index = a * (2 * k - a - 3) // 2 + b - 1
            value = _decision(item(machines, index), space.tile)
            if job.keep_values:
                store_before(at(values, index * job.n_columns), first, value, end)
            store(losses, a * WIDTH, load(losses, a * WIDTH) + where(value > 0.0, 0, 1))
            store(losses, b * WIDTH, load(losses, b * WIDTH) + where(value > 0.0, 1, 0))
        put(finished, turn, 1)
        if job.keep_values and turn + 1 < k:
            turn += 1
            continue
        winner, fewest = positions(0) * 0, load(losses, 0)
        for c in range(1, k):
            count = load(losses, c * WIDTH)
            winner, fewest = where(count < fewest, c, winner), smaller(fewest, count)
        turn = team_max(where(gather(finished, winner) == 0, winner, -1))
    store_before(at(job.labels, model * job.n_columns), first, winner, end)
    return team_max(where(positions(0) == WIDTH - 1, winner, 0))


@routine
def run_decide(job: DecideJob, team: int) -> None:
    """Hold ballots until none is left."""
    space, n_pairs = item(job.spaces, team), job.n_classes * (job.n_classes - 1) // 2
    columns, support, tile, n_models = space.columns, space.support, space.tile, job.n_models
    while True:
        task = claim(job.queue.next, 1)
        if task >= job.queue.n_tasks:
            return
        group, ballot = task // job.n_ballots, item(job.ballots, task % job.n_ballots)
        kernel = item(job.kernels, group * job.n_kernels + ballot.kernel)
        machines = at(job.machines, (group * job.n_folds + ballot.fold) * n_models * n_pairs)
        n_support = _list_support(job, space, machines, n_models * n_pairs)
        favourite, end = 0, ballot.first + ballot.n_columns
        for first in range(ballot.first, end, WIDTH):
            if stopped(job.queue.stop):
                return
            index = gather(job.columns, smaller(positions(first), end - 1))
            sync()
            store(columns.index, 0, index)
            pack(kernel, columns, WIDTH)
            compute_rows(kernel, support, n_support, columns, 0, WIDTH, tile, support, WIDTH, EXACT)
            for m in range(n_models):
                own, model = at(machines, m * n_pairs), group * n_models + m
                favourite = _elect(job, space, own, model, first, end, favourite)
