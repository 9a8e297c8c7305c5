"""What all searches share: freezing the splits, choosing the best candidate, and refitting it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from numbers import Integral
from time import perf_counter
from typing import Any, Self

import numpy as np
import sklearn.model_selection
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusvm.devices import Limits
from gpusvm.devices.cuda import like_input, to_host

from .edges import warn_of_edges
from .evaluator import Evaluator
from .features import Workbench
from .preparation import NO_FITS, make_task, on_workbench
from .route import as_native
from .scoring import SINGLE, Scoring
from .task import Rows, Task


def _has(name: str) -> Callable[[Any], bool]:
    def check(search: Any) -> bool:
        if not search.refit:
            raise AttributeError(
                f"This {type(search).__name__} instance was initialized with `refit=False`. "
                f"{name} is available only after refitting on the best parameters."
            )
        if name != "score":  # which is the scorer's work
            getattr(getattr(search, "best_estimator_", search.estimator), name)
        return True

    return check


def _delegated(name: str) -> Any:
    def method(self: Any, X: Any) -> Any:
        check_is_fitted(self)
        return like_input(getattr(self.best_estimator_, name)(to_host(X)), X)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` on the best estimator."
    return available_if(_has(name))(method)


class BaseSearch(MetaEstimatorMixin, BaseEstimator, ABC):
    """A subclass says which candidates to score."""

    _keeps_replicates = False  # see Task

    estimator: Any
    scoring: Any
    n_jobs: int | None
    refit: Any
    cv: Any
    verbose: int
    pre_dispatch: int | str
    error_score: Any
    return_train_score: bool
    device: str
    trainer: str
    memory_limit: int | None
    device_memory_limit: int | None

    @abstractmethod
    def _search(self, evaluate: Evaluator) -> None:
        """Pass populations of candidates to ``evaluate``."""

    @abstractmethod
    def _size(self) -> tuple[int, int]:
        """Check the search's own parameters. Return about how many candidates and populations."""

    @abstractmethod
    def _spaces(self) -> Any:
        """Return the grids or distributions."""

    def _limits(self) -> Limits:
        sizes = self.n_jobs, self.memory_limit, self.device_memory_limit
        return Limits(*sizes, self.device, self.trainer)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata go to the estimator, the splitter and the scorers."""
        return Scoring(self.estimator, self.scoring).router(type(self).__name__, self.cv)

    def _sk_visual_block_(self) -> Any:
        """Show the best estimator in a notebook, as scikit-learn's searches do."""
        return sklearn.model_selection.GridSearchCV._sk_visual_block_(self)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.pairwise, tags.input_tags.sparse = (
            inner.input_tags.pairwise,
            inner.input_tags.sparse,
        )
        return tags

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score the candidates, and refit the best on all rows.

        ``groups`` goes to the splitter, and any other keyword to the estimator's ``fit``.
        """
        limits, size, task = self._limits(), self._size(), self._task(X, y, params, None)
        evaluate = on_workbench(task, self.estimator, limits, *size, partial(self._evaluate, task))
        with limits.applied():
            return self._conclude(evaluate, None, native=False)

    def _fit_rows(
        self, X: Any, y: Any, params: dict[str, Any], rows: Rows, bench: Workbench, native: bool
    ) -> Self:
        """Fit on one outer fold. With ``native``, our SVM does the refit whatever was given."""
        return self._conclude(self._evaluate(self._task(X, y, params, rows), bench), rows, native)

    def _task(self, X: Any, y: Any, params: dict[str, Any], rows: Rows | None) -> Task:
        if isinstance(self.scoring, list | tuple | set | dict):
            self._refit_metric(list(Scoring(self.estimator, self.scoring).named))
        return make_task(
            type(self).__name__, self.estimator, X, y, self.scoring, self.cv, params,
            self.error_score, self.return_train_score, rows=rows,
            keeps_replicates=self._keeps_replicates,
        )  # fmt: skip

    def _evaluate(self, task: Task, bench: Workbench) -> Evaluator:
        evaluate = Evaluator(task, bench, self.refit, self.pre_dispatch)
        self._search(evaluate)
        return evaluate

    def _conclude(self, evaluate: Evaluator, rows: Rows | None, native: bool) -> Self:
        task, results = evaluate.task, evaluate.results
        if not results.candidates:
            raise ValueError(NO_FITS)
        results.check_some_worked()
        results.warn()
        self.cv_results_ = results.cv_results()
        self.scorer_, self.n_splits_ = task.scoring.given, len(task.splits)
        self.multimetric_ = task.scoring.is_several or results.metrics not in ([], [SINGLE])
        self.device_ = evaluate.batched.bench.device.name if evaluate.n_batched else "cpu"
        self.trainer_, self.path_reason_ = evaluate.batched.trainer, "; ".join(evaluate.reasons)
        self.path_ = (
            "batched" if not evaluate.reasons else "mixed" if evaluate.n_batched else "joblib"
        )
        if self.refit or not self.multimetric_:
            self._choose(self._refit_metric(results.metrics) if self.multimetric_ else SINGLE)
        if self.refit:
            started, best = perf_counter(), task.build(self.best_params_)
            self.best_estimator_ = task.fit(as_native(best) if native else best, rows)
            self.refit_time_ = perf_counter() - started
        return self

    def _refit_metric(self, metrics: list[str]) -> Any:
        if self.refit is not False and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a "
                f"callable to refit, or to False; got {self.refit!r}, and the keys are {metrics}."
            )
        return self.refit

    def _choose(self, metric: str) -> None:
        """Set the best candidate. A tie goes to the first."""
        results = self.cv_results_
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(index) < len(results["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            index = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][index]
            tied = [
                results["params"][row]
                for row in np.flatnonzero(results[f"rank_test_{metric}"] == 1)
            ]
            if np.isfinite(self.best_score_):
                warn_of_edges(self._spaces(), tied)
        self.best_index_, self.best_params_ = index, results["params"][index]

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the best estimator with the search's own scorer."""
        _has("score")(self)
        check_is_fitted(self)
        scoring = Scoring(self.estimator, self.scoring)
        name = self.refit if scoring.is_several else SINGLE
        params = scoring.for_score(type(self).__name__, name, params) if params else {}
        score = scoring.named[name](self.best_estimator_, to_host(X), to_host(y), **params)
        return score[self.refit] if isinstance(score, dict) else score

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")
    classes_ = property(lambda self: self.best_estimator_.classes_)
    n_features_in_ = property(lambda self: self.best_estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.best_estimator_.feature_names_in_)
