"""The features that each fold's SVM sees: X itself, or the output of a pipeline's earlier steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array, get_tags

from gpusvm.devices import Device
from gpusvm.engine.operands import Operands
from gpusvm.svm.base import check_square
from gpusvm.svm.convexity import is_convex, spread_sample
from gpusvm.svm.settings import gamma_for, is_centred

from .splits import Rows
from .task import Candidate, Task, n_rows, take


def _numbers(X: Any, finite: bool = True) -> Any:
    return check_array(
        X, dtype=np.float64, accept_sparse="csr", ensure_all_finite=finite, input_name="X"
    )


def _feature_names(X: Any) -> NDArray[np.object_] | None:
    names = list(getattr(X, "columns", ()))
    named = names and all(isinstance(name, str) for name in names)
    return np.asarray(names, object) if named else None


def _fill_gaps(X: Any) -> tuple[Rows, Rows]:
    """Put numbers where X has NaN or infinity, in place. Return those cells' rows and columns."""
    if sp.issparse(X):
        gaps = np.flatnonzero(~np.isfinite(X.data))
        X.data[gaps] = 0
        return np.searchsorted(X.indptr, gaps, "right") - 1, X.indices[gaps]
    if (is_finite := np.isfinite(X)).all():
        return np.empty(0, np.intp), np.empty(0, np.intp)
    rows, columns = np.nonzero(~is_finite)
    # A column's own first number leaves its range and its offset as they were.
    firsts = X[is_finite.argmax(axis=0), np.arange(X.shape[1])]
    X[rows, columns] = np.where(np.isfinite(firsts), firsts, 0)[columns]
    return rows, columns


def _transforms_alike(steps: Any, X: Any, training: Any) -> bool:
    """Whether ``transform`` repeats ``fit_transform``. A target encoder's, for one, does not."""
    try:
        change = abs(_numbers(steps.transform(X)) - training).max()
    except Exception:  # scoring the training rows will meet it again, and cost only those scores
        return False
    return change <= 1e-9 * abs(training).max()


class View:
    """All rows as one or more folds see them, in the given order."""

    scores_training_rows = True  # whether a fitted pipeline would see those rows as they are here

    def __init__(
        self, device: Device, X: Any, order: Rows, steps: Sequence[tuple[str, Any]] = ()
    ) -> None:
        self.X, self.steps = _numbers(X, finite=False)[order], list(steps)
        self._gaps = _fill_gaps(self.X)
        self.feature_names = _feature_names(X)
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

    def reads_gaps(self, used: NDArray[np.bool_], is_pairwise: bool) -> bool:
        """Whether the rows that are used, as the task numbers them, lacked any number."""
        rows, columns = self._gaps
        is_read = used[self._order[rows]]
        if is_pairwise and self.X.shape[1] == len(used):
            is_read &= used[columns]
        return bool(is_read.any())

    def is_convex(self, train: Rows, n_folds: int) -> bool:
        """Examine a precomputed kernel among some training rows."""
        rows = spread_sample(train, n_folds)
        return is_convex(self.X[np.ix_(rows, self._order[rows])])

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

    def whole(self, task: Task) -> View:
        """Return X itself. Only the rows that the task's splits use need be finite."""
        self._whole = self._whole or View(self.device, task.X, self.order)
        if self._whole.reads_gaps(task.splits.used, get_tags(task.estimator).input_tags.pairwise):
            _numbers(task.X)  # which raises scikit-learn's error
        return self._whole

    def transformed(self, task: Task, setting: Candidate, params: Candidate, fold: int) -> View:
        """Fit a pipeline's transformers on a fold's training rows, and apply them to the rest."""
        pipeline, (train, test) = task.build(setting), task.splits[fold]
        steps = pipeline[:-1]
        made = steps.fit_transform(*task.subset(train, None, steps), **task.cut(params, train))
        training, testing = _numbers(made), _numbers(steps.transform(take(task.X, test)))
        stack = sp.vstack if sp.issparse(training) else np.vstack
        place = np.zeros(n_rows(task.X), int)  # a row in neither part is never used
        place[np.concatenate([train, test])] = np.arange(len(train) + len(test))
        view = View(self.device, stack([training, testing]), place[self.order], steps.steps)
        view.feature_names = _feature_names(made)
        if task.return_train_score:  # on a new copy, since a step may work in place
            view.scores_training_rows = _transforms_alike(steps, take(task.X, train), training)
        return view
