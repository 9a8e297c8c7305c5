"""Gram matrices."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.metrics.pairwise import check_pairwise_arrays

from gpusvm.devices import Device, Limits
from gpusvm.devices.cuda import card_holding, card_of, like_input, to_host
from gpusvm.engine.load import Load
from gpusvm.engine.operands import Operands
from gpusvm.engine.placement import run_on
from gpusvm.kernels.jobs import KINDS
from gpusvm.parameters import check_choice

from .settings import check_parameters, features_per_row, gamma_for, kernel_function


def _checked(X: Any, Y: Any) -> tuple[Any, Any]:
    """Leave sound floats on their card. scikit-learn converts or refuses anything else."""
    given = [X] if Y is None or Y is X else [X, Y]
    if card_of(X) is not None and all(
        card_of(M) == card_of(X)
        and (M.dtype, M.ndim, M.shape[1:]) == (X.dtype, 2, X.shape[1:])
        and M.dtype in (np.float32, np.float64)
        and M.size
        and math.isfinite(M.sum())
        for M in given
    ):
        return X, given[-1]
    return check_pairwise_arrays(to_host(X), to_host(Y))


def gram(
    X: Any,
    Y: Any = None,
    kernel: str = "rbf",
    *,
    gamma: float | str | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    mix: float = 0.5,
    dtype: DTypeLike | None = None,
    device: str = "auto",
) -> NDArray[Any]:
    """Return the kernel between each row of X and each row of Y, shape (len(X), len(Y)).

    Parameters
    ----------
    X, Y : array-like, sparse matrix or CuPy array
        Rows of features. Y defaults to X. If X is on a card, the result stays on one.
    kernel : {"rbf", "linear", "poly", "sigmoid", "hybrid"}
        exp(−γ‖x−y‖²), x·y, (γx·y + coef0)^degree, tanh(γx·y + coef0), or
        mix·exp(−γ‖x−y‖²) + (1 − mix)·(γx·y + 1)².
    gamma : float, "scale", "auto" or None
        None and "auto" mean 1 / n_features; "scale" also divides by the variance of X.
    degree, coef0, mix
        As in ``SVC``, and with its defaults.
    dtype : {float32, float64} or None
        The result's type: by default float32 if both inputs are, and float64 otherwise.
        Products and distances are computed in float64 either way.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    """
    check_choice("kernel", kernel, *KINDS)
    gamma = "auto" if gamma is None else gamma
    parameters = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0, "mix": mix}
    check_parameters(parameters, "gram")
    with card_holding(X):
        return _gram(X, Y, parameters, dtype, device)


def _gram(source: Any, Y: Any, parameters: dict[str, Any], dtype: Any, device: str) -> Any:
    X, Y = _checked(source, Y)
    result_type: Any = np.dtype(X.dtype if dtype is None else dtype)
    if result_type not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {result_type}.")
    rows = X.astype(float, copy=False)
    given = [rows] if Y is X else [rows, Y.astype(float, copy=False)]
    function = kernel_function(parameters, float(gamma_for(parameters["gamma"], rows)))

    def compute(on: Device) -> Any:
        stays = on.is_card and card_of(source) is not None
        own = given if stays and card_of(rows) == on.index else map(to_host, given)
        operands = Operands.of_features(on, *own, centre=function.kind == "rbf")
        operands.check_range(function, float(np.finfo(result_type).max))
        operands.tabulate(0, 2, on.budget / 2)
        result = operands.gram(function, result_type)
        on.wait()
        return result if stays else like_input(on.get(result), source)

    n_values = X.shape[0] * Y.shape[0]
    load = Load(n_values, features_per_row(X), result_bytes=n_values * result_type.itemsize)
    return run_on(Limits.current(device, "native"), load, compute, source)
