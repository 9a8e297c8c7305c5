"""What a search holds fixed: the data, the splits and the scorers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # documented as public, despite the name

from gpusvm.devices.waiting import interruptibly

from .scoring import Routed, Scoring
from .splits import Rows, Splits
from .splits import Split as Split

type Candidate = dict[str, Any]


def n_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take(data: Any, rows: Rows | None) -> Any:
    return data if data is None or rows is None else _safe_indexing(data, rows)


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline and estimator.steps else estimator


def identity(value: Any) -> Any:
    """Return a key that is equal only for interchangeable values, while the value is alive."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


@dataclass
class Task:
    estimator: Any
    X: Any
    y: Any
    scoring: Scoring
    routed: Routed
    error_score: Any
    return_train_score: bool
    splits: Splits
    source: Any = field(repr=False)  # X as it was given, which may be on a card
    keeps_replicates: bool  # together by default; scikit-learn's names keep its folds instead

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    def build(self, candidate: Candidate) -> Any:
        """Return an unfitted estimator with a candidate's parameters."""
        return clone(self.estimator).set_params(**clone(candidate, safe=False))

    def subset(self, rows: Rows | None, train: Rows | None, estimator: Any) -> tuple[Any, Any]:
        """Return X and y for some rows, or all. A precomputed kernel keeps the training columns."""
        if rows is None or train is None or not get_tags(estimator).input_tags.pairwise:
            return take(self.X, rows), take(self.y, rows)
        if not hasattr(self.X, "shape"):
            raise ValueError("Precomputed kernels have to be passed as arrays or sparse matrices.")
        kernel = self.X if sp.issparse(self.X) else np.asarray(self.X)
        if kernel.ndim != 2 or kernel.shape[0] != kernel.shape[1]:
            raise ValueError("X should be a square kernel matrix")
        return kernel[np.ix_(rows, train)], take(self.y, rows)

    def cut(self, params: Mapping[str, Any], rows: Rows | None) -> dict[str, Any]:
        """Cut the parameters that have an entry for each row down to some rows."""
        return {
            name: take(value.tocsr() if sp.issparse(value) else value, rows)
            if self._is_per_row(value) and rows is not None
            else value
            for name, value in params.items()
        }

    def _is_per_row(self, value: Any) -> bool:
        sized = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return sized and n_rows(value) == n_rows(self.X)

    def fit(self, estimator: Any, rows: Rows | None) -> Any:
        X, y = self.subset(rows, rows, estimator)
        data, params = (X,) if y is None else (X, y), self.cut(self.routed.fit, rows)
        if type(last_step(estimator)).__module__.startswith("sklearn.svm"):
            interruptibly(lambda: estimator.fit(*data, **params))
        else:
            estimator.fit(*data, **params)
        return estimator

    def parts(self, fold: int) -> dict[str, Rows]:
        """Return the rows that a fold is scored on, by the name of their part."""
        train, test = self.splits[fold]
        return {"test": test, "train": train} if self.return_train_score else {"test": test}

    def score(self, fitted: Any, fold: int, names: Any = None) -> dict[tuple[str, str], Any]:
        """Return a fitted estimator's scores by (part, metric), or the error of a failed scorer."""
        scores: dict[tuple[str, str], Any] = {}
        for part, rows in self.parts(fold).items():
            for name in self.scoring.named if names is None else names:
                # Each scorer gets its own copy, since a step may work in place.
                X, y = self.subset(rows, self.splits[fold][0], fitted)
                options = self.cut(self.routed.score[name], rows)
                try:
                    data = (X,) if y is None else (X, y)
                    value = self.scoring.named[name](fitted, *data, **options)
                except Exception as error:
                    if self.error_score == "raise":
                        raise
                    value = error
                for metric, number in value.items() if isinstance(value, dict) else [(name, value)]:
                    scores[part, metric] = number
        return scores
