"""Collects scores by candidate and fold, and writes them as ``cv_results_``."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from gpusvm.svm.base import ADVICE

from .scoring import SINGLE
from .task import Candidate, Task

TIMES = ("fit", "time"), ("score", "time")
DONE, UNFINISHED = ("fit", "done"), ("fit", "unconverged")  # tables of flags
type Cells = tuple[list[int], list[int]]  # some rows, in some folds


class Packet(NamedTuple):
    """Some cells of all the tables, on their way to a checkpoint or from a worker."""

    tables: list[Any]  # (part, metric)
    values: NDArray[np.float64]  # (n_tables, n_rows, n_folds)
    errors: list[Any]  # (place of the row, fold, "fit" or "score", message)

    def some(self, places: list[int]) -> "Packet":
        errors = [(places.index(place), *rest) for place, *rest in self.errors if place in places]
        return Packet(self.tables, self.values[:, places], errors)


class Results:
    """A row for each evaluated candidate and a column for each fold. Rows are added in bulk."""

    def __init__(self, task: Task, metric: Any) -> None:
        self._metric = metric  # the one to follow, if there are several
        self.candidates: list[Candidate] = []
        self._task, self._capacity = task, 0
        self._tables: dict[tuple[str, str], NDArray[np.float64]] = {}
        self._errors: dict[int, dict[tuple[int, str], str]] = {}  # by row, then fold and stage

    @property
    def metrics(self) -> list[str]:
        found = [metric for part, metric in self._tables if part == "test"]
        return list(dict.fromkeys([*(n for n in self._task.scoring.named if n in found), *found]))

    def add(self, candidates: Sequence[Candidate]) -> range:
        """Make rows for new candidates. Until a score is set, it is ``error_score``."""
        first = len(self.candidates)
        self.candidates.extend(candidates)
        if len(self.candidates) > self._capacity:
            self._capacity = max(2 * self._capacity, len(self.candidates))
            tables, self._tables = self._tables, {}
            for key, table in tables.items():
                self.table(*key)[:first] = table[:first]
        return range(first, len(self.candidates))

    def table(self, part: str, metric: str) -> NDArray[np.float64]:
        if (part, metric) not in self._tables:
            error_score = np.nan if self._task.error_score == "raise" else self._task.error_score
            start = error_score if part in ("test", "train") else 0.0
            self._tables[part, metric] = np.full(
                (self._capacity, len(self._task.splits)), start, float
            )
        return self._tables[part, metric]

    def cells(self, rows: Any, folds: Sequence[int] | None = None) -> Any:
        """Return an index of the tables. Whole rows are much quicker than cells."""
        if folds is None or len(folds) == len(self._task.splits):
            return np.asarray(rows, np.intp)
        return np.ix_(rows, folds)

    def set_scores(self, rows: Any, fold: int, scores: dict[tuple[str, str], Any]) -> None:
        for key, value in scores.items():
            if isinstance(value, Exception):
                self._note(np.atleast_1d(rows).tolist(), [fold], "score", value)
                if not callable(
                    self._task.scoring.spec
                ):  # whose metrics are unnamed until it works
                    self.table(*key)
            elif np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf":
                self.table(*key)[rows, fold] = value
            else:
                raise ValueError(f"scoring must return a number, got {value!r} for {key[1]!r}.")

    def _note(
        self, rows: Sequence[int], folds: Sequence[int], stage: str, error: Exception
    ) -> None:
        message = f"{type(error).__name__}: {error}".strip()
        message = message.splitlines()[0] if stage == "fit" else message
        for row in rows:
            self._errors.setdefault(int(row), {}).update({(f, stage): message for f in folds})

    def fail(self, rows: Sequence[int], folds: Sequence[int], error: Exception) -> None:
        """Record that some fits failed, or raise their error if the user asked for that."""
        if self._task.error_score == "raise":
            raise error
        self._note(rows, folds, "fit", error)
        for (part, _), table in self._tables.items():
            if part in ("test", "train"):
                table[np.ix_(rows, folds)] = self._task.error_score

    def copy_scores(self, rows: Sequence[int], sources: Sequence[int]) -> None:
        """Let repeated candidates have the scores and failures of their first rows."""
        for key, table in self._tables.items():
            if rows and key not in TIMES:
                table[list(rows)] = table[list(sources)]
        for row, source in zip(rows, sources, strict=True):
            if source in self._errors:
                self._errors[row] = self._errors[source]

    def finish(self, rows: Sequence[int], folds: Any = None) -> None:
        self.table(*DONE)[self.cells(rows, folds)] = 1

    def is_done(self, rows: Any, folds: Any = None) -> NDArray[np.bool_]:
        return self.table(*DONE)[self.cells(rows, folds)].all(axis=1)

    def drop_unfinished(self) -> None:
        """Forget the candidates that a stop left without some of their scores."""
        kept = np.flatnonzero(self.is_done(range(len(self.candidates))))
        if len(kept) < len(self.candidates):
            self.candidates, self._capacity = [self.candidates[row] for row in kept], len(kept)
            self._tables = {key: table[kept] for key, table in self._tables.items()}
            errors = self._errors
            self._errors = {
                new: errors[row] for new, row in enumerate(kept.tolist()) if row in errors
            }

    def export(self, rows: Sequence[int], folds: Sequence[int]) -> Packet:
        cells = self.cells(rows, folds)
        errors = [
            (place, fold, stage, message)
            for place, row in enumerate(rows if self._errors else ())
            for (fold, stage), message in self._errors.get(row, {}).items()
            if fold in folds
        ]
        tables = [key for key in self._tables if key != DONE]
        values = np.array([self._tables[key][cells] for key in tables])
        return Packet(tables, values.reshape(len(tables), len(rows), len(folds)), errors)

    def absorb(self, rows: Sequence[int], folds: Sequence[int], packet: Packet) -> None:
        for key, values in zip(packet.tables, packet.values, strict=True):
            self.table(*key)[np.ix_(rows, folds)] = values
        for place, fold, stage, message in packet.errors:
            self._errors.setdefault(rows[place], {})[fold, stage] = message
        self.finish(rows, folds)

    def means(self, rows: Any, folds: Any = None) -> NDArray[np.float64]:
        """Return the rows' mean test score in the metric that is followed, or else in the first."""
        metrics = self.metrics
        name = self._metric if self._metric in metrics else next(iter(metrics), None)
        if name is None:
            return np.full(len(rows), np.nan)
        return self.table("test", name)[self.cells(rows, folds)].mean(axis=1)

    def _failures(self, wanted: str) -> Counter[str]:
        found = (item for own in self._errors.values() for item in own.items())
        return Counter(message for (_, stage), message in found if stage == wanted)

    def _causes(self) -> str:
        """Scripts filter on scikit-learn's phrases, so the messages about failures keep them."""
        return " ".join(
            f"{count} fits failed with the following error: {cause}"
            for cause, count in self._failures("fit").most_common(3)
        )

    def check_some_worked(self) -> None:
        count = self._failures("fit").total()
        if count and not self.metrics and not self._failures("score"):
            raise ValueError(
                f"All the {count} fits failed. Unless the data is at fault, "
                f"your model is misconfigured. {self._causes()}"
            )

    def warn(self) -> None:
        """Give one warning for each kind of trouble in the whole search."""
        fallback, total = self._task.error_score, len(self.candidates) * len(self._task.splits)
        if count := self._failures("fit").total():
            message = (
                f"{count} fits failed out of a total of {total}. The score on these train-test "
                f"partitions for these parameters will be set to {fallback}."
            )
            warnings.warn(f"{message} {self._causes()}", FitFailedWarning, stacklevel=4)
        for cause, count in self._failures("score").most_common(3):
            warnings.warn(
                f"Scoring failed {count} times, which gives {fallback}. {cause}", stacklevel=4
            )
        if count := int(self.table(*UNFINISHED).sum()):
            message = f"Solver terminated early in {count} of {total} fits. {ADVICE}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def cv_results(self) -> dict[str, Any]:
        n = len(self.candidates)
        results: dict[str, Any] = {}
        for key in TIMES:
            results |= _summary("_".join(key), self.table(*key)[:n])
        results |= _parameter_columns(self.candidates) | {"params": self.candidates}
        for metric in self.metrics or [SINGLE]:
            for part in ("test", "train") if self._task.return_train_score else ("test",):
                name, table = f"{part}_{metric}", self.table(part, metric)[:n]
                results |= {f"split{fold}_{name}": column for fold, column in enumerate(table.T)}
                results |= _summary(name, table)
                means = results[f"mean_{name}"]
                if not np.isfinite(means).all():
                    count = int(np.count_nonzero(~np.isfinite(means)))
                    arbitrary = " The best candidate is therefore arbitrary." * (count == n)
                    message = f"One or more of the {part} scores are non-finite: {count} of {n}."
                    warnings.warn(message + arbitrary, stacklevel=4)
                if part == "test":
                    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min")
                    results[f"rank_{name}"] = ranks.astype(np.int32)
        return results


def _summary(name: str, table: NDArray[np.float64]) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        return {f"mean_{name}": table.mean(axis=1), f"std_{name}": table.std(axis=1)}


def _parameter_columns(candidates: Sequence[Candidate]) -> dict[str, Any]:
    """Return a masked column for each parameter, numeric if all of its values are."""
    columns = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        present = np.array([name in candidate for candidate in candidates])
        values = [candidate[name] for candidate in candidates if name in candidate]
        numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
        array = np.array(values) if numeric else np.fromiter(values, object, len(values))
        column = np.ma.masked_all(len(candidates), array.dtype)
        column[present] = array
        columns[f"param_{name}"] = column
    return columns
