"""Takes float32 SMO steps on working sets that lie wholly in a block's shared memory.

The block holds one kernel matrix, and each of its warps takes one problem. The matrix's rows are
not padded: lanes past a row's end read finite values, for variables that cannot move.
"""

import numpy as np

from .jobs import IN_ROUNDS, Bundle, ChipJob, Round
from .loops import padded
from .programme import HAIR
from .reports import machine_of
from .rounds import bundle_in, fits_whole, n_slots
from .smo import stepper
from .starts import bound_of
from .structs import F32, F64
from .team import (
    WIDTH,
    as_float32,
    at,
    gather,
    inline,
    item,
    leader,
    like,
    load,
    n_warps,
    positions,
    routine,
    scatter,
    shared_memory,
    store,
    store_before,
    sync,
    sync_warps,
    warp,
    where,
    widen,
)

MOST_STEPS = 768  # in a round
GAP_SHARE = 0.15  # a working set is solved to this share of its problem's gap


@inline
def _row(matrix: tuple[F32, int], i: int) -> F32:
    return at(matrix[0], np.int32(i * matrix[1]))


_take_steps = stepper(_row)


@routine
def _load_matrix(round: Round, bundle: Bundle, first_tile: int, matrix: F32) -> None:
    """Pick the members' columns out of their rows. The diagonal follows the matrix."""
    count, size, width = bundle.n_members, round.set_size, round.tile_width
    rows = at(round.rows, first_tile * size * width)
    for t in range(0, count, WIDTH):
        own = load(bundle.members, t)
        place = widen(own) + widen(own // width) * (width * (size - 1))
        for i in range(warp(), count, n_warps()):
            store_before(at(matrix, i * count), t, gather(at(rows, i * width), place), count)
        if warp() == 0:
            row = widen(where(positions(t) < count, positions(t), 0))
            store(matrix, count * count + t, gather(rows, place + row * width))


@routine
def _advance(round: Round, bundle: Bundle, slot: int, member: int, own: F64, matrix: F32) -> None:
    """Improve one of a bundle's problems, and leave its changes in β for each of its tiles."""
    chain, p, count = item(bundle.chain, 0), bundle.first + member, bundle.n_members
    problem, machine = item(round.solve.problems, p), machine_of(round.solve, chain, p)
    length, place = padded(count), problem.cell * round.solve.state_stride
    beta, bound, g = own, at(own, length), as_float32(at(own, 2 * length))
    for t in range(0, length, WIDTH):
        index, inside = load(bundle.members, t), positions(t) < count
        store(beta, t, where(inside, gather(at(chain.betas, place), index), 0.0))
        store(bound, t, where(inside, bound_of(chain, problem, index), 0.0))
        store(g, t, gather(at(chain.gradients, place), index) - machine.intercept)
    goal = max(0.9 * chain.tol, (1e-5 if fits_whole(round, chain) else GAP_SHARE) * machine.gap)
    steps = _take_steps(
        (matrix, count), at(matrix, count * count), length, beta, bound, bound,
        g, at(g, length), at(g, 2 * length), goal, MOST_STEPS, HAIR,
    )  # fmt: skip
    sync()
    size, kept = round.set_size, at(chain.betas, place)
    for t in range(0, size, WIDTH):
        move = like(beta, 0.0)
        if t < count:
            index, inside = load(bundle.members, t), positions(t) < count
            move = where(inside, load(beta, t) - gather(kept, where(inside, index, chain.n)), 0.0)
            scatter(kept, index, load(beta, t), inside)
        for tile in range(round.first_tiles[slot], round.first_tiles[slot + 1]):
            store_before(at(round.moves, (tile * round.bundle_size + member) * size), t, move, size)
    if leader():
        machine.steps += steps


@routine
def run_chip(job: ChipJob, team: int) -> None:
    round, n_at_once = item(job.round, 0), job.n_at_once
    n_parts = (round.bundle_size + n_at_once - 1) // n_at_once
    memory, room = shared_memory(job.spaces, team), 7 * padded(round.set_size) // 2
    matrix = as_float32(at(memory, n_at_once * room))
    for task in range(team, n_slots(round, 0) * n_parts, job.n_spaces):
        slot, first = task // n_parts, task % n_parts * n_at_once
        bundle = bundle_in(round, slot, 0)
        _load_matrix(round, bundle, round.first_tiles[slot], matrix)
        sync_warps()
        stages = at(item(bundle.chain, 0).progress, 1 + bundle.first)
        for member in range(first + warp(), min(first + n_at_once, round.bundle_size), n_warps()):
            if stages[member] == IN_ROUNDS:
                _advance(round, bundle, slot, member, at(memory, warp() * room), matrix)
        sync_warps()
