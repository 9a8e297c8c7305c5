"""Solves many problems at once, in rounds that suit a card.

The problems of a bundle share a working set, which is all of their variables if those fit in a
block's shared memory. A round has five parts, each a launch over all the bundles that take part:

1. ``run_rows`` computes the working sets' kernel rows.
2. ``chip.py`` takes SMO steps on each working set.
3. The host multiplies the changes in β by those rows, in BLAS.
4. ``certify.py`` subtracts the products from the float64 gradients, and reports what is solved.
5. ``run_choose`` picks the next working sets.

No task reads what another writes in the same launch, so a bundle's result does not depend on the
others. Teams take every ``n_spaces``-th task, and need no queue.
"""

from math import inf

import numpy as np

from .gram import FOR_ROUNDS, compute_rows, pack
from .jobs import ROWS_PER_TASK, WARP, Bundle, Chain, ChooseJob, GramSpace, Round, RowsJob
from .loops import fill, padded
from .structs import F32, I32
from .team import (
    WIDTH,
    at,
    collect,
    gather,
    inline,
    item,
    leader,
    like,
    load,
    positions,
    routine,
    scatter,
    smaller,
    store,
    sync,
    where,
)
from .working_set import take_best

SLOTS, TILES = range(2)  # the places in a round's counts
FARTHEST = -64.0  # the least merit that is worth a place, in gaps


@inline
def n_slots(round: Round, begins: int) -> int:
    """Every bundle takes part in the beginning."""
    return round.n_bundles if begins else round.counts[SLOTS]


@inline
def bundle_in(round: Round, slot: int, begins: int) -> Bundle:
    return item(round.bundles, slot if begins else round.chosen[slot])


@inline
def set_length(count: int) -> int:
    """Return the padded length of a working set's arrays."""
    return (count + WARP - 1) & -WARP


@inline
def fits_whole(round: Round, chain: Chain) -> bool:
    return chain.n <= round.set_size


@routine
def _compute_part(round: Round, tile: int, top: int, space: GramSpace) -> None:
    """Compute a tile's rows from ``top`` on, as many as a task takes."""
    size, width, slot = round.set_size, round.tile_width, round.tile_slots[tile]
    bundle, left = bundle_in(round, slot, 0), (tile - round.first_tiles[slot]) * width
    chain, kernel, columns = item(bundle.chain, 0), item(bundle.kernel, 0), space.columns
    n_columns, out = min(width, chain.n - left), at(round.rows, (tile * size + top) * width)
    sync()
    for t in range(0, ROWS_PER_TASK, WIDTH):
        store(space.rows, t, positions(t))
    for t in range(0, n_columns, WIDTH):
        store(columns.index, t, load(chain.rows, left + t))
    pack(kernel, columns, padded(n_columns))
    rows, height = at(bundle.member_rows, top), min(ROWS_PER_TASK, size - top)
    compute_rows(kernel, rows, height, columns, 0, n_columns, out, space.rows, width, FOR_ROUNDS)


@routine
def run_rows(job: RowsJob, team: int) -> None:
    task = np.int32(team)  # a 64-bit range takes more registers than are left
    while task < item(job.round, 0).counts[TILES] * job.n_parts:
        tile, top = task // job.n_parts, task % job.n_parts * ROWS_PER_TASK
        _compute_part(item(job.round, 0), tile, top, item(job.spaces, team))
        task = np.int32(task + job.n_spaces)


@routine
def _pass_over(merit: F32, members: I32, count: int) -> None:
    """Keep some variables from being chosen twice."""
    sync()
    for t in range(0, count, WIDTH):
        scatter(merit, load(members, t), like(merit, -inf), positions(t) < count)
    sync()


@routine
def _choose(bundle: Bundle, n: int, size: int, spare: I32) -> int:
    """Keep the newest members that can still move both ways, and add the worst violators.

    Without the first half, one round undoes much of the last.
    """
    members, rise, fall, n_kept = bundle.members, bundle.rise, bundle.fall, 0
    for t in range(0, bundle.n_members, WIDTH):
        own = load(members, t)
        movable = (gather(rise, own) > -inf) & (gather(fall, own) > -inf)
        n_kept = collect(spare, n_kept, own, movable & (positions(t) < bundle.n_members))
    count = min(n_kept, size // 2)
    sync()
    for t in range(0, count, WIDTH):
        store(members, t, gather(spare, smaller(positions(n_kept - count + t), n_kept - 1)))
    length, wanted = padded(n), (size - count) // 2
    for merit in rise, fall:
        _pass_over(merit, members, count)
        count = take_best(members, count, merit, length, wanted, 1.0, FARTHEST)
    return count


@routine
def run_choose(job: ChooseJob, team: int) -> None:
    round, spare = item(job.round, 0), item(job.spaces, team).rows
    for slot in range(team, n_slots(round, job.begins), job.n_spaces):
        bundle = bundle_in(round, slot, job.begins)
        chain, members = item(bundle.chain, 0), bundle.members
        if job.begins:  # from a cold start, the first of each side are as good as any
            count = min(chain.n, round.set_size)
            n_positive = max(min(chain.n_positive, count // 2), count - chain.n + chain.n_positive)
            for t in range(0, count, WIDTH):
                skipped = where(positions(t) < n_positive, 0, chain.n_positive - n_positive)
                store(members, t, positions(t) + skipped)
        elif fits_whole(round, chain):
            continue
        else:
            count = _choose(bundle, chain.n, round.set_size, spare)
        sync()
        for t in range(0, set_length(round.set_size), WIDTH):  # spare places get a finite row
            own = where(positions(t) < count, load(members, t), 0)
            store(members, t, own)
            store(bundle.member_rows, t, gather(chain.rows, own))
        if not fits_whole(round, chain):
            fill(bundle.rise, padded(chain.n), -inf)
            fill(bundle.fall, padded(chain.n), -inf)
        if leader():
            bundle.n_members = count
