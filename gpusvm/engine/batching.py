"""Cuts ladders into batches that fit the budget, and keeps small batches to be loaded again."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpusvm.devices import Device

from .batch import Batch, Proposer, shape_of
from .folds import Folds, Pairs
from .ladders import Ladder, Ladders
from .plan import Shape
from .spaces import SPACE_SHARE, least_bytes

BYTES_PER_COEFFICIENT = 12  # a row number and a β
BYTES_PER_STATE = 24  # a β, a gradient and two merits
SOLUTION_SHARE = 0.2  # of the budget
KEPT_SHARE = 0.02  # of the budget, for batches that later generations can load again
MOST_KEPT = 100
SOLUTION_BYTES_PER_TEAM = 2**26  # keeps batches short enough to report progress


def _ladder_bytes(device: Device, pairs: Pairs, folds: Folds, n_rungs: int) -> int:
    each = BYTES_PER_COEFFICIENT + (BYTES_PER_STATE if device.shared_bytes else 0)
    return each * pairs.variables.total * n_rungs * (folds.n_folds + 3)


def most_ladders(device: Device, pairs: Pairs, folds: Folds, n_rungs: int) -> int:
    """Return how many ladders one batch can hold."""
    room = min(SOLUTION_SHARE * device.budget, SOLUTION_BYTES_PER_TEAM * max(2, device.narrow.most))
    return max(1, int(room // _ladder_bytes(device, pairs, folds, n_rungs)))


def check_room(device: Device, pairs: Pairs, folds: Folds, ladder: Ladder) -> None:
    """Refuse a ladder unless one team's work space fits beside its features and solutions."""
    n, operands = int(pairs.variables.n.max()), {own for own, _ in ladder.kernels}
    teams = device.wide if n > device.wide_from else device.narrow
    space = least_bytes(teams, n, max(own.n_features for own in operands)) / SPACE_SHARE
    rest = sum(own.least_bytes for own in operands)
    rest += _ladder_bytes(device, pairs, folds, len(ladder.Cs))
    device.require(max(space, rest / (1 - SPACE_SHARE)), "This work")


def _prune(kept: dict[Any, Batch], device: Device) -> None:
    """Drop the batches that hold scratch memory from before it moved, and then the oldest."""
    for key in [key for key, batch in kept.items() if batch.n_moves != device.n_moves]:
        del kept[key]
    while (
        len(kept) > MOST_KEPT
        or sum(one.n_bytes for one in kept.values()) > KEPT_SHARE * device.budget
    ):
        del kept[next(iter(kept))]


def solve_ladders(
    device: Device,
    pairs: Pairs,
    folds: Folds,
    ladders: Ladders,
    proposer: Proposer | None = None,
    kept: dict[Any, Batch] | None = None,
) -> Iterator[tuple[list[int], Batch]]:
    """Solve the ladders in batches that fit the budget. Yields each with its ladders' indices.

    Small batches stay in ``kept``, to be loaded again by a later call.
    """

    def solve_some(waiting: list[int], shape: Shape) -> tuple[list[int], Batch]:
        n_batches = -(-len(waiting) // most_ladders(device, pairs, folds, shape.n_rungs))
        part = waiting[: -(-len(waiting) // n_batches)]
        own = ladders if len(part) == len(ladders) else ladders.some(part)
        key = pairs, folds, shape, len(part)
        if kept and key in kept:
            kept[key] = batch = kept.pop(key).load(own).solve()  # as the newest
            return part, batch
        check_room(device, pairs, folds, own[0])
        batch = Batch(device, pairs, folds, own, proposer).solve()
        if kept is not None:
            kept[key] = batch
            _prune(kept, device)
        return part, batch

    by_pattern = defaultdict(list)
    by_shape: dict[Shape, list[int]] = defaultdict(list)
    for index, key in enumerate(
        zip(ladders.pattern.tolist(), ladders.n_rungs.tolist(), strict=True)
    ):
        by_pattern[key].append(index)
    for (pattern, n_rungs), members in by_pattern.items():
        by_shape[shape_of(device, ladders.patterns[pattern], n_rungs, proposer)] += members
    for shape, waiting in by_shape.items():
        waiting.sort()
        while waiting:
            part, batch = device.retrying(partial(solve_some, waiting, shape))
            del waiting[: len(part)]
            yield part, batch
