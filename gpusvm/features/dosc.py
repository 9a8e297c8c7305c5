"""Direct orthogonal signal correction (Westerhuis, de Jong and Smilde, 2001)."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.parameters import check_count, check_range, store
from gpusvm.sharing import shared

from .columns import read_target

CUTOFF = 1e-10  # of the largest singular value; centring leaves one that is only rounding


def _basis(matrix: NDArray[Any], scale: float) -> NDArray[np.float64]:
    """Return the left singular vectors that are not rounding, the leading ones first."""
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, values > CUTOFF * scale]


def _decompose(X: NDArray[Any], Y: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return X's singular values and right vectors, and the directions orthogonal to Y."""
    left, values, right = np.linalg.svd(X, full_matrices=False)
    rank = np.count_nonzero(values > CUTOFF * values[0])
    left, values, right = left[:, :rank], values[:rank], right[:rank]

    # In the coordinates of X's left singular vectors, X is diag(values)·right.
    explained = _basis(left.T @ Y, float(np.linalg.norm(Y)))
    rest = np.diag(values) - explained @ (explained.T * values)
    return values, right, _basis(rest, values.max(initial=0))


class DOSC(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centres spectra, and removes their largest variation that is orthogonal to the target.

    It learns from y, so it belongs inside a pipeline: fitted before a split, it makes even random
    labels look predictable.

    Parameters
    ----------
    n_components : int
        The most directions to remove.
    tol : float
        Singular values of X below this are not inverted. It is absolute, so X's units matter.
    task : {"auto", "classification", "regression"}
        Classes are one-hot encoded. See ``ReliefF``. A y of several columns is used as it is.

    Attributes
    ----------
    mean_, weights_, loadings_ : a row x becomes c − c·W·Pᵀ, where c = x − mean
    """

    n_components: int
    tol: float
    task: str

    def __init__(self, n_components: int = 6, *, tol: float = 1e-3, task: str = "auto") -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any) -> Self:
        check_count("n_components", self.n_components, 0)
        check_range("tol", self.tol, 0, np.inf)
        X, y = validate_data(self, X, y, dtype=float, multi_output=True, ensure_min_samples=2)
        if y.ndim == 2 and y.shape[1] > 1:
            Y = check_array(y, dtype=float, input_name="y")
        else:
            Y, (is_classes,) = read_target(y.ravel(), self.task)
            Y = (np.unique(Y) == Y).astype(float) if is_classes else Y
        self.mean_, Y = X.mean(axis=0), Y - Y.mean(axis=0)
        values, right, U = shared((DOSC, X, Y), 2 * X.nbytes, lambda: _decompose(X - self.mean_, Y))
        scores = U[:, : self.n_components] * (values >= self.tol)[:, None]
        self.weights_ = right.T @ (scores / values[:, None])
        self.loadings_ = right.T @ (values[:, None] * np.linalg.pinv(scores, CUTOFF).T)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        centred = validate_data(self, X, dtype=float, reset=False) - self.mean_
        return centred - centred @ self.weights_ @ self.loadings_.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
