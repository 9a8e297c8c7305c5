"""Stores a search's scores in a checkpoint, and gives them back to the same search later.

A resumed search starts from its beginning, with the same seed, and finds its candidates scored.
Each stored batch has a *context*, the hash of all that its search held fixed, and a key for each
candidate. Scores are given back only where both agree. Batches of format 1 have only words.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import clone

from gpusvm.sweeps.checkpoint import VERSION, Section
from gpusvm.sweeps.fingerprints import (
    changed_parameters,
    describe,
    digest,
    digest_each,
    is_fully_described,
)
from gpusvm.sweeps.hashing import whole_hash

from .results import Packet, Results
from .scoring import routing_is_on
from .task import Candidate, Task, n_rows

_REAL = {"C", "gamma", "coef0", "epsilon", "mix"}  # for which 1 and 1.0 are the same
_PLAIN = {type(None), bool, int, float, str}
_NUMPY_SCALARS = np.number, np.bool_, np.str_


def _key(candidate: Candidate, name_of: Callable[[Any], str | None]) -> str | None:
    """Spell plain values out, and leave the others to ``name_of``, which may not know one."""
    parts = []
    for name, value in sorted(candidate.items()):
        if isinstance(value, _NUMPY_SCALARS):
            value = value.item()
        if type(value) is int and name.rpartition("__")[2] in _REAL:
            value = float(value)
        if (text := repr(value) if type(value) in _PLAIN else name_of(value)) is None:
            return None
        parts.append(f"{name}={text}")
    return ", ".join(parts)


def _full_description(value: Any) -> str | None:
    return describe(value) if is_fully_described(value) else None


def _data_in_words(task: Task) -> dict[str, str]:
    shape = getattr(task.X, "shape", (n_rows(task.X),))
    parts = (part for split in task.splits for part in split)
    return {
        "data in X": f"{' x '.join(map(str, shape))} #{digest(task.X)}",
        "data in y": f"#{digest(task.y)}",
        "folds": f"{len(task.splits)} splits #{digest_each(parts)}",
        "estimator": type(task.estimator).__name__,
    }


def _settings(task: Task) -> dict[str, Any]:
    found = {
        "scoring": task.scoring.spec,
        "error_score": task.error_score,
        "return_train_score": task.return_train_score,
    }
    own = changed_parameters(task.estimator)
    for name, step in getattr(task.estimator, "steps", ()):  # so that a change is named closely
        own.pop("steps", None)
        own[f"step {len(own)}, {name}"] = step
    given = task.routed.fit | {n: v for one in task.routed.score.values() for n, v in one.items()}
    return found | own | {n: np.asarray(v) if isinstance(v, list) else v for n, v in given.items()}


def _context(task: Task) -> str | None:
    """Hash all that a search holds fixed, but for plain arrays, whose digests are settings."""
    data = [
        None if sp.issparse(one) or (type(one) is np.ndarray and one.dtype != object) else one
        for one in (task.X, task.y)
    ]
    config = [get_config()["transform_output"], routing_is_on()]
    metadata = task.routed.fit, task.routed.score
    return whole_hash([clone(task.estimator), task.scoring.spec, metadata, data, config])


class Journal:
    """``seed`` stands in where the user gave none. ``budgets`` has each run's ``max_evals``."""

    def __init__(self, section: Section) -> None:
        self._section, state = section, section.state()
        self.seed: int = state.get("seed", secrets.randbits(31))
        self.budgets: list[int] = state.get("budgets", [])
        self._format: int = state.get("format", 1) if state else VERSION  # of its settings
        self._context: str | None = None
        self._hashes: dict[int, tuple[Any, str | None]] = {}  # by the id of a value, which it holds
        self._stored: list[tuple[list[int], Packet]] = []
        # Where each candidate is among the stored batches: by its key, and by words alone.
        self._places: dict[str | None, list[tuple[int, int]]] = defaultdict(list)
        self._places_by_words: dict[str | None, list[tuple[int, int]]] = defaultdict(list)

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
        settings = _settings(task)
        words = {name: describe(value) for name, value in (settings | search).items()}
        vague, trusts_words = [], False
        if self._format == 1:  # whose words for a user's code varied with Python's version
            vague = [name for name, v in (settings | search).items() if not is_fully_described(v)]
            trusts_words = is_fully_described([task.estimator, settings]) and not routing_is_on()
        state = {"seed": self.seed, "budgets": self.budgets, "format": self._format}
        self._section.begin(_data_in_words(task) | words, state, vague)
        self._context = _context(task)
        for about, numbers in self._section.batches():
            if "context" not in about and trusts_words:
                self._index(about, numbers, self._places_by_words)
            elif self._context and about.get("context") == self._context:
                self._index(about, numbers, self._places)

    def _index(self, about: Any, numbers: bytes, places: dict[Any, list[tuple[int, int]]]) -> None:
        shape = len(about["tables"]), len(about["candidates"]), len(about["folds"])
        values = np.frombuffer(numbers, "<f8").reshape(shape)
        for place, key in enumerate(about["candidates"]):
            if key is not None:
                places[key].append((len(self._stored), place))
        self._stored.append((about["folds"], Packet(about["tables"], values, about["errors"])))

    def _hash(self, value: Any) -> str | None:
        if id(value) not in self._hashes:
            found = whole_hash(clone(value, safe=False))  # as a search would fit it
            self._hashes[id(value)] = value, found and f"#{found}"
        return self._hashes[id(value)][1]

    def restore(self, results: Results, rows: Sequence[int]) -> None:
        by_batch = defaultdict(list)
        for row in rows:
            candidate = results.candidates[row]
            # This hashes its values before scoring can change what their functions hold.
            places = self._places.get(_key(candidate, self._hash), [])
            if self._places_by_words:
                places = places + self._places_by_words.get(_key(candidate, _full_description), [])
            for batch, place in places:
                by_batch[batch].append((row, place))
        for batch, found in by_batch.items():
            own, places_in_batch = map(list, zip(*found, strict=True))
            folds, packet = self._stored[batch]
            results.absorb(own, folds, packet.some(places_in_batch))

    def store(self, results: Results, rows: Sequence[int], folds: Sequence[int]) -> None:
        tables, values, errors = results.export(rows, folds)
        may_pass = any(message.startswith("MemoryError") for *_, message in errors)
        if may_pass or self._context is None:
            return
        keys = [_key(results.candidates[row], self._hash) for row in rows]
        about = {"candidates": keys, "folds": list(folds), "tables": tables, "errors": errors}
        self._section.add(about | {"context": self._context}, values.astype("<f8").tobytes())
