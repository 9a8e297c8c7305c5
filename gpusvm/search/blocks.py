"""Cuts a search's folds into blocks that are solved together, and poses their problems."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from gpusvm.engine.decisions import Electorate
from gpusvm.engine.folds import Folds
from gpusvm.engine.ladders import Ladder
from gpusvm.engine.spectral import check_size
from gpusvm.svm import settings
from gpusvm.svm.least_squares import BaseLeastSquares
from gpusvm.svm.targets import Targets

from .families import Family
from .route import Route
from .task import Candidate, Rows, Task, identity
from .workbench import View, Workbench

# These bound a block's solutions and features. They change where warm starts come from, so they
# must not depend on the memory budget.
MOST_FOLDS, MOST_BLOCK_VALUES = 128, 2**23


class Sample:
    """A task's targets, weights and splits, with rows numbered as the engine numbers them."""

    def __init__(self, task: Task, route: Route, bench: Workbench, kind: Any) -> None:
        self.task, self.route, self.bench = task, route, bench
        self.is_spectral = issubclass(kind, BaseLeastSquares)
        given = Targets(task.y, issubclass(kind, ClassifierMixin))
        bench.arrange(given.labels)
        self.targets = copy(given)
        self.targets.values = given.values[bench.order]
        self.weights = settings.check_weights(route.weights, len(bench.order))[bench.order]
        self.targets.check_trainable(self.weights)
        self.whole = None if route.has_transformers else bench.whole(task.X)

    def rows(self, fold: int, part: str = "train") -> Rows:
        return self.bench.position[self.task.splits[fold][part == "test"]]

    def partition(self) -> list[list[int]]:
        """Return the folds of each block."""
        width, n_folds = len(self.targets.classes) - 1, len(self.task.splits)
        if self.whole and self.is_spectral:  # all folds share one decomposition
            return [list(range(n_folds))]
        if self.whole is None:
            width = max(width, *getattr(self.task.X, "shape", ())[1:2], 1)
        size = min(MOST_FOLDS, max(1, MOST_BLOCK_VALUES // (len(self.weights) * width)))
        return [part.tolist() for part in np.array_split(range(n_folds), -(-n_folds // size))]


class Block:
    """The folds that can be trained with one setting of the transformers, and others' errors."""

    def __init__(self, sample: Sample, setting: Candidate, folds: list[int]) -> None:
        self.sample, bench, n = sample, sample.bench, len(sample.weights)
        self.indices: list[int] = []
        self.views: list[View] = [sample.whole] if sample.whole else []  # or one for each fold
        self.errors: dict[int, Exception] = {}
        for fold in folds:
            try:
                sample.targets.check_trainable(sample.weights, sample.rows(fold))
                if not sample.whole:
                    params = sample.route.transformer_params
                    self.views.append(bench.transformed(sample.task, setting, params, fold))
                self.indices.append(fold)
            except Exception as error:
                self.errors[fold] = error
        self._known: dict[Any, Any] = {}
        if sample.is_spectral:
            check_size(bench.device, n)
        if self.indices:
            counts = [np.bincount(sample.rows(fold), minlength=n) for fold in self.indices]
            self.folds = Folds(bench.device, np.array(counts) * sample.weights)
            used = np.unique(
                np.concatenate([r for f in self.indices for r in sample.task.splits[f]])
            )
            self.pairs = sample.targets.pairs(bench.device, bench.position[used])

    @property
    def n_bytes(self) -> int:
        return 0 if self.sample.whole else sum(view.n_bytes for view in self.views)

    def view(self, place: int) -> View:
        return self.views[place % len(self.views)]

    def electorate(self, part: str) -> Electorate:
        """Return the "test" or "train" rows of each fold."""
        if part not in self._known:
            rows = [np.sort(self.sample.rows(fold, part)) for fold in self.indices]
            self._known[part] = Electorate(self.sample.bench.device, rows, self.pairs.n_classes)
        return self._known[part]

    def _gammas(self, rule: str) -> list[tuple[View, float]]:
        if ("gamma", rule) not in self._known:
            found = [
                (self.view(place), self.view(place).gamma(rule, self.sample.rows(fold)))
                for place, fold in enumerate(self.indices)
            ]
            self._known["gamma", rule] = found[:1] if len(set(found)) == 1 else found
        return self._known["gamma", rule]

    def _class_weights(self, rule: Any) -> NDArray[np.float64]:
        key, sample = ("class_weight", identity(rule)), self.sample
        if key not in self._known:
            folds = self.indices[:1] if rule is None else self.indices
            weights = np.array([sample.targets.class_weights(rule, sample.rows(f)) for f in folds])
            self._known[key] = weights[:1] if (weights == weights[0]).all() else weights
        return self._known[key]

    def ladder(self, family: Family) -> Ladder:
        """Settle a family's kernel and class weights on each fold's training rows."""
        own = family.parameters
        kernel, gamma = own["kernel"], own["gamma"]
        if isinstance(gamma, str) and kernel not in ("linear", "precomputed"):
            found = self._gammas(gamma)
        else:
            found = [(view, 1.0 if isinstance(gamma, str) else float(gamma)) for view in self.views]
        kernels = [
            (
                view.operands(kernel),
                settings.kernel_function(own, g),
            )
            for view, g in found
        ]
        for operands, function in kernels:
            operands.check_range(function)
        weights, epsilon = self._class_weights(own.get("class_weight")), own.get("epsilon", 0.0)
        return Ladder(
            kernels, weights, family.Cs, own.get("tol", 0.0), own.get("max_iter", -1), epsilon
        )
