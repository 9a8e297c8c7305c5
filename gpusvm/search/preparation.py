"""Turns a caller's arguments into a task, and finds the device for it."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from gpusvm.devices import Limits
from gpusvm.devices.cuda import to_host
from gpusvm.engine.load import Load
from gpusvm.engine.operands import FEATURES_PER_LOOKUP
from gpusvm.engine.placement import run_on
from gpusvm.sharing import sharing

from .replicates import find_replicates, split_units
from .route import native_class
from .scoring import Scoring
from .splits import Rows, Splits
from .task import Task, last_step, n_rows
from .workbench import Workbench

NO_FITS = "No fits were performed. Was the CV iterator empty? Were there no candidates?"


def make_task(
    owner: str, estimator: Any, X: Any, y: Any, scoring: Any, cv: Any, params: dict[str, Any],
    error_score: Any, return_train_score: bool, groups: Any = None,
    is_search: bool = False, rows: Rows | None = None, keeps_replicates: bool = False,
) -> Task:  # fmt: skip
    """Check the arguments, and draw the splits of ``rows``, or of all rows.

    A search finds ``groups`` among its ``params``, and passes sample weights on to its scorers.
    """
    if error_score != "raise" and not isinstance(error_score, Real):
        raise ValueError(f"error_score must be 'raise' or a number; got {error_score!r}.")
    source, (X, y) = X, indexable(to_host(X), to_host(y))
    scorers, params = Scoring(estimator, scoring), {n: to_host(v) for n, v in params.items()}
    routed = scorers.route(owner, cv, params, is_search)
    if groups is not None:
        routed = routed._replace(split={"groups": to_host(groups)})
    indexable(X, routed.split.get("groups"))  # for its message about lengths
    task = Task(
        estimator,
        X,
        y,
        scorers,
        routed,
        error_score,
        return_train_score,
        Splits([], 0),
        source,
        keeps_replicates,
    )
    return replace(task, splits=draw_splits(task, cv, rows))


def draw_splits(task: Task, cv: Any, rows: Rows | None = None) -> Splits:
    """Draw the splits once, as row numbers, so that every candidate meets the same ones."""
    X, y = task.subset(rows, rows, task.estimator)
    splitter, params = check_cv(cv, y, classifier=is_classifier(task.estimator)), task.routed.split
    params = task.cut(params, rows)
    numbers = np.arange(n_rows(X)) if rows is None else rows

    def numbered(drawn: Iterable[tuple[Any, Any]]) -> Splits:
        return Splits(((numbers[train], numbers[test]) for train, test in drawn), n_rows(task.X))

    if isinstance(cv, Integral | None) and (units := find_replicates(X)) is not None:
        if cv is None and task.keeps_replicates:
            labels = np.ravel(y) if is_classifier(task.estimator) else np.zeros(len(units))
            return numbered(split_units(labels, units, 0))
        warnings.warn(
            "Most rows have an exact copy, so these folds may test on rows that they trained on. "
            "If the copies are replicates, pass cv=StratifiedGroupKFold() and groups.",
            stacklevel=2,
        )
    splits = numbered(splitter.split(X, y, **params))
    if not splits:
        raise ValueError(NO_FITS)
    if (promised := splitter.get_n_splits(X, y, **params)) != len(splits):
        raise ValueError(
            "cv.split and cv.get_n_splits return inconsistent results. "
            f"Expected {promised} splits, got {len(splits)}."
        )
    return splits


def weigh(
    task: Task, estimator: Any, limits: Limits, n_candidates: int, n_batches: int
) -> tuple[Limits, Load]:
    """Return a task's limits and size. "auto" follows the SVM's own device and trainer."""
    svm = last_step(estimator)
    if not native_class(svm) or task.y is None:
        return limits, Load(0, 0)
    with limits.applied():
        own = Limits.current(getattr(svm, "device", "auto"), getattr(svm, "trainer", "auto"))
    with own.applied():
        chosen = Limits.current(limits.device, limits.trainer)
    n_classes = len(set(np.ravel(task.y).tolist())) if is_classifier(svm) else 2
    n_features = min([*getattr(task.X, "shape", ())[1:2], FEATURES_PER_LOOKUP])
    n_fits = n_candidates * len(task.splits)
    return chosen, Load.of_training(n_rows(task.X), n_features, n_classes, n_fits, n_batches)


def on_workbench[T](
    task: Task, estimator: Any, limits: Limits, n_candidates: int, n_batches: int,
    work: Callable[[Workbench], T],
) -> T:  # fmt: skip
    """Do a task's work within the limits."""
    chosen, load = weigh(task, estimator, limits, n_candidates, n_batches)
    with limits.applied(), sharing():
        return run_on(chosen, load, lambda on: work(Workbench(on, chosen.trainer)), task.source)
