"""The support vector classifier."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpusvm.devices import Device
from gpusvm.devices.cuda import like_input, to_host
from gpusvm.engine.folds import Pairs, class_pairs
from gpusvm.engine.ladders import Ladder
from gpusvm.parameters import store

from .base import BaseSVM, Trained
from .probability import calibrate, couple
from .targets import Targets


def _has_probabilities(svc: "SVC") -> bool:
    if not svc.probability or svc.probability == "deprecated":
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, BaseSVM):
    """C-support vector classification, with scikit-learn's parameters and fitted attributes.

    Several classes are handled one against one. See ``sklearn.svm.SVC`` for the shared parameters.
    ``shrinking``, ``cache_size`` and ``verbose`` are accepted and have no effect.

    Parameters
    ----------
    mix : float
        For ``kernel="hybrid"``, which is mix·exp(−γ‖x−z‖²) + (1 − mix)·(γx·z + 1)².
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to train and predict.
    trainer : {"auto", "native", "cuml"}
        Which solver trains the model. "auto" takes cuML for large dense problems on a card.

    Attributes
    ----------
    device_, trainer_ : str
        What trained the model.
    """

    probability: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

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
        mix: float = 0.5,
        device: str = "auto",
        trainer: str = "auto",
    ) -> None:
        store(self, locals())

    def _train(
        self, X: Any, targets: Targets, weights: NDArray[Any], shape: tuple[int, ...],
        trainer: str, device: Device,
    ) -> tuple[Pairs, Ladder]:  # fmt: skip
        posed = super()._train(X, targets, weights, shape, trainer, device)
        if hasattr(self, "predict_proba"):
            self._calibrate(device, posed, targets, weights)
        return posed

    def _calibrate(
        self, device: Device, posed: tuple[Pairs, Ladder], targets: Targets, weights: NDArray[Any]
    ) -> None:
        found = calibrate(device, *posed, targets.values, weights, self.random_state)
        self.probA_, self.probB_ = found

    def _adopt(self, trained: Trained) -> None:
        super()._adopt(trained)
        self.classes_, self.class_weight_ = trained.classes, trained.class_weights
        counts = np.bincount(trained.model.labels, minlength=len(self.classes_))
        self.n_support_ = counts.astype(np.int32)
        self.n_iter_ = trained.solution.steps.astype(np.int32)
        self.probA_, self.probB_ = np.empty((2, 0))

    def _confidences(self, X: Any) -> NDArray[np.float64]:
        values, k = self._decide(X, keep_values=True), len(self.classes_)
        if k == 2:
            return -values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        # Votes, with ties broken by the summed margins, squeezed so as never to outweigh a vote.
        first, second = (sp.eye_array(k, format="csr")[c] for c in class_pairs(k))
        margins = values @ (first - second)
        votes = (values >= 0) @ first + (values < 0) @ second
        return votes + margins / (3 * (np.abs(margins) + 1))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return a value for each row, or one for each class ("ovr") or class pair ("ovo")."""
        return like_input(self._confidences(X), X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class of each row."""
        if self.break_ties:
            check_is_fitted(self)
            if self.decision_function_shape == "ovo":
                raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
            if len(self.classes_) > 2:
                return like_input(self.classes_[self._confidences(X).argmax(axis=1)], X)
        labels = self._decide(X, keep_values=False)
        return like_input(self.classes_[labels], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on some rows."""
        weights = to_host(sample_weight)
        return accuracy_score(to_host(y), to_host(self.predict(X)), sample_weight=weights)

    def _probabilities(self, X: Any) -> NDArray[np.float64]:
        values = self._decide(X, keep_values=True)
        if calibrate_now := self.__dict__.pop("_calibrate_later", None):  # left by a search
            calibrate_now(self)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return couple(values, self.probA_, self.probB_, len(self.classes_))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each row's probability of each class. The largest need not be ``predict``'s."""
        return like_input(self._probabilities(X), X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithm of ``predict_proba``."""
        return like_input(np.log(self._probabilities(X)), X)
