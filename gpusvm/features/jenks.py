"""Fisher-Jenks natural breaks."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.parameters import check_count, store

MOST_ROWS = 100_000  # the search for breaks takes quadratic time


class JenksBinner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Cuts each column into the classes 0, 1, ... with the least within-class sum of squares.

    Upper bounds are inclusive, values beyond the training range join the end classes, and NaN
    stays NaN. To bin a target, fit on the training rows' values as one column.

    Attributes
    ----------
    breaks_ : (n_features, n_classes + 1): the least value, then each class's greatest
    """

    n_classes: int

    def __init__(self, n_classes: int = 3) -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        from jenkspy import jenks_breaks

        check_count("n_classes", self.n_classes, 2)
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", ensure_min_samples=2)
        if len(X) > MOST_ROWS:
            raise ValueError(f"JenksBinner takes up to {MOST_ROWS:,} rows. Fit it on a sample.")
        breaks = []
        for name, column in zip(self.get_feature_names_out(), X.T, strict=True):
            known = np.sort(column[column == column])
            if (n_distinct := len(np.unique(known))) < self.n_classes:
                raise ValueError(
                    f"Column {name!r} has {n_distinct} distinct values, "
                    f"too few for n_classes={self.n_classes}."
                )
            centred = known - known.mean()  # jenkspy's sums of squares lose an offset's digits
            breaks.append(
                known[np.searchsorted(centred, jenks_breaks(centred, int(self.n_classes)))]
            )
        self.breaks_ = np.array(breaks)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "breaks_")
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return np.where(X == X, (X[:, :, None] > self.breaks_[:, 1:-1]).sum(axis=2), np.nan)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
