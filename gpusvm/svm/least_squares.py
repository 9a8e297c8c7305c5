"""Least-squares SVMs."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.devices import Device, Limits
from gpusvm.devices.cuda import like_input, to_host
from gpusvm.engine.load import Load
from gpusvm.engine.operands import Operands
from gpusvm.engine.placement import predict_on, run_on
from gpusvm.engine.spectral import check_size, code, decode, eliminate_intercept
from gpusvm.kernels.jobs import KINDS
from gpusvm.parameters import check_choice, check_range, store

from . import settings
from .model import VALUES_PER_CHUNK
from .routing import RequestsWeights
from .targets import Targets


class BaseLeastSquares(RequestsWeights, BaseEstimator):
    C: float
    kernel: str
    gamma: float | str
    device: str

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        mix: float = 0.5,
        device: str = "auto",
    ) -> None:
        store(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _gram(self, device: Device, X: Any, Z: Any = None) -> Any:
        operands = Operands.of_features(device, X, Z, centre=self.kernel == "rbf")
        operands.check_range(self._function, 1e300)
        operands.tabulate(0, 2, device.budget / 4)
        return operands.gram(self._function, np.float64)

    def fit(self, X: Any, y: Any) -> Self:
        """Solve one linear system on all the rows, which takes memory for four n x n matrices."""
        settings.check_parameters(vars(self), type(self).__name__)
        check_choice("kernel", self.kernel, *KINDS)
        check_range("C", self.C, 0, 1e300)
        source, limits = X, Limits.current(self.device, "native")
        X, y = validate_data(
            self, to_host(X), to_host(y), dtype=float, accept_sparse="csr", copy=True
        )
        targets, n = Targets(y, is_classifier(self)), X.shape[0]
        targets.check_trainable(np.ones(n))
        Y = code(targets.values, len(targets.classes) if targets.classifies else None)
        self._function = settings.kernel_function(vars(self), settings.gamma_for(self.gamma, X))

        def solve(device: Device) -> tuple[Any, Any, str]:
            check_size(device, n)
            H, diagonal = self._gram(device, X), device.xp.arange(n)
            H[diagonal, diagonal] = H[diagonal, diagonal] + 1 / float(self.C)
            sides = device.put(np.c_[Y - Y.mean(axis=0), np.ones(n)])
            solved = device.at_length(lambda: device.xp.linalg.solve(H, sides), n)
            alpha, intercept = eliminate_intercept(solved[:, :-1], solved[:, -1:])
            return device.get(alpha), device.get(intercept), device.name

        load = Load(n * n * (1 + n / 100), settings.features_per_row(X))
        alpha, intercept, self.device_ = run_on(limits, load, solve, source)
        self.support_vectors_, self.dual_coef_ = X, alpha.T
        self.intercept_ = intercept[0] + Y.mean(axis=0)
        if targets.classifies:
            self.classes_ = targets.classes
        return self

    def _values(self, source: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "dual_coef_")
        X = validate_data(self, to_host(source), dtype=float, accept_sparse="csr", reset=False)
        n = self.dual_coef_.shape[1]

        def decide(device: Device) -> NDArray[np.float64]:
            alpha, chunks = (
                device.put(self.dual_coef_),
                gen_batches(X.shape[0], VALUES_PER_CHUNK // n + 1),
            )
            parts = [
                device.get(alpha @ self._gram(device, self.support_vectors_, X[rows]))
                for rows in chunks
            ]
            return np.hstack(parts).T + self.intercept_

        return predict_on(
            self.device, Load(n * X.shape[0], settings.features_per_row(X)), decide, source
        )


class LSSVC(ClassifierMixin, BaseLeastSquares):
    """A least-squares SVM for classes: ±1 targets, one class against the rest.

    The parameters are those of ``SVC``. In gpusvm's searches, one eigendecomposition for each γ
    gives every C's exact leave-one-out or k-fold result.

    Attributes
    ----------
    support_vectors_ : all the training rows
    dual_coef_, intercept_ : a row and a value for each class, or only for the second of two
    """

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        values = self._values(X)
        return like_input(values[:, 0] if values.shape[1] == 1 else values, X)

    def predict(self, X: Any) -> NDArray[Any]:
        labels = decode(self._values(X))
        return like_input(self.classes_[labels], X)


class LSSVR(RegressorMixin, BaseLeastSquares):
    """A least-squares SVM for numbers: kernel ridge regression with an intercept. See ``LSSVC``."""

    def predict(self, X: Any) -> NDArray[np.float64]:
        return like_input(self._values(X)[:, 0], X)
