"""The commands' own steps, which prepare rows inside each fold. They trust their input."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone

from gpusvm.parameters import store


class TableEncoder(TransformerMixin, BaseEstimator):
    """Takes numbers in which NaN is missing, and in which a category is a code from 0.

    A missing number becomes the training rows' median, and numbers are then standardised. A
    category gets a column for each code seen in training, and one for missing if that was seen.

    Parameters
    ----------
    categories : array of int
        The places of the columns that hold codes.
    scale : bool
        False leaves numbers in their units, as spectra need.
    selector : one of gpusvm's selectors, or None
        Chooses among the columns first. It is told which are categories.
    """

    categories: Any
    scale: bool
    selector: Any

    def __init__(self, categories: Any = (), *, scale: bool = True, selector: Any = None) -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        values = np.asarray(X, float)
        is_category = np.isin(np.arange(values.shape[1]), self.categories)
        self.n_features_in_, kept = len(is_category), np.arange(len(is_category))
        if self.selector is not None:
            self.selector_ = clone(self.selector).set_params(categorical=is_category).fit(values, y)
            kept = np.sort(self.selector_.selected_)
        self.numbers_, self.categories_ = kept[~is_category[kept]], kept[is_category[kept]]
        numbers = values[:, self.numbers_]
        self.medians_ = np.zeros(numbers.shape[1])
        if (is_known := (numbers == numbers).any(axis=0)).any():
            known = numbers[:, is_known]
            self.medians_[is_known] = (np.nanmedian if np.isnan(known).any() else np.median)(
                known, 0
            )
        numbers = np.where(numbers == numbers, numbers, self.medians_)
        varies = np.ptp(numbers, axis=0) > 0
        self.mean_ = numbers.mean(axis=0) * self.scale
        self.scale_ = np.where(varies & self.scale, numbers.std(axis=0), 1.0)
        codes = self._codes(values)
        seen = np.zeros((codes.shape[1], codes.max(initial=0) + 1), bool)
        seen[np.arange(codes.shape[1]), codes] = True
        self.levels_ = np.array(
            np.nonzero(seen)
        )  # each output's place in categories_, and its code plus one
        return self

    def _codes(self, values: NDArray[Any]) -> NDArray[np.intp]:
        return np.nan_to_num(values[:, self.categories_] + 1).astype(np.intp)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the numbers, and then a column for each of ``levels_``."""
        values = np.asarray(X, float)
        numbers = values[:, self.numbers_]
        numbers = (np.where(numbers == numbers, numbers, self.medians_) - self.mean_) / self.scale_
        return np.hstack([numbers, self._codes(values)[:, self.levels_[0]] == self.levels_[1]])


class SpreadScaler(TransformerMixin, BaseEstimator):
    """Scales all columns by one factor, so that rows lie at a mean square of 1 from their centre.

    Distances keep their proportions, and one range of γ then suits any embedding.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.mean_, self.scale_ = np.mean(X, axis=0), float(np.var(X, axis=0).sum()) ** 0.5 or 1.0
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        return (X - self.mean_) / self.scale_
