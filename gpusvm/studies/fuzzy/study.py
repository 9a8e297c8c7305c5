"""The soybean study: cuckoo selection, and fuzzy rules against a perceptron and a hybrid SVM."""

import re
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier

from gpusvm import (
    NeuroFuzzyClassifier,
)
from gpusvm.features import CuckooSelector
from gpusvm.report.document import Report, Section, Table
from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.outcome import Choices, Outcome, best_of, named
from gpusvm.studies.protocol.problem import Problem, read, with_roles
from gpusvm.studies.protocol.trial import Choice, Habits, Trial
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.data import classes_cut
from gpusvm.studies.sections.items import ASIDE, Items, settings, table_of
from gpusvm.studies.sections.published import as_published
from gpusvm.studies.sections.searches import comparison, convergence, landscape
from gpusvm.studies.session import Session
from gpusvm.studies.spaces import svm_probe, svm_space
from gpusvm.tables.names import listed

from .sections import learning_curves, readable_rules, selection

FUZZY, PERCEPTRON, HYBRID = "neuro-fuzzy classifier", "perceptron", "hybrid SVM"
SELECTED, ALL = "selected features", "all features"
MAX_EVALS = 60
HABITS = Habits(classes=3, most_repeats=2, most_rows=5000)


def _warn_of_namesakes(problem: Problem) -> None:
    target = str(problem.data.target.name)
    alike = [
        n for n in problem.schema.names if target.casefold() in re.split(r"[\W_]+", n.casefold())
    ]
    if alike:
        warnings.warn(
            f"The columns {listed(alike)} are named after the target, {target!r}. If they, or"
            " others, describe the same symptom, they give it away: use --drop.",
            stacklevel=2,
        )


def _search(trial: Trial, selector: Any, features: str) -> Choices:
    svm, space = svm_space(trial, "hybrid")
    rules = {"model__n_rules": [1, 2, 3], "model__min_width": [0.5, 1.0, 2.0]}
    entries: dict[str, Any] = {
        FUZZY: (NeuroFuzzyClassifier(random_state=trial.seed), rules, {}),
        HYBRID: (
            svm,
            space,
            {
                "optimizer": trial.options.optimizer or "pso",
                "max_evals": trial.options.max_evals or MAX_EVALS,
            },
        ),
        PERCEPTRON: (
            MLPClassifier(
                hidden_layer_sizes=50, solver="lbfgs", max_iter=100, random_state=trial.seed
            ),
            {"model__alpha": [0.01, 0.1, 1.0]},
            {},
        ),
    }
    return {
        (name, features): trial.search(
            f"{name} on {features}", trial.pipeline(model, selector=selector), grid, **more
        )
        for name, (model, grid, more) in entries.items()
    }


def _selector(trial: Trial) -> CuckooSelector:
    return CuckooSelector(task="classification", random_state=trial.seed)


def _choose(trial: Trial) -> Choices:
    return _search(trial, _selector(trial), SELECTED) | _search(trial, None, ALL)


def _scores(outcome: Outcome) -> Table:
    label = outcome.trial.metric.label
    rows = {
        one.name: {
            "settings": settings(one.params),
            f"CV {label}": one.score,
            f"held-out {label}": outcome.test(named(key)).score,
        }
        for key, one in outcome.choices.items()
    }
    return table_of("Models", ASIDE, rows, "model")


def _as_published(outcome: Outcome, choices: dict[str, Choice]) -> Items:
    trial = outcome.trial
    ranker, every = CuckooSelector(method="rank", task="classification"), np.arange(len(trial.y))
    scores = {}
    for name, one in choices.items():
        pipeline = clone(one.estimator).set_params(encode__categories=(), encode__selector=ranker)
        scores[name] = trial.score(trial.fit(pipeline, every), every)
    faults = (
        "Features were ranked by their similarity to each other, codes were taken as quantities,"
        " and as no held-out rows are described, each model is scored on the rows that it was"
        " fitted to."
    )
    return as_published(outcome, faults, scores)


def fuzzy(data: Source, target: str, **options: Any) -> Report:
    """Select features by cuckoo search, and compare fuzzy rules, a perceptron and a hybrid SVM.

    Columns of up to ten whole numbers are categories, unless ``numeric`` names them. A continuous
    target is cut into three classes.
    """
    own = Options(**options)
    with Session("fuzzy", data, own) as session:
        table = read(data, **own.reading)
        dataset = with_roles(table, target, own, codes=list(table))
        problem = Problem.of(session.source, dataset, own)
        _warn_of_namesakes(problem)
        habits = HABITS._replace(folds=10) if own.published_budgets else HABITS
        outcome = Validation(problem, session, habits).run(_choose)
        trial = outcome.trial
        selected = {name: one for (name, on), one in outcome.choices.items() if on == SELECTED}
        rules = trial.fit(selected[FUZZY].estimator)
        compared = [
            _scores(outcome),
            *comparison(trial, list(outcome.choices.values())),
            *learning_curves(trial, selected),
            *landscape(trial, selected[HYBRID]),
            convergence(trial, {HYBRID: [selected[HYBRID]]}),
        ]
        sections = [
            Section("Models", compared),
            Section("Feature selection", selection(trial, _selector(trial), rules[0].selector_)),
            Section("Fuzzy rules", readable_rules(trial, rules)),
            Section("The target", classes_cut(trial)),
        ]
        workflow = (
            "A cuckoo search (25 nests, 100 iterations, then a local climb) selected features by"
            " Hall's merit. A Gaussian neuro-fuzzy classifier (1 to 3 rules for each class), a"
            " perceptron with 50 hidden units, and an SVM whose kernel mixes RBF and quadratic were"
            " each tuned on the selected features, and on all of them. Numbers were standardised."
            " The model with the best CV score was then tested."
        )
        report = conclude(
            "Fuzzy rules", outcome, svm_probe(trial, "hybrid"), sections, workflow,
            published=_as_published(outcome, selected) if own.as_published else None,
            storable=best_of(lambda key: key[0] != PERCEPTRON),
        )  # fmt: skip
        return session.finish(report)
