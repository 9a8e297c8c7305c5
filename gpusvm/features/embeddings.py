"""Embeddings that can also place rows that they were not fitted on."""

from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import KernelPCA
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.parameters import check_choice, check_count, check_range, store

DENSE_ROWS = 2000  # beyond this, an iterative eigensolver is quicker
LEAST_DIVISOR = 0.01  # of |1 − λ|; a smaller one would blow a new row's coordinate up


class _Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int
    embedding_: NDArray[np.float64]

    def _training_rows(self, X: Any) -> NDArray[np.float64]:
        check_count("n_components", self.n_components)
        X = validate_data(self, X, dtype=float)
        if self.n_components >= len(X):
            raise ValueError(f"n_components must be below n_samples={len(X)}.")
        self._n_features_out = self.n_components
        return X

    def _new_rows(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "embedding_")
        return validate_data(self, X, dtype=float, reset=False)


class ClassicalMDS(_Embedding):
    """Classical scaling: the leading eigenvectors of −½·H·D²·H, for any scikit-learn ``metric``.

    New rows are placed by their distances to the training rows (Gower, 1968). With Euclidean
    distances it equals PCA.
    """

    metric: Any

    def __init__(self, n_components: int = 2, *, metric: Any = "euclidean") -> None:
        store(self, locals())

    def _products(self, X: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.metric != "precomputed":
            X = pairwise_distances(X - self._centre, self._rows, self.metric)
        return -0.5 * X**2

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training_rows(X)
        self._centre = X.mean(axis=0) * (self.metric == "euclidean")  # keeps distances exact
        self._rows = X - self._centre
        solver = "dense" if len(X) <= DENSE_ROWS else "arpack"
        self._pca = KernelPCA(
            self.n_components, kernel="precomputed", eigen_solver=solver, random_state=0
        )
        self.embedding_ = self._pca.set_output(transform="default").fit_transform(self._products(X))
        self.eigenvalues_ = self._pca.eigenvalues_
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        X = self._new_rows(X)
        return self._pca.transform(self._products(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


class LaplacianEigenmaps(_Embedding):
    """Solves (D − W)·v = λ·D·v on the neighbour graph W (Belkin and Niyogi, 2003).

    A new row is placed at Σwᵢvᵢ / ((1 − λ)·Σwᵢ) over its neighbours, and a copy of a training row
    where that row is.

    Parameters
    ----------
    n_neighbors : int or None
        A graph that falls apart is refused. None starts at 10, and doubles until it holds together.
    weights : {"heat", "binary"}
        exp(−‖x − z‖² / t), or 1.
    t : float or None
        None is the mean squared distance to a neighbour.

    Attributes
    ----------
    embedding_, eigenvalues_, n_neighbors_, t_, affinity_matrix_
    """

    n_neighbors: int | None
    weights: str
    t: float | None

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        weights: str = "heat",
        t: float | None = None,
    ) -> None:
        store(self, locals())

    def _weights(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.exp(-np.minimum(squares / self.t_, 100) * (self.weights == "heat"))

    def _connect(self, n: int) -> Any:
        for doublings in range(64):
            self.n_neighbors_ = self.n_neighbors or min(10 << doublings, n - 1)
            distances, others = self._index.kneighbors(n_neighbors=self.n_neighbors_)
            self.t_ = self.t or float(np.mean(distances**2)) or 1.0
            starts = self.n_neighbors_ * np.arange(n + 1)
            graph = sp.csr_array(
                (self._weights(distances**2).ravel(), others.ravel(), starts), (n, n)
            )
            if (n_parts := connected_components(graph, directed=False)[0]) == 1:
                return graph.maximum(graph.T)
            if self.n_neighbors:
                break
        raise ValueError(
            f"With n_neighbors={self.n_neighbors}, the graph falls into {n_parts} parts. Use more."
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        check_choice("weights", self.weights, "heat", "binary")
        check_count("n_neighbors", 1 if self.n_neighbors is None else self.n_neighbors)
        check_range("t", 1 if self.t is None else self.t, 1e-300, np.inf)
        X = self._training_rows(X)
        n, count, self._centre = len(X), self.n_components + 1, X.mean(axis=0)
        self._rows = X - self._centre
        self._index = NearestNeighbors().fit(self._rows)
        self.affinity_matrix_ = self._connect(n)
        scale = sp.diags_array(self.affinity_matrix_.sum(axis=1) ** -0.5)
        balanced = scale @ self.affinity_matrix_ @ scale  # its eigenvalues are 1 − λ
        if n <= max(DENSE_ROWS, 2 * count):
            values, vectors = scipy.linalg.eigh(
                balanced.toarray(), subset_by_index=(n - count, n - 1)
            )
        else:
            values, vectors = eigsh(balanced, count, which="LA", v0=np.cos(np.arange(n)))
        self.eigenvalues_ = 1 - values[-2::-1]
        self.embedding_, _ = svd_flip(scale @ vectors[:, -2::-1], None)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        X = self._new_rows(X) - self._centre
        distances, others = self._index.kneighbors(X, self.n_neighbors_)
        weights = self._weights(distances**2 - distances[:, :1] ** 2)  # only their ratios matter
        divisor = np.copysign(
            np.maximum(abs(1 - self.eigenvalues_), LEAST_DIVISOR), 1 - self.eigenvalues_
        )
        mean = (
            np.einsum("nk,nkc->nc", weights, self.embedding_[others]) / weights.sum(axis=1)[:, None]
        )
        gaps = np.abs(self._rows[others[:, 0]] - X).max(axis=1, keepdims=True)
        is_copy = gaps <= 1e-9 * np.sqrt(self.t_)  # earlier steps may round a row another way
        return np.where(is_copy, self.embedding_[others[:, 0]], mean / divisor)
