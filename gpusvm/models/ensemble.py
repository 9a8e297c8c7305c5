"""The wheat study's ensemble with weighted accuracy."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.parameters import store
from gpusvm.search.replicates import find_units, split_units
from gpusvm.search.validation import cross_val_score
from gpusvm.svm.routing import RequestsWeights
from gpusvm.svm.svc import SVC
from gpusvm.svm.targets import Targets


def six_kernels(device: str = "auto") -> list[tuple[str, SVC]]:
    """Return the study's SVMs. Polynomials have coef0=1, or degree 2 could not tell x from −x."""
    kernels: dict[str, Any] = {name: {"kernel": name} for name in ("linear", "rbf", "sigmoid")}
    kernels |= {f"poly{d}": {"kernel": "poly", "degree": d, "coef0": 1} for d in (1, 2, 3)}
    return [(name, SVC(gamma="auto", device=device, **own)) for name, own in kernels.items()]


class AccuracyWeightedEnsemble(ClassifierMixin, RequestsWeights, BaseEstimator):
    """Lets classifiers vote, each in proportion to its out-of-fold accuracy on the training rows.

    Parameters
    ----------
    estimators : list of (name, classifier) or None
        None is six SVMs: linear, RBF, sigmoid and polynomials of degree 1 to 3. Scale X for them.
    ordered : bool or list
        For ordered classes, the weighted mean of the predicted ranks is cut into equal parts
        instead, as published. Give the classes from lowest to highest, or True for sorted numbers.
    cv : splitter, int or None
        None is five stratified folds that keep each group, and copies of a row, on one side.
    device : str
        For the six SVMs.

    Attributes
    ----------
    estimators_, accuracies_, weights_ : in the order of ``names_``
    """

    estimators: list[tuple[str, Any]] | None
    ordered: Any
    cv: Any
    random_state: Any
    device: str

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        ordered: Any = False,
        cv: Any = None,
        random_state: Any = 0,
        device: str = "auto",
    ) -> None:
        store(self, locals())

    def _ranks(self) -> NDArray[np.intp] | None:
        if isinstance(self.ordered, bool):
            if self.ordered and self.classes_.dtype.kind not in "biuf":
                raise ValueError(
                    "Names have no order of their own: give ordered=[lowest, ..., highest]."
                )
            return np.arange(len(self.classes_)) if self.ordered else None
        order = list(self.ordered)
        if missing := [label for label in self.classes_.tolist() if label not in order]:
            raise ValueError(f"ordered leaves out the classes {missing}.")
        return np.argsort(np.argsort([order.index(label) for label in self.classes_.tolist()]))

    def _checked(self, X: Any, reset: bool) -> Any:
        """The user's own members may take any X, such as a data frame with text."""
        own = self.estimators is not None
        return validate_data(self, X, reset=reset, skip_check_array=own)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        if y is None:
            raise ValueError("The ensemble requires y to be passed, but the target y is None")
        members = six_kernels(self.device) if self.estimators is None else self.estimators
        if not members or not all(isinstance(m, tuple | list) and len(m) == 2 for m in members):
            raise ValueError("estimators must be a list of (name, classifier) pairs.")
        X, targets = self._checked(X, reset=True), Targets(y, classifies=True)
        check_consistent_length(X, targets.values, groups)
        targets.check_trainable(np.ones(len(targets.values)))
        self.classes_, y = targets.classes, targets.classes[targets.values]
        self.ranks_, self.names_ = self._ranks(), [name for name, _ in members]
        if self.cv is None:
            splits = split_units(
                targets.values, find_units(X, y, groups), self.random_state, fewest=2
            )
        else:
            splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        # A fold whose training rows lack all classes but one says nothing about any member.
        splits = [split for split in splits if len(set(targets.values[split[0]])) > 1]
        sizes = [len(test) for _, test in splits]
        scores = [
            cross_val_score(m, X, y, cv=splits, scoring="accuracy", error_score="raise")
            for _, m in members
        ]
        self.accuracies_ = np.average(scores, axis=1, weights=sizes)
        merits = self.accuracies_ if self.accuracies_.any() else np.ones(len(members))
        self.weights_ = merits / merits.sum()
        self.estimators_ = [clone(member).fit(X, y) for _, member in members]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each class's share of the weighted votes."""
        check_is_fitted(self, "estimators_")
        X = self._checked(X, reset=False)
        votes = [
            np.asarray(member.predict(X))[:, None] == self.classes_ for member in self.estimators_
        ]
        return np.tensordot(self.weights_, votes, 1)

    def predict(self, X: Any) -> NDArray[Any]:
        shares, k = self.predict_proba(X), len(self.classes_)
        if self.ranks_ is None:
            return self.classes_[shares.round(12).argmax(axis=1)]
        rank = np.floor((shares @ self.ranks_ * k / (k - 1)).round(12)).clip(max=k - 1)
        return self.classes_[np.argsort(self.ranks_)[rank.astype(int)]]
