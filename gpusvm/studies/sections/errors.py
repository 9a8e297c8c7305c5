"""Tables and figures of how held-out predictions miss."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn import metrics

from gpusvm.report import data_charts, score_charts
from gpusvm.report.document import Table
from gpusvm.stats import class_metrics
from gpusvm.stats.metrics import FOR_CLASSES, FOR_NUMBERS, class_scores
from gpusvm.studies.protocol.outcome import Outcome, Tested

from .items import Items, table_of

METRICS = {
    "sensitivity": "sensitivity (TPR)", "specificity": "specificity", "ppv": "PPV", "npv": "NPV",
    "fnr": "FNR", "fdr": "FDR", "f": "F1", "balanced_accuracy": "balanced accuracy", "mcc": "MCC",
}  # fmt: skip


def which_rows(outcome: Outcome) -> str:
    return "Held-out rows of the first repeat" if outcome.n_repeats > 1 else "Held-out rows"


def every_metric(outcome: Outcome, tested: Tested, title: str) -> Table:
    known = FOR_CLASSES if outcome.trial.classes else FOR_NUMBERS
    rows = {
        metric.label: tested.predictions.estimate(metric)._asdict()
        for metric in known.values()
        if not metric.ranks
    }
    note = "Low and high are the 95% interval. A dash is a score that these rows cannot support."
    return table_of(title, note, rows, "metric")


def class_means(tested: Tested, classes: list[Any]) -> pd.Series:
    """Return accuracy, kappa, MCC and the means over classes, which need every class."""
    found = class_metrics(tested.truth, tested.predicted, labels=classes).overall["value"]
    if len(set(tested.truth)) < len(classes):
        found[[name for name in METRICS if name != "mcc"]] = np.nan
    return found.rename(METRICS)


def confusion(outcome: Outcome, tested: Tested, name: str, with_metrics: bool = True) -> Items:
    classes, title = outcome.trial.classes, f"Confusion matrix: {name}"
    found = class_metrics(tested.truth, tested.predicted, labels=classes)
    counts, note = found.confusion, f"{which_rows(outcome)}, with the actual classes in rows."
    shares = counts.div(counts.sum(axis=1), axis=0).fillna(0)
    figure = data_charts.matrix(title, note, counts, "share of the class", shares)
    if not with_metrics:
        return [figure]
    by_class = found.per_class["value"].unstack().loc[classes, list(METRICS)]
    by_class.insert(0, "rows", counts.sum(axis=1))
    about = (
        f"{which_rows(outcome)}. A class's balanced accuracy is the mean of its sensitivity and"
        " specificity. A dash is undefined."
    )
    return [
        figure,
        Table(f"Counts: {name}", counts, note, folded=True),
        Table(f"Metrics by class: {name}", by_class.rename(columns=METRICS), about),
        every_metric(outcome, tested, f"Overall metrics: {name}"),
    ]


def confusions(outcome: Outcome, tested: Mapping[str, Tested]) -> Table:
    classes = outcome.trial.classes
    order = pd.Index(classes, name="actual")
    found = {
        name: pd.DataFrame(
            metrics.confusion_matrix(one.truth, one.predicted, labels=order), order, classes
        )
        for name, one in tested.items()
    }
    note = f"{which_rows(outcome)}, with predicted classes in columns."
    return Table("Confusion matrices", pd.concat(found, names=["model"]), note, folded=True)


def errors(outcome: Outcome) -> Items:
    """Show how the winner's held-out predictions miss."""
    tested, name = outcome.headline, outcome.winner.name
    if outcome.trial.classes:
        return confusion(outcome, tested, name)
    note = f"{which_rows(outcome)}. The dashed line is identity, and the solid one is fitted."
    if tested.held_out.drifts and len(outcome.folds) > 1:
        note += " This R² pools the periods, so the drift flatters it."
    shown, target = {name: (tested.truth, tested.predicted)}, outcome.trial.problem.data.target.name
    return [
        score_charts.agreement("Observed against predicted", note, shown, str(target)),
        every_metric(outcome, tested, "Errors"),
    ]


def predictions(outcome: Outcome, kept: Any = slice(None)) -> pd.DataFrame:
    """Return the winner's held-out rows by their numbers and identifiers, in the file's order."""
    tested = outcome.headline
    found = outcome.trial.problem.identifiers.iloc[tested.rows].rename_axis("row")
    added = pd.DataFrame({"actual": tested.truth, "predicted": tested.predicted}, found.index)
    return pd.concat([found, added], axis=1)[kept].iloc[np.argsort(tested.rows[kept])]


def class_curves(
    tested: Tested, classes: list[Any], curve: Callable[..., Any], area: Callable[..., float]
) -> tuple[dict[Any, Any], dict[Any, float]]:
    """Return each class's curve against the rest on the held-out rows, and its summary."""
    places = []  # among a fold's own rows, since each fold's model has a scale of its own
    for model, trial, test in tested.fits:
        ranks = (rankdata(class_scores(model, trial.X[test]), axis=0) - 0.5) / len(test)
        places.append(pd.DataFrame(ranks, columns=model.classes_.tolist()))
    scores, lines, areas = pd.concat(places).fillna(0), {}, {}
    for label in classes:
        is_one = tested.truth == label
        if label in scores and 0 < np.count_nonzero(is_one) < len(is_one):
            areas[label] = area(is_one, scores[label])
            lines[label] = curve(is_one, scores[label])[:2]
    return lines, areas


def roc_curves(outcome: Outcome) -> Items:
    measures = metrics.roc_curve, metrics.roc_auc_score
    lines, areas = class_curves(outcome.headline, outcome.trial.classes, *measures)
    note = f"{which_rows(outcome)}: each class against the rest, for the {outcome.winner.name}."
    return [
        score_charts.curves(
            "ROC curves", note, {"true positive rate": lines}, "false positive rate"
        ),
        table_of(
            "Area under the ROC curve", note, {c: {"AUC": a} for c, a in areas.items()}, "class"
        ),
    ]
