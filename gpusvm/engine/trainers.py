"""Lets cuML propose solutions. Our solver checks each one, and finishes any that falls short.

cuML is called once for each class pair, since it keeps no dual solution for several classes.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpusvm.devices import Buffer, CardFault, Device

from .batch import LARGEST_C, Proposer
from .folds import Folds, Pairs
from .ladders import Ladder

LEAST_ROWS = 5000  # in a pair, for "auto": cuML starts each fit with a working set of 1,024


def has_cuml() -> bool:
    return sys.modules["cuml"] is not None if "cuml" in sys.modules else bool(find_spec("cuml"))


def is_cuml_estimator(estimator: Any, name: str) -> bool:
    return type(estimator) is getattr(sys.modules.get("cuml.svm"), name, None)


def _import_cuml() -> Any:
    try:
        return import_module("cuml.svm")
    except ImportError as error:
        raise ValueError(
            f"trainer='cuml' needs cuML, which cannot be imported ({error}). "
            "Install the extra cuml, as `gpusvm doctor` shows; or use trainer='native'."
        ) from error


def for_search(trainer: str) -> Proposer | None:
    """cuML cannot share work between fits, so a search uses it only if asked to."""
    return partial(_propose, _import_cuml(), False) if trainer == "cuml" else None


def for_fit(trainer: str, device: Device, pairs: Pairs, ladder: Ladder) -> Proposer | None:
    """Return cuML if it was asked for, or if it is installed and the problem suits it."""
    operands, function = ladder.kernel_of(0)
    on_features = operands.features is not None and function.kind != "hybrid"
    suits = device.is_card and on_features and pairs.variables.n.min() >= LEAST_ROWS
    if trainer == "cuml" or (trainer == "auto" and suits and has_cuml()):
        return partial(_propose, _import_cuml(), on_features)
    return None


def _propose(svm: Any, on_features: bool, pairs: Pairs, folds: Folds, ladder: Ladder) -> Buffer:
    variables, device = pairs.variables, ladder.kernels[0][0].device
    starts, table = np.zeros((folds.n_folds, len(ladder.Cs), variables.total)), None
    device.hand_back()
    for fold in range(folds.n_folds):
        operands, function = ladder.kernel_of(fold)
        options = {"tol": ladder.tol, "output_type": "numpy", "kernel": "precomputed"}
        if on_features:
            options |= dict(zip(("kernel", "gamma", "coef0", "degree"), function, strict=True))
        elif fold < len(ladder.kernels):
            table = operands.gram(function, np.float32)
        for pair in range(pairs.n_pairs):
            rows, signs, linear = variables.of_pair(pair)
            sides = pairs.classes_of(pair, signs)
            class_weights = ladder.class_weights_of(fold)[sides]
            weights = folds.weights[fold, rows] * class_weights
            if len(set(signs[weights > 0])) < 2:
                continue
            kept = np.flatnonzero((weights > 0) & (pairs.classifies | (signs > 0)))
            index = device.put(rows[kept])
            X = operands.features[index] if table is None else table[index[:, None], index]
            for rung, C in enumerate(np.minimum(ladder.Cs, LARGEST_C).tolist()):
                if pairs.classifies:  # a positive coefficient goes with the larger label
                    model, y = svm.SVC(C=C, **options), (signs[kept] > 0).astype(np.int32)
                else:
                    model, y = svm.SVR(C=C, epsilon=ladder.epsilon, **options), linear[kept]
                try:
                    model.fit(X, device.put(y), sample_weight=device.put(weights[kept]))
                except RuntimeError as error:  # as which its C++ reports CUDA's errors
                    raise CardFault(f"cuML failed: {error}") from error
                coef = np.nan_to_num(np.ravel(model.dual_coef_).astype(float), posinf=0, neginf=0)
                place = kept[np.ravel(model.support_)]
                if not pairs.classifies:
                    place = place + (coef < 0) * variables.n_positive[pair]
                # float32 leaves a β that is at its bound a hair inside it.
                bound = folds.weights[fold, rows[place]] * (class_weights[place] * C)
                coef = np.where(np.abs(coef) > (1 - 1e-6) * bound, np.sign(coef) * bound, coef)
                starts[fold, rung, variables.first[pair] + place] = coef
    return device.put(starts)
