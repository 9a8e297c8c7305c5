"""Sizes each team's work space within the memory budget, and lays it out."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Device
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import Struct, dtype_of, pointee

ALIGN = 128
SPACE_SHARE = 0.5  # of the budget; the rest is for features, products and solutions


def pad(n: Any) -> Any:
    """Round up to a whole number of lanes, with a spare place."""
    return (n // jobs.PAD + 1) * jobs.PAD


@cache
def _arrays(struct: type[Struct]) -> list[tuple[str, int, int]]:
    """List a structure's arrays as (dotted name, index of the 8-byte field, bytes per element)."""

    def walk(parent: type[Struct], prefix: str, first: int) -> Iterator[tuple[str, int, int]]:
        for name, field in parent.__annotations__.items():
            target = pointee(field)
            if target and not issubclass(target, Struct):
                yield prefix + name, first, dtype_of(target).itemsize
            elif not target and issubclass(field, Struct):
                yield from walk(field, f"{prefix}{name}.", first)
            first += dtype_of(field).itemsize // 8

    return list(walk(struct, "", 0))


def _offsets(struct: type[Struct], sizes: dict[str, int]) -> NDArray[np.int64]:
    """Return where each array starts, then the total. A parent's size serves its parts."""
    ends = [0]
    for name, _, itemsize in _arrays(struct):
        while name not in sizes:
            name = name.rpartition(".")[0]
        ends.append(ends[-1] + (sizes[name] * itemsize // ALIGN + 1) * ALIGN)
    return np.array(ends)


def _n_teams(device: Device, n_tasks: int, team_bytes: int) -> int:
    affordable = int(SPACE_SHARE * device.budget) // team_bytes
    if affordable < 1:
        raise MemoryError(
            "This work needs a memory limit of at least "
            f"{team_bytes / SPACE_SHARE / 2**20:.1f} MiB "
            f"on {device.name}, and has {device.budget / 2**20:.1f} MiB."
        )
    return min(device.n_teams, n_tasks, affordable)


def carve(
    device: Device, struct: type[Struct], n_tasks: int, sizes: dict[str, int]
) -> NDArray[Any]:
    """Return a work space for each team that the tasks can use and the budget allows."""
    offsets = _offsets(struct, sizes)
    n_teams = _n_teams(device, n_tasks, int(offsets[-1]))
    start = device.address(device.scratch("spaces", n_teams * int(offsets[-1]) + ALIGN))
    starts = start + -start % ALIGN + offsets[-1] * np.arange(n_teams)
    spaces = np.zeros(n_teams, dtype_of(struct))
    fields = spaces.view(np.int64).reshape(n_teams, -1)
    fields[:, [index for _, index, _ in _arrays(struct)]] = starts[:, None] + offsets[:-1]
    return spaces


def solve_spaces(device: Device, n_chains: int, n: int, n_features: int) -> NDArray[Any]:
    """Return work spaces for chains of up to n variables. The budget sets only the cache's size."""
    length = pad(n)
    block = pad(min(n, jobs.MAX_BLOCK_ROWS))
    column = min(length, jobs.MAX_NEWTON_ROWS)
    n_updates = min(jobs.MAX_PIVOTS, 3 * length + 72)
    sizes = {"": length + jobs.PAD, "block": block + jobs.PAD, "tableau": column}
    for name, size in ("whole", length), ("block", block):
        sizes[f"{name}.columns.panels"] = size * n_features
        sizes[f"{name}.missing_rows"] = sizes[f"{name}.missing_slots"] = 2 * jobs.FETCH
        sizes[f"{name}.cache"] = size * min(size, jobs.MIN_SLOTS)
    sizes["anchor"] = 2 * length
    sizes["tableau.updates"] = n_updates * column
    sizes["tableau.inverse_pivots"] = n_updates
    sizes["tableau.base"] = min(length, jobs.MAX_SHARED_ROWS) ** 2

    least = int(_offsets(jobs.SolveSpace, sizes)[-1])
    n_teams = _n_teams(device, n_chains, least)
    spare = max(0, int(SPACE_SHARE * device.budget) // n_teams - least - 2 * ALIGN) // 4
    for name, size, share in ("block", block, 0.5), ("whole", length, 1.0):
        more = min(int(share * spare), size * size - sizes[f"{name}.cache"])
        sizes[f"{name}.cache"] += more
        spare -= more

    spaces = carve(device, jobs.SolveSpace, n_teams, sizes)
    for name in "whole", "block":
        spaces[name]["capacity"] = sizes[f"{name}.cache"]
    spaces["tableau"]["capacity"] = n_updates
    return spaces
