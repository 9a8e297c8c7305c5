"""The tables and figures of the barley study."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.report.page import number
from gpusvm.stats.metrics import FOR_CLASSES, FOR_NUMBERS
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.verdict import Verdict

from .models import selectors

N_RANKED = 20
Cell = tuple[str, str, str]  # inputs, selector, model


def by_input(verdicts: dict[str, Verdict]) -> Table:
    rows = {
        inputs: {
            f"held-out {one.trial.metric.label}": one.score,
            "low": one.low,
            "high": one.high,
            "model": one.winner.name,
        }
        for inputs, one in sorted(verdicts.items(), reverse=True)
    }
    note = "Each was chosen by CV. Low and high are the 95% interval."
    return parts.table("The best model of each input", note, rows, "inputs")


def by_selector(trials: dict[str, Trial], choices: dict[Cell, Choice]) -> parts.Items:
    """Show the best model of each selector."""
    items: parts.Items = []
    panels, rows = {"training": {}, "held-out": {}}, {}  # type: ignore[var-annotated]
    for selector in dict.fromkeys(cell[1] for cell in choices):
        cell = next(cell for cell in choices if cell[1] == selector)
        trial = trials[cell[0]]
        model, measures = (
            trial.fit(choices[cell].estimator),
            FOR_CLASSES if trial.classes else FOR_NUMBERS,
        )
        for part, own in zip(panels, (trial.train, trial.test), strict=True):
            pair = panels[part][f"{selector}, {cell[2]}\n{part}"] = (
                trial.y[own],
                model.predict(trial.X[own]),
            )
            rows[choices[cell].name, part] = {
                m.label: m.value(*pair) for m in measures.values() if not m.ranks
            }
        if trial.classes:
            items += parts.confusion(trial, pair[1], choices[cell].name, with_metrics=False)
    if not trial.classes:
        note = (
            "The best model of each selector. The dashed line is identity, and the solid one is"
            " fitted."
        )
        shown, target = panels["training"] | panels["held-out"], str(trial.data.target.name)
        items.append(
            score_charts.agreement(
                "Observed against predicted, by selector", note, shown, target, len(shown) // 2
            )
        )
    return [*items, parts.table("The best model of each selector", "", rows, ["model", "rows"])]


def ranked_markers(trial: Trial) -> parts.Items:
    X, y, splits = trial.X[trial.train], trial.y[trial.train], trial.splits(3)
    count = min(N_RANKED, max(1, X.shape[1] // 2))
    found: dict[str, Any] = {}
    for name, selector in selectors(trial).items():
        encoder = trial.pipeline(None, selector=selector.set_params(n_features_to_select=count))[0]
        chosen = [
            clone(encoder).fit(X[rows], y[rows]).selector_.get_support() for rows, _ in splits
        ]
        ranks = pd.Series(
            np.arange(count) + 1, clone(encoder).fit(X, y).selector_.selected_, "Int64"
        )
        found |= {
            f"{name} rank": ranks.reindex(range(X.shape[1])),
            f"{name} stability": np.mean(chosen, axis=0),
        }
    table = pd.DataFrame(found).set_axis(pd.Index(trial.schema.names, name="marker"))
    table.insert(0, "stability", table.filter(like=" stability").mean(axis=1))
    table = table.sort_values("stability", ascending=False, kind="stable")
    note = (
        f"Stability is the share of {len(splits)} folds in which a marker was among a selector's"
        f" best {count}, and its first column the mean over selectors. Ranks are on all training"
        " rows. Linked markers share a signal."
    )
    figure = score_charts.intervals(
        "The most stable markers",
        "The mean over the three selectors.",
        table[["stability"]][:N_RANKED],
        "stability",
        as_bars=True,
    )
    return [figure, Table("Ranked markers", table, note)]


def per_line(verdict: Verdict) -> parts.Items:
    """Predict every line with a model that has not seen it."""
    trial, predicted = verdict.trial, verdict.trial.y.copy()
    predicted[trial.test] = verdict.model.predict(trial.X[trial.test])
    for train, test in ((trial.train[a], trial.train[b]) for a, b in trial.cv):
        predicted[test] = trial.fit(verdict.winner.estimator, train).predict(trial.X[test])
    source = np.where(
        np.isin(np.arange(len(predicted)), trial.test), "held out", "cross-validation"
    )
    found = pd.DataFrame(
        {"observed": trial.y, "predicted": predicted, "from": source}, trial.data.target.index
    )
    names = trial.data.identifiers
    lines = [names[name] for name in names if trial.data.roles[name] == "group"] or [
        found.index.rename("row")
    ]
    typical = (lambda values: values.mode()[0]) if trial.classes else "mean"
    found = found.groupby(lines, sort=False).agg(
        rows=("from", "size"),
        observed=("observed", typical),
        predicted=("predicted", typical),
        source=("from", "first"),
    )
    note = (
        "The mean, or commonest class, of each line's rows. Those from cross-validation helped to"
        " choose the model."
    )
    return [Table("Predictions for each line", found, note)]


def overview(by: str, reports: dict[str, Report]) -> Report:
    first = next(iter(reports.values()))
    label = f"held-out {first.summary['metric']}"
    columns = {
        "model": "model",
        "n_rows": "rows",
        "linear_score": "linear baseline",
        "dummy_score": "dummy",
        "shuffled_p": "shuffled p",
        "markers_only_score": "markers alone",
    }
    rows = {
        name: {
            label: one["test_score"],
            "low": one["test_interval"][0],
            "high": one["test_interval"][1],
        }
        | {new: one[old] for old, new in columns.items() if old in one}
        for name, one in ((name, report.summary) for name, report in reports.items())
    }
    table = parts.table(f"Scores by {by}", "Low and high are the 95% interval.", rows, by)
    scores, median = table.frame[label], table.frame.median(numeric_only=True)
    answer = [
        (
            f"Over {len(rows)} values of {by}, the median {label} is {number(scores.median())},"
            f" from {number(scores.min())} to {number(scores.max())}."
        ),
        (
            "The medians of the linear baseline and the dummy are"
            f" {number(median['linear baseline'])} and {number(median['dummy'])}."
            f" {(table.frame['shuffled p'] <= 0.05).sum()} of the {len(rows)} pass the"
            " shuffled-label test at 0.05."
        ),
    ]
    figure = score_charts.intervals(
        table.title, "Lines are 95% intervals.", table.frame.iloc[:, :3], label
    )
    summaries = pd.DataFrame([one.summary for one in reports.values()])
    summary = first.summary | summaries[["cv_score", "test_score"]].median().to_dict()
    summary = {
        n: summary[n]
        for n in ("metric", "cv_score", "test_score", "n_features", "seed", "device", "trainer")
    }
    summary |= {n: int(summaries[n].sum()) for n in ("n_rows", "n_evals")}
    summary |= {
        "best_params": dict(zip(reports, summaries["best_params"], strict=True)),
        "parts": {n: one.summary for n, one in reports.items()},
    }
    results = pd.concat(
        [one.results for one in reports.values()], keys=reports, names=["part", None]
    ).reset_index(0)
    methods = [
        f"The study was repeated for each {by}. Each has its own report, methods and model.",
        first.methods[-1],
    ]
    return Report(
        f"Markers, by {by}",
        answer,
        [Section("Result", [figure, table])],
        summary,
        results,
        methods,
        parts=reports,
    )
