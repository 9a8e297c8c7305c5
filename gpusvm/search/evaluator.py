"""Scores populations of candidates by the best available path, and shows progress."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import Limits
from gpusvm.svm.settings import check_parameters

from .batched import BatchedScorer
from .features import Workbench
from .one_by_one import score_one_by_one
from .results import Results
from .route import Resolved, Route
from .task import Candidate, Task, identity


class Evaluator:
    """``metric`` names the score to follow, if there are several."""

    def __init__(self, task: Task, bench: Workbench, metric: Any, pre_dispatch: Any) -> None:
        self.task, self.results, self.route = task, Results(task, metric), Route(task)
        self.batched = BatchedScorer(task, self.route, self.results, bench)
        self.n_batched = 0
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
            self._best = np.fmax.reduce(self.results.means(finished), initial=self._best)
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

    def __call__(self, candidates: Sequence[Candidate]) -> NDArray[np.float64]:
        """Return each candidate's mean test score. One that has been scored is not solved again."""
        rows = self.results.add(candidates)
        batched, separate, repeats, sources = [], [], [], []
        for row, candidate in zip(rows, candidates, strict=True):
            resolved = self.resolve(candidate)
            key = (*candidate, *map(identity, candidate.values()))
            if self._first_rows.setdefault(key, row) != row:
                repeats.append(row)
                sources.append(self._first_rows[key])
            elif isinstance(resolved, str):
                self.reasons[resolved] = None
                separate.append(row)
            elif self._is_valid(row, resolved):
                batched.append((row, resolved))
        self.n_batched += len(batched)
        for finished, amount in chain(
            self.batched.score(batched),
            score_one_by_one(self.task, self.results, separate, *self._joblib),
            [([], len(rows) - len(batched) - len(separate))],
        ):
            self.advance(finished, amount)
        self.results.copy_scores(repeats, sources)
        return self.results.means(rows)

    def _is_valid(self, row: int, resolved: Resolved) -> bool:
        key = id(resolved.defaults), *resolved.changed  # what is left as it was, is checked once
        try:
            unchecked = resolved.changed if key in self._valid else resolved.parameters
            check_parameters(unchecked, resolved.kind.__name__)
            self._valid.add(key)
        except ValueError as error:
            self.results.fail([row], range(len(self.task.splits)), error)
            return False
        return True
