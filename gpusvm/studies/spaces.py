"""The SVMs that the studies tune, and ranges that scale with the data."""

from typing import Any

import numpy as np
from scipy.stats import loguniform, uniform

from gpusvm import SVC, SVR
from gpusvm.kernels.jobs import KINDS
from gpusvm.parameters import check_choice

from .protocol.shuffles import Probe
from .protocol.trial import Trial

# C, and γ times the number of columns, which squared distances and products grow with.
RANGES = {
    "rbf": ((0.1, 1000), (0.001, 10)),
    "linear": ((0.001, 100), None),
    "poly": ((0.01, 100), (0.01, 1)),
    "sigmoid": ((0.1, 100), (0.001, 1)),
    "hybrid": ((0.01, 100), (0.01, 3)),
}
NAMES = {"rbf": "RBF", "poly": "polynomial"}


def svm_name(kernel: str) -> str:
    return f"{NAMES.get(kernel, kernel)} SVM"


def svm_space(trial: Trial, kernel: str = "rbf", n_columns: int = 0) -> tuple[Any, dict[str, Any]]:
    """Return an SVM and its space. A regression's C, ε and tolerance are in the target's units."""
    check_choice("kernel", kernel, *KINDS)
    (Cs, gammas), n_columns = RANGES[kernel], n_columns or trial.X.shape[1]
    unit = 1.0 if trial.classes else float(np.std(trial.y[trial.train])) or 1.0
    fixed: dict[str, Any] = {"kernel": kernel, "coef0": float(kernel == "poly")}
    space: dict[str, Any] = {
        "C": loguniform(unit * Cs[0], unit * Cs[1] / (1 if trial.classes else 10))
    }
    if gammas:
        space["gamma"] = loguniform(gammas[0] / n_columns, gammas[1] / n_columns)
    space |= {"poly": {"degree": [2, 3]}, "hybrid": {"mix": uniform(0, 1)}}.get(kernel, {})
    if not trial.classes:
        space["epsilon"] = loguniform(0.01 * unit, 0.5 * unit)
    svm = SVC(**fixed) if trial.classes else SVR(tol=1e-3 * unit, **fixed)
    return svm, {f"model__{name}": source for name, source in space.items()}


def svm_probe(trial: Trial, kernel: str = "rbf", n_columns: int = 0) -> Probe:
    """Return a search for the shuffled-label test: a grid within an SVM's ranges of C and γ."""
    svm, space = svm_space(trial, kernel, n_columns)
    shares = {"model__C": [0.15, 0.4, 0.65, 0.9], "model__gamma": [0.25, 0.55, 0.85]}
    grid = {
        name: source.ppf(shares.get(name, [0.5])).tolist() if hasattr(source, "ppf") else source[:1]
        for name, source in space.items()
    }
    return Probe(svm_name(kernel), trial.pipeline(svm), grid)


def as_grid(space: dict[str, Any], count: int) -> dict[str, list[Any]]:
    """Return evenly spread values of each distribution, ``count`` candidates in all or fewer."""
    side = max(2, int(count ** (1 / len(space)) + 1e-9))
    return {
        name: source.ppf(np.linspace(0, 1, side)).tolist() if hasattr(source, "ppf") else source
        for name, source in space.items()
    }
