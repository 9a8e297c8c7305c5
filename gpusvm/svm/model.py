"""A trained one-versus-one model, in a form that does not depend on a device."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gpusvm.engine.folds import class_pairs
from gpusvm.engine.ladders import Solution
from gpusvm.engine.operands import KernelFunction

VALUES_PER_CHUNK = 2**24  # bounds the temporary arrays of a prediction


@dataclass(eq=False)
class Model:
    """Pair p decides ``coef[p] @ K(vectors, x) + intercept[p]``; positive means its first class."""

    function: KernelFunction
    n_classes: int
    support: NDArray[np.int32]  # training rows, grouped by class
    labels: NDArray[Any]  # their classes
    vectors: Any  # their features; None for a precomputed kernel
    coef: Any  # sparse, (n_pairs, n_support)
    intercept: NDArray[np.float64]

    @classmethod
    def from_solution(
        cls, solution: Solution, function: KernelFunction, labels: NDArray[Any], X: Any, centre: Any
    ) -> Self:
        """Gather the support vectors of a solution found on ``X - centre``."""
        support, position = np.unique(solution.rows, return_inverse=True)
        order = np.argsort(labels[support], kind="stable")
        support, bounds = support[order], np.append(0, solution.counts.cumsum())
        shape = len(solution.counts), len(support)
        coef = sp.csr_array((solution.coef, np.argsort(order)[position], bounds), shape)
        coef.sum_duplicates()  # a regression has two variables for each row
        vectors: Any = None if X is None else X[support]
        intercept = solution.intercept
        if function.kind == "linear" and centre is not None:
            dense = vectors.toarray() if sp.issparse(vectors) else vectors
            intercept = intercept - coef @ (dense - centre) @ centre
        n_classes = int(1 + np.sqrt(2 * shape[0]))
        return cls(function, n_classes, support, labels[support], vectors, coef, intercept)

    def check(self) -> None:
        """Refuse parts that do not belong together, since compiled code trusts their sizes."""
        n_pairs, n_support = self.n_classes * (self.n_classes - 1) // 2, len(self.support)
        n_vectors = n_support if self.vectors is None else self.vectors.shape[0]
        if not (self.coef.shape == (n_pairs, n_support) == (len(self.intercept), n_vectors)):
            raise ValueError("the parts of its SVM differ in size")
        self.coef = self.coef.astype(float)

    def dual_coef(self) -> NDArray[np.float64]:
        """Return LIBSVM's layout: each support vector's β against each of the other classes."""
        columns, counts = self.coef.indices, np.diff(self.coef.indptr)
        first, second = (classes.repeat(counts) for classes in class_pairs(self.n_classes))
        dual = np.zeros((self.n_classes - 1, len(self.support)))
        dual[np.where(self.labels[columns] == first, second - 1, first), columns] = self.coef.data
        return dual

    def weights(self) -> Any:
        """Return each pair's weight on each feature, for a linear kernel."""
        if sp.issparse(self.vectors) or not len(self.support):
            return self.coef @ self.vectors
        return self.coef @ (self.vectors - self.vectors[0])  # Σβ = 0, and offsets cost precision

    @property
    def is_folded(self) -> bool:
        """Whether its weights decide more quickly than its support vectors."""
        n_pairs, n_support = self.coef.shape
        return self.function.kind == "linear" and self.vectors is not None and n_pairs < n_support
