"""What the feature selectors share."""

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.sharing import shared

from .columns import Columns, read_columns, read_target


class Selector(SelectorMixin, BaseEstimator):
    """Fitting is a study of the rows, which does not depend on the count, and then a choice.

    Within one search, selectors that differ only in the count study the same rows once.
    """

    n_features_to_select: int | float | None
    categorical: Any
    task: str

    @abstractmethod
    def _study(self, X: Columns, y: Columns) -> Any:
        """Do the costly part."""

    def _choose(self, study: Any, count: int) -> NDArray[np.intp]:
        """Return the chosen columns, best first. By default the study is a score for each."""
        self.scores_ = study.copy()
        return np.argsort(-study, kind="stable")[:count]

    def _count(self, n_features: int) -> int:
        wanted: Any = self.n_features_to_select
        if wanted is None:
            return max(1, n_features // 2)
        if isinstance(wanted, Integral) and 1 <= int(wanted) <= n_features:
            return int(wanted)
        if not isinstance(wanted, Integral) and isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            return max(1, int(float(wanted) * n_features))
        raise ValueError(
            "n_features_to_select must be None, a share, or a count up to "
            f"n_features={n_features}; "
            f"got {wanted!r}."
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Choose features by how much they tell about y."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        checked = validate_data(self, X, dtype=None, ensure_all_finite=False, ensure_min_samples=2)
        check_consistent_length(checked, y)
        count = self._count(checked.shape[1])
        data = read_columns(X, checked, self.categorical), read_target(y, self.task)
        inputs = type(self), self.get_params() | {"n_features_to_select": None}, data
        study = shared(inputs, 4 * checked.size, lambda: self._study(*data))
        self.selected_ = self._choose(study, count)
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
