"""The support vector classifier."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gpusvm.devices import NoCardError, check_trainer, open_device
from gpusvm.engine.batch import Batch, Ladder, Solution
from gpusvm.engine.folds import ClassPairs, Folds
from gpusvm.engine.operands import Operands
from gpusvm.kernels.jobs import NOT_FINITE, UNCONVERGED

from . import settings
from .model import Model

ADVICE = "Scale the features, or lower C."
NOT_FINITE_MESSAGE = f"The solution is not finite. {ADVICE}"


def encode_labels(y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the sorted classes, and each row's index among them."""
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def check_square(kernel_values: Any) -> None:
    if sp.issparse(kernel_values):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if kernel_values.shape[0] != kernel_values.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix; got {kernel_values.shape}.")


class SVC(ClassifierMixin, BaseEstimator):
    """C-support vector classification, with scikit-learn's parameters and fitted attributes.

    Several classes are handled one against one. See ``sklearn.svm.SVC`` for the shared parameters.
    ``shrinking``, ``cache_size``, ``verbose`` and ``random_state`` are accepted and have no effect.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to train and predict.
    trainer : {"auto", "native"}
        Which solver trains the model.

    Attributes
    ----------
    device_, trainer_ : str
        What trained the model.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        device: str = "auto",
        trainer: str = "auto",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.device = device
        self.trainer = trainer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows X with labels y. A row's weight multiplies its C."""
        settings.check_parameters(vars(self))
        if self.probability and self.probability != "deprecated":
            raise ValueError(
                "gpusvm.SVC has no probabilities of its own. Use "
                "CalibratedClassifierCV(SVC(), ensemble=False) in place of probability=True."
            )
        check_trainer(self.trainer)
        device = open_device(self.device)
        if callable(self.kernel):
            check_consistent_length(X, y)
            self._training_rows = X
            shape, X = getattr(X, "shape", None), self._call_kernel(X)
        else:
            X, y = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr")
            shape = X.shape
        classes, labels = encode_labels(y)
        weights = settings.check_weights(sample_weight, len(labels))
        settings.check_two_classes(labels, weights)
        class_weights = settings.class_weights(self.class_weight, classes, labels)

        tabled = callable(self.kernel) or self.kernel == "precomputed"
        if tabled:
            check_square(X)
            operands = Operands.of_kernel_values(device, X)
        else:
            operands = Operands.of_features(device, X, centre=settings.is_centred(self.kernel))
        function = settings.kernel_function(
            self.kernel, settings.gamma_for(self.gamma, X), self.coef0, self.degree
        )
        operands.check_range(function)
        operands.tabulate(1, len(classes), device.budget / 4)
        ladder = Ladder(
            [(operands, function)], class_weights[None], [self.C], self.tol, self.max_iter
        )
        pairs, folds = ClassPairs(device, labels, len(classes)), Folds(device, weights[None], [])
        solution = Batch(device, pairs, folds, [ladder]).solution(0, 0, 0)
        if (solution.status == NOT_FINITE).any():
            raise ValueError(NOT_FINITE_MESSAGE)

        model = Model.from_solution(
            solution, function, labels, None if tabled else X, operands.centre
        )
        self._adopt(model, solution, classes, class_weights, shape or (len(labels),), device.name)
        if self.fit_status_:
            warnings.warn(
                f"Solver terminated early, after {solution.steps.max()} steps "
                f"(max_iter={self.max_iter}). {ADVICE}",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _adopt(
        self,
        model: Model,
        solution: Solution,
        classes: NDArray[Any],
        class_weights: NDArray[Any],
        shape: tuple[int, ...],
        device: str,
    ) -> None:
        """Become the fitted estimator of a model, which a search may have trained."""
        self._model, self.classes_, self.class_weight_ = model, classes, class_weights
        self.shape_fit_, self.device_, self.trainer_ = shape, device, "native"
        self.support_ = model.support
        self.support_vectors_ = np.empty((0, 0)) if model.vectors is None else model.vectors
        self.n_support_ = np.bincount(model.labels, minlength=len(classes)).astype(np.int32)
        dual_coef = self._sign * model.dual_coef()
        self.dual_coef_ = (
            type(model.vectors)(dual_coef) if sp.issparse(model.vectors) else dual_coef
        )
        self.intercept_ = self._sign * model.intercept
        self.n_iter_ = solution.steps.astype(np.int32)
        self.fit_status_ = int((solution.status == UNCONVERGED).any())

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn reverses LIBSVM's sign: positive is the second."""
        return -1 if len(self.classes_) == 2 else 1

    @property
    def coef_(self) -> Any:
        """Each class pair's weight on each feature. Only a linear kernel has them."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        return self._sign * self._model.weights()

    def _call_kernel(self, X: Any) -> NDArray[np.float64]:
        values = self.kernel(X, self._training_rows)
        return check_array(values.toarray() if sp.issparse(values) else values, dtype=np.float64)

    def _decide(self, X: Any, keep_values: bool) -> NDArray[Any]:
        check_is_fitted(self)
        if callable(self.kernel):
            X = self._call_kernel(X)
            if X.shape[1] != self.shape_fit_[0]:
                raise ValueError(
                    f"The kernel returned {X.shape[1]} columns for "
                    f"{self.shape_fit_[0]} training rows."
                )
        else:
            sparse = self.kernel != "precomputed" and "csr"
            X = validate_data(self, X, dtype=np.float64, accept_sparse=sparse, reset=False)
        try:
            device = open_device(self.device)
        except NoCardError:  # the model was trained on another machine
            device = open_device("cpu")
        return self._model.decide(device, X, keep_values)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return a value for each row, or one for each class ("ovr") or class pair ("ovo")."""
        values, k = self._decide(X, keep_values=True), len(self.classes_)
        if k == 2:
            return -values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        # Votes, with ties broken by the summed margins, squeezed so as never to outweigh a vote.
        first, second = (sp.eye_array(k, format="csr")[c] for c in np.triu_indices(k, 1))
        margins = values @ (first - second)
        votes = (values >= 0) @ first + (values < 0) @ second
        return votes + margins / (3 * (np.abs(margins) + 1))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class of each row."""
        check_is_fitted(self)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if self.break_ties and len(self.classes_) > 2:
            return self.classes_[self.decision_function(X).argmax(axis=1)]
        return self.classes_[self._decide(X, keep_values=False)]
