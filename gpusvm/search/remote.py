"""Scores candidates on a Dask cluster, in parts that keep a ladder's shared work together."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from gpusvm.devices import Device, Limits
from gpusvm.engine.load import Load
from gpusvm.engine.placement import run_on
from gpusvm.sharing import sharing
from gpusvm.sweeps.cluster import Crew

from .evaluator import Evaluator
from .families import Family, Rungs, group
from .pace import WATCHED
from .results import Cells, Packet
from .task import Candidate, Task
from .workbench import Workbench


class Part(NamedTuple):
    rows: list[int]  # in the client's results
    candidates: list[Candidate]
    folds: list[int]


class Hand:
    """A worker's side of one search. Its features and inner products last from part to part."""

    def __init__(self, task: Task, load: Load) -> None:
        self._task, self._load = task, load
        self._evaluators: dict[str, Evaluator] = {}
        self._shared: dict[str, Any] = {}

    def __call__(self, part: Part) -> tuple[Packet, str, str, float]:
        """Return the scores, the device and the trainer that ran, and the seconds taken."""
        limits, started = Limits.current(), perf_counter()

        def score(device: Device) -> tuple[Packet, str, str, float]:
            if device.name not in self._evaluators:
                bench = Workbench(device, limits.trainer)
                self._evaluators[device.name] = Evaluator(self._task, bench, None, "2*n_jobs")
            evaluate = self._evaluators[device.name]
            with evaluate.batched.bench.device:
                packet = evaluate.for_client(part.candidates, part.folds)
            return packet, device.name, evaluate.batched.trainer, perf_counter() - started

        with sharing(self._shared):
            return run_on(limits, self._load, score)


class RemoteEvaluator(Evaluator):
    crew: Crew

    def _units(
        self, batched: list[Family], separate: Sequence[int]
    ) -> Iterator[tuple[list[int], deque[list[int]]]]:
        """Yield some folds, and the rows of each ladder that is still to be solved on them."""
        for clan in group(batched):
            for folds in self.batched.sample(clan.kind).partition:
                if not (left := self.batched.unfinished(clan, folds)).families:
                    continue
                by_ladder = defaultdict(list)
                for ladder, _, row in Rungs.of(left).places.T.tolist():
                    by_ladder[ladder].append(row)
                # Neighbours take about as long as each other, so each part gets a spread of them.
                order = sorted(by_ladder, key=lambda ladder: ladder * 0.618034 % 1)
                yield folds, deque(by_ladder[ladder] for ladder in order)
        for fold in range(len(self.task.splits)) if separate else ():
            yield (
                [fold],
                deque([row] for row in separate if not self.results.is_done([row], [fold])),
            )

    def _score(self, batched: list[Family], separate: list[int]) -> Generator[Cells, None, None]:
        piles = deque(pile for pile in self._units(batched, separate) if pile[1])
        total, sizes = sum(len(units) for _, units in piles), {}
        pace = self.batched.pace
        pace.seconds = WATCHED

        def next_part(n_workers: int) -> Part | None:
            if not piles:
                return None
            folds, units = piles[0]
            # Without a measure of a ladder's time, each worker starts with an eighth of its share.
            share = -(-total // n_workers)
            size = min(len(units), pace.size(share, 8 * WATCHED / share))
            rows = [row for _ in range(size) for row in units.popleft()]
            if not units:
                piles.popleft()
            sizes[rows[0], folds[0]] = size
            return Part(rows, [self.results.candidates[row] for row in rows], folds)

        for (rows, _, folds), (packet, device, trainer, seconds) in self.crew.run(next_part):
            pace.record(sizes[rows[0], folds[0]], seconds)
            self.results.absorb(rows, folds, packet)
            self.devices[device] = None
            self.batched.trainer = "cuml" if trainer == "cuml" else self.batched.trainer
            yield rows, folds
