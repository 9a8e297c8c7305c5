"""The sorghum study: DOSC, checks for curvature, six reductions, and a least-squares SVM."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.manifold import Isomap
from sklearn.model_selection import LeaveOneOut

from gpusvm import (
    LSSVC,
    LSSVR,
    GridSearchCV,
)
from gpusvm.features import DOSC
from gpusvm.features.encoder import SpreadScaler
from gpusvm.report.document import Report, Section
from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.outcome import Choices, Outcome
from gpusvm.studies.protocol.problem import Problem, read, with_roles
from gpusvm.studies.protocol.trial import Habits, Trial
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.items import Items
from gpusvm.studies.sections.published import as_published, halves
from gpusvm.studies.sections.searches import convergence, landscape
from gpusvm.studies.session import Session
from gpusvm.tables.names import listed
from gpusvm.tables.roles import Dataset

from . import sections
from .search import Steps, most_dimensions, probe, search

MOST_ROWS, LEAST_CHANNELS = 5000, 10  # every step takes time in the cube of the rows
HABITS = Habits(outer_folds=3, most_repeats=1, most_rows=300)


def _channels(data: Dataset) -> tuple[Dataset, dict[str, float]]:
    """Keep the columns that are named by wavelength, if there are such. Return their positions."""
    numbers = list(data.features.select_dtypes("number"))
    found = {n: re.fullmatch(r"\D{0,12}?(\d+(?:[.,]\d+)?)[^\d]{0,6}1?", n) for n in numbers}
    axis = {name: float(match[1].replace(",", ".")) for name, match in found.items() if match}
    if len(axis) < max(LEAST_CHANNELS, 0.9 * len(numbers)):
        axis = {name: place for place, name in enumerate(numbers, 1)}
    if len(axis) < 3 or len(data.target) > MOST_ROWS:
        raise ValueError(
            f"This study takes up to {MOST_ROWS:,} spectra, one in each row, with three numeric "
            f"columns or more; got {len(data.target):,} rows and {len(axis)} such columns."
        )
    if others := [name for name in data.features if name not in axis]:
        warnings.warn(
            f"These columns are no part of a spectrum, and are left out: {listed(others)}.",
            stacklevel=2,
        )
    roles = data.roles | dict.fromkeys(others, "no part of a spectrum (left out)")
    return replace(data, features=data.features[list(axis)], roles=roles), axis


def _as_published(outcome: Outcome) -> Items:
    trial, largest = outcome.trial, most_dimensions(outcome.trial)

    def run(y: Any) -> float:
        X = trial.pipeline(None, scale=False)[0].fit_transform(trial.X)
        X = DOSC(task="classification" if trial.classes else "regression").fit_transform(X, y)
        X = SpreadScaler().fit_transform(
            Isomap(
                n_neighbors=min(10, largest), n_components=min(10, largest), eigen_solver="dense"
            ).fit_transform(X)
        )
        X, X_test, y, y_test = halves(outcome, 2 / 9, X, y)
        grid = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
        model, scoring = (
            (LSSVC(), "accuracy") if trial.classes else (LSSVR(), "neg_mean_squared_error")
        )
        grid_search = GridSearchCV(model, grid, cv=LeaveOneOut(), scoring=scoring).fit(X, y)
        return trial.metric.value(
            y_test, trial.metric.output(grid_search, X_test), len(trial.classes)
        )

    shuffled = np.random.default_rng(trial.seed).permutation(trial.y)
    faults = (
        "DOSC, which learns from the target, and Isomap were fitted to all spectra before the"
        " split, and C and γ were chosen by leave-one-out. The score with shuffled labels is all"
        " leak."
    )
    with warnings.catch_warnings(action="ignore"):
        found = {
            "DOSC, Isomap and LS-SVM": run(trial.y),
            "the same with shuffled labels": run(shuffled),
        }
    return as_published(outcome, faults, found)


def _report(outcome: Outcome, steps: Steps, axis: Any) -> Report:
    trial, dosc = outcome.trial, steps.correction.estimator["dosc"]
    model = trial.fit(outcome.winner.estimator)
    searches = [
        sections.score_grids(trial, steps.rough, steps.skipped),
        *landscape(trial, outcome.winner),
        convergence(trial, {name: [one] for name, one in steps.tuned.items()}),
    ]
    every = [
        Section("Reductions", sections.reductions(outcome) + searches),
        Section("Spectra", sections.corrected_spectra(trial, model, steps.correction, axis)),
        Section("Curvature", sections.diagnostics(trial, model, steps.tuned["PCA"])),
    ]
    workflow = (
        f"Direct orthogonal signal correction (DOSC) removed {dosc.n_components} components with"
        f" tolerance {dosc.tol:g}, as CV chose. The spectra were then reduced by"
        f" {', '.join(steps.tuned)}, with k in {steps.counts} and up to {steps.dimensions[-1]}"
        f" dimensions, and scaled to unit total variance.{steps.skipped} An RBF least-squares SVM"
        " was tuned on each, over C from 2⁻⁵ to 2¹⁵ and γ from 2⁻¹⁵ to 2³. DOSC learns from the"
        " target, so the whole pipeline was fitted again in every fold, in place of closed-form"
        " leave-one-out. The reduction with the best CV score was then tested."
    )
    published = _as_published(outcome) if trial.options.as_published else None
    return conclude("Spectra", outcome, probe(trial), every, workflow, published=published)


def spectra(data: Source, target: str, **options: Any) -> Report:
    """Correct spectra by DOSC, reduce them in six ways, and tune a least-squares SVM on each."""
    own, steps = Options(**options), {}

    def choose(trial: Trial) -> Choices:
        steps[trial] = search(trial)
        return steps[trial].tuned

    with Session("spectra", data, own) as session:
        table = read(data, **own.reading)
        dataset, axis = _channels(with_roles(table, target, own))
        problem = Problem.of(session.source, dataset, own)
        outcome = Validation(problem, session, HABITS).run(choose)
        shown = np.array([axis[name] for name in problem.schema.names])
        return session.finish(_report(outcome, steps[outcome.trial], shown))
