"""The tables and figures that several studies show."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.feature_selection import f_classif

from gpusvm.report import data_charts, score_charts
from gpusvm.report.document import Figure, Table
from gpusvm.report.page import number
from gpusvm.stats import class_metrics, compare_models
from gpusvm.stats.metrics import FOR_NUMBERS, class_scores
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.target import cut

Items = list[Table | Figure | str]
ASIDE = "Held-out scores describe; they took no part in the choice."
METRICS = {
    "sensitivity": "sensitivity (TPR)", "specificity": "specificity", "ppv": "PPV", "npv": "NPV",
    "fnr": "FNR", "fdr": "FDR", "f": "F1", "balanced_accuracy": "balanced accuracy", "mcc": "MCC",
}  # fmt: skip


def table(title: str, note: str, rows: Mapping[Any, Any], index: str | list[str]) -> Table:
    """Return a table that has a row for each key."""
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows)))
    return Table(title, frame.rename_axis(index), note)


def settings(params: Mapping[str, Any]) -> str:
    shown = {n: f"{v:.4g}" if isinstance(v, float) else str(v) for n, v in params.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items())


def shades(trial: Trial) -> tuple[NDArray[Any], list[Any]]:
    """Return what to colour rows by: their classes, or the thirds of a continuous target."""
    if trial.classes:
        return trial.y, trial.classes
    return cut(trial.data.target, np.quantile(trial.y[trial.train], [1 / 3, 2 / 3]))[:2]


def telling_numbers(trial: Trial, count: int) -> pd.DataFrame:
    """Return the numeric columns that differ most between classes. Near copies come last."""
    numbers = trial.data.features.select_dtypes("number")
    if numbers.shape[1] <= count:
        return numbers
    filled = numbers.fillna(numbers.median()).iloc[trial.train]
    merit = np.nan_to_num(f_classif(filled, shades(trial)[0][trial.train])[0])
    best = np.argsort(-merit, kind="stable")[: 20 * count]
    echoes = np.triu(np.abs(np.corrcoef(filled.iloc[:, best], rowvar=False)) > 0.95, 1).any(axis=0)
    return numbers.iloc[:, np.sort(np.r_[best[~echoes], best[echoes]][:count])]


def correlations(numbers: pd.DataFrame) -> Items:
    found, note = numbers.corr(), "Pearson's r over all rows, for up to 30 numeric columns."
    if len(found) < 2:
        return []
    figure = data_charts.matrix("Correlations", note, found, "r", signed=True)
    return [figure, Table("Correlations", found.rename_axis("column"), note, folded=True)]


def classes_cut(trial: Trial) -> Items:
    if not trial.breaks:
        return []
    values, source = trial.data.target, "your thresholds"
    if not trial.options.thresholds:
        source = "the Fisher-Jenks breaks of the training rows"
    note = f"Classes are cut at {source}. A value on a break belongs to the lower class."
    found = values.groupby(trial.y).agg(["size", "min", "max"]).loc[trial.classes]
    found.columns = ["rows", "least", "greatest"]
    return [
        data_charts.histogram("The target and its classes", note, values, trial.breaks),
        Table("Classes", found.rename_axis("class"), note),
    ]


def landscape(trial: Trial, *choices: Choice, what: str = "") -> Items:
    """Show the candidates of searches over one space."""
    results = pd.concat([choice.results for choice in choices], ignore_index=True)
    found = pd.DataFrame(list(results["params"])).reindex(columns=["model__C", "model__gamma"])
    found = found.dropna(axis=1, how="all")
    found[f"CV {trial.metric.label}"] = trial.metric.sign * results["mean_test_score"]
    title = "The C x γ landscape" if found.shape[1] > 2 else "The score against C"
    note = f"Each point is a candidate for the {what or choices[0].name}. The star is the best."
    return [score_charts.landscape(title, note, found, trial.metric.sign)]


def convergence(trial: Trial, runs: Mapping[str, Sequence[Choice]]) -> Figure:
    lines = {}
    for name, choices in runs.items():
        best = pd.concat([one.results["mean_test_score"].cummax() for one in choices], axis=1)
        best = best.ffill()[len(best) // 20 :]  # the very first guesses would set the scale
        lines[name] = best.index + 1, trial.metric.sign * best.mean(axis=1)
    most = max(map(len, runs.values()))
    note = "The best score so far" + (f", as the mean of {most} runs." if most > 1 else ".")
    sets = {f"best CV {trial.metric.label}": lines}
    return score_charts.curves("Convergence", note, sets, "candidates scored")


def confusion(trial: Trial, predicted: Any, name: str, with_metrics: bool = True) -> Items:
    found = class_metrics(trial.y[trial.test], predicted, labels=trial.classes)
    counts, title = found.confusion, f"Confusion matrix: {name}"
    shares = counts.div(counts.sum(axis=1), axis=0).fillna(0)
    note = "Held-out rows, with the actual classes in rows."
    items: Items = [data_charts.matrix(title, note, counts, "share of the class", shares)]
    if with_metrics:
        by_class = found.per_class["value"].unstack().loc[trial.classes, list(METRICS)]
        by_class.insert(0, "rows", counts.sum(axis=1))
        overall = found.overall.rename(
            index={n: f"mean {v}" for n, v in METRICS.items()} | {"mcc": "MCC"}
        )
        items += [
            Table(
                f"Counts: {name}",
                counts,
                "Actual classes in rows, and predicted ones in columns.",
                folded=True,
            ),
            Table(
                f"Metrics by class: {name}",
                by_class.rename(columns=METRICS),
                "Balanced accuracy is the mean of sensitivity and specificity. A dash is"
                " undefined.",
            ),
            Table(
                f"Overall metrics: {name}", overall, "The 95% intervals take rows as independent."
            ),
        ]
    return items


def confusions(trial: Trial, predicted: Mapping[str, Any]) -> Table:
    truth, order = trial.y[trial.test], pd.Index(trial.classes, name="actual")
    found = {
        name: pd.DataFrame(metrics.confusion_matrix(truth, own, labels=order), order, trial.classes)
        for name, own in predicted.items()
    }
    note = "Held-out rows, with predicted classes in columns."
    return Table("Confusion matrices", pd.concat(found, names=["model"]), note, folded=True)


def errors(trial: Trial, predicted: Any, name: str) -> Items:
    """Show how a model's held-out predictions miss."""
    if trial.classes:
        return confusion(trial, predicted, name)
    truth, note = (
        trial.y[trial.test],
        "Held-out rows. The dashed line is identity, and the solid one is fitted.",
    )
    values = {metric.label: metric.value(truth, predicted) for metric in FOR_NUMBERS.values()}
    target = str(trial.data.target.name)
    return [
        score_charts.agreement(
            "Observed against predicted", note, {name: (truth, predicted)}, target
        ),
        table("Errors", "On held-out rows.", {name: values}, "model"),
    ]


def predictions(trial: Trial, predicted: Any) -> pd.DataFrame:
    """Return the held-out rows by their numbers and identifiers."""
    found = trial.data.identifiers.iloc[trial.test].rename_axis("row")
    added = pd.DataFrame({"actual": trial.y[trial.test], "predicted": predicted}, found.index)
    return pd.concat([found, added], axis=1)


def class_curves(
    trial: Trial, model: Any, curve: Callable[..., Any], area: Callable[..., float]
) -> tuple[dict[Any, Any], dict[Any, float]]:
    """Return each class's curve against the rest on the held-out rows, and its summary."""
    lines, areas, truth = {}, {}, trial.y[trial.test]
    scores = dict(
        zip(model.classes_.tolist(), class_scores(model, trial.X[trial.test]).T, strict=True)
    )
    for label in trial.classes:
        if label in scores and 0 < np.count_nonzero(truth == label) < len(truth):
            areas[label] = area(truth == label, scores[label])
            lines[label] = curve(truth == label, scores[label])[:2]
    return lines, areas


def roc_curves(trial: Trial, model: Any, name: str) -> Items:
    lines, areas = class_curves(trial, model, metrics.roc_curve, metrics.roc_auc_score)
    note = f"Each class against the rest, on held-out rows, for the {name}."
    return [
        score_charts.curves(
            "ROC curves", note, {"true positive rate": lines}, "false positive rate"
        ),
        table("Area under the ROC curve", note, {c: {"AUC": a} for c, a in areas.items()}, "class"),
    ]


def comparison(trial: Trial, choices: Sequence[Choice], caveat: str = "") -> Items:
    """Compare models that have met the same folds."""
    scores = pd.DataFrame({one.name: one.folds() for one in choices}).dropna(axis=1)
    found, sign = compare_models(scores, test_ratio=1 / (len(trial.cv) - 1)), trial.metric.sign
    mean, sd, letters = (found.models[name] for name in ("mean", "sd", "letters"))
    shown = pd.concat([sign * mean, sign * mean - sd, sign * mean + sd, letters], axis=1)
    test = "Nadeau and Bengio's corrected t test with Holm's adjustment"
    note = (
        f"Mean and SD over {len(scores)} folds. Models that share a letter do not differ at 0.05,"
        f" by {test}."
    )
    return [
        score_charts.intervals(
            "Models compared", f"{note} {caveat}", shown, f"CV {trial.metric.label}"
        ),
        Table(
            "Pairwise tests",
            found.pairs.sort_values("p"),
            f"By {test}, which allows for overlapping folds.",
            folded=True,
        ),
    ]


def halves(trial: Trial, share: float, *arrays: Any) -> list[Any]:
    return [array[rows] for array in arrays for rows in trial.published_split(share)]


def as_published(trial: Trial, score: float, faults: str, rows: Mapping[str, float]) -> Items:
    """Set a publication's own protocol, the first of ``rows``, beside the held-out score."""
    name, theirs = next(iter(rows.items()))
    gap, label = trial.metric.sign * (theirs - score), trial.metric.label
    found = {f"as published: {n}": v for n, v in rows.items()} | {
        "leak-free, on held-out rows": score
    }
    return [
        (
            f"The publication's own protocol gives {label} {number(theirs)}, against"
            f" {number(score)} without its leaks: {number(abs(gap))}"
            f" {'better' if gap >= 0 else 'worse'}. Do not report that figure as validation."
        ),
        faults
        + " Its split is by row, so it puts a group on both sides."
        * (trial.data.groups is not None),
        table("As published", "", {n: {label: v} for n, v in found.items()}, "protocol"),
    ]
