"""Takes float32 SMO steps on working sets that lie wholly in a block's shared memory.

The block holds one kernel matrix, and each of its warps takes one problem. The matrix's rows are
not padded: lanes past a row's end read finite values, for variables that cannot move.
"""

from typing import Any

import numpy as np

from .jobs import IN_ROUNDS, MAX_SET_SIZE, WARP, Bundle, ChipJob, Round
from .programme import HAIR
from .reports import machine_of
from .rounds import bundle_in, fits_whole, n_slots, set_length
from .smo import stepper
from .starts import bound_of
from .structs import F32, F64
from .team import (
    ON_CARD,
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


def _steps_up_to(length: int) -> Any:
    """Return SMO on up to so many variables, with a copy of its code for each padded length.

    Loops of a known length need no counters and no address arithmetic, a quarter of a step.
    """
    on_fewer = (
        _steps_up_to(length - WARP) if length > WARP else inline(lambda matrix, count, own, goal: 0)
    )

    @inline
    def steps(matrix: F32, count: int, own: F64, goal: float) -> int:
        if count <= length - WARP:
            return on_fewer(matrix, count, own, goal)
        bound, g = at(own, length), as_float32(at(own, 2 * length))
        return _take_steps(
            (matrix, count), at(matrix, count * count), length, own, bound, bound,
            g, at(g, length), at(g, 2 * length), goal, MOST_STEPS, HAIR,
        )  # fmt: skip

    return steps


_steps = _steps_up_to(MAX_SET_SIZE)


@routine
def _load_matrix(round: Round, bundle: Bundle, first_tile: int, matrix: F32) -> None:
    """Pick the members' columns out of their rows. The diagonal follows the matrix."""
    count, size, width = bundle.n_members, round.set_size, round.tile_width
    rows = at(round.rows, first_tile * size * width)
    for t in range(0, set_length(count), WIDTH):
        own = load(bundle.members, t)
        place = widen(own) + widen(own // width) * (width * (size - 1))
        for i in range(warp(), count, n_warps()):
            store_before(at(matrix, i * count), t, gather(at(rows, i * width), place), count)
        if warp() == 0:
            row = widen(where(positions(t) < count, positions(t), 0))
            store(matrix, count * count + t, gather(rows, place + row * width))


@inline
def _own_memory(job: ChipJob, team: int, place: int) -> F64:
    """Return one warp's β, bounds, gradient and two masks. The matrix follows the last warp's."""
    room = 7 * set_length(item(job.round, 0).set_size) // 2
    return at(shared_memory(job.spaces, team), place * room)


@routine
def _load_problem(round: Round, slot: int, member: int, own: F64) -> float:
    """Copy a problem's part of a working set to the chip, and return the gap to aim for."""
    bundle = bundle_in(round, slot, 0)
    chain, p, count = item(bundle.chain, 0), bundle.first + member, bundle.n_members
    problem, machine = item(round.solve.problems, p), machine_of(round.solve, chain, p)
    length, place = set_length(count), problem.cell * round.solve.state_stride
    bound, g = at(own, length), as_float32(at(own, 2 * length))
    for t in range(0, length, WIDTH):
        index, inside = load(bundle.members, t), positions(t) < count
        store(own, t, where(inside, gather(at(chain.betas, place), index), 0.0))
        store(bound, t, where(inside, bound_of(chain, problem, index), 0.0))
        store(g, t, gather(at(chain.gradients, place), index) - machine.intercept)
    return max(0.9 * chain.tol, (1e-5 if fits_whole(round, chain) else GAP_SHARE) * machine.gap)


@routine
def _store_problem(round: Round, slot: int, member: int, beta: F64, steps: int) -> None:
    """Copy a problem's β back, and leave the changes for each of its tiles."""
    sync()
    bundle, size = bundle_in(round, slot, 0), round.set_size
    chain, p, count = item(bundle.chain, 0), bundle.first + member, bundle.n_members
    kept = at(chain.betas, item(round.solve.problems, p).cell * round.solve.state_stride)
    for t in range(0, size, WIDTH):
        move = like(beta, 0.0)
        if t < count:
            index, inside = load(bundle.members, t), positions(t) < count
            move = where(inside, load(beta, t) - gather(kept, where(inside, index, chain.n)), 0.0)
            scatter(kept, index, load(beta, t), inside)
        for tile in range(round.first_tiles[slot], round.first_tiles[slot + 1]):
            store_before(at(round.moves, (tile * round.bundle_size + member) * size), t, move, size)
    if leader():
        machine_of(round.solve, chain, p).steps += steps


@routine
def run_chip(job: ChipJob, team: int) -> None:
    """A card has a block for each task and a warp for each problem, so neither loop repeats."""
    round = item(job.round, 0)
    for task in range(team, n_slots(round, 0) * job.n_parts, job.n_spaces):
        slot, matrix = (
            np.int32(task // job.n_parts),
            as_float32(_own_memory(job, team, job.n_at_once)),
        )
        _load_matrix(round, bundle_in(round, slot, 0), round.first_tiles[slot], matrix)
        sync_warps()
        for member in range(
            task % job.n_parts + warp() * job.n_parts, round.bundle_size, job.n_parts
        ):
            bundle, own = bundle_in(round, slot, 0), _own_memory(job, team, warp())
            if item(bundle.chain, 0).progress[1 + bundle.first + member] == IN_ROUNDS:
                goal = _load_problem(round, slot, member, own)
                _store_problem(
                    round, slot, member, own, _steps(matrix, bundle.n_members, own, goal)
                )
            if ON_CARD:
                break
        if ON_CARD:
            break
