"""The barley study: phenotypes, markers and both, crossed with three selectors and many models."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from gpusvm.report.document import Report, Section
from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.outcome import Outcome, best_of
from gpusvm.studies.protocol.problem import Problem, read
from gpusvm.studies.protocol.trial import Habits
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections.answer import in_words
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.data import classes_cut
from gpusvm.studies.sections.items import Items
from gpusvm.studies.sections.published import as_published, halves
from gpusvm.studies.session import Session
from gpusvm.sweeps.checkpoint import Mismatch
from gpusvm.sweeps.fingerprints import digest
from gpusvm.tables.names import find_name
from gpusvm.tables.roles import as_text

from . import sections
from .columns import Marked, with_markers
from .models import SVM, models, probe, selectors
from .overview import overview
from .search import Inputs, choose

MOST_ROWS, MOST_LEVELS = 20_000, 100
HABITS = Habits(folds=3, regression_metric="mae", outer_folds=3, most_repeats=1, most_rows=1000)
LEAST_MARKERS = 20  # with fewer, two lines can share a profile by chance


def _as_published(outcome: Outcome) -> Items:
    scores, choices = {}, outcome.choices
    for key in dict.fromkeys(cell[::2] for cell in choices):
        cell, choice = next(item for item in choices.items() if item[0][::2] == key)
        trial, pipeline = outcome.trial.using(choice.columns), clone(choice.estimator)
        if cell[1] == "F-test":
            pipeline.set_params(encode__selector__group_by="target")
        selected = pipeline[0].fit_transform(trial.X, trial.y)
        X, X_test, y, y_test = halves(outcome, 0.3, selected, trial.y)
        output = trial.metric.output(pipeline[-1].fit(X, y), X_test)
        scores[choice.name] = trial.metric.value(y_test, output, len(trial.classes))
    top = (max if outcome.trial.metric.sign > 0 else min)(scores.values())
    faults = (
        "Features were selected on all rows, and the "
        "best model was picked on the test rows. The settings are those tuned above."
    )
    return as_published(outcome, faults, {"best on the test rows": top} | scores)


def _inputs(problem: Problem, names: list[str]) -> Inputs:
    if not (phenotypes := [name for name in problem.schema.names if name not in set(names)]):
        return {"markers": None}
    warnings.warn(
        "Phenotypes measured on the same plots may restate the target. If they would not be "
        "known when a prediction is needed, rely on the score from markers alone.",
        stacklevel=2,
    )
    return {"phenotypes": phenotypes, "markers": names, "both": None}


def _study(marked: Marked, session: Session, budget: int, part: str = "") -> Report:
    own, is_full = marked.options, marked.options.published_budgets
    names = [name for name in marked.markers if name in marked.data.features]
    profile = names if len(names) >= LEAST_MARKERS else []  # markers identify a line
    problem = Problem.of(session.source, marked.data, own, profile, marked.test)
    names = [name for name in names if name in problem.data.features]
    inputs, optimizer = _inputs(problem, names), own.optimizer or "bayes"
    how = {"optimizer": optimizer, "max_evals": own.max_evals or (30 if is_full else budget)}
    habits = HABITS._replace(folds=5) if is_full else HABITS
    outcome = Validation(problem, session, habits, own, part and f"{part}/").run(
        partial(choose, inputs, how), markers=f"{len(names):,} #{digest(names)}"
    )
    trial, tested = outcome.trial, sections.best_of_each(outcome, 0)
    overall = [
        sections.by_input(outcome, tested),
        sections.crossed(outcome),
        *sections.by_selector(outcome),
    ]
    lines = [*sections.ranked_markers(trial.using(inputs["markers"])), *sections.per_line(outcome)]
    every = [
        Section("Inputs, selectors and models", overall),
        Section("Tuning", sections.tuning(outcome)),
        Section("Markers and lines", lines),
        Section("The target", classes_cut(trial)),
    ]
    others = f", {trial.X.shape[1] - len(names):,} phenotypes, and both" if len(inputs) > 1 else ""
    workflow = (
        f"The inputs were {len(names):,} markers, as categories where they held codes{others}. "
        f"Each was crossed with the selectors {', '.join(selectors(trial))} and the models "
        f"{', '.join(models(trial))}. For each of these {len(outcome.choices)} combinations, the "
        f"optimiser {optimizer} scored {how['max_evals']} settings, the number of features among "
        "them. Numbers were standardised. The combination with the best CV score was then tested."
    )
    report = conclude(
        f"Markers, {part}" if part else "Markers", outcome, probe(trial), every, workflow,
        published=_as_published(outcome) if own.as_published else None,
        storable=best_of(lambda cell: cell[2] == SVM),
    )  # fmt: skip
    if len(inputs) > 1 and (alone := tested.get("markers")):
        report.answer.insert(
            2, f"Markers alone give {trial.metric.label} {in_words(alone.estimate)}."
        )
        report.summary["markers_only_score"] = alone.score
    return report


def _by_level(marked: Marked, session: Session, by: str, levels: pd.Series) -> Report:
    if levels.hasnans:
        warnings.warn(
            f"{levels.isna().sum():,} rows have no {by!r}, and are left out.", stacklevel=2
        )
    reports, common = {}, list(session.notes)
    for level in levels.dropna().unique():
        session.progress(f"{by} {level}")
        n_noted, budget = len(session.notes), 8 if levels.nunique() <= 4 else 6
        try:
            reports[level] = _study(marked.where(by, level), session, budget, f"{by} {level}")
            reports[level].warnings = list(dict.fromkeys(common + session.notes[n_noted:]))
        except Mismatch:
            raise
        except ValueError as error:
            warnings.warn(f"{by} {level} is left out: {error}", stacklevel=2)
    if not reports:
        raise ValueError(f"No value of {by!r} could be studied. The warnings say why.")
    return overview(by, reports)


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
    own = Options(**options)
    with Session("markers", data, own) as session:
        table = read(data, **own.reading)
        by = by and find_name(list(table), by)
        marked = with_markers(table, target, markers, by, own)
        levels = as_text(marked.data.table[by]) if by else pd.Series("", marked.data.table.index)
        if levels.value_counts().max() > MOST_ROWS or levels.nunique() > MOST_LEVELS:
            raise ValueError(
                f"This study takes up to {MOST_ROWS:,} rows at a time, and --by up to {MOST_LEVELS}"
                " values."
            )
        return session.finish(
            _by_level(marked, session, by, levels) if by else _study(marked, session, 8)
        )
