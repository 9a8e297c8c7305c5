"""A classifier's metrics, with intervals."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import beta
from sklearn.metrics import confusion_matrix
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import unique_labels

from gpusvm.parameters import check_range

N_DRAWS, DRAWN_VALUES = 2000, 2**22
COLUMNS = ["value", "low", "high"]


class ClassMetrics(NamedTuple):
    confusion: pd.DataFrame  # actual classes in rows
    overall: pd.DataFrame  # by metric: accuracy, kappa, MCC, and the means over classes
    per_class: pd.DataFrame  # by class and metric


def _proportions(matrix: NDArray[Any]) -> dict[str, tuple[Any, Any]]:
    """Return the metrics that are a count out of a count, for each class of (..., k, k)."""
    tp, actual, predicted = matrix.diagonal(0, -2, -1), matrix.sum(axis=-1), matrix.sum(axis=-2)
    n = actual.sum(axis=-1, keepdims=True)
    tn = n - actual - predicted + tp
    return {
        "sensitivity": (tp, actual),
        "specificity": (tn, n - actual),
        "ppv": (tp, predicted),
        "npv": (tn, n - predicted),
        "fnr": (actual - tp, actual),
        "fdr": (predicted - tp, predicted),
    }


def _by_class(matrix: NDArray[Any]) -> dict[str, NDArray[Any]]:
    counts = _proportions(matrix)
    found = {name: part / whole for name, (part, whole) in counts.items()}
    (tp, actual), (tn, others) = counts["sensitivity"], counts["specificity"]
    predicted, rejected = counts["ppv"][1], counts["npv"][1]
    covariance = tp * tn - (actual - tp) * (predicted - tp)
    return found | {
        "balanced_accuracy": (found["sensitivity"] + found["specificity"]) / 2,
        "f": 2 * tp / (actual + predicted),
        "mcc": covariance / np.sqrt(actual * others * predicted * rejected),
    }


def _overall(matrix: NDArray[Any]) -> dict[str, NDArray[Any]]:
    shares = matrix / matrix.sum(axis=(-2, -1), keepdims=True)
    right, actual, predicted = shares.trace(0, -2, -1), shares.sum(axis=-1), shares.sum(axis=-2)
    chance = (actual * predicted).sum(axis=-1)
    spread = (1 - (actual**2).sum(axis=-1)) * (1 - (predicted**2).sum(axis=-1))
    return {
        "accuracy": right,
        "kappa": (right - chance) / (1 - chance),
        "mcc": np.where(spread > 1e-14, (right - chance) / np.sqrt(spread), np.nan),
    }


def clopper_pearson(part: Any, whole: Any, tail: float) -> tuple[Any, Any]:
    """Return the exact interval of a count out of a count. Neither need be whole."""
    low = np.where(part > 0, beta.ppf(tail, part, whole - part + 1), 0.0)
    return low, np.where(part < whole, beta.isf(tail, part + 1, whole - part), 1.0)


def _table(value: Any, low: Any, high: Any) -> NDArray[np.float64]:
    """An undefined metric has no interval, and any other lies within its own."""
    return np.stack([value, np.minimum(low, value), np.maximum(high, value)], axis=-1)


def class_metrics(
    y_true: Any, y_pred: Any, *, labels: Any = None, confidence: float = 0.95, random_state: Any = 0
) -> ClassMetrics:
    """Return the confusion matrix, and tables of metrics with the columns value, low and high.

    Each class has sensitivity, specificity, ppv, npv, fnr, fdr, f, mcc and balanced_accuracy, which
    is the mean of the first two, as in R's caret. An undefined metric is NaN, and the means over
    classes leave it out. Plain proportions get exact intervals. The others get a Bayesian
    bootstrap of the matrix, so that a perfect score on few rows still shows its doubt. All assume
    independent rows. ``labels`` sets the order of the classes.
    """
    check_range("confidence", confidence, 0.5, 0.999)
    present = unique_labels(y_true, y_pred).tolist()
    labels = present if labels is None else list(labels)
    if missing := [label for label in present if label not in labels]:
        raise ValueError(f"labels leaves out {missing}, whose rows would not be counted.")
    if len(labels) < 2:
        raise ValueError("There must be two classes or more; name them all in labels.")
    counts, k, tail = (
        confusion_matrix(y_true, y_pred, labels=labels),
        len(labels),
        (1 - confidence) / 2,
    )
    rng, matrix = np.random.default_rng(random_state), counts.astype(float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        by_class, drawn = _by_class(matrix), []

        def overall(tables: NDArray[Any], own: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            means = {
                n: np.nanmean(v + 0 * by_class[n], axis=-1) for n, v in own.items() if n != "mcc"
            }
            return _overall(tables) | means

        for part in gen_batches(N_DRAWS, max(1, DRAWN_VALUES // k**2)):
            tables = rng.gamma(matrix + 2 / k**2, size=(part.stop - part.start, k, k))
            drawn.append((own := _by_class(tables), overall(tables, own)))

        def interval(side: int, name: str) -> Any:
            return np.nanquantile(
                np.concatenate([d[side][name] for d in drawn]), [tail, 1 - tail], axis=0
            )

        exact = {name: clopper_pearson(*pair, tail) for name, pair in _proportions(matrix).items()}
        rows = [
            _table(v, *(exact[n] if n in exact else interval(0, n))) for n, v in by_class.items()
        ]
        whole = {n: _table(v, *interval(1, n)) for n, v in overall(matrix, by_class).items()}
        whole["accuracy"][1:] = clopper_pearson(matrix.trace(), matrix.sum(), tail)
    index = pd.MultiIndex.from_product([labels, list(by_class)], names=["class", "metric"])
    return ClassMetrics(
        pd.DataFrame(counts, pd.Index(labels, name="actual"), pd.Index(labels, name="predicted")),
        pd.DataFrame(whole.values(), pd.Index(whole, name="metric"), COLUMNS),
        pd.DataFrame(np.stack(rows, axis=1).reshape(-1, 3), index, COLUMNS),
    )
