"""Gram matrices."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.metrics.pairwise import check_pairwise_arrays

from gpusvm.devices import open_device
from gpusvm.engine.operands import Operands
from gpusvm.kernels.jobs import KINDS

from .settings import check_parameters, gamma_for, kernel_function


def gram(
    X: Any,
    Y: Any = None,
    kernel: str = "rbf",
    *,
    gamma: float | str | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    dtype: DTypeLike | None = None,
    device: str = "auto",
) -> NDArray[Any]:
    """Return the kernel between each row of X and each row of Y, shape (len(X), len(Y)).

    Parameters
    ----------
    X, Y : array-like or sparse matrix
        Rows of features. Y defaults to X.
    kernel : {"rbf", "linear", "poly", "sigmoid"}
        exp(−γ‖x−y‖²), x·y, (γx·y + coef0)^degree or tanh(γx·y + coef0).
    gamma : float, "scale", "auto" or None
        None and "auto" mean 1 / n_features; "scale" also divides by the variance of X.
    degree, coef0
        As in ``SVC``, and with its defaults.
    dtype : {float32, float64} or None
        The result's type: by default float32 if both inputs are, and float64 otherwise.
        Products and distances are computed in float64 either way.
    device : {"auto", "cpu", "cuda", "cuda:N"}
    """
    if kernel not in KINDS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, KINDS))}; got {kernel!r}.")
    gamma = "auto" if gamma is None else gamma
    check_parameters({"gamma": gamma, "degree": degree, "coef0": coef0}, "gram")
    X, Y = check_pairwise_arrays(X, Y)
    result_type: Any = np.dtype(X.dtype if dtype is None else dtype)
    if result_type not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {result_type}.")
    rows = X.astype(float, copy=False)
    columns = None if Y is X else Y.astype(float, copy=False)
    function = kernel_function(kernel, gamma_for(gamma, rows), coef0, degree)
    operands = Operands.of_features(open_device(device), rows, columns, centre=kernel == "rbf")
    operands.check_range(function, float(np.finfo(result_type).max))
    return operands.device.get(operands.gram(function, result_type))
