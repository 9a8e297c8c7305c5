"""What all searches share: freezing the splits, choosing the best candidate, and refitting it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import copy, deepcopy
from functools import cached_property, partial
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
from gpusvm.sweeps.checkpoint import Section, section_of
from gpusvm.sweeps.cluster import Crew
from gpusvm.sweeps.fingerprints import digest

from .edges import warn_of_edges
from .evaluator import Evaluator
from .preparation import NO_FITS, make_task, on_workbench, weigh
from .remote import Hand, RemoteEvaluator
from .resume import Journal
from .route import as_native
from .scoring import SINGLE, Scoring
from .splits import Rows
from .task import Task
from .workbench import Workbench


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
        check_is_fitted(self, "best_estimator_")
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
    checkpoint: Any
    client: Any

    @abstractmethod
    def _search(self, evaluate: Evaluator) -> None:
        """Pass populations of candidates to ``evaluate``."""

    @abstractmethod
    def _size(self) -> tuple[int, int]:
        """Check the search's own parameters. Return about how many candidates and populations."""

    @abstractmethod
    def _spaces(self) -> Any:
        """Return the grids or distributions."""

    def _identity(self) -> dict[str, Any]:
        """Return the search's own settings that a checkpoint must have been made with."""
        return {"search class": type(self).__name__}

    def _seed(self, evaluate: Evaluator) -> Any:
        given = getattr(self, "random_state", None)
        return evaluate.journal.seed if given is None and evaluate.journal else given

    def _limits(self) -> Limits:
        sizes = self.n_jobs, self.memory_limit, self.device_memory_limit
        return Limits(*sizes, self.device, self.trainer)

    def __sklearn_clone__(self) -> Self:
        """A connection cannot be copied, so clones share it."""
        shared = {"client": self.client, "checkpoint": self.checkpoint}
        bare: Any = copy(self)
        vars(bare).update(dict.fromkeys(shared))
        twin: Any = BaseEstimator.__sklearn_clone__(bare)
        vars(twin).update(shared)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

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
        limits, size = self._limits().beside(self.client), self._size()
        with section_of(self.checkpoint) as section:
            task, journal = self._task(X, y, params, None, section)
            work = partial(self._evaluate, task, journal)
            evaluate = on_workbench(task, self.estimator, limits, *size, work)
        with limits.applied():
            return self._refit(self._conclude(evaluate), None, native=False)

    def _fit_rows(
        self, X: Any, y: Any, params: dict[str, Any], rows: Rows, bench: Workbench, native: bool
    ) -> Self:
        """Fit on one outer fold. With ``native``, our SVM does the refit whatever was given."""
        with section_of(self.checkpoint) as section:
            own = section and section.part(digest(rows, y))
            evaluate = self._evaluate(*self._task(X, y, params, rows, own), bench)
        return self._refit(self._conclude(evaluate), rows, native)

    def _task(
        self, X: Any, y: Any, params: dict[str, Any], rows: Rows | None, section: Section | None
    ) -> tuple[Task, Journal | None]:
        journal = Journal(section) if section else None
        task = make_task(
            type(self).__name__, self.estimator, X, y, self.scoring,
            journal.seeded(self.cv) if journal else self.cv, params,
            self.error_score, self.return_train_score,
            is_search=True, rows=rows, keeps_replicates=self._keeps_replicates,
        )  # fmt: skip
        if task.scoring.is_several:
            self._refit_metric(list(task.scoring.named))
        if journal:
            journal.begin(task, self._identity(), getattr(self, "max_evals", None))
        return task, journal

    def _evaluate(self, task: Task, journal: Journal | None, bench: Workbench) -> Evaluator:
        with ExitStack() as stack:
            if self.client is None:
                evaluate = Evaluator(task, bench, self.refit, self.pre_dispatch)
            else:
                limits, load = weigh(task, self.estimator, self._limits(), *self._size())
                evaluate = RemoteEvaluator(task, bench, self.refit, self.pre_dispatch)
                evaluate.crew = stack.enter_context(Crew(self.client, Hand(task, load), limits))
            evaluate.journal = journal
            try:
                self._search(evaluate)
            except KeyboardInterrupt:  # keep the results so far, and no model from an earlier fit
                for name in [name for name in vars(self) if name.endswith("_")]:
                    delattr(self, name)
                with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                    self._conclude(evaluate)
                raise
        return evaluate

    def _conclude(self, evaluate: Evaluator) -> Task:
        """Set every fitted attribute but the refit's."""
        task, results = evaluate.task, evaluate.results
        results.drop_unfinished()
        if not results.candidates:
            raise ValueError(NO_FITS)
        results.check_some_worked()
        results.warn()
        self.cv_results_ = results.cv_results()
        self.scorer_, self.n_splits_ = task.scoring.given, len(task.splits)
        self.multimetric_ = task.scoring.is_several or results.metrics not in ([], [SINGLE])
        local = evaluate.batched.bench.device.name if evaluate.n_batched else "cpu"
        self.device_ = ", ".join(sorted(evaluate.devices)) or local
        self.trainer_, self.path_reason_ = evaluate.batched.trainer, "; ".join(evaluate.reasons)
        self.path_ = (
            "batched" if not evaluate.reasons else "mixed" if evaluate.n_batched else "joblib"
        )
        if self.refit or not self.multimetric_:
            self._choose(self._refit_metric(results.metrics) if self.multimetric_ else SINGLE)
        return task

    def _refit(self, task: Task, rows: Rows | None, native: bool) -> Self:
        self.__dict__.pop("feature_names_in_", None)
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

    @cached_property
    def feature_names_in_(self) -> Any:
        """The best estimator's. As in scikit-learn it can be set, which SHAP does on a copy."""
        return self.best_estimator_.feature_names_in_
