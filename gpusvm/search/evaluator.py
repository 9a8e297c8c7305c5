"""Scores populations of candidates by the best available path, and shows progress."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusvm.devices import open_device

from .batched import BatchedScorer
from .one_by_one import score_one_by_one
from .results import Results
from .route import Route
from .task import Candidate, Task, identity


class Evaluator:
    def __init__(
        self, task: Task, device: str, metric: Any, n_jobs: int | None, pre_dispatch: int | str
    ) -> None:
        self.task, self.results, self.metric = task, Results(task), metric
        self._route, self._joblib = Route(task), (n_jobs, pre_dispatch)
        self._device = open_device(self._route.defaults["device"] if device == "auto" else device)
        self._batched: BatchedScorer | None = None
        self._checked_names: set[tuple[str, ...]] = set()
        self._first_rows: dict[Any, int] = {}
        self._bar: Any = None
        self._best = -np.inf

    @property
    def device_name(self) -> str:
        return self._device.name if self._batched else "cpu"

    @contextmanager
    def progress(self, total: int, shown: bool) -> Iterator[None]:
        """Show a bar on standard error, with the time left and the best score so far."""
        if not shown:
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

        columns = (
            "Searching",
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        with Progress(
            *columns, "{task.description}", console=Console(stderr=True), redirect_stdout=False
        ) as self._bar:
            task = self._bar.add_task("", total=total)
            yield
            done = len(self.results.candidates)
            self._bar.update(task, completed=done, total=done)

    def __call__(self, candidates: Sequence[Candidate]) -> NDArray[np.float64]:
        """Return each candidate's mean test score. One that has been scored is not solved again."""
        rows = self.results.add(candidates)
        batched, separate, repeats, sources = [], [], [], []
        for row, candidate in zip(rows, candidates, strict=True):
            if tuple(candidate) not in self._checked_names:
                self.task.build(candidate)  # refuses an unknown parameter
                self._checked_names.add(tuple(candidate))
            if not self._route.accepts(candidate):
                separate.append(row)
                continue
            first = self._first_rows.setdefault(
                (*candidate, *map(identity, candidate.values())), row
            )
            if first == row:
                batched.append(row)
            else:
                repeats.append(row)
                sources.append(first)
        if batched and not self._batched:
            self._batched = BatchedScorer(self.task, self._route, self.results, self._device)
        for finished, amount in chain(
            self._batched.score(batched) if self._batched else (),
            score_one_by_one(self.task, self.results, separate, *self._joblib),
            [([], len(repeats))],
        ):
            if self._bar is not None:
                self._best = np.fmax.reduce(
                    self.results.means(finished, self.metric), initial=self._best
                )
                best = f"best {self._best:.4f}" if self._best > -np.inf else ""
                self._bar.update(self._bar.task_ids[0], advance=amount, description=best)
        self.results.copy_scores(repeats, sources)
        return self.results.means(rows, self.metric)
