"""The barley study: phenotypes, markers and both, crossed with three selectors and many models."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from gpusvm.report.document import Report, Section, Table
from gpusvm.studies.jobs import run_jobs
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Choice, Trial, choice_of
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.verdict import Verdict
from gpusvm.studies.session import Session, Source
from gpusvm.studies.spaces import as_grid
from gpusvm.sweeps.checkpoint import Mismatch
from gpusvm.sweeps.fingerprints import digest
from gpusvm.tables.names import find_name
from gpusvm.tables.roles import Dataset, as_text

from .columns import with_markers
from .models import SVM, models, selectors
from .sections import Cell, by_input, by_selector, overview, per_line, ranked_markers

MOST_ROWS, MOST_LEVELS = 20_000, 100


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
    jobs = {f"{_name(cell)}, {how['max_evals']} candidates": cell for cell in cells}
    done = run_jobs(
        trial.session, "Inputs x selectors x models", partial(_run_cell, trials, how), jobs
    )
    choices, rows, label = {}, {}, trial.metric.label
    for cell, found in zip(cells, done, strict=True):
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
    return (
        choices,
        parts.table(
            "", "", {cell: rows[cell] for cell in choices}, ["inputs", "selector", "model"]
        ).frame,
    )


def _as_published(
    trials: dict[str, Trial], choices: dict[Cell, Choice], score: float
) -> parts.Items:
    scores = {}
    for key in dict.fromkeys(cell[::2] for cell in choices):
        cell = next(cell for cell in choices if cell[::2] == key)
        trial, pipeline = trials[cell[0]], clone(choices[cell].estimator)
        if cell[1] == "F-test":
            pipeline.set_params(encode__selector__group_by="target")
        X, X_test, y, y_test = parts.halves(
            trial, 0.3, pipeline[0].fit_transform(trial.X, trial.y), trial.y
        )
        scores[_name(cell)] = trial.metric.value(
            y_test, trial.metric.output(pipeline[-1].fit(X, y), X_test)
        )
    best = (max if trial.metric.sign > 0 else min)(scores.values())
    faults = (
        "Features were selected on all rows, and the "
        "best model was picked on the test rows. The settings are those tuned above."
    )
    return parts.as_published(trial, score, faults, {"best on the test rows": best} | scores)


def _inputs(whole: Trial, names: list[str]) -> dict[str, Trial]:
    if not (phenotypes := [name for name in whole.schema.names if name not in set(names)]):
        return {"markers": whole}
    warnings.warn(
        "Phenotypes measured on the same plots may restate the target. If they would not be "
        "known when a prediction is needed, rely on the score from markers alone.",
        stacklevel=2,
    )
    return {"phenotypes": whole.using(phenotypes), "markers": whole.using(names), "both": whole}


def _tuning(trials: dict[str, Trial], choices: dict[Cell, Choice], svm: Cell) -> parts.Items:
    (trial, _, space), winner, rows = _setup(trials, svm), next(iter(choices)), {}
    for cell, one in choices.items():
        params = dict(one.params)
        rows[cell] = {"features": params.pop("n_features_to_select")}
        rows[cell]["settings"] = parts.settings(params)
    grid = as_grid({name: space[name] for name in ("model__C", "model__gamma")}, 49)
    around = trial.search("C and γ of the best SVM", choices[svm].estimator, grid, listed=False)
    runs = {cell[2]: [one] for cell, one in choices.items() if cell[:2] == winner[:2]}
    what = f"{choices[svm].name}, in a grid that was scored for this figure alone"
    return [
        parts.table("Tuned settings", "", rows, ["inputs", "selector", "model"]),
        parts.convergence(trial, runs),
        *parts.landscape(trial, around, what=what),
    ]


def _study(data: Dataset, names: list[str], session: Session, title: str, budget: int) -> Report:
    own, is_full = session.options, session.options.published_budgets
    whole = Trial(data, session, folds=5 if is_full else 3, regression_metric="mae")
    trials = _inputs(whole.begin(markers=f"{len(names):,} #{digest(names)}"), names)
    optimizer, budget = own.optimizer or "bayes", own.max_evals or (30 if is_full else budget)
    choices, table = _cross(trials, {"optimizer": optimizer, "max_evals": budget})
    firsts = {cell[0]: cell for cell in reversed(choices)}
    verdicts = {inputs: Verdict(trials[inputs], choices[cell]) for inputs, cell in firsts.items()}
    winner, svm = next(iter(choices)), next(cell for cell in choices if cell[2] == SVM)
    verdict = verdicts[winner[0]]

    crossed = Table("Inputs x selectors x models", table, f"Best in CV first. {parts.ASIDE}")
    overall = [by_input(verdicts), crossed, *by_selector(trials, choices)]
    sections = [
        Section("Inputs, selectors and models", overall),
        Section("Tuning", _tuning(trials, choices, svm)),
        Section("Markers and lines", [*ranked_markers(trials["markers"]), *per_line(verdict)]),
        Section("The target", parts.classes_cut(whole)),
    ]
    others = f", {whole.X.shape[1] - len(names):,} phenotypes, and both" * (len(trials) > 1)
    workflow = (
        f"The inputs were {len(names):,} markers, as categories where they held codes{others}. "
        f"Each was crossed with the selectors {', '.join(selectors(whole))} and the models "
        f"{', '.join(models(whole))}. For each of these {len(choices)} combinations, the "
        f"optimiser {optimizer} scored {budget} settings, the number of features among them. "
        "Numbers were standardised. The combination with the best CV score was then tested."
    )
    published = _as_published(trials, choices, verdict.score) if own.as_published else None
    saved = None if svm == winner else Verdict(trials[svm[0]], choices[svm])
    report = conclude(title, verdict, sections, workflow, published=published, saved=saved)
    if len(trials) > 1 and (alone := verdicts.get("markers")):
        report.answer.insert(3, f"Markers alone give {alone.in_words()}.")
        report.summary["markers_only_score"] = alone.score
    return report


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
                f"This study takes up to {MOST_ROWS:,} rows at a time, and --by up to {MOST_LEVELS}"
                " values."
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
                    if isinstance(error, Mismatch):
                        raise
                    warnings.warn(f"{by} {level} is left out: {error}", stacklevel=2)
        if not reports:
            raise ValueError(f"No value of {by!r} could be studied. The warnings say why.")
        return session.finish(overview(by, reports))
