"""Puts a study's report together: the answer first, and the methods last."""

import platform
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.report.page import number
from gpusvm.storage.files import versions
from gpusvm.studies.protocol.trial import Trial
from gpusvm.tables.model import TableModel

from . import parts
from .verdict import SHUFFLED_ROWS, Verdict


def software(seed: Any, devices: str, *more: str) -> str:
    found = versions("gpusvm", "scikit-learn", "numpy", "scipy", "numba", "pandas", *more)
    listing = ", ".join(f"{name} {version}" for name, version in found.items())
    return (
        f"Seed: {seed}. Device: {devices}. Software: Python {platform.python_version()}, {listing}."
    )


def candidates(trial: Trial) -> pd.DataFrame:
    """Return a row for each candidate of each search, with scores in the metric's own sign."""
    tables = []
    for choice in trial.choices:
        params = pd.DataFrame(list(choice.results["params"]))
        scores = choice.results.filter(regex="^(mean|std|split.*)_test_score$").copy()
        scores[scores.columns.drop("std_test_score")] *= trial.metric.sign
        scores = scores[sorted(scores, key=lambda name: name.startswith("split"))]
        named = params.rename(columns=lambda name: f"param_{name.rpartition('__')[2]}")
        tables.append(
            pd.concat([named.loc[:, ~named.columns.duplicated()], scores], axis=1).assign(
                search=choice.name
            )
        )
    found = pd.concat(tables, ignore_index=True)
    return found[sorted(found, key=lambda name: (name != "search", not name.startswith("param_")))]


def _protocol(trial: Trial) -> list[str]:
    data, n_units = trial.data, len(set(trial.units))
    n_copies = int(pd.DataFrame(trial.X).duplicated().sum()) if trial.X.shape[1] < 5000 else 0
    together = [f"rows with the same {data.groups.name}"] if data.groups is not None else []
    together += [f"copies of a row ({n_copies:,} repeat an earlier one)"] * (
        n_copies > 0 and n_units < len(trial.y)
    )
    kept = f" Every split kept {' and '.join(together)} on one side." * bool(together)
    task = f"{len(trial.classes)} classes" if trial.classes else "a regression"
    if trial.breaks:
        source = (
            "given thresholds"
            if trial.options.thresholds
            else "Fisher-Jenks breaks of the training rows"
        )
        task += f", cut at {source}: {', '.join(f'{value:.5g}' for value in trial.breaks)}"
    return [
        (
            f"The data were {len(trial.y):,} rows of {trial.session.source}, with"
            f" {trial.X.shape[1]:,} features, and {data.target.name} as the target ({task}). A"
            f" stratified fifth ({len(trial.test):,} rows) was held out, and took no part in any"
            f" choice. Settings were chosen by {trial.metric.label} in {len(trial.cv)}-fold"
            f" cross-validation (CV) on the other {len(trial.train):,} rows.{kept}"
            f" {int(np.isnan(trial.X).sum()):,} cells were missing. A missing number became the"
            " median, and categories were one-hot encoded with a level for missing. This, scaling"
            " and every other learnt step were fitted on each fold's training rows alone."
        ),
        (
            "An accuracy's interval is Clopper and Pearson's, on Kish's effective number of"
            " groups. Other intervals, and the gain over the linear baseline, come from 1,000"
            " bootstrap draws of whole held-out groups. For the shuffled-label test, the chosen"
            " pipeline was fitted again, with its settings unchanged, to shuffled targets on up to"
            f" {SHUFFLED_ROWS} training rows, and scored against shuffled targets on held-out rows."
        ),
    ]


def summarise(verdict: Verdict) -> dict[str, Any]:
    trial, winner = verdict.trial, verdict.winner
    return {
        "model": winner.name,
        "best_params": {
            n: v.item() if isinstance(v, np.generic) else v for n, v in winner.params.items()
        },
        "metric": trial.metric.label,
        "cv_score": trial.metric.sign * winner.score,
        "test_score": verdict.score,
        "test_interval": [verdict.low, verdict.high],
        "task": "classification" if trial.classes else "regression",
        "n_rows": len(trial.y),
        "n_test_rows": len(trial.test),
        "n_features": trial.X.shape[1],
        "n_classes": len(trial.classes),
        "n_folds": len(trial.cv),
        "n_evals": sum(len(choice.results) for choice in trial.choices),
        "breaks": trial.breaks,
        "columns": trial.data.roles,
        "seed": trial.seed,
        "device": ", ".join(trial.devices),
        "trainer": trial.trainer,
    }


def _final_model(verdict: Verdict) -> tuple[TableModel, str]:
    trial, name = verdict.trial, verdict.winner.name
    try:
        model, rows = trial.fit(verdict.winner.estimator, np.arange(len(trial.y))), "all the rows"
    except ValueError as error:
        warnings.warn(
            f"The {name} could not be fitted again on all the rows: {error}", stacklevel=2
        )
        model, rows = verdict.model, "the training rows"
    sentence = f"The saved model is the {name}, fitted on {rows}."
    return TableModel(model, trial.schema, str(trial.data.target.name)), sentence


def _closing_sections(verdict: Verdict) -> list[Section]:
    trial, label, encoder = verdict.trial, verdict.trial.metric.label, verdict.model[0]
    predicted, losses = verdict.model.predict(trial.X[trial.test]), verdict.importances()
    rows, note = parts.predictions(trial, predicted), "Rows are numbered as in the file."
    errors = parts.errors(trial, predicted, verdict.winner.name)
    errors.append(Table("Predictions", rows, note, folded=True))
    title, note = (
        "Most useful features",
        (
            f"How much the held-out {label} worsens when a feature is shuffled: the mean and SD"
            " over shuffles. Features that can stand in for each other all show little."
        ),
    )
    if len(losses) < encoder.numbers_.size + encoder.categories_.size:
        note += " Neighbouring columns were shuffled together."
    figure = score_charts.intervals(title, note, losses[:15], f"loss of {label}", as_bars=True)
    return [
        Section("Held-out predictions", errors),
        Section(title, [figure, Table("Feature importance", losses, folded=True)]),
        Section("How the columns were read", [Table("Columns", trial.data.describe())]),
    ]


def conclude(
    title: str, verdict: Verdict, sections: Sequence[Section], workflow: str, *,
    published: parts.Items | None = None, saved: Verdict | None = None, packages: Any = (),
) -> Report:  # fmt: skip
    """``saved`` stands in for a winner that a model's file cannot hold."""
    trial, winner, label = verdict.trial, verdict.winner, verdict.trial.metric.label
    trial.session.progress("Testing against baselines and shuffled labels")
    scores, sentences, figures = verdict.compare()
    model, about_model = _final_model(saved or verdict)
    target, published = trial.data.target.name, published or []
    first = f"The {winner.name} predicts {target} with {verdict.in_words()}"
    answer = [
        f"{first} on {len(trial.test):,} held-out rows.",
        *sentences,
        *map(str, published[:1]),
    ]
    if saved:
        answer.append(
            f"A model's file cannot hold that model. {about_model} Held out, that one has "
            f"{saved.in_words()}."
        )
    note = "Lines are 95% intervals; for shuffled labels, the middle 95% of the shuffles."
    tuned = f", with {parts.settings(winner.params)}" * bool(winner.params)
    chosen = (
        f"Cross-validation chose the {winner.name}{tuned}. Its CV {label} was "
        f"{number(trial.metric.sign * winner.score)}, which flatters, being the best of many. "
    )
    figure = score_charts.intervals("Held-out scores", note, scores, f"held-out {label}")
    every = [
        Section("Result", [figure, Table("Held-out scores", scores), chosen + about_model]),
        Section("As published", published),
        *sections,
        *_closing_sections(verdict),
    ]
    data, tests = _protocol(trial)
    return Report(
        title=f"{title}: {target} in {trial.session.source}",
        answer=answer,
        sections=[section for section in every if section.items],
        summary=summarise(verdict) | figures,
        results=candidates(trial),
        methods=[data, workflow, tests, software(trial.seed, ", ".join(trial.devices), *packages)],
        model=model,
    )
