"""The soybean study: cuckoo selection, and fuzzy rules against a perceptron and a hybrid SVM."""

import re
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier

from gpusvm import NeuroFuzzyClassifier
from gpusvm.features import CuckooSelector
from gpusvm.report.document import Report, Section, Table
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.verdict import Verdict
from gpusvm.studies.session import Session, Source
from gpusvm.studies.spaces import svm_space
from gpusvm.tables.names import listed

from .sections import learning_curves, readable_rules, selection

FUZZY, PERCEPTRON, HYBRID = "neuro-fuzzy classifier", "perceptron", "hybrid SVM"
MAX_EVALS = 60


def _warn_of_namesakes(trial: Trial) -> None:
    target = str(trial.data.target.name)
    alike = [
        n for n in trial.schema.names if target.casefold() in re.split(r"[\W_]+", n.casefold())
    ]
    if alike:
        warnings.warn(
            f"The columns {listed(alike)} are named after the target, {target!r}. If they, or"
            " others, describe the same symptom, they give it away: use --drop.",
            stacklevel=2,
        )


def _search(trial: Trial, selector: Any, suffix: str) -> dict[str, Choice]:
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
        name: trial.search(name + suffix, trial.pipeline(model, selector=selector), grid, **more)
        for name, (model, grid, more) in entries.items()
    }


def _scores(trial: Trial, choices: list[Choice]) -> Table:
    rows = {
        one.name: {
            "settings": parts.settings(one.params),
            f"CV {trial.metric.label}": one.score,
            f"held-out {trial.metric.label}": trial.score(trial.fit(one.estimator), trial.test),
        }
        for one in choices
    }
    return parts.table("Models", parts.ASIDE, rows, "model")


def _as_published(trial: Trial, score: float, choices: dict[str, Choice]) -> parts.Items:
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
    return parts.as_published(trial, score, faults, scores)


def fuzzy(data: Source, target: str, **options: Any) -> Report:
    """Select features by cuckoo search, and compare fuzzy rules, a perceptron and a hybrid SVM.

    Columns of up to ten whole numbers are categories, unless ``numeric`` names them. A continuous
    target is cut into three classes.
    """
    with Session("fuzzy", data, Options(**options)) as session:
        own = session.options
        table = session.read(data, **own.reading)
        dataset = session.dataset(table, target, codes=list(table))
        trial = Trial(dataset, session, classes=3, folds=10 if own.published_budgets else 5).begin()
        _warn_of_namesakes(trial)
        selector = CuckooSelector(task="classification", random_state=trial.seed)
        selected = _search(trial, selector, " on selected features")
        choices = [*selected.values(), *_search(trial, None, " on all features").values()]
        ranked = sorted(choices, key=lambda one: -one.score)
        verdict, rules = Verdict(trial, ranked[0]), trial.fit(selected[FUZZY].estimator)
        storable = next(one for one in ranked if not one.name.startswith(PERCEPTRON))

        compared = [
            _scores(trial, choices),
            *parts.comparison(trial, choices),
            *learning_curves(trial, selected),
            *parts.landscape(trial, selected[HYBRID]),
            parts.convergence(trial, {HYBRID: [selected[HYBRID]]}),
        ]
        sections = [
            Section("Models", compared),
            Section("Feature selection", selection(trial, selector, rules[0].selector_)),
            Section("Fuzzy rules", readable_rules(trial, rules)),
            Section("The target", parts.classes_cut(trial)),
        ]
        workflow = (
            "A cuckoo search (25 nests, 100 iterations, then a local climb) selected features by"
            " Hall's merit. A Gaussian neuro-fuzzy classifier (1 to 3 rules for each class), a"
            " perceptron with 50 hidden units, and an SVM whose kernel mixes RBF and quadratic were"
            " each tuned on the selected features, and on all of them. Numbers were standardised."
            " The model with the best CV score was then tested."
        )
        published = _as_published(trial, verdict.score, selected) if own.as_published else None
        saved = None if storable is ranked[0] else Verdict(trial, storable)
        return session.finish(
            conclude("Fuzzy rules", verdict, sections, workflow, published=published, saved=saved)
        )
