"""What all searches share: freezing the splits, choosing the best candidate, and refitting it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from numbers import Integral, Real
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusvm.devices import Limits, check_trainer

from .evaluator import Evaluator
from .task import SINGLE, Split, Task, n_rows


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")


def _has(name: str) -> Callable[[Any], bool]:
    def check(search: Any) -> bool:
        if not search.refit:
            raise AttributeError("This search has no best estimator to use, because refit=False.")
        getattr(getattr(search, "best_estimator_", search.estimator), name)
        return True

    return check


def _delegated(name: str) -> Any:
    def method(self: Any, X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` on the best estimator."
    return available_if(_has(name))(method)


class BaseSearch(MetaEstimatorMixin, BaseEstimator, ABC):
    """A subclass says which candidates to score."""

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

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's ``locals()`` as attributes, unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @abstractmethod
    def _search(self, evaluate: Evaluator) -> None:
        """Pass populations of candidates to ``evaluate``."""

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
        if self.error_score != "raise" and not isinstance(self.error_score, Real):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        trainer = check_trainer(self.trainer)
        limits = Limits(self.n_jobs, self.memory_limit, self.device_memory_limit)
        X, y, groups = indexable(X, y, params.pop("groups", None))
        if params and get_config()["enable_metadata_routing"]:
            raise ValueError(
                "gpusvm's searches do not route metadata: turn enable_metadata_routing off."
            )
        task = Task(
            self.estimator, X, y, self._splits(X, y, groups), params,
            self.scoring, self.error_score, self.return_train_score,
        )  # fmt: skip
        if isinstance(task.scorers, dict):
            self._refit_metric(list(task.scorers))

        with limits.applied():
            evaluate = Evaluator(task, self.device, self.refit, self.n_jobs, self.pre_dispatch)
            self._search(evaluate)
            results = evaluate.results
            if not results.candidates:
                raise ValueError("No fits were performed: there are no candidates.")
            results.check_some_worked()
            results.warn()
            self.cv_results_ = results.cv_results()
            self.scorer_, self.n_splits_ = task.scorers, len(task.splits)
            self.multimetric_ = isinstance(task.scorers, dict) or results.metrics not in (
                [],
                [SINGLE],
            )
            self.device_, self.trainer_ = evaluate.device_name, trainer
            if self.refit or not self.multimetric_:
                self._choose(self._refit_metric(results.metrics) if self.multimetric_ else SINGLE)
            if self.refit:
                started, best = perf_counter(), task.build(self.best_params_)
                best.fit(*((X,) if y is None else (X, y)), **params)
                self.best_estimator_, self.refit_time_ = best, perf_counter() - started
        return self

    def _splits(self, X: Any, y: Any, groups: Any) -> list[Split]:
        """Draw the splits once, as row numbers, so that every candidate meets the same ones."""
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        rows = np.arange(n_rows(X))
        drawn = splitter.split(X, y, **({} if groups is None else {"groups": groups}))
        splits = [(rows[train], rows[test]) for train, test in drawn]
        if not splits:
            raise ValueError("No fits were performed: cv gave no splits.")
        return splits

    def _refit_metric(self, metrics: list[str]) -> Any:
        if self.refit is not False and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key, "
                f"a callable or False; got {self.refit!r}, and the keys are {metrics}."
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
        self.best_index_, self.best_params_ = index, results["params"][index]

    def score(self, X: Any, y: Any = None) -> Any:
        """Score the best estimator with the search's own scorer."""
        _has("fit")(self)
        check_is_fitted(self)
        scorer = self.scorer_[self.refit] if isinstance(self.scorer_, dict) else self.scorer_
        score = scorer(self.best_estimator_, X, y)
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
