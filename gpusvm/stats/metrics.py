"""The metrics that a study can be judged by, and their intervals on held-out rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta
from sklearn import config_context, metrics

N_DRAWS, TAIL = 1000, 0.025


class Metric(NamedTuple):
    label: str
    function: Callable[..., float]
    options: dict[str, Any] = {}  # noqa: RUF012
    sign: int = 1  # −1 if less is better
    ranks: bool = False  # whether it takes decision values

    @property
    def scorer(self) -> Any:
        method = ("decision_function", "predict_proba") if self.ranks else "predict"
        return metrics.make_scorer(
            self.function, greater_is_better=self.sign > 0, response_method=method, **self.options
        )

    def output(self, model: Any, X: Any) -> NDArray[Any]:
        """Return what the metric judges a model by."""
        return class_scores(model, X)[:, -1] if self.ranks else np.asarray(model.predict(X))

    def value(self, truth: Any, output: Any, weights: Any = None) -> float:
        if self.function is metrics.accuracy_score:
            return float(np.average(truth == output, weights=weights))
        with config_context(skip_parameter_validation=True):
            return float(self.function(truth, output, sample_weight=weights, **self.options))


FOR_CLASSES = {
    "accuracy": Metric("accuracy", metrics.accuracy_score),
    "balanced_accuracy": Metric("balanced accuracy", metrics.balanced_accuracy_score),
    "f1_macro": Metric("macro F1", metrics.f1_score, {"average": "macro", "zero_division": 0}),
    "f1_weighted": Metric(
        "weighted F1", metrics.f1_score, {"average": "weighted", "zero_division": 0}
    ),
    "kappa": Metric("kappa", metrics.cohen_kappa_score),
    "mcc": Metric("MCC", metrics.matthews_corrcoef),
    "roc_auc": Metric("AUC", metrics.roc_auc_score, ranks=True),
}
FOR_NUMBERS = {
    "r2": Metric("R²", metrics.r2_score),
    "mae": Metric("MAE", metrics.mean_absolute_error, sign=-1),
    "rmse": Metric("RMSE", metrics.root_mean_squared_error, sign=-1),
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


class Resampler:
    """Draws whole units of the held-out rows, since the rows of one unit are not independent."""

    def __init__(self, metric: Metric, truth: NDArray[Any], units: NDArray[Any], seed: int) -> None:
        self._metric, self._truth, self._seed = metric, truth, seed
        _, self._units, sizes = np.unique(units, return_inverse=True, return_counts=True)
        self._n_units, self._n_effective = len(sizes), sizes.sum() ** 2 / (sizes**2).sum()

    def draws(self, output: NDArray[Any]) -> NDArray[np.float64]:
        """Every output meets the same draws, so their differences are paired."""
        rng, n, truth = np.random.default_rng(self._seed), self._n_units, self._truth
        if truth.dtype.kind != "f":  # numbers are compared far more quickly than text
            codes = np.unique(
                np.r_[truth, truth if self._metric.ranks else output], return_inverse=True
            )[1]
            truth, output = (
                codes[: len(truth)],
                output if self._metric.ranks else codes[len(truth) :],
            )
        score = partial(self._metric.value, truth, output)
        counts = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(N_DRAWS))
        return np.array([score(count[self._units]) for count in counts])

    def interval(self, output: NDArray[Any]) -> tuple[float, float, float]:
        """Return a score and its 95% interval. That of an accuracy is Clopper and Pearson's."""
        value, n = self._metric.value(self._truth, output), self._n_effective
        is_perfect = value == 1 and self._truth.dtype.kind != "f"  # and so would every draw be
        if self._metric.function is metrics.accuracy_score or is_perfect:
            low = beta.ppf(TAIL, value * n, n - value * n + 1) if value else 0.0
            high = beta.isf(TAIL, value * n + 1, n - value * n) if value < 1 else 1.0
        else:
            low, high = np.nanquantile(self.draws(output), [TAIL, 1 - TAIL])
        return value, float(min(low, value)), float(max(high, value))
