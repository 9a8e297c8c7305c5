"""Fits and scores candidates separately, through joblib. This serves any estimator."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from .results import Results
from .task import Candidate, Task


def _fit_and_score(task: Task, candidate: Candidate, fold: int) -> Any:
    estimator, (train, _) = task.build(candidate), task.splits[fold]
    X, y = task.subset(train, train, estimator)
    started = perf_counter()
    try:
        estimator.fit(*((X,) if y is None else (X, y)), **task.fit_params_for(train))
    except Exception as error:
        if task.error_score == "raise":
            raise
        return error
    fitted = perf_counter()
    scores = task.score(estimator, fold)
    return scores | {("fit", "time"): fitted - started, ("score", "time"): perf_counter() - fitted}


def score_one_by_one(
    task: Task, results: Results, rows: Sequence[int], n_jobs: int | None, pre_dispatch: int | str
) -> Iterator[tuple[list[int], float]]:
    """Score the candidates of some rows. Yields the rows touched and how many candidates' worth."""
    fits = [(row, fold) for row in rows for fold in range(len(task.splits))]
    if not fits:
        return
    outcomes = Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as="generator")(
        delayed(_fit_and_score)(task, results.candidates[row], fold) for row, fold in fits
    )
    for outcome, (row, fold) in zip(outcomes, fits, strict=True):
        if isinstance(outcome, Exception):
            results.fail([row], [fold], outcome)
        else:
            results.set_scores(row, fold, outcome)
        yield [row] * (fold == len(task.splits) - 1), 1 / len(task.splits)
