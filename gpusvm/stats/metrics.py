"""The metrics that a model can be judged by, and which rows can support each."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import metrics

type Values = NDArray[Any]


class Metric(NamedTuple):
    """``formula`` equals scikit-learn's ``function``, on classes that are numbered from 0.

    An interval scores thousands of subsets of the rows, for which that function is too slow.
    """

    label: str
    function: Callable[..., float]
    formula: Callable[[Values, Values], float]
    needs: Literal["a row", "two values", "every class"] = "a row"
    least: float = 0.0  # of a score for classes, whose best is 1
    sign: int = 1  # −1 if less is better
    average: str | None = None

    @property
    def ranks(self) -> bool:
        """Whether it takes decision values."""
        return self.function is metrics.roc_auc_score

    @property
    def scorer(self) -> Any:
        method = ("decision_function", "predict_proba") if self.ranks else "predict"
        options = {"average": self.average, "zero_division": 0} if self.average else {}
        return metrics.make_scorer(
            self.function, greater_is_better=self.sign > 0, response_method=method, **options
        )

    def output(self, model: Any, X: Any) -> Values:
        """Return what the metric judges a model by."""
        return class_scores(model, X)[:, -1] if self.ranks else np.asarray(model.predict(X))

    def supports(self, truth: Values, n_classes: int) -> bool:
        """Whether rows with these targets can have a score."""
        if self.needs == "every class":
            return len(np.unique(truth)) >= n_classes
        return len(truth) > 0 and (self.needs == "a row" or bool((truth != truth[0]).any()))

    def value(self, truth: Any, output: Any, n_classes: int = 2) -> float:
        """Return the score, or NaN if the rows cannot support it."""
        truth, output = np.asarray(truth), np.asarray(output)
        if not self.supports(truth, n_classes):
            return np.nan
        if self in FOR_CLASSES.values():
            truth, output = numbered(truth, output, self.ranks)
        return self.formula(truth, output)


def numbered(truth: Values, output: Values, has_scores: bool) -> tuple[Values, Values]:
    """Number the classes from 0, in their order. An output of scores stays as it is."""
    if has_scores:
        return np.unique(truth, return_inverse=True)[1], output
    codes = np.unique(np.concatenate([truth, output]), return_inverse=True)[1]
    return codes[: len(truth)], codes[len(truth) :]


def _shares(truth: Values, found: Values) -> tuple[Values, ...]:
    """Return each class's shares of the rows: right, actual and predicted."""
    k = max(truth.max(), found.max()) + 1
    return tuple(
        np.bincount(own, minlength=k) / len(truth) for own in (truth[truth == found], truth, found)
    )


def _balanced_accuracy(truth: Values, found: Values) -> float:
    right, actual, _ = _shares(truth, found)
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def _accuracy(truth: Values, found: Values) -> float:
    return float(np.mean(truth == found))


def _f1(truth: Values, found: Values, is_weighted: bool = False) -> float:
    right, actual, predicted = _shares(truth, found)
    seen = actual + predicted > 0
    each = 2 * right[seen] / (actual + predicted)[seen]
    return float(np.average(each, weights=actual[seen] if is_weighted else None))


def _weighted_f1(truth: Values, found: Values) -> float:
    return _f1(truth, found, True)


def _kappa(truth: Values, found: Values) -> float:
    right, actual, predicted = _shares(truth, found)
    return float((right.sum() - actual @ predicted) / (1 - actual @ predicted))


def _mcc(truth: Values, found: Values) -> float:
    right, actual, predicted = _shares(truth, found)
    spread = (1 - actual @ actual) * (1 - predicted @ predicted)
    return float((right.sum() - actual @ predicted) / np.sqrt(spread)) if spread > 0 else 0.0


def _auc(truth: Values, scores: Values) -> float:
    is_positive = truth == truth.max()
    n = np.count_nonzero(is_positive)
    return float((rankdata(scores)[is_positive].mean() - (n + 1) / 2) / (len(truth) - n))


def _r2(truth: Values, found: Values) -> float:
    return float(1 - np.mean((truth - found) ** 2) / truth.var())


def _mae(truth: Values, found: Values) -> float:
    return float(np.mean(np.abs(truth - found)))


def _rmse(truth: Values, found: Values) -> float:
    return float(np.sqrt(np.mean((truth - found) ** 2)))


FOR_CLASSES = {
    "accuracy": Metric("accuracy", metrics.accuracy_score, _accuracy),
    "balanced_accuracy": Metric(
        "balanced accuracy", metrics.balanced_accuracy_score, _balanced_accuracy, "every class"
    ),
    "f1_macro": Metric("macro F1", metrics.f1_score, _f1, "every class", average="macro"),
    "f1_weighted": Metric("weighted F1", metrics.f1_score, _weighted_f1, average="weighted"),
    "kappa": Metric("kappa", metrics.cohen_kappa_score, _kappa, "two values", least=-1),
    "mcc": Metric("MCC", metrics.matthews_corrcoef, _mcc, "two values", least=-1),
    "roc_auc": Metric("AUC", metrics.roc_auc_score, _auc, "every class"),
}
FOR_NUMBERS = {
    "r2": Metric("R²", metrics.r2_score, _r2, "two values"),
    "mae": Metric("MAE", metrics.mean_absolute_error, _mae, sign=-1),
    "rmse": Metric("RMSE", metrics.root_mean_squared_error, _rmse, sign=-1),
}
_SCIKIT_LEARNS = {
    "matthews_corrcoef": "mcc",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_error": "rmse",
}


def find_metric(name: str, n_classes: int | None) -> Metric:
    known = FOR_CLASSES if n_classes else FOR_NUMBERS
    if (found := known.get(_SCIKIT_LEARNS.get(name.lower(), name.lower()))) is None:
        task = "classes" if n_classes else "regression"
        raise ValueError(f"The metric for {task} must be one of {', '.join(known)}; got {name!r}.")
    if found.ranks and n_classes != 2:
        raise ValueError(f"The metric {name} needs two classes, and there are {n_classes}.")
    return found


def class_scores(model: Any, X: Any) -> NDArray[np.float64]:
    """Return a column for each of a model's classes, which is greater where that is likelier."""
    found = (getattr(model, "decision_function", None) or model.predict_proba)(X)
    return np.c_[-found, found] if found.ndim == 1 else found
