"""The support vector regressor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpusvm.devices.cuda import like_input, to_host
from gpusvm.parameters import store

from .base import BaseSVM, Trained


class SVR(RegressorMixin, BaseSVM):
    """ε-support vector regression, with scikit-learn's parameters and fitted attributes.

    See ``sklearn.svm.SVR`` for the shared parameters, and ``SVC`` for the others.
    ``shrinking``, ``cache_size`` and ``verbose`` are accepted and have no effect.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        mix: float = 0.5,
        device: str = "auto",
        trainer: str = "auto",
    ) -> None:
        store(self, locals())

    def _adopt(self, trained: Trained) -> None:
        super()._adopt(trained)
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self.n_iter_ = int(trained.solution.steps[0])

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the estimate for each row."""
        return like_input(self._decide(X, keep_values=True)[:, 0], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on some rows."""
        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))
