"""The features that each fold's SVM sees: X itself, or the output of a pipeline's earlier steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from gpusvm.devices import Device
from gpusvm.engine.operands import Operands
from gpusvm.svm.settings import gamma_for, is_centred
from gpusvm.svm.svc import check_square

from .task import Candidate, Task, n_rows, take


def _numbers(X: Any) -> Any:
    return check_array(X, dtype=np.float64, accept_sparse="csr", input_name="X")


class View:
    """All rows as one or more folds see them, in the given order."""

    def __init__(
        self, device: Device, X: Any, order: NDArray[Any], steps: Sequence[tuple[str, Any]] = ()
    ) -> None:
        self.X, self.steps = _numbers(X)[order], list(steps)
        self._device, self._order = device, order
        self._operands: dict[Any, Operands] = {}
        self._gammas: dict[tuple[str, int], float] = {}

    @property
    def n_bytes(self) -> int:
        own = self.X.data.nbytes if sp.issparse(self.X) else self.X.nbytes
        return own + sum(operands.n_bytes for operands in self._operands.values())

    def operands(self, kernel: str) -> Operands:
        form = kernel if kernel == "precomputed" else is_centred(kernel)
        if form not in self._operands:
            if form == "precomputed":
                check_square(
                    self.X
                )  # a test row's values are in its row, and the engine reads columns
                self._operands[form] = Operands.of_kernel_values(
                    self._device, self.X.T[self._order]
                )
            else:
                self._operands[form] = Operands.of_features(self._device, self.X, centre=bool(form))
        return self._operands[form]

    def gamma(self, rule: str, fold: int, train: NDArray[Any]) -> float:
        """Settle "scale" or "auto" on one fold's training rows."""
        if (rule, fold) not in self._gammas:
            self._gammas[rule, fold] = gamma_for(rule, self.X[train])
        return self._gammas[rule, fold]


def transformed_view(
    device: Device, task: Task, setting: Candidate, fold: int, order: NDArray[Any]
) -> View:
    """Fit a pipeline's transformers on a fold's training rows, and apply them to its test rows."""
    pipeline, (train, test) = task.build(setting), task.splits[fold]
    transformers = Pipeline(pipeline.steps[:-1], memory=pipeline.memory)
    training = _numbers(transformers.fit_transform(take(task.X, train), take(task.y, train)))
    testing = _numbers(transformers.transform(take(task.X, test)))
    stack = sp.vstack if sp.issparse(training) else np.vstack
    place = np.zeros(n_rows(task.X), int)  # a row in neither part is never used
    place[np.concatenate([train, test])] = np.arange(len(train) + len(test))
    return View(device, stack([training, testing]), place[order], transformers.steps)
