"""Stores a search's scores in a checkpoint, and gives them back to the same search later.

A resumed search starts from its beginning, with the same seed, and finds its candidates scored.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from gpusvm.sweeps.checkpoint import Section
from gpusvm.sweeps.fingerprints import describe, digest, settings_of

from .results import Packet, Results
from .task import Candidate, Task, n_rows

_REAL = {"C", "gamma", "coef0", "epsilon", "mix"}  # for which 1 and 1.0 are the same


def _key(candidate: Candidate) -> str:
    parts = []
    for name, value in sorted(candidate.items()):
        if isinstance(value, int | np.integer) and name.rpartition("__")[2] in _REAL:
            value = float(value)
        parts.append(f"{name}={value!r}" if type(value) is float else f"{name}={describe(value)}")
    return ", ".join(parts)


def _settings(task: Task) -> dict[str, str]:
    shape = getattr(task.X, "shape", (n_rows(task.X),))
    found = {
        "data in X": f"{' x '.join(map(str, shape))} #{digest(task.X)}",
        "data in y": f"#{digest(task.y)}",
        "folds": f"{len(task.splits)} splits #{digest(*(p for s in task.splits for p in s))}",
        "estimator": type(task.estimator).__name__,
        "scoring": describe(task.scoring.spec),
        "error_score": describe(task.error_score),
        "return_train_score": describe(task.return_train_score),
    }
    own = settings_of(task.estimator)
    for name, step in getattr(task.estimator, "steps", ()):  # so that a change is named closely
        own.pop("steps", None)
        own[f"step {len(own)}, {name}"] = describe(step)
    given = task.routed.fit | {n: v for one in task.routed.score.values() for n, v in one.items()}
    per_row = {n: np.asarray(v) if isinstance(v, list) else v for n, v in given.items()}
    return found | own | {name: describe(value) for name, value in per_row.items()}


class Journal:
    """``seed`` stands in where the user gave none. ``budgets`` has each run's ``max_evals``."""

    def __init__(self, section: Section) -> None:
        self._section, state = section, section.state()
        self.seed: int = state.get("seed", secrets.randbits(31))
        self.budgets: list[int] = state.get("budgets", [])
        self._stored: list[tuple[list[int], Packet]] = []
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def seeded(self, cv: Any) -> Any:
        """Return a splitter that draws the same folds on a later run."""
        if getattr(cv, "random_state", 0) is None and getattr(cv, "shuffle", True):
            cv = copy(cv)
            cv.random_state = self.seed
        return cv

    def begin(self, task: Task, search: dict[str, Any], budget: int | None) -> None:
        """Check that this is the stored search, and read its scores."""
        if budget and budget > max(self.budgets, default=0):
            self.budgets.append(budget)
        settings = _settings(task) | {name: describe(value) for name, value in search.items()}
        self._section.begin(settings, {"seed": self.seed, "budgets": self.budgets})
        for about, numbers in self._section.batches():
            shape = len(about["tables"]), len(about["candidates"]), len(about["folds"])
            values = np.frombuffer(numbers, "<f8").reshape(shape)
            for place, key in enumerate(about["candidates"]):
                self._places[key].append((len(self._stored), place))
            self._stored.append((about["folds"], Packet(about["tables"], values, about["errors"])))

    def restore(self, results: Results, rows: Sequence[int]) -> None:
        by_batch = defaultdict(list)
        for row in rows if self._stored else ():
            for batch, place in self._places.get(_key(results.candidates[row]), ()):
                by_batch[batch].append((row, place))
        for batch, found in by_batch.items():
            (own, places), (folds, packet) = (
                map(list, zip(*found, strict=True)),
                self._stored[batch],
            )
            results.absorb(own, folds, packet.some(places))

    def store(self, results: Results, rows: Sequence[int], folds: Sequence[int]) -> None:
        tables, values, errors = results.export(rows, folds)
        if any(message.startswith("MemoryError") for *_, message in errors):  # this may pass
            return
        keys = [_key(results.candidates[row]) for row in rows]
        about = {"candidates": keys, "folds": list(folds), "tables": tables, "errors": errors}
        self._section.add(about, values.astype("<f8").tobytes())
