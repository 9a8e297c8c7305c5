"""Cross-validation and permutation tests, with the folds of an SVM solved as a batch.

Any other estimator goes to scikit-learn's function of the same name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import sklearn.model_selection
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state

from gpusvm.devices import Limits
from gpusvm.devices.cuda import to_host
from gpusvm.parameters import check_count
from gpusvm.sweeps.checkpoint import Mismatch

from .base import BaseSearch
from .evaluator import Evaluator
from .preparation import draw_splits, make_task, on_workbench
from .results import TIMES, Results
from .route import native_class
from .scoring import SINGLE, routing_is_on
from .task import Candidate, Task, last_step, take
from .workbench import Workbench


def _is_batched(estimator: Any) -> bool:
    inner = estimator.estimator if _is_search(estimator) else estimator
    return native_class(last_step(inner)) is not None


def _is_search(estimator: Any) -> bool:
    return isinstance(estimator, BaseSearch) and type(estimator).fit is BaseSearch.fit


def _checked(params: dict[str, Any] | None, groups: Any) -> dict[str, Any]:
    if groups is not None and routing_is_on():
        raise ValueError(
            "`groups` can only be passed if metadata routing is not enabled. "
            "Pass it as params={'groups': groups}."
        )
    return dict(params or {})


def _validate(task: Task, bench: Workbench, keep: bool) -> tuple[Results, list[Any]]:
    """Score the estimator on each fold. With ``keep``, a search's fitted copies are returned."""
    if not _is_search(task.estimator):
        evaluate = Evaluator(task, bench, None, "2*n_jobs")
        evaluate([{}])
        return evaluate.results, []
    results, searches = Results(task, None), []
    results.add([{}])
    for fold, (train, _) in enumerate(task.splits):
        started, search = perf_counter(), clone(task.estimator)
        if keep:
            searches.append(search)
        try:
            search._fit_rows(task.X, task.y, task.routed.fit, train, bench, native=not keep)
        except Mismatch:
            raise
        except (ValueError, TypeError) as error:
            results.fail([0], [fold], error)
            continue
        fitted = perf_counter()
        results.set_scores(0, fold, task.score(search, fold))
        times = {("fit", "time"): fitted - started, ("score", "time"): perf_counter() - fitted}
        results.set_scores(0, fold, times)
    return results, searches


def _run(task: Task, n_jobs: int | None, repeats: int, work: Any) -> Any:
    """Run ``work(bench)`` with a search's own device and limits, if the estimator is one."""
    if not _is_search(task.estimator):
        return on_workbench(task, task.estimator, Limits(n_jobs), repeats, repeats, work)
    search = task.estimator
    limits, (n_candidates, n_batches) = search._limits().beside(search.client), search._size()
    limits = limits if n_jobs is None or search.n_jobs else replace(limits, n_jobs=n_jobs)
    n_searches = repeats * len(task.splits)
    return on_workbench(
        task, search.estimator, limits, n_candidates * n_searches, n_batches * n_searches, work
    )


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """Score an estimator on each fold, as ``sklearn.model_selection.cross_validate`` does.

    Given one of gpusvm's searches, this is nested cross-validation. The outer folds then share
    the device, the features on it and their inner products.
    """
    if not _is_batched(estimator) or (return_estimator and not _is_search(estimator)):
        return sklearn.model_selection.cross_validate(**locals())
    task = make_task(
        "cross_validate", estimator, X, y, scoring, cv, _checked(params, groups),
        error_score, return_train_score, groups,
    )  # fmt: skip
    results, searches = _run(task, n_jobs, 1, partial(_validate, task, keep=return_estimator))
    results.check_some_worked()
    results.warn()
    found: dict[str, Any] = {"_".join(key): results.table(*key)[0] for key in TIMES}
    if return_estimator:
        found["estimator"] = searches
    if return_indices:
        found["indices"] = dict(zip(("train", "test"), zip(*task.splits, strict=True), strict=True))
    for metric in results.metrics:
        found |= {f"{part}_{metric}": results.table(part, metric)[0] for part in task.parts(0)}
    return found


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: Any = np.nan,
) -> NDArray[np.float64]:
    """Return one score for each fold. See ``cross_validate``."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("cross_val_score takes one metric. Use cross_validate for several.")
    return cross_validate(**locals())[f"test_{SINGLE}"]


def score_targets(
    estimator: Any, candidates: Sequence[Candidate], X: Any, targets: Sequence[Any], cv: Any,
    scoring: Any,
) -> NDArray[np.float64]:  # fmt: skip
    """Return each candidate's mean score for each target, (n_targets, n_candidates).

    All of them share the splits, the device, and the features on it with their inner products.
    """
    task = make_task("score_targets", estimator, X, targets[0], scoring, cv, {}, np.nan, False)

    def score_all(bench: Workbench) -> NDArray[np.float64]:
        scorers = (Evaluator(replace(task, y=y), bench, None, "2*n_jobs") for y in targets)
        return np.array([evaluate(candidates) for evaluate in scorers])

    size = len(candidates) * len(targets), len(targets)
    return on_workbench(task, estimator, Limits.current(), *size, score_all)


def _shuffled(y: Any, groups: Any, rng: np.random.RandomState) -> Any:
    """Permute the targets within each group, with the draws that scikit-learn makes."""
    order = np.arange(len(y))
    group = np.zeros(len(y), int) if groups is None else np.unique(groups, return_inverse=True)[1]
    for members in np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1]):
        order[members] = rng.permutation(members)
    return take(y, order)


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, NDArray[np.float64], float]:
    """Return the mean score, that of each shuffle of y, and the p-value, as scikit-learn does.

    Given one of gpusvm's searches, the whole search is repeated for each shuffle.
    """
    if not _is_batched(estimator):
        return sklearn.model_selection.permutation_test_score(**locals())
    check_count("n_permutations", n_permutations)
    cv = sklearn.model_selection.check_cv(cv, y, classifier=is_classifier(estimator))
    task = make_task(
        "permutation_test_score", estimator, X, y, scoring, cv, _checked(params, groups),
        "raise", False, groups,
    )  # fmt: skip

    def tasks() -> Iterator[Task]:
        yield task
        rng = check_random_state(random_state)
        for _ in range(n_permutations):
            shuffled = replace(task, y=_shuffled(task.y, to_host(groups), rng))
            yield replace(shuffled, splits=draw_splits(shuffled, cv))

    def score_all(bench: Workbench) -> list[float]:
        return [_validate(one, bench, False)[0].means([0])[0] for one in tasks()]

    score, *others = _run(task, n_jobs, 1 + n_permutations, score_all)
    shuffled = np.array(others)
    return score, shuffled, (np.count_nonzero(shuffled >= score) + 1) / (n_permutations + 1)
