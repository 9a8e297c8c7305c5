"""Scores populations of candidates by the best available path, and shows progress."""

import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Limits
from gpusvm.svm.settings import check_parameters

from .batched import BatchedScorer
from .families import Family, alike
from .one_by_one import score_one_by_one
from .pace import WATCHED
from .results import DONE, Cells, Packet, Results
from .resume import Journal
from .route import Resolved, Route
from .task import Candidate, Task, identity
from .workbench import Workbench

_ENDS = np.minimum.reduce, np.maximum.reduce  # which are NaN if any is


class Evaluator:
    """``metric`` names the score to follow, if there are several."""

    journal: Journal | None = None
    deadline = np.inf  # after it, a population ends with the batch under way

    def __init__(self, task: Task, bench: Workbench, metric: Any, pre_dispatch: Any) -> None:
        self.task, self.results, self.route = task, Results(task, metric), Route(task)
        self.batched = BatchedScorer(task, self.route, self.results, bench)
        self.n_batched = 0
        self.devices: dict[str, None] = {}  # that scored batches, if not the workbench's
        self.reasons: dict[str, None] = {}  # why candidates were fitted one by one
        self._joblib = Limits.current().n_jobs, pre_dispatch
        self._checked: set[Any] = set()
        self._valid: set[Any] = set()
        self._first_rows: dict[Any, int] = {}
        self._bar: Any = None
        self._best = -np.inf

    @contextmanager
    def progress(self, total: int, shown: bool) -> Iterator[None]:
        """Show a bar on standard error, with the time left and the best score so far."""
        if not shown:
            yield
            return
        from tqdm import tqdm  # its plain form also redraws itself in a notebook

        layout = "Searching |{bar:24}| {n:.0f}/{total:.0f} [{elapsed}, {remaining} left] {desc}"
        with tqdm(total=total, file=sys.stderr, bar_format=layout, smoothing=0) as self._bar:
            yield
            self._bar.n = self._bar.total = len(self.results.candidates)

    def advance(self, finished: Sequence[int], amount: float) -> None:
        if self._bar is not None:
            means = self.results.means(finished)[self.results.is_done(finished)]
            self._best = np.fmax.reduce(means, initial=self._best)
            best = f"best {self._best:.4f}" if self._best > -np.inf else ""
            self._bar.set_description_str(best, refresh=False)
            self._bar.update(min(amount, self._bar.total - self._bar.n))

    def resolve(self, candidate: Candidate) -> Resolved | str:
        """Refuse an unknown parameter, and say how the candidate can be scored."""
        key = (*candidate, *(id(v) for v in candidate.values() if hasattr(v, "get_params")))
        if key not in self._checked:
            self.task.build(candidate)
            self._checked.add(key)
        return self.route.resolve(candidate)

    def _sort(self, rows: Iterable[int]) -> tuple[list[Family], list[int]]:
        """Return the candidates for the engine, and the rows for joblib. The others fail here."""
        candidates, prefix = self.results.candidates, self.route.prefix
        batched, separate, waiting = [], [], deque(alike(candidates, rows, prefix))
        while waiting:
            own, numbers = waiting.popleft()
            resolved = self.resolve(candidates[own[0]])
            if isinstance(resolved, str):
                self.reasons[resolved] = None
                separate += own
            elif not (error := self._error(resolved, numbers if len(own) > 1 else {})):
                batched.append(Family.of(resolved, own, numbers))
                self.n_batched += len(own)
            elif len(own) > 1:  # to find which of them are at fault
                waiting += (one for row in own for one in alike(candidates, [row], prefix))
            else:
                self.results.fail(own, range(len(self.task.splits)), error)
                self.results.finish(own)
        return batched, sorted(separate)

    def _score(self, batched: list[Family], separate: list[int]) -> Generator[Cells, None, None]:
        yield from self.batched.score(batched)
        if separate:
            yield from score_one_by_one(self.task, self.results, separate, *self._joblib)

    def __call__(self, candidates: Sequence[Candidate]) -> NDArray[np.float64]:
        """Return each candidate's mean test score. One that has been scored is not solved again."""
        results, n_folds = self.results, len(self.task.splits)
        rows, new, repeats, sources = results.add(candidates), [], [], []
        for row, candidate in zip(rows, candidates, strict=True):
            first = self._first_rows.setdefault(
                (*candidate, *map(identity, candidate.values())), row
            )
            if first == row:
                new.append(row)
            else:
                repeats.append(row)
                sources.append(first)
        work = self._sort(new)
        if self.journal:
            self.journal.restore(results, new)
        if self.journal or self._bar is not None or self.deadline < np.inf:
            self.batched.pace.seconds = WATCHED
        if self._bar is not None:
            self.advance(new, len(repeats) + results.table(*DONE)[new].sum() / n_folds)
        try:
            with closing(self._score(*work)) as batches:
                for done, folds in batches:
                    results.finish(done, folds)
                    if self.journal:
                        self.journal.store(results, done, folds)
                    self.advance(done, len(done) * len(folds) / n_folds)
                    if perf_counter() > self.deadline and results.is_done(range(rows.stop)).any():
                        break
        finally:
            results.copy_scores(repeats, sources)
        return results.means(rows)

    def for_client(self, candidates: Sequence[Candidate], folds: list[int]) -> Packet:
        """Score a part of another process's search."""
        rows = self.results.add(candidates)
        if others := sorted(set(range(len(self.task.splits))) - set(folds)):
            self.results.finish(rows, others)
        for _ in self._score(*self._sort(rows)):
            pass
        return self.results.export(rows, folds)

    def _error(self, resolved: Resolved, numbers: dict[str, Any]) -> ValueError | None:
        """Check some candidates. Each number has an interval, so its extremes stand for all."""
        key = id(resolved.defaults), *resolved.changed  # what is left as it was, is checked once
        unchecked = resolved.changed if key in self._valid else resolved.parameters
        ends = ({name: end(own) for name, own in numbers.items()} for end in _ENDS)
        try:
            for parameters in unchecked, *ends:
                check_parameters(parameters, resolved.kind.__name__)
        except ValueError as error:
            return error
        self._valid.add(key)
        return None
