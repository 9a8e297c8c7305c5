"""The barley study: phenotypes, markers and both, crossed with three selectors and many models."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.report.page import number
from gpusvm.sweeps.fingerprints import describe, digest
from gpusvm.tables.names import find_name
from gpusvm.tables.roles import Dataset, as_text

from . import parts
from .conclusion import conclude
from .marker_models import COUNT, SVM, models, selectors
from .marker_tables import with_markers
from .metrics import FOR_CLASSES, FOR_NUMBERS
from .options import Options
from .session import Session, Source
from .spaces import as_grid
from .trial import Choice, Trial, choice_of
from .verdict import Verdict

MOST_ROWS, MOST_LEVELS = 20_000, 100
N_RANKED = 20
Cell = tuple[str, str, str]  # inputs, selector, model


def _setup(trials: dict[str, Trial], cell: Cell) -> tuple[Trial, Any, dict[str, Any]]:
    trial = trials[cell[0]]
    model, space = models(trial)[cell[2]]
    return trial, trial.pipeline(model, selector=selectors(trial)[cell[1]]), space


def _name(cell: Cell) -> str:
    inputs = "phenotypes and markers" if cell[0] == "both" else cell[0]
    return f"{cell[2]} on {inputs} selected by {cell[1]}"


def _run_cell(trials: dict[str, Trial], how: dict[str, Any], cell: Cell) -> dict[str, Any]:
    trial, pipeline, space = _setup(trials, cell)
    try:
        choice = trial.search(_name(cell), pipeline, space, listed=False, **how)
        model = trial.fit(choice.estimator)
    except ValueError as error:
        return {"error": str(error)}
    return {
        "results": choice.results.filter(regex="^params|_test_score").to_dict("list"),
        "scores": [trial.score(model, rows) for rows in (trial.train, trial.test)],
        "device": next(iter(trial.devices)),
    }


def _cross(
    trials: dict[str, Trial], how: dict[str, Any]
) -> tuple[dict[Cell, Choice], pd.DataFrame]:
    """Tune every model on every selection from every input."""
    trial = next(reversed(trials.values()))
    cells = [(inputs, s, m) for inputs in trials for s in selectors(trial) for m in models(trial)]
    settings = {
        "data": digest(trial.X, trial.y, *(digest(one.X) for one in trials.values())),
        "folds": digest(trial.train, *(test for _, test in trial.cv)),
        "metric": trial.metric.label,
        "seed": str(trial.seed),
        "published_budgets": str(trial.options.published_budgets),
        "optimizer": describe(how["optimizer"]),
    }
    jobs = {f"{_name(cell)}, {how['max_evals']} candidates": cell for cell in cells}
    done = trial.session.map(
        "Inputs x selectors x models", partial(_run_cell, trials, how), jobs, settings
    )
    choices, rows, label = {}, {}, trial.metric.label
    for cell, found in zip(cells, done.values(), strict=True):
        if "error" in found:
            warnings.warn(f"The {_name(cell)} cannot be fitted: {found['error']}", stacklevel=2)
            continue
        one = choices[cell] = choice_of(
            _name(cell), _setup(trials, cell)[1], pd.DataFrame(found["results"]), 0
        )
        trial.devices[found["device"]] = None
        scores = found["scores"][0], trial.metric.sign * one.score, found["scores"][1]
        rows[cell] = dict(
            zip((f"{p} {label}" for p in ("training", "CV", "held-out")), scores, strict=True)
        )
    if not any(cell[2] == SVM for cell in choices):
        raise ValueError("No SVM could be fitted. The warnings say why.")
    trial.choices += choices.values()
    choices = dict(sorted(choices.items(), key=lambda item: -item[1].score))
    return choices, parts.table(
        "", "", {cell: rows[cell] for cell in choices}, ["inputs", "selector", "model"]
    ).frame


def _by_selector(trials: dict[str, Trial], choices: dict[Cell, Choice]) -> parts.Items:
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
            rows[_name(cell), part] = {
                m.label: m.value(*pair) for m in measures.values() if not m.ranks
            }
        if trial.classes:
            items += parts.confusion(trial, pair[1], _name(cell), with_metrics=False)
    if not trial.classes:
        note = "The best model of each selector. The dashed line is identity, and the solid one is fitted."
        shown, target = panels["training"] | panels["held-out"], str(trial.data.target.name)
        items.append(
            score_charts.agreement(
                "Observed against predicted, by selector", note, shown, target, len(shown) // 2
            )
        )
    return [*items, parts.table("The best model of each selector", "", rows, ["model", "rows"])]


def _ranked_markers(trial: Trial) -> parts.Items:
    X, y, splits = trial.X[trial.train], trial.y[trial.train], trial.splits(3)
    count, found = min(N_RANKED, max(1, X.shape[1] // 2)), {}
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
        f"Stability is the share of {len(splits)} folds in which a marker was among a selector's best {count}, "
        "and its first column the mean over selectors. Ranks are on all training rows. Linked markers share a signal."
    )
    figure = score_charts.intervals(
        "The most stable markers",
        "The mean over the three selectors.",
        table[["stability"]][:N_RANKED],
        "stability",
        as_bars=True,
    )
    return [figure, Table("Ranked markers", table, note)]


def _per_line(verdict: Verdict) -> parts.Items:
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
    note = "The mean, or commonest class, of each line's rows. Those from cross-validation helped to choose the model."
    return [Table("Predictions for each line", found, note)]


def _as_published(
    trials: dict[str, Trial], choices: dict[Cell, Choice], score: float
) -> parts.Items:
    scores = {}
    for key in dict.fromkeys(cell[::2] for cell in choices):
        cell = next(cell for cell in choices if cell[::2] == key)
        trial, pipeline = trials[cell[0]], clone(choices[cell].estimator)
        if cell[1] == "F-test":
            pipeline.set_params(encode__selector__group_by="target")
        X, X_test, y, y_test = parts.halves(trial, 0.3, pipeline[0].fit_transform(trial.X, trial.y), trial.y)
        scores[_name(cell)] = trial.metric.value(
            y_test, trial.metric.output(pipeline[-1].fit(X, y), X_test)
        )
    best = (max if trial.metric.sign > 0 else min)(scores.values())
    faults = (
        "Features were selected on all rows, a 70/30 split by row put each line on both sides, and the "
        "best model was picked on the test rows. The settings are those tuned above."
    )
    return parts.as_published(trial, score, faults, {"best on the test rows": best} | scores)


def _study(data: Dataset, names: list[str], session: Session, title: str, budget: int) -> Report:
    own = session.options
    whole = Trial(data, session, folds=5 if own.published_budgets else 3, regression_metric="mae")
    whole.examine()
    phenotypes = [name for name in data.features if name not in set(names)]
    trials = {"markers": whole}
    if phenotypes:
        trials = {
            "phenotypes": whole.using(phenotypes),
            "markers": whole.using(names),
            "both": whole,
        }
        warnings.warn(
            "Phenotypes measured on the same plots may restate the target. If they would not be known when "
            "a prediction is needed, rely on the score from markers alone.",
            stacklevel=2,
        )
    how = {
        "optimizer": own.optimizer or "bayes",
        "max_evals": own.max_evals or (30 if own.published_budgets else budget),
    }
    choices, table = _cross(trials, how)
    winner, svm = next(iter(choices)), next(cell for cell in choices if cell[2] == SVM)
    verdict = Verdict(trials[winner[0]], choices[winner])

    trial, _, space = _setup(trials, svm)
    grid = as_grid({name: space[name] for name in ("model__C", "model__gamma")}, 49)
    around = trial.search(
        "C and γ of the best SVM",
        choices[svm].estimator,
        grid,
        key=f"around {svm} {choices[svm].params}",
        listed=False,
    )
    best = {
        inputs: next(cell for cell in choices if cell[0] == inputs)
        for inputs in trials
        if any(cell[0] == inputs for cell in choices)
    }
    verdicts = {
        inputs: verdict if cell == winner else Verdict(trials[inputs], choices[cell])
        for inputs, cell in best.items()
    }
    label = f"held-out {whole.metric.label}"
    by_input = parts.table(
        "The best model of each input", "Each was chosen by CV. Low and high are the 95% interval.",
        {n: {label: v.score, "low": v.low, "high": v.high, "model": v.winner.name} for n, v in verdicts.items()}, "inputs",
    )  # fmt: skip
    tuned = {
        cell: {
            "features": one.params[COUNT.rpartition("__")[2]],
            "settings": parts.settings({n: v for n, v in one.params.items() if n not in COUNT}),
        }
        for cell, one in choices.items()
    }
    sections = [
        Section("Inputs, selectors and models", [
            by_input,
            Table("Inputs x selectors x models", table, "The best CV score comes first. Held-out scores describe; they took no part in the choice."),
            *_by_selector(trials, choices),
        ]),
        Section("Tuning", [
            parts.table("Tuned settings", "", tuned, ["inputs", "selector", "model"]),
            parts.convergence(whole, {cell[2]: [one] for cell, one in choices.items() if cell[:2] == winner[:2]}),
            *parts.landscape(trial, around, what=f"{_name(svm)}, in a grid that was scored for this figure alone"),
        ]),
        Section("Markers and lines", [*parts.classes_cut(whole), *_ranked_markers(trials["markers"]), *_per_line(verdict)]),
    ]  # fmt: skip
    workflow = (
        f"The inputs were {len(names):,} markers, as categories where they held codes"
        + f", {len(phenotypes):,} phenotypes, and both" * bool(phenotypes)
        + f". Each was crossed with the selectors {', '.join(selectors(whole))} and the models "
        f"{', '.join(models(whole))}. For each of these {len(choices)} combinations, the optimiser {how['optimizer']} scored "
        f"{how['max_evals']} settings, the number of features among them. Numbers were standardised. The combination "
        "with the best CV score was then tested."
    )
    published = _as_published(trials, choices, verdict.score) if own.as_published else None
    saved = None if svm == winner else Verdict(trial, choices[svm])
    report = conclude(title, verdict, sections, workflow, published=published, saved=saved)
    if alone := verdicts.get("markers") if phenotypes else None:
        report.answer.insert(
            3,
            f"From markers alone, the {label} is {number(alone.score)} ({number(alone.low)} to {number(alone.high)}).",
        )
        report.summary["markers_only_score"] = alone.score
    return report


def _overview(by: str, reports: dict[str, Report]) -> Report:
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
        f"Over {len(rows)} values of {by}, the median {label} is {number(scores.median())}, from {number(scores.min())} to {number(scores.max())}.",
        f"The medians of the linear baseline and the dummy are {number(median['linear baseline'])} and {number(median['dummy'])}. "
        f"{(table.frame['shuffled p'] <= 0.05).sum()} of the {len(rows)} pass the shuffled-label test at 0.05.",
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


def markers(
    data: Source,
    target: str,
    *,
    markers: Source | Sequence[str] | None = None,
    by: str | None = None,
    **options: Any,
) -> Report:
    """Cross phenotypes, markers and both with three selectors and five to seven tuned models.

    ``markers`` is a second table, to join on the group column, or the names of the marker columns.
    Without it, every feature is a marker. ``by`` repeats the study for each value of a column.
    """
    with Session("markers", data, Options(**options)) as session:
        table = session.read(data, **session.options.reading)
        by = by and find_name(list(table), by)
        dataset, names = with_markers(session, table, target, markers, by)
        levels = (
            as_text(table.loc[dataset.target.index, by])
            if by
            else pd.Series("", dataset.target.index)
        )
        if levels.value_counts().max() > MOST_ROWS or levels.nunique() > MOST_LEVELS:
            raise ValueError(
                f"This study takes up to {MOST_ROWS:,} rows at a time, and --by up to {MOST_LEVELS} values."
            )
        if not by:
            return session.finish(_study(dataset, names, session, "Markers", 8))
        if levels.hasnans:
            warnings.warn(
                f"{levels.isna().sum():,} rows have no {by!r}, and are left out.", stacklevel=2
            )
        reports = {}
        for level in levels.dropna().unique():
            session.progress(f"{by} {level}")
            with session.part(f"{by} {level}") as noted:
                try:
                    own = dataset.rows(levels == level)
                    budget = 8 if levels.nunique() <= 4 else 6
                    reports[level] = _study(
                        own,
                        [n for n in names if n in own.features],
                        session,
                        f"Markers, {by} {level}",
                        budget,
                    )
                    reports[level].warnings = list(noted)
                except ValueError as error:
                    session.pass_on(error)
                    warnings.warn(f"{by} {level} is left out: {error}", stacklevel=2)
        if not reports:
            raise ValueError(f"No value of {by!r} could be studied. The warnings say why.")
        return session.finish(_overview(by, reports))
