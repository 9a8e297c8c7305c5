"""Fits and scores candidates separately, through joblib. This serves any estimator."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from .results import DONE, Cells, Results
from .task import Candidate, Task


def _fit_and_score(task: Task, candidate: Candidate, fold: int) -> Any:
    estimator, started = task.build(candidate), perf_counter()
    try:
        task.fit(estimator, task.splits[fold][0])
    except Exception as error:
        if task.error_score == "raise":
            raise
        return error, perf_counter() - started
    fitted = perf_counter()
    scores = task.score(estimator, fold)
    return scores | {("fit", "time"): fitted - started, ("score", "time"): perf_counter() - fitted}


def score_one_by_one(
    task: Task, results: Results, rows: list[int], n_jobs: int | None, pre_dispatch: int | str
) -> Iterator[Cells]:
    """Score the candidates of some rows in the folds where they lack a score, yielding each."""
    fits = [
        (rows[place], int(fold)) for place, fold in np.argwhere(results.table(*DONE)[rows] == 0)
    ]
    if not fits:
        return
    outcomes = Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as="generator")(
        delayed(_fit_and_score)(task, results.candidates[row], fold) for row, fold in fits
    )
    for outcome, (row, fold) in zip(outcomes, fits, strict=True):
        if isinstance(outcome, tuple):
            results.fail([row], [fold], outcome[0])
            results.table("fit", "time")[row, fold] = outcome[1]
        else:
            results.set_scores(row, fold, outcome)
        yield [row], [fold]
