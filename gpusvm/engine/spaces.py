"""Sizes each team's work space within the memory budget, and lays it out."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Device, Teams
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import Struct, StructClass, dtype_of, pointee

ALIGN = 128
CPU_SLICE = 2048  # columns of the gradient, which then stay in the L1 cache
CACHE_SHARES = 0.5, 1.0  # of the memory still spare: for a working set's rows, then the whole's
VALUE_WORK = 40  # multiply-adds for a kernel value, beside those for its features
SPACE_SHARE = 0.5  # of the budget; the rest is for features, products and solutions


class Work(NamedTuple):
    """The solver's work spaces, and the teams to launch: more than those, if some can help."""

    spaces: NDArray[Any]
    teams: Teams
    helps: bool
    boards: Buffer  # kept alive for the launch


@cache
def _arrays(struct: StructClass) -> list[tuple[str, int, int]]:
    """List a structure's arrays as (dotted name, index of the 8-byte field, bytes per element)."""

    def walk(parent: StructClass, prefix: str, first: int) -> Iterator[tuple[str, int, int]]:
        for name, field in parent.__annotations__.items():
            target = pointee(field)
            if target and not issubclass(target, Struct):
                yield prefix + name, first, dtype_of(target).itemsize
            elif not target and issubclass(field, Struct):
                yield from walk(field, f"{prefix}{name}.", first)
            first += dtype_of(field).itemsize // 8

    return list(walk(struct, "", 0))


@cache
def _layout(struct: StructClass, names: tuple[str, ...]) -> NDArray[np.int64]:
    """Return which of the names gives each array's length, and the arrays' bytes per element."""
    found = []
    for name, _, itemsize in _arrays(struct):
        while name not in names:
            name = name.rpartition(".")[0]
        found.append((names.index(name), itemsize))
    return np.array(found, np.int64).T


def _offsets(struct: StructClass, sizes: dict[str, int]) -> NDArray[np.int64]:
    """Return where each array starts, then the total. A parent's size serves its parts."""
    places, itemsizes = _layout(struct, tuple(sizes))
    lengths = np.array(list(sizes.values()), np.int64)[places]
    return np.append(0, ((lengths * itemsizes // ALIGN + 1) * ALIGN).cumsum())


def _n_teams(
    device: Device, teams: Teams, n_tasks: int, team_bytes: int, share: float = SPACE_SHARE
) -> int:
    device.require(team_bytes / share, "This work")
    return min(teams.most, n_tasks, int(share * device.budget) // team_bytes)


def carve(
    device: Device, teams: Teams, struct: StructClass, n_tasks: int, sizes: dict[str, int],
    purpose: str = "spaces", share: float = SPACE_SHARE,
) -> tuple[NDArray[Any], Teams]:  # fmt: skip
    """Return a work space for each team that the tasks can use and a share of the budget allows."""
    offsets = _offsets(struct, sizes)
    n_teams = _n_teams(device, teams, n_tasks, int(offsets[-1]), share)
    start = device.address(device.scratch(purpose, n_teams * int(offsets[-1]) + ALIGN))
    starts = start + -start % ALIGN + offsets[-1] * np.arange(n_teams)
    spaces = np.zeros(n_teams, dtype_of(struct))
    fields = spaces.view(np.int64).reshape(n_teams, -1)
    fields[:, [index for _, index, _ in _arrays(struct)]] = starts[:, None] + offsets[:-1]
    return spaces, Teams(teams.width, n_teams)


def _least_sizes(teams: Teams, n: int, n_features: int) -> tuple[dict[str, int], dict[str, int]]:
    """Return the lengths of a solver's arrays with the smallest caches, and those caches' rows."""
    rows = {"block": min(n, jobs.MAX_BLOCK_ROWS), "whole": n}
    length = teams.pad(n)
    column = min(length, jobs.MAX_NEWTON_ROWS)
    n_updates = min(jobs.MAX_PIVOTS, 3 * length + 72)
    sizes = {"": length + teams.width, "tableau": column}
    for name, count in rows.items():
        sizes[name] = teams.pad(count) + teams.width
        sizes[f"{name}.columns.panels"] = teams.pad(count) * n_features
        sizes[f"{name}.cache"] = teams.pad(count) * min(count, jobs.MIN_SLOTS)
        for part in "wanted", "reserved", "missing_rows", "missing_slots", "borrowed", "board":
            sizes[f"{name}.{part}"] = jobs.ROUND
    sizes["anchor"] = 2 * length
    sizes["tableau.updates"] = n_updates * column
    sizes["tableau.inverse_pivots"] = n_updates
    sizes["tableau.base"] = min(length, jobs.MAX_SHARED_ROWS) ** 2
    return sizes, rows


@lru_cache(64)
def least_bytes(teams: Teams, n: int, n_features: int) -> int:
    """Return the room in which one team can solve a chain of n variables."""
    return int(_offsets(jobs.SolveSpace, _least_sizes(teams, n, n_features)[0])[-1])


def solve_spaces(device: Device, teams: Teams, n_tasks: int, n: int, n_features: int) -> Work:
    """Lay out the work for chains of up to n variables. The budget sets only the cache's size."""
    (sizes, rows), length = _least_sizes(teams, n, n_features), teams.pad(n)
    least = least_bytes(teams, n, n_features)
    n_teams = _n_teams(device, teams, n_tasks, least)
    spare = max(0, int(SPACE_SHARE * device.budget) // n_teams - least - len(rows) * ALIGN) // 4
    for (name, count), share in zip(rows.items(), CACHE_SHARES, strict=True):
        more = min(int(share * spare), teams.pad(count) * count - sizes[f"{name}.cache"])
        sizes[f"{name}.cache"] += more
        spare -= more

    spaces, _ = carve(device, teams, jobs.SolveSpace, n_teams, sizes)
    width = teams.pad(n // teams.most) if device.is_card else CPU_SLICE
    n_slices = -(-length // width)
    helps = n > device.wide_from and n_slices > 1
    boards = device.put(np.zeros((n_teams, ALIGN // 4), np.int32))
    spaces["whole"]["board"] = device.address(boards) + ALIGN * np.arange(n_teams)
    spaces["whole"]["takes_help"] = helps
    for name, count in rows.items():
        spaces[name]["capacity"] = sizes[f"{name}.cache"]
        spaces[name]["slice_width"] = teams.pad(count) if device.is_card else CPU_SLICE
    if helps:
        spaces["whole"]["slice_width"] = width
    spaces["tableau"]["capacity"] = sizes["tableau.inverse_pivots"]
    n_launched = min(teams.most, n_teams * n_slices) if helps else n_teams
    return Work(spaces, Teams(teams.width, n_launched), helps, boards)
