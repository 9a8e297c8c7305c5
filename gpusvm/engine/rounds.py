"""Lays out and drives the rounds in which a card solves a batch. See ``kernels/rounds.py``."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Buffer, Device, Launch, Mirror, Teams
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .spaces import SPACE_SHARE, VALUE_WORK, carve

TILE_WIDTH = 512  # fixed, so that a product's shape does not depend on what else is in a round
LEAST_WARPS, MOST_WARPS = 8, 32  # of a block: a working set leaves room for the first
LOADING_WARPS = 16  # copy the matrix to shared memory, even if fewer take steps
BYTES_PER_VARIABLE = 28  # of one problem in shared memory: see ``kernels/chip.py``
TEAM_SHARE = 0.03  # of the budget, for each kind of team's work spaces; the tiles get the rest
TILE_SHARE = SPACE_SHARE - 3 * TEAM_SHARE


def _round_up(n: int, step: int) -> int:
    return -(-n // step) * step


class Sizes(NamedTuple):
    """They depend on the card and the problems, and never on the budget."""

    set_size: int
    n_at_once: int  # the problems in a block
    tile_width: int
    bundle_size: int

    @classmethod
    def within(cls, shared_bytes: int, n: int, bundle_size: int, lanes: int) -> "Sizes":
        """Take all n variables if a block has room, and otherwise as many as it has room for."""
        width = min(TILE_WIDTH, _round_up(n, lanes))
        largest = min(_round_up(n, 4), jobs.MAX_SET_SIZE)
        for size in largest, *range(largest // jobs.WARP * jobs.WARP, 0, -jobs.WARP):
            left = shared_bytes - cls(size, 0, width, bundle_size).shared_bytes
            most = min(MOST_WARPS, left // (BYTES_PER_VARIABLE * _round_up(size, jobs.WARP)))
            if most >= min(bundle_size, LEAST_WARPS):
                break
        n_parts = -(-bundle_size // most)
        return cls(size, -(-bundle_size // n_parts), width, bundle_size)

    @property
    def shared_bytes(self) -> int:
        length = _round_up(self.set_size, jobs.WARP)
        return 4 * (self.set_size**2 + length) + BYTES_PER_VARIABLE * length * self.n_at_once

    @property
    def tile_shapes(self) -> dict[str, tuple[int, int]]:
        return {
            "rows": (self.set_size, self.tile_width),
            "moves": (self.bundle_size, self.set_size),
            "changes": (self.bundle_size, self.tile_width),
        }

    @property
    def tile_bytes(self) -> int:
        return 8 * sum(height * width for height, width in self.tile_shapes.values())

    def n_tiles(self, n: Any) -> Any:
        return -(-n // self.tile_width)


class Rounds:
    """The rounds of one batch, which can be run again when its candidates have changed.

    ``chains`` are on the device at ``address``, and each has ``n_kernels`` bundles. ``solve`` has
    the fields of a ``SolveJob`` that say what the problems are, and where solutions go.
    """

    def __init__(
        self, device: Device, chains: NDArray[Any], address: int, n_kernels: int, n_features: int,
        solve: dict[str, Any],
    ) -> None:  # fmt: skip
        self._device, n = device, int(chains["n"].max())
        self._judges = device.light(device.wide if n > device.wide_from else device.narrow)
        size = solve["n_problems"] // n_kernels
        sizes = self.sizes = Sizes.within(device.shared_bytes, n, size, self._judges.width)
        self._n_tiles = np.repeat(sizes.n_tiles(chains["n"]), n_kernels)
        self._are_whole, n_bundles = n <= sizes.set_size, len(self._n_tiles)

        least = int(self._n_tiles.max())
        device.require(least * sizes.tile_bytes / TILE_SHARE, "This work")
        work = sizes.set_size * sizes.tile_width * (VALUE_WORK + n_features + sizes.bundle_size)
        most = min(TILE_SHARE * device.budget // sizes.tile_bytes, device.launch_work // work)
        n_tiles = self._most_tiles = int(min(self._n_tiles.sum(), max(least, most)))

        lengths = {"counts": 2, "chosen": n_bundles, "first_tiles": n_bundles + 1}
        lengths["tile_slots"] = n_tiles
        self._table = Mirror(device, {name: ((n,), np.int32) for name, n in lengths.items()})
        self._chosen = np.empty(0, np.intp)
        self._bundles = self._describe_bundles(chains, address, n_kernels)
        record = device.record(
            jobs.Round, solve=device.record(jobs.SolveJob, **solve)[0],
            bundles=self._bundles, n_bundles=n_bundles, bundle_size=sizes.bundle_size,
            set_size=sizes.set_size, tile_width=sizes.tile_width,
            **self._tiles(), **self._table.addresses,
        )  # fmt: skip
        self._round = device.put_records(record)
        self._prepare_launches(n, n_bundles, n_features)

    def _tiles(self) -> dict[str, Buffer]:
        """They lie in the general solver's work spaces, which are free until the rounds end."""
        n_tiles, first, tiles = self._most_tiles, 0, {}
        n_bytes = n_tiles * self.sizes.tile_bytes
        room = self._device.scratch("spaces", n_bytes)[:n_bytes].view(np.float64)
        for name, shape in self.sizes.tile_shapes.items():
            end = first + n_tiles * shape[0] * shape[1]
            tiles[name], first = room[first:end].reshape(n_tiles, *shape), end
        return tiles

    def _describe_bundles(self, chains: NDArray[Any], address: int, n_kernels: int) -> Buffer:
        device, sizes = self._device, self.sizes
        chain, kernel = np.divmod(np.arange(len(self._n_tiles)), n_kernels)
        bundles = np.zeros(len(chain), dtype_of(jobs.Bundle))
        bundles["chain"] = address + chains.itemsize * chain
        bundles["kernel"] = chains["kernels"][chain] + dtype_of(jobs.Kernel).itemsize * kernel
        bundles["first"] = kernel * sizes.bundle_size
        listed = np.full(len(chain), device.wide.pad(sizes.set_size) + 2 * device.wide.width)
        rated = np.where(chains["n"] > sizes.set_size, chains["room"], 0)[chain]
        lengths = {"members": listed, "member_rows": listed, "rise": rated, "fall": rated}
        flat = np.concatenate(list(lengths.values()))
        start = device.address(device.scratch("bundles", 4 * int(flat.sum())))
        starts = (start + 4 * (np.cumsum(flat) - flat)).reshape(len(lengths), -1)
        for name, own in zip(lengths, starts, strict=True):
            bundles[name] = own
        return device.put_records(bundles)

    def _prepare_launches(self, n: int, n_bundles: int, n_features: int) -> None:
        device, sizes, wide = self._device, self.sizes, self._device.light(self._device.wide)

        def launch(job: Any, spaces: Any, teams: Teams, **fields: Any) -> Launch:
            fields |= {"round": self._round, "spaces": spaces, "n_spaces": teams.most}
            return Launch(device, job, teams, **fields)

        def spaces(job: Any, struct: Any, teams: Teams, n_tasks: int, lengths: Any) -> Any:
            return carve(device, teams, struct, n_tasks, lengths, job.__name__, TEAM_SHARE)

        width, size = wide.pad(sizes.tile_width), wide.pad(sizes.set_size) + wide.width
        self._n_row_parts = -(-sizes.set_size // jobs.ROWS_PER_TASK)
        lengths = {"": width, "columns.panels": width * n_features, "rows": size}
        n_tasks = self._most_tiles * self._n_row_parts
        own = spaces(jobs.RowsJob, jobs.GramSpace, wide, n_tasks, lengths)
        self._rows = launch(jobs.RowsJob, *own, n_parts=self._n_row_parts)

        own = spaces(jobs.ChooseJob, jobs.GramSpace, wide, n_bundles, {"": 0, "rows": size})
        self._choose = [launch(jobs.ChooseJob, *own, begins=begins) for begins in (False, True)]

        teams = self._judges
        lengths = dict.fromkeys(("lo", "hi", "listed", "diagonal"), teams.pad(n) + teams.width)
        n_tasks = n_bundles * sizes.bundle_size
        own = spaces(jobs.CertifyJob, jobs.Programme, teams, n_tasks, {"": 0} | lengths)
        self._certify = [launch(jobs.CertifyJob, *own, begins=begins) for begins in (False, True)]

        self._n_parts = -(-sizes.bundle_size // sizes.n_at_once)
        n_warps = max(sizes.n_at_once, LOADING_WARPS)
        teams = Teams(device.narrow.width, n_bundles * self._n_parts, n_warps, sizes.shared_bytes)
        own = np.zeros(1, dtype_of(jobs.ChipSpace)), teams
        if not device.is_card:
            lengths = {"": sizes.shared_bytes // 8}
            own = spaces(jobs.ChipJob, jobs.ChipSpace, device.narrow, teams.most, lengths)
        self._chip = launch(jobs.ChipJob, *own, n_at_once=sizes.n_at_once, n_parts=self._n_parts)

    def _admit(self, waiting: NDArray[np.intp]) -> tuple[int, int]:
        """Give slots to the first bundles whose tiles fit. Returns how many of each there are."""
        ends = np.cumsum(self._n_tiles[waiting])
        n_slots = int(np.searchsorted(ends, self._most_tiles, side="right"))
        chosen, n_tiles, table = waiting[:n_slots], int(ends[n_slots - 1]), self._table.host
        if not np.array_equal(chosen, self._chosen):
            self._chosen = table["chosen"][:n_slots] = chosen
            table["counts"][:] = n_slots, n_tiles
            table["first_tiles"][1 : n_slots + 1] = ends[:n_slots]
            table["tile_slots"][:n_tiles] = np.repeat(np.arange(n_slots), self._n_tiles[chosen])
            self._table.send()
        return n_slots, n_tiles

    def run(self, progress: Buffer) -> NDArray[np.int32]:
        """Go on until each problem is solved or paused, and return the chains' ``progress``."""
        device, size, waiting = self._device, self.sizes.bundle_size, np.arange(len(self._n_tiles))
        self._certify[True].start()
        self._choose[True].start()
        every = self._tiles().values()
        while len(waiting):
            n_slots, n_tiles = self._admit(waiting)
            self._rows.start(n_tiles * self._n_row_parts)
            self._chip.start(n_slots * self._n_parts)
            rows, moves, changes = (tiles[:n_tiles] for tiles in every)
            device.multiply(moves, rows, changes)
            self._certify[False].start(n_slots * size)
            if not self._are_whole:
                self._choose[False].start(n_slots)
            found = device.get(progress)
            going = (found[..., 1:] == jobs.IN_ROUNDS).reshape(-1, size)
            waiting = np.flatnonzero(going.any(axis=1))
        return found
