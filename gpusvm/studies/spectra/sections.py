"""The tables and figures of the sorghum study."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import clone

from gpusvm.report import data_charts, score_charts
from gpusvm.report.document import Figure, Table
from gpusvm.stats import nonlinearity_tests
from gpusvm.studies.protocol.outcome import Outcome, named
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import errors
from gpusvm.studies.sections.data import classes_cut, shades
from gpusvm.studies.sections.items import ASIDE, Items, table_of


def _grid(trial: Trial, choice: Choice, rows: str, columns: str) -> pd.DataFrame:
    """Return the best score for each pair of two settings."""
    settings = [(one.get(rows, "any"), one.get(columns)) for one in choice.results["params"]]
    found = pd.DataFrame(settings, columns=[rows, columns])
    best = (
        choice.results["mean_test_score"].groupby([found[rows], found[columns]], sort=False).max()
    )
    return trial.metric.sign * best.unstack(sort=False)


def diagnostics(trial: Trial, model: Any, best: Choice) -> Items:
    corrected = model[:2].transform(trial.X[trial.train])
    task = "classification" if trial.classes else "regression"
    found = nonlinearity_tests(corrected, trial.y[trial.train], task=task, random_state=trial.seed)
    linear = clone(best.estimator).set_params(model__kernel="linear")
    plain = trial.search(
        "linear LS-SVM on PCA", linear, {"model__C": np.logspace(-2, 5, 8).tolist()}
    )
    scores = {
        one.name: {f"CV {trial.metric.label}": trial.metric.sign * one.score}
        for one in (plain, best)
    }
    names = {
        "durbin_watson": "Durbin-Watson d",
        "durbin_watson_p": "its p",
        "runs_z": "runs z",
        "runs_p": "its p ",
        "quadratic": "PC1² term",
        "quadratic_p": "its p  ",
    }
    note = (
        "Residuals of a linear fit to five principal components of the corrected training spectra."
        " Curvature shows as a d well below 2 and a negative z."
    )
    if trial.classes:
        note += " For classes these only describe."
    return [
        Table(
            "Tests for curvature", found.tests.rename(columns=names).rename_axis("response"), note
        ),
        data_charts.partial_residuals(
            "Augmented partial residuals",
            "A bend in the fitted curve suggests curvature.",
            found.partial_residuals,
        ),
        table_of(
            "Linear against RBF",
            "The direct check of whether a curved model is needed.",
            scores,
            "model",
        ),
    ]


def score_grids(trial: Trial, rough: dict[str, Choice], skipped: str) -> Figure:
    grids = {}
    for name, choice in rough.items():
        grid = _grid(trial, choice, "reduce__n_neighbors", "reduce__n_components")
        grids[name] = grid.rename_axis(index="k", columns="dimension")
    note = f"The best of a rough grid of C and γ. LTSA needs k above the dimension.{skipped}"
    label = f"CV {trial.metric.label}"
    return score_charts.score_grids("Score over k and dimension", note, grids, label)


def reductions(outcome: Outcome) -> Items:
    trial, tuned = outcome.trial, outcome.choices
    tested = {name: outcome.test(named(name)) for name in tuned}
    models, label = {n: trial.fit(one.estimator) for n, one in tuned.items()}, trial.metric.label
    rows, curves = {}, {}
    for name in tuned:
        rows[name] = {"k": None, **tuned[name].params}
        rows[name][f"CV {label}"] = trial.metric.sign * tuned[name].score
        rows[name][f"held-out {label}"] = tested[name].score
        if trial.classes:
            measures = metrics.precision_recall_curve, metrics.average_precision_score
            lines, areas = errors.class_curves(tested[name], trial.classes, *measures)
            curves[name] = {kind: line[::-1] for kind, line in lines.items()}
            rows[name]["MAP"] = np.mean([*areas.values()])
    note = f"{ASIDE} MAP is the mean average precision." if curves else ASIDE
    chosen = table_of("Chosen settings", note, rows, "reduction")
    chosen.frame["k"] = chosen.frame["k"].astype("Int64")

    labels, classes = shades(trial)
    points = {name: model[:3].transform(trial.X[trial.train]) for name, model in models.items()}
    note = (
        "The first two coordinates of the training spectra. DOSC has seen their labels, so this "
        "can show more separation than new spectra will."
    )
    items: Items = [chosen]
    items.append(data_charts.embeddings("Embeddings", note, points, labels[trial.train], classes))
    if curves:
        title, note = "Precision against recall", "Each class against the rest, on held-out rows."
        items += [
            score_charts.curves(title, note, curves, "recall", "precision", drawstyle="steps-post"),
            errors.confusions(outcome, tested),
        ]
    return items


def corrected_spectra(trial: Trial, model: Any, correction: Choice, axis: Any) -> Items:
    X, (labels, classes) = trial.X[trial.train], shades(trial)
    versions = {"raw": model[0].transform(X), "corrected": model[:2].transform(X)}
    note = (
        "Training rows: each class's mean, and its middle 80%. They were centred, and DOSC "
        f"removed {model['dosc'].n_components} components."
    )
    shown = axis, versions, labels[trial.train], classes
    grid = _grid(trial, correction, "dosc__tol", "dosc__n_components")
    grid = grid.rename_axis(index="tolerance").rename(columns="{} removed".format)
    return [
        *classes_cut(trial),
        data_charts.spectra("Raw and corrected spectra", note, *shown),
        Table("DOSC settings", grid, f"CV {trial.metric.label} with PCA and an LS-SVM."),
    ]
