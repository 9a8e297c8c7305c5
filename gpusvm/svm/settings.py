"""Checks an SVM's parameters, and settles those that depend on the training rows."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from gpusvm.engine.operands import KernelFunction
from gpusvm.kernels.jobs import KINDS

type _Rule = tuple[Callable[[Any], bool], str]
_REAL: Any = (float, Real)  # naming float first is much quicker
_INTEGER: Any = (int, Integral)


def _word(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


_FLAG: _Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_POSITIVE: _Rule = (lambda v: isinstance(v, _REAL) and 0 < v < inf, "a positive number")
_RULES: dict[str, _Rule] = {
    "C": (lambda v: isinstance(v, _REAL) and v > 0, "a positive number"),
    "kernel": (
        lambda v: callable(v) or _word(v, *KINDS, "precomputed"),
        "'linear', 'poly', 'rbf', 'sigmoid', 'hybrid', 'precomputed' or a function",
    ),
    "degree": (lambda v: isinstance(v, _INTEGER) and v >= 0, "a whole number, 0 or more"),
    "gamma": (
        lambda v: _word(v, "scale", "auto") or (isinstance(v, _REAL) and 0 <= v < inf),
        "'scale', 'auto' or a number, 0 or more",
    ),
    "coef0": (lambda v: isinstance(v, _REAL) and -inf < v < inf, "a finite number"),
    "epsilon": (lambda v: isinstance(v, _REAL) and 0 <= v < inf, "a number, 0 or more"),
    "mix": (lambda v: isinstance(v, _REAL) and 0 <= v <= 1, "a number from 0 to 1"),
    "shrinking": _FLAG,
    "probability": (lambda v: _FLAG[0](v) or _word(v, "deprecated"), _FLAG[1]),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "class_weight": (
        lambda v: v is None or isinstance(v, dict) or _word(v, "balanced"),
        "None, 'balanced' or a dict",
    ),
    "max_iter": (lambda v: isinstance(v, _INTEGER) and v >= -1, "a whole number, -1 or more"),
    "decision_function_shape": (lambda v: _word(v, "ovr", "ovo"), "'ovr' or 'ovo'"),
    "break_ties": _FLAG,
}


def check_parameters(parameters: Mapping[str, Any], owner: str) -> None:
    """Raise a ValueError that names the first parameter with an impossible value."""
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {_RULES[name][1]}. "
                f"Got {value!r} instead."
            )


def is_centred(kernel: Any) -> bool:
    """Whether shifting all rows alike leaves the kernel's machines the same but for intercepts."""
    return kernel in ("rbf", "linear")


def gamma_for(gamma: float | str, X: Any) -> float:
    """Settle ``"scale"`` and ``"auto"`` on the training rows."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):  # huge values are refused by their range
        X = X.copy() if sp.issparse(X) else X  # SciPy sorts a row's entries in place
        variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    return 1.0 / (X.shape[1] * variance) if float(variance) != 0 else 1.0


def kernel_function(parameters: Mapping[str, Any], gamma: Any) -> KernelFunction:
    """Return a kernel without the numbers that it ignores, so that equal kernels compare equal."""
    kernel = parameters["kernel"]
    if kernel == "rbf":
        return KernelFunction(kernel, gamma)
    if kernel == "hybrid":
        return KernelFunction(kernel, gamma, float(parameters["mix"]))
    if kernel in ("poly", "sigmoid"):
        degree = int(parameters["degree"]) if kernel == "poly" else 1
        return KernelFunction(kernel, gamma, float(parameters["coef0"]), degree)
    return KernelFunction("linear")


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    """Return a weight for each row. As in LIBSVM, a negative weight leaves its row out."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    return np.maximum(weights, 0)


def features_per_row(X: Any) -> int:
    return X.nnz // X.shape[0] if sp.issparse(X) else X.shape[1]
