"""Checks rows as scikit-learn does, but lets a plain array of floats through in microseconds."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data


def is_plain(array: Any, n_dims: int, kinds: str = "f") -> bool:
    """Whether scikit-learn would accept an array as it is."""
    if type(array) is not np.ndarray or array.ndim != n_dims or array.dtype.kind not in kinds:
        return False
    if array.dtype.kind != "f":
        return array.size > 0
    return array.dtype == np.float64 and 0 < array.size < 2**16 and bool(np.isfinite(array).all())


def training_rows(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    if not (is_plain(X, 2) and is_plain(y, 1, "fiubU") and len(X) == len(y)):
        return validate_data(estimator, X, y, dtype=np.float64, accept_sparse="csr")
    vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_ = X.shape[1]
    return X, y


def new_rows(estimator: Any, X: Any, sparse: bool = True) -> Any:
    has_names = hasattr(estimator, "feature_names_in_")
    if not has_names and is_plain(X, 2) and X.shape[1] == estimator.n_features_in_:
        return X
    return validate_data(
        estimator, X, dtype=np.float64, accept_sparse=sparse and "csr", reset=False
    )
