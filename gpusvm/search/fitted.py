"""Turns a batch's solutions into the estimators that fitting each fold would have given."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gpusvm.devices import open_device
from gpusvm.engine.batch import Batch
from gpusvm.engine.ladders import Solution
from gpusvm.svm.base import Trained
from gpusvm.svm.model import Model
from gpusvm.svm.targets import Targets

from .blocks import Block
from .scoring import routing_is_on


def fitted_estimator(
    block: Block, batch: Batch, kind: Any, parameters: dict[str, Any], cell: tuple[int, int, int]
) -> Any:
    """Return one (ladder, place of the fold, rung) as an SVM, or as a pipeline that ends in one."""
    view, sample = block.view(cell[1]), block.sample
    train, targets = sample.rows(block.indices[cell[1]]), sample.targets
    svm = kind(**parameters | {"C": batch.ladders[cell[0]].Cs[cell[2]], "device": "cpu"})
    if routing_is_on():  # a candidate whose own SVM declines them is not batched
        svm.set_score_request(sample_weight=True)
    if sample.is_spectral:  # a batch of these holds predictions, and no models
        y = targets.values[train]
        svm.fit(view.X[train], targets.classes[y] if targets.classifies else y)
    else:
        _adopt(svm, block, batch, cell)
    if view.feature_names is not None and svm.kernel != "precomputed":
        svm.feature_names_in_ = view.feature_names
    return Pipeline([*view.steps, (sample.route.step, svm)]) if sample.route.step else svm


def _adopt(svm: Any, block: Block, batch: Batch, cell: tuple[int, int, int]) -> None:
    (index, place, _), sample, pairs = cell, block.sample, block.pairs
    ladder, view, train = batch.ladders[index], block.view(place), sample.rows(block.indices[place])
    present, labels = np.unique(sample.targets.labels[train], return_inverse=True)
    present = present if pairs.classifies else np.arange(2)
    kept = np.isin(pairs.first_class, present) & np.isin(pairs.second_class, present)
    position = np.zeros(pairs.n_rows, np.int32)
    position[train] = np.arange(len(train))
    found = batch.solution(*cell)
    by_pair: list[Any] = [field[kept] for field in found[2:]]  # the others have no support vectors
    solution = Solution(position[found.rows], found.coef, *by_pair)

    operands, function = ladder.kernel_of(place)
    X = None if svm.kernel == "precomputed" else view.X[train]
    shape = len(train), len(train) if X is None else X.shape[1]
    model = Model.from_solution(solution, function, labels, X, operands.centre)
    classes, weights = sample.targets.classes[present], ladder.class_weights_of(place)[present]
    svm._adopt(Trained(model, solution, classes, weights, shape, batch.device.name, batch.trainer))
    svm.n_features_in_ = shape[1]
    if hasattr(svm, "predict_proba"):
        X = view.X[np.ix_(train, sample.bench.order[train])] if X is None else X
        svm._calibrate_later = partial(_calibrate, X, classes[labels], sample.weights[train])


def _calibrate(X: Any, y: Any, weights: Any, svm: Any) -> None:
    """Fit the sigmoids, which take five more fits, once a scorer asks for probabilities."""
    targets = Targets(y, classifies=True)
    with open_device("cpu") as cpu:
        svm._calibrate(cpu, svm._pose(cpu, X, targets), targets, weights)
