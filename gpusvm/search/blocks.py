"""Cuts a search's folds into blocks that are solved together, and poses their problems."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from gpusvm.engine.answers import Answers
from gpusvm.engine.decisions import Electorate
from gpusvm.engine.folds import Folds
from gpusvm.engine.ladders import Ladder
from gpusvm.engine.spectral import check_size
from gpusvm.svm import settings
from gpusvm.svm.least_squares import BaseLeastSquares
from gpusvm.svm.targets import Targets

from .families import Family
from .route import Route
from .splits import Rows, is_rising
from .task import Candidate, Task, identity, n_rows, take
from .workbench import View, Workbench

# These bound a block's solutions and features. They change where warm starts come from, so they
# must not depend on the memory budget.
MOST_FOLDS, MOST_BLOCK_VALUES = 128, 2**23
ARRAYS_BY_ROW = 5  # for the rows that are scored: their numbers, truth and weights
FOLD_SHARE = 0.4  # of the budget, at most, for the splits and one block's weights


def _without_unused_gaps(values: Any, used: NDArray[np.bool_]) -> Any:
    """Let a used row stand in for each missing value in a row that no split uses."""
    if used.all() or np.ndim(values) == 0 or n_rows(values) != len(used):
        return values
    is_gap = pd.isna(np.asarray(values, object)).reshape(len(used), -1).any(axis=1) & ~used
    return take(values, np.where(is_gap, used.argmax(), np.arange(len(used))))


class Sample:
    """A task's targets, weights and splits, with rows numbered as the engine numbers them."""

    def __init__(self, task: Task, route: Route, bench: Workbench, kind: Any) -> None:
        self.task, self.route, self.bench = task, route, bench
        self.is_spectral = issubclass(kind, BaseLeastSquares)
        y, weights = (_without_unused_gaps(v, task.splits.used) for v in (task.y, route.weights))
        given = Targets(y, issubclass(kind, ClassifierMixin))
        bench.arrange(given.labels)
        self.targets = copy(given)
        self.targets.values = given.values[bench.order]
        self.weights = settings.check_weights(weights, len(bench.order))[bench.order]
        self.targets.check_trainable(self.weights)
        self.whole = None if route.has_transformers else bench.whole(task)

    def rows(self, fold: int, part: str = "train") -> Rows:
        return self.bench.position[self.task.splits[fold][part == "test"]]

    @cached_property
    def partition(self) -> list[list[int]]:
        """The folds of each block."""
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
                    params = sample.route.transformer_params(setting)
                    self.views.append(bench.transformed(sample.task, setting, params, fold))
                self.indices.append(fold)
            except Exception as error:
                self.errors[fold] = error
        self._known: dict[Any, Any] = {}
        self._n_untold = 0  # kernels that the views have not yet counted
        if sample.is_spectral:
            check_size(bench.device, n)
        self.shuffled: list[int] = []  # the places of folds that train on rows in another order
        if self.indices:
            self._pose()

    def _pose(self) -> None:
        """Pose all folds' problems on one set of variables, in the order of the table."""
        sample, splits, device = self.sample, self.sample.task.splits, self.sample.bench.device
        n, position = len(sample.weights), sample.bench.position
        n_bytes = 8 * n * len(self.indices) + (0 if device.is_card else splits.n_bytes)
        device.require(n_bytes / FOLD_SHARE, f"A search with {len(splits):,} folds of {n:,} rows")
        weights, used = np.empty((len(self.indices), n)), np.zeros(n, bool)
        for place, fold in enumerate(self.indices):
            train, test = splits[fold]
            weights[place] = np.bincount(position[train], minlength=n) * sample.weights
            used[train] = used[test] = True
            if not (sample.is_spectral or is_rising(train)):
                self.shuffled.append(place)
        self.folds = Folds(device, weights)
        self.pairs = sample.targets.pairs(device, position[used])

    def in_split_order(self, place: int) -> Self:
        """Return one fold alone, with its rows ordered and repeated as LIBSVM would get them."""
        sample, fold, device = self.sample, self.indices[place], self.sample.bench.device
        train, test = sample.rows(fold), sample.rows(fold, "test")
        is_trained = np.bincount(train, minlength=len(sample.weights)) > 0
        alone = copy(self)
        alone.indices, alone.views, alone.shuffled = [fold], [self.view(place)], []
        alone._known = {key: found for key, found in self._known.items() if key == "is convex"}
        alone.folds = Folds(device, (is_trained * sample.weights)[None])
        alone.pairs = sample.targets.pairs(device, np.concatenate([train, test[~is_trained[test]]]))
        return alone

    @property
    def n_bytes(self) -> int:
        features = 0 if self.sample.whole else sum(view.n_bytes for view in self.views)
        weights = self.folds.weights.nbytes if self.indices else 0
        rows = [found.rows for found in self._known.values() if isinstance(found, Electorate)]
        return features + weights + ARRAYS_BY_ROW * sum(part.nbytes for part in rows)

    def view(self, place: int) -> View:
        return self.views[place % len(self.views)]

    def electorate(self, part: str) -> Electorate:
        """Return the "test" or "train" rows of each fold."""
        if part not in self._known:
            rows = [np.sort(self.sample.rows(fold, part)) for fold in self.indices]
            self._known[part] = Electorate(self.sample.bench.device, rows, self.pairs.n_classes)
        return self._known[part]

    def answers(self, part: str, weights: Any) -> Answers:
        """Return the truth for one part's rows, with a scorer's ``sample_weight``."""
        if (key := ("answers", part, id(weights))) not in self._known:
            rows, targets = self.electorate(part), self.sample.targets
            if weights is not None:
                weights = np.asarray(weights, float)[self.sample.bench.order[rows.rows]]
            n_classes = len(targets.classes) if targets.classifies else 0
            self._known[key] = Answers(rows, targets.values[rows.rows], weights, n_classes)
        return self._known[key]

    def tabulate(self, n_kernels: int, memory: float) -> None:
        """Let the views store their inner products, if that pays, asking ever less often."""
        self._n_untold += n_kernels
        if self._n_untold >= self.views[0].n_kernels:
            for view in self.views:
                view.tabulate(self._n_untold, self.pairs.n_classes, memory / len(self.views))
            self._n_untold = 0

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

    def _is_convex(self) -> bool:
        if "is convex" not in self._known:
            trained = np.flatnonzero(self.folds.weights.any(axis=0))
            self._known["is convex"] = self.view(0).is_convex(trained, len(self.indices))
        return self._known["is convex"]

    def pattern(self, family: Family) -> Ladder:
        """Settle a family's kernel and class weights on each fold's training rows."""
        if (key := ("pattern", family.key)) not in self._known:
            own = family.resolved.parameters
            kernel, gamma = own["kernel"], own["gamma"]
            found = [(view, 0.0) for view in self.views]
            if isinstance(gamma, str) and kernel not in ("linear", "precomputed"):
                found = self._gammas(gamma)
            kernels = [
                (view.operands(kernel), settings.kernel_function(own, g)) for view, g in found
            ]
            for operands, function in kernels:
                operands.check_range(function)
            weights = self._class_weights(own.get("class_weight"))
            limits = own.get("tol", 0.0), own.get("max_iter", -1), 0.0
            is_convex = kernel != "precomputed" or self._is_convex()
            self._known[key] = Ladder(kernels, weights, (), *limits, is_convex)
        return self._known[key]
