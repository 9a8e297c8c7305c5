"""What a search holds fixed: the data, the splits and the scorers."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, get_tags  # documented as public, despite the name

Candidate: TypeAlias = dict[str, Any]
Split: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]
SINGLE = "score"  # the metric's name when there is only one


def n_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take(data: Any, rows: NDArray[Any]) -> Any:
    return None if data is None else _safe_indexing(data, rows)


def identity(value: Any) -> Any:
    """Return a key that is equal only for interchangeable values, while the value is alive."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def make_scorers(estimator: Any, scoring: Any) -> dict[str, Any] | Callable[..., Any]:
    """Return a scorer, or a dict of them if ``scoring`` names several."""
    if not isinstance(scoring, list | tuple | set | dict):
        return check_scoring(estimator, scoring)
    check_scoring(estimator, scoring)  # for its messages about duplicates and wrong types
    named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    return {name: check_scoring(estimator, metric) for name, metric in named.items()}


def _takes_weights(scorer: Any, estimator: Any, scoring: Any) -> bool:
    # scikit-learn's scorers all take the argument, and pass it on to a metric that may not.
    function = estimator.score if scoring is None else getattr(scorer, "_score_func", scorer)
    return "sample_weight" in inspect.signature(function).parameters


@dataclass
class Task:
    estimator: Any
    X: Any
    y: Any
    splits: list[Split]
    fit_params: Mapping[str, Any]
    scoring: Any
    error_score: Any
    return_train_score: bool

    def __post_init__(self) -> None:
        self.scorers = make_scorers(self.estimator, self.scoring)
        self._named = self.scorers if isinstance(self.scorers, dict) else {SINGLE: self.scorers}
        self._weighted: set[str] = set()
        if self.fit_params.get("sample_weight") is not None:
            for name, scorer in self._named.items():
                if _takes_weights(scorer, self.estimator, self.scoring):
                    self._weighted.add(name)
                else:
                    warnings.warn(
                        f"The scoring {scorer} does not support sample_weight.", stacklevel=2
                    )

    def build(self, candidate: Candidate) -> Any:
        """Return an unfitted estimator with a candidate's parameters."""
        return clone(self.estimator).set_params(**clone(candidate, safe=False))

    def subset(self, rows: NDArray[Any], train: NDArray[Any], estimator: Any) -> tuple[Any, Any]:
        """Return X and y for some rows. A precomputed kernel keeps only the training columns."""
        if not get_tags(estimator).input_tags.pairwise:
            return take(self.X, rows), take(self.y, rows)
        kernel = self.X if sp.issparse(self.X) else np.asarray(self.X)
        if kernel.ndim != 2 or kernel.shape[0] != kernel.shape[1]:
            raise ValueError("X should be a square kernel matrix")
        return kernel[np.ix_(rows, train)], take(self.y, rows)

    def fit_params_for(self, rows: NDArray[Any]) -> dict[str, Any]:
        """Cut the fit parameters that have an entry for each row down to some rows."""
        return {
            name: take(value, rows) if self._is_per_row(value) else value
            for name, value in self.fit_params.items()
        }

    def _is_per_row(self, value: Any) -> bool:
        sized = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return sized and n_rows(value) == n_rows(self.X)

    def score(self, fitted: Any, fold: int) -> dict[tuple[str, str], Any]:
        """Return a fitted estimator's scores by (part, metric), or the error of a failed scorer."""
        train, test = self.splits[fold]
        parts = {"test": test, "train": train} if self.return_train_score else {"test": test}
        scores: dict[tuple[str, str], Any] = {}
        for part, rows in parts.items():
            X, y = self.subset(rows, train, fitted)
            for name, scorer in self._named.items():
                options = {}
                if name in self._weighted:
                    options["sample_weight"] = take(self.fit_params["sample_weight"], rows)
                try:
                    value = (
                        scorer(fitted, X, **options)
                        if y is None
                        else scorer(fitted, X, y, **options)
                    )
                except Exception as error:
                    if self.error_score == "raise":
                        raise
                    value = error
                for metric, number in value.items() if isinstance(value, dict) else [(name, value)]:
                    scores[part, metric] = number
        return scores
