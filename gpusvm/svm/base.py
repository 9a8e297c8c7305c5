"""What the classifier and the regressor share: checking input, training and deciding."""

import warnings
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from gpusvm.devices import Device, Limits
from gpusvm.devices.cuda import to_host
from gpusvm.engine import trainers
from gpusvm.engine.batching import solve_ladders
from gpusvm.engine.checks import check_solution
from gpusvm.engine.folds import Folds, Pairs
from gpusvm.engine.ladders import Ladder, Ladders, Solution
from gpusvm.engine.load import Load
from gpusvm.engine.operands import Operands
from gpusvm.engine.placement import predict_on, run_on, stays_on_host
from gpusvm.kernels.jobs import NOT_FINITE, UNCONVERGED

from . import settings
from .checking import new_rows, training_rows
from .convexity import is_convex, spread_sample
from .model import Model
from .prediction import decide, decide_quickly
from .routing import RequestsWeights
from .targets import Targets

ADVICE = "Scale the features, or lower C."
NOT_FINITE_MESSAGE = f"The dual coefficients or intercepts are not finite. {ADVICE}"


class Trained(NamedTuple):
    """Everything that an estimator needs in order to count as fitted."""

    model: Model
    solution: Solution
    classes: NDArray[Any]
    class_weights: NDArray[Any]
    shape: tuple[int, ...]
    device: str
    trainer: str


def check_square(kernel_values: Any) -> None:
    if sp.issparse(kernel_values):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if kernel_values.shape[0] != kernel_values.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix; got {kernel_values.shape}.")


class BaseSVM(RequestsWeights, BaseEstimator):
    C: float
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    max_iter: int
    device: str
    trainer: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows X with targets y. A row's weight multiplies its C."""
        settings.check_parameters(vars(self), type(self).__name__)
        limits, source = Limits.current(self.device, self.trainer), X
        X, y, sample_weight = map(to_host, (X, y, sample_weight))
        if callable(self.kernel):
            check_consistent_length(X, y)
            self._training_rows = X
            shape, X = getattr(X, "shape", None), self._call_kernel(X, len(y))
        else:
            X, y = training_rows(self, X, y)
            shape = X.shape
        targets = Targets(y, is_classifier(self))
        weights = settings.check_weights(sample_weight, X.shape[0])
        targets.check_trainable(weights)
        if self._is_tabled:
            check_square(X)

        n_features = 0 if self._is_tabled else settings.features_per_row(X)
        load = Load.of_training(X.shape[0], n_features, len(targets.classes))
        train = partial(self._train, X, targets, weights, shape or X.shape[:1], limits.trainer)
        run_on(limits, load, train, source)
        if self.fit_status_:
            warnings.warn(
                # scikit-learn's words, since scripts filter on them.
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing "
                "your data with StandardScaler or MinMaxScaler. A lower C may also help.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @property
    def _is_tabled(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    def _pose(self, device: Device, X: Any, targets: Targets) -> tuple[Pairs, Ladder]:
        if self._is_tabled:
            operands = Operands.of_kernel_values(device, X)
        else:
            operands = Operands.of_features(device, X, centre=settings.is_centred(self.kernel))
        gamma = 1.0 if self._is_tabled else settings.gamma_for(self.gamma, X)
        function = settings.kernel_function(vars(self), gamma)
        operands.check_range(function)
        operands.tabulate(1, len(targets.classes), device.budget / 4)
        class_weights = targets.class_weights(getattr(self, "class_weight", None))[None]
        limits = self.tol, self.max_iter, getattr(self, "epsilon", 0.0)
        ladder = Ladder([(operands, function)], class_weights, [self.C], *limits)
        if self._is_tabled:
            rows = spread_sample(np.arange(len(X)), n_fits=1)
            ladder.is_convex = is_convex(X[np.ix_(rows, rows)])
        return targets.pairs(device, np.arange(X.shape[0])), ladder

    def _train(
        self, X: Any, targets: Targets, weights: NDArray[Any], shape: tuple[int, ...],
        trainer: str, device: Device,
    ) -> tuple[Pairs, Ladder]:  # fmt: skip
        pairs, ladder = self._pose(device, X, targets)
        proposer = trainers.for_fit(trainer, device, pairs, ladder)
        folds = Folds(device, weights[None])
        ((_, batch),) = solve_ladders(device, pairs, folds, Ladders.of([ladder]), proposer)
        solution = batch.solution(0, 0, 0)
        if (solution.status == NOT_FINITE).any():
            raise ValueError(NOT_FINITE_MESSAGE)
        if device.is_card:
            check_solution(batch, 0, 0, 0)
        operands, function = ladder.kernels[0]
        rows = None if self._is_tabled else X
        model = Model.from_solution(solution, function, targets.labels, rows, operands.centre)
        described = targets.classes, ladder.class_weights[0], shape, device.name, batch.trainer
        self._adopt(Trained(model, solution, *described))
        return pairs, ladder

    def _adopt(self, trained: Trained) -> None:
        """Become the fitted estimator of a model, which a search may have trained."""
        model = self._model = trained.model
        self.shape_fit_, self.device_, self.trainer_ = trained.shape, *trained[-2:]
        self.support_ = model.support
        self.support_vectors_ = np.empty((0, 0)) if model.vectors is None else model.vectors
        dual = self._sign * model.dual_coef()
        self.dual_coef_ = type(model.vectors)(dual) if sp.issparse(model.vectors) else dual
        self.intercept_ = self._sign * model.intercept
        self.fit_status_ = int((trained.solution.status == UNCONVERGED).any())

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn reverses LIBSVM's sign: positive is the second."""
        return -1 if is_classifier(self) and self._model.n_classes == 2 else 1

    @property
    def coef_(self) -> Any:
        """Each binary problem's weight on each feature. Only a linear kernel has them."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights = self._sign * self._model.weights()
        (weights.data if sp.issparse(weights) else weights).flags.writeable = False
        return weights

    def _call_kernel(self, X: Any, n_training_rows: int) -> NDArray[np.float64]:
        values = self.kernel(X, self._training_rows)
        values = check_array(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
        expected = X.shape[0] if hasattr(X, "shape") else len(X), n_training_rows
        if values.shape != expected:
            raise ValueError(f"The kernel returned shape {values.shape}, and not {expected}.")
        return values

    def _decide(self, X: Any, keep_values: bool) -> NDArray[Any]:
        """Return each row's class as an index, or its decision values, (n_rows, n_pairs)."""
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        source, X = X, to_host(X)
        if callable(self.kernel):
            X = self._call_kernel(X, self.shape_fit_[0])
        else:
            X = new_rows(self, X, sparse=self.kernel != "precomputed")
        if stays_on_host(self.device, source):
            found = decide_quickly(self._model, X, keep_values)
            if found is not None:
                return found
        n_features = 0 if self._is_tabled else settings.features_per_row(X)
        load = Load(X.shape[0] * len(self.support_), n_features)
        return predict_on(self.device, load, partial(decide, self._model, X, keep_values), source)
