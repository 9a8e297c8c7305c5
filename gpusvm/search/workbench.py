"""The features that each fold's SVM sees: X itself, or the output of a pipeline's earlier steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from gpusvm.devices import Device
from gpusvm.engine.operands import Operands
from gpusvm.svm.base import check_square
from gpusvm.svm.settings import gamma_for, is_centred

from .task import Candidate, Rows, Task, n_rows, take


def _numbers(X: Any) -> Any:
    return check_array(X, dtype=np.float64, accept_sparse="csr", input_name="X")


class View:
    """All rows as one or more folds see them, in the given order."""

    scores_training_rows = True  # whether a fitted pipeline would see those rows as they are here

    def __init__(
        self, device: Device, X: Any, order: Rows, steps: Sequence[tuple[str, Any]] = ()
    ) -> None:
        self.X, self.steps = _numbers(X)[order], list(steps)
        names = list(getattr(X, "columns", ()))
        named = names and all(isinstance(name, str) for name in names)
        self.feature_names = np.asarray(names, object) if named else None
        self.n_kernels = 0  # that have been trained on it
        self._device, self._order = device, order
        self._operands: dict[Any, Operands] = {}

    @property
    def n_bytes(self) -> int:
        own = self.X.data.nbytes if sp.issparse(self.X) else self.X.nbytes
        return own + sum(operands.n_bytes for operands in self._operands.values())

    def operands(self, kernel: str) -> Operands:
        form = kernel if kernel == "precomputed" else is_centred(kernel)
        if form not in self._operands:
            if form == "precomputed":
                check_square(self.X)  # a test row's values are in its row; the engine reads columns
                made = Operands.of_kernel_values(self._device, self.X.T[self._order])
            else:
                made = Operands.of_features(self._device, self.X, centre=bool(form))
            self._operands[form] = made
        return self._operands[form]

    def gamma(self, rule: str, train: Rows) -> float:
        """Settle "scale" or "auto" on one fold's training rows."""
        return gamma_for(rule, self.X[train])

    def tabulate(self, n_kernels: int, n_classes: int, memory: float) -> None:
        """Store inner products once enough kernels have been asked for."""
        self.n_kernels += n_kernels
        for operands in self._operands.values():
            operands.tabulate(self.n_kernels, n_classes, memory / len(self._operands))


class Workbench:
    """What searches on the same rows share: the device, and X with its inner products.

    The engine sees rows sorted by class, so that a pair's products lie together, and so that the
    test rows in one vector mostly vote alike.
    """

    def __init__(self, device: Device, trainer: str) -> None:
        self.device, self.trainer = device, trainer
        self.order = self.position = np.empty(0, np.intp)
        self._whole: View | None = None

    def arrange(self, labels: NDArray[Any]) -> None:
        if not len(self.order):
            self.order = np.argsort(labels, kind="stable")
            self.position = np.argsort(self.order)

    def whole(self, X: Any) -> View:
        self._whole = self._whole or View(self.device, X, self.order)
        return self._whole

    def transformed(self, task: Task, setting: Candidate, params: Candidate, fold: int) -> View:
        """Fit a pipeline's transformers on a fold's training rows, and apply them to the rest."""
        pipeline, (train, test) = task.build(setting), task.splits[fold]
        steps, X = pipeline[:-1], take(task.X, train)
        made = steps.fit_transform(X, take(task.y, train), **task.cut(params, train))
        training, testing = _numbers(made), _numbers(steps.transform(take(task.X, test)))
        stack = sp.vstack if sp.issparse(training) else np.vstack
        place = np.zeros(n_rows(task.X), int)  # a row in neither part is never used
        place[np.concatenate([train, test])] = np.arange(len(train) + len(test))
        view = View(self.device, stack([training, testing]), place[self.order], steps.steps)
        if task.return_train_score:  # a target encoder, for one, treats its training rows apart
            change = abs(_numbers(steps.transform(X)) - training).max()
            view.scores_training_rows = change <= 1e-9 * abs(training).max()
        return view
