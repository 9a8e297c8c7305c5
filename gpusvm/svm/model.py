"""A trained one-versus-one model, in a form that does not depend on a device."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gpusvm.devices import Device
from gpusvm.engine.decisions import Electorate
from gpusvm.engine.ladders import Solution
from gpusvm.engine.operands import KernelFunction, Operands
from gpusvm.kernels.jobs import Machine
from gpusvm.kernels.structs import dtype_of

VALUES_PER_CHUNK = 2**24  # bounds the temporary arrays of a prediction


@dataclass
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
        support, bounds = support[order], np.r_[0, np.cumsum(solution.counts)]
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
        entries = self.coef.tocoo()
        first, second = (classes[entries.row] for classes in np.triu_indices(self.n_classes, 1))
        dual = np.zeros((self.n_classes - 1, len(self.support)))
        dual[np.where(self.labels[entries.col] == first, second - 1, first), entries.col] = (
            entries.data
        )
        return dual

    def weights(self) -> Any:
        """Return each pair's weight on each feature, for a linear kernel."""
        if sp.issparse(self.vectors) or not len(self.support):
            return self.coef @ self.vectors
        return self.coef @ (self.vectors - self.vectors[0])  # Σβ = 0, and offsets cost precision

    def decide(self, X: Any, keep_values: bool, device: Device) -> NDArray[Any]:
        """Return the class of each row, or its decision values, (n_rows, n_pairs).

        Without ``vectors``, X holds the kernel between the rows and all training rows.
        """
        vectors, coef = self.vectors, self.coef
        if self.function.kind == "linear" and vectors is not None and coef.shape[0] < coef.shape[1]:
            vectors, coef = self.weights(), sp.eye_array(coef.shape[0], format="csr")
        support, values = device.put(coef.indices.astype(np.int32)), device.put(coef.data)
        machines = np.zeros((1, 1, 1, coef.shape[0]), dtype_of(Machine))
        first = coef.indptr[:-1].astype(np.int64)
        machines["support"] = device.address(support) + 4 * first
        machines["coef"] = device.address(values) + 8 * first
        machines["n_support"], machines["intercept"] = np.diff(coef.indptr), self.intercept
        words = device.put_records(machines)

        width = coef.shape[1] if sp.issparse(X) or sp.issparse(vectors) else X.shape[1]
        step, parts = max(1, VALUES_PER_CHUNK // max(width, coef.shape[0])), []
        for begin in range(0, X.shape[0], step):
            chunk = X[begin : begin + step]
            if vectors is None:
                operands = Operands.of_kernel_values(device, chunk[:, self.support].T)
            else:
                operands = Operands.of_features(
                    device, vectors, chunk, centre=self.function.kind == "rbf"
                )
            operands.check_range(self.function, 1e300)
            operands.tabulate(0, self.n_classes, device.budget / 4)
            n_rows = chunk.shape[0]
            result = Electorate(device, [np.arange(n_rows)], self.n_classes).decide(
                operands.kernel_words(self.function),
                words,
                coef.shape[1],
                operands.n_features,
                keep_values,
            )
            parts.append(device.get(result)[0, 0].T)
        return np.concatenate(parts)
