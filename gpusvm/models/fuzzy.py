"""A Gaussian neuro-fuzzy classifier (Sun and Jang, 1993)."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.parameters import check_count, check_range, store
from gpusvm.svm.routing import RequestsWeights
from gpusvm.svm.targets import Targets

WIDEST = 1e3  # in standard deviations: by then a rule ignores the feature


def strengths(X: Any, centres: Any, widths: Any, weights: Any) -> NDArray[np.float64]:
    """Return each rule's share of each row's total weighted strength. Computed in logs."""
    sharpness = widths**-2.0
    squares = X**2 @ sharpness.T - 2 * X @ (centres * sharpness).T
    return softmax(
        np.log(weights.sum(axis=1)) - (squares + (centres**2 * sharpness).sum(axis=1)) / 2, axis=1
    )


def loss_and_gradient(flat: Any, X: Any, one_hot: Any, weights: Any) -> tuple[float, NDArray[Any]]:
    """Return the mean squared error, and its slope in the centres and log widths."""
    centres, log_widths = flat.reshape(2, len(weights), -1)
    shares, votes = strengths(X, centres, np.exp(log_widths), weights), weights > 0
    output = shares @ votes
    slope = 2 * (output - one_hot) / len(X)
    pull = shares * (slope @ votes.T - (slope * output).sum(axis=1, keepdims=True))
    total, first, second = pull.sum(axis=0)[:, None], pull.T @ X, pull.T @ X**2
    slopes = first - centres * total, second - 2 * centres * first + centres**2 * total
    return np.square(output - one_hot).sum() / len(X), (slopes * np.exp(-2 * log_widths)).ravel()


class NeuroFuzzyClassifier(ClassifierMixin, RequestsWeights, BaseEstimator):
    """If-then rules with Gaussian memberships, started by k-means and refined by L-BFGS.

    A rule's strength is the product of its memberships. A class's probability is its rules' share
    of the weighted strengths. One-hot encode categories first.

    Parameters
    ----------
    n_rules : int
        For each class, or fewer if it has fewer distinct rows.
    min_width : float
        The narrowest membership, in standard deviations of its feature.
    max_iter : int
        L-BFGS iterations on the squared error; 0 keeps the k-means rules.

    Attributes
    ----------
    centres_, widths_ : (n_rules_in_all, n_features), in the features' own units
    weights_ : (n_rules_in_all, n_classes): a rule's share of its class's rows
    """

    n_rules: int
    min_width: float
    max_iter: int
    random_state: Any

    def __init__(
        self,
        n_rules: int = 1,
        *,
        min_width: float = 0.5,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        store(self, locals())

    def _start(self, X: NDArray[Any], labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        rules = []
        for label, member in enumerate(np.eye(len(self.classes_))):
            rows = X[labels == label]
            count, clusters = min(self.n_rules, len(np.unique(rows, axis=0))), np.zeros(len(rows))
            if count > 1:
                clusters = KMeans(count, n_init=3, random_state=self.random_state).fit_predict(rows)
            for own in (rows[clusters == cluster] for cluster in np.unique(clusters)):
                widths = np.maximum(own.std(axis=0), self.min_width)
                rules.append((own.mean(axis=0), np.log(widths), member * len(own) / len(rows)))
        return tuple(map(np.array, zip(*rules, strict=True)))

    def fit(self, X: Any, y: Any) -> Self:
        check_count("n_rules", self.n_rules)
        check_count("max_iter", self.max_iter, 0)
        check_range("min_width", self.min_width, 1e-6, WIDEST)
        X, y = validate_data(self, X, y, dtype=float)
        targets = Targets(y, classifies=True)
        targets.check_trainable(np.ones(len(X)))
        self.classes_, self._scaler = (
            targets.classes,
            StandardScaler().set_output(transform="default"),
        )
        X = self._scaler.fit_transform(X)
        *start, self.weights_ = self._start(X, targets.values)
        flat, size, self.n_iter_ = np.ravel(start), start[0].size, 0
        if self.max_iter:
            # Centres stay among the data, or separable classes would drive them far outside it.
            low, high = (
                np.r_[np.tile(centre, len(self.weights_)), np.full(size, np.log(width))]
                for centre, width in ((X.min(axis=0), self.min_width), (X.max(axis=0), WIDEST))
            )
            found = minimize(
                loss_and_gradient, flat,
                (X, np.eye(len(self.classes_))[targets.values], self.weights_),
                "L-BFGS-B", jac=True, bounds=Bounds(low, high), options={"maxiter": self.max_iter},
            )  # fmt: skip
            flat, self.n_iter_ = found.x, max(1, found.nit)
        centres, log_widths = flat.reshape(2, len(self.weights_), -1)
        self.centres_ = self._scaler.inverse_transform(centres)
        self.widths_ = np.exp(log_widths) * self._scaler.scale_
        return self

    def _standard_rules(self) -> tuple[NDArray[Any], NDArray[Any]]:
        check_is_fitted(self, "centres_")
        return self._scaler.transform(self.centres_), self.widths_ / self._scaler.scale_

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        rules = self._standard_rules()
        X = self._scaler.transform(validate_data(self, X, dtype=float, reset=False))
        return strengths(X, *rules, self.weights_) @ (self.weights_ > 0)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def rules(self, max_terms: int | None = 5) -> list[str]:
        """Return the rules as sentences, with the terms that exclude the most rows first."""
        centres, widths = self._standard_rules()
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        sentences = []
        for rule, weights in enumerate(self.weights_):
            order = np.argsort(-(1 + centres[rule] ** 2) / widths[rule] ** 2, kind="stable")
            terms = [
                f"{names[j]} is about {self.centres_[rule, j]:.3g} (± {self.widths_[rule, j]:.2g})"
                for j in order[:max_terms]
            ]
            terms += [f"{len(order) - len(terms)} weaker terms"] * (len(terms) < len(order))
            outcome = f"{self.classes_[weights.argmax()]} (weight {weights.max():.2f})"
            sentences.append(f"IF {' AND '.join(terms)} THEN {outcome}")
        return sentences
