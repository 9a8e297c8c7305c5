"""Scores all the models of a batch at once, from their predictions.

A scorer made by scikit-learn says which function it calls. The common ones are computed here for
the whole batch, and any other once for each distinct prediction. What is left, such as a scorer
that needs probabilities, gets fitted estimators instead.
"""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from gpusvm.engine.answers import Answers
from gpusvm.svm.targets import Targets

type Scores = NDArray[np.float64]  # for each model, or each model and fold
_BY_CLASS = {
    metrics.precision_score, metrics.recall_score, metrics.f1_score, metrics.fbeta_score,
    metrics.jaccard_score,
}  # fmt: skip
_BY_OUTPUT = {
    metrics.explained_variance_score, metrics.mean_absolute_error, metrics.r2_score,
    metrics.mean_absolute_percentage_error, metrics.mean_squared_error,
    metrics.median_absolute_error, metrics.root_mean_squared_error,
}  # fmt: skip


class Fold(NamedTuple):
    """One fold's rows."""

    found: NDArray[Any]  # (n_models, n_rows): classes as indices, or decision values
    truth: NDArray[Any]
    weights: NDArray[Any] | None


class Metric(NamedTuple):
    """One or both ways to a score. They raise ValueError where only the scorer knows what to do."""

    needs_values: bool
    of_fold: Callable[[Fold], Scores] | None
    sign: int = 1
    # From the sums that the device makes, (n_models, n_folds, ...), for all folds at once.
    of_sums: Callable[[NDArray[np.float64], Answers], Scores] | None = None


def _counts(sums: NDArray[np.float64], answers: Answers) -> tuple[Any, Any, Any]:
    """Return each class's weight of right, predicted and true rows, (n_models, n_folds, k)."""
    right, predicted = np.split(sums, 2, axis=-1)
    return right, predicted, np.broadcast_to(answers.by_class, right.shape)


def _accuracy(sums: NDArray[np.float64], answers: Answers) -> Scores:
    return np.einsum("ijk->ij", sums[..., : answers.n_classes]) / answers.totals


def _balanced_accuracy(sums: NDArray[np.float64], answers: Answers) -> Scores:
    right, _, true = _counts(sums, answers)
    return (right / np.where(true > 0, true, 1)).sum(axis=-1) / (true > 0).sum(axis=-1)


def _matthews(sums: NDArray[np.float64], answers: Answers) -> Scores:
    (right, predicted, true), n = _counts(sums, answers), answers.totals
    # Each total is the sum of its own terms, so that a single class has no spread at all.
    spread = np.prod([w.sum(axis=-1) ** 2 - (w**2).sum(axis=-1) for w in (predicted, true)], axis=0)
    covariance = n * right.sum(axis=-1) - (predicted * true).sum(axis=-1)
    return np.where(spread > 0, covariance, 0) / np.sqrt(np.where(spread > 0, spread, 1))


def _by_class(
    function: Any, average: str, positive: int, beta: float, warn: bool,
    sums: NDArray[np.float64], answers: Answers,
) -> Scores:  # fmt: skip
    if answers.weights is not None and not answers.weights.all():
        raise ValueError("rows without weight still decide which classes are averaged")
    counts = _counts(sums, answers)
    if average == "micro":
        right, predicted, true = (count.sum(axis=-1, keepdims=True) for count in counts)
    else:
        right, predicted, true = (c[..., [positive]] if average == "binary" else c for c in counts)
    whole = {
        metrics.precision_score: predicted,
        metrics.recall_score: true,
        metrics.jaccard_score: predicted + true - right,
    }.get(function, (beta**2 * true + predicted) / (1 + beta**2))
    seen = (predicted + true > 0) | (average == "binary")
    if warn and (seen & (whole == 0)).any():
        message = f"{function.__name__} is ill-defined for some class, and counts as 0 there."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
    shares = true if average == "weighted" else seen
    return (shares * right / np.where(whole > 0, whole, 1)).sum(axis=-1) / shares.sum(axis=-1)


_OF_ERRORS: dict[Any, Any] = {
    metrics.r2_score: lambda sums, answers: 1 - sums[..., 0] / answers.spread,
    metrics.mean_squared_error: lambda sums, answers: sums[..., 0] / answers.totals,
    metrics.root_mean_squared_error: lambda sums, answers: np.sqrt(sums[..., 0] / answers.totals),
    metrics.mean_absolute_error: lambda sums, answers: sums[..., 1] / answers.totals,
}


def _roc_auc(fold: Fold) -> Scores:
    """The Mann-Whitney statistic, with ties counting half."""
    n_positive, n = fold.truth.sum(), len(fold.truth)
    if fold.weights is not None or n_positive in (0, n):
        return _one_by_one(metrics.roc_auc_score, {}, np.arange(2), True, fold)
    ranks = rankdata(fold.found, axis=1)[:, fold.truth == 1].sum(axis=1)
    return (ranks - n_positive * (n_positive + 1) / 2) / (n_positive * (n - n_positive))


def _by_output(function: Any, fold: Fold) -> Scores:
    """Treat the models as the outputs of one regression."""
    truth = np.broadcast_to(fold.truth, fold.found.shape).T
    scores = function(truth, fold.found.T, sample_weight=fold.weights, multioutput="raw_values")
    return np.broadcast_to(scores, len(fold.found))


def _one_by_one(function: Any, options: Any, classes: Any, as_values: bool, fold: Fold) -> Scores:
    options = options | ({} if fold.weights is None else {"sample_weight": fold.weights})
    truth = fold.truth if classes is None else classes[fold.truth]
    distinct = {found.tobytes(): found for found in fold.found}
    scores = {
        key: float(function(truth, found if as_values else classes[found], **options))
        for key, found in distinct.items()
    }
    return np.array([scores[found.tobytes()] for found in fold.found])


def _for_labels(function: Any, options: dict[str, Any], classes: NDArray[Any]) -> Any:
    k, rest = len(classes), dict(options)
    if not options and function is metrics.accuracy_score:
        return _accuracy
    if not options and function is metrics.balanced_accuracy_score:
        return _balanced_accuracy
    if not options and function is metrics.matthews_corrcoef:
        return _matthews
    if function in _BY_CLASS:
        average, label = rest.pop("average", "binary"), rest.pop("pos_label", 1)
        beta, zero = rest.pop("beta", 1.0), rest.pop("zero_division", "warn")
        is_binary = average == "binary" and k == 2 and label in classes.tolist()
        if (
            not rest
            and zero in ("warn", 0)
            and (is_binary or average in ("micro", "macro", "weighted"))
        ):
            positive = classes.tolist().index(label) if is_binary else 0
            return partial(_by_class, function, average, positive, beta, zero == "warn")
    return None


def metric_for(scorer: Any, is_default: bool, targets: Targets) -> Metric | None:
    """Return how to compute a scorer from a batch's predictions, or None if it needs a model."""
    if is_default:
        scorer = metrics.get_scorer("accuracy" if targets.classifies else "r2")
    try:
        function, options, sign = scorer._score_func, scorer._kwargs, scorer._sign
        wanted = np.atleast_1d(scorer._response_method)[0]
    except AttributeError:
        return None
    classes = targets.classes if targets.classifies else None
    known = function.__module__.startswith("sklearn.") if inspect.isfunction(function) else False
    if not known:  # the user's function may need y as it was given, such as with its index
        return None
    as_values = wanted != "predict" or classes is None
    general = partial(_one_by_one, function, options, classes, as_values)
    if wanted == "predict" and classes is None:
        if function in _BY_OUTPUT and not options:
            return Metric(True, partial(_by_output, function), sign, _OF_ERRORS.get(function))
        return Metric(True, general, sign)
    if wanted == "predict":
        of_sums = _for_labels(function, options, targets.classes)
        return Metric(False, None if of_sums else general, sign, of_sums)
    if wanted != "decision_function" or classes is None or len(classes) != 2:
        return None
    label = inspect.signature(function).parameters.get("pos_label")
    positive = options.get("pos_label", label.default if label else None)
    if positive is not None and positive != classes[1]:  # the scorer turns the values round
        return None
    return Metric(
        True, _roc_auc if function is metrics.roc_auc_score and not options else general, sign
    )
