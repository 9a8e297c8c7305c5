"""The soybean study: cuckoo selection, and fuzzy rules against a perceptron and a hybrid SVM."""

import re
import warnings
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier

from gpusvm import NeuroFuzzyClassifier
from gpusvm.features import MRMR, CuckooSelector
from gpusvm.features.encoder import TableEncoder
from gpusvm.report import score_charts
from gpusvm.report.document import Figure, Report, Section, Table
from gpusvm.tables.names import listed

from . import parts
from .conclusion import conclude
from .options import Options
from .session import Session, Source
from .spaces import svm_space
from .trial import Choice, Trial
from .verdict import Verdict

FUZZY, PERCEPTRON, HYBRID = "neuro-fuzzy classifier", "perceptron", "hybrid SVM"
MAX_EVALS, N_SIZES, MOST_TERMS = 60, 10, 5


def _warn_of_namesakes(trial: Trial) -> None:
    target = str(trial.data.target.name)
    alike = [
        n for n in trial.schema.names if target.casefold() in re.split(r"[\W_]+", n.casefold())
    ]
    if alike:
        warnings.warn(
            f"The columns {listed(alike)} are named after the target, {target!r}. If they, or others, "
            "describe the same symptom, they give it away: use --drop.",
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
            MLPClassifier(50, solver="lbfgs", max_iter=100, random_state=trial.seed),
            {"model__alpha": [0.01, 0.1, 1.0]},
            {},
        ),
    }
    return {
        name: trial.search(name + suffix, trial.pipeline(model, selector=selector), grid, **more)
        for name, (model, grid, more) in entries.items()
    }


def _selection(trial: Trial, selector: Any, fitted: Any) -> parts.Items:
    encoder, X, y = (
        trial.pipeline(None, selector=selector)[0],
        trial.X[trial.train],
        trial.y[trial.train],
    )
    selectors = [clone(encoder).fit(X[rows], y[rows]).selector_ for rows, _ in trial.splits(4)]
    ranking = pd.DataFrame(
        {
            "similarity": fitted.scores_,
            "selected": np.where(fitted.get_support(), "yes", "no"),
            "frequency": np.mean([one.get_support() for one in selectors], axis=0),
        },
        pd.Index(trial.schema.names, name="feature"),
    ).sort_values("similarity", ascending=False, kind="stable")
    often = ranking[["frequency"]].sort_values("frequency", ascending=False, kind="stable")[:35]
    history = (
        np.arange(len(fitted.history_)) + 1,
        np.mean([one.history_ for one in selectors], axis=0),
    )
    return [
        Table(
            "Feature ranking",
            ranking,
            "Similarity is 2·I / (H + H) with the target, on the training rows. Frequency is the share of folds that selected the feature.",
        ),
        score_charts.intervals(
            "Selection frequency",
            f"Over {len(selectors)} folds of the training rows.",
            often,
            "share of folds",
            as_bars=True,
        ),
        score_charts.curves(
            "Convergence of the cuckoo search",
            "The mean over those folds, before a last local climb.",
            {"best merit": {"": history}},
            "iteration",
        ),
        _selection_times(trial, selector),
    ]


def _selection_times(trial: Trial, selector: Any) -> Figure:
    n, lines = trial.X.shape[1], {}
    counts = sorted({*range(5, n + 1, max(5, n // 35 * 5)), n})
    methods = {
        "cuckoo search": selector,
        "published ranking": clone(selector).set_params(method="rank"),
        "mRMR": MRMR(),
    }
    for name, method in methods.items():
        seconds = []
        for count in [counts[0], *counts]:  # the first may load compiled code
            started = perf_counter()
            TableEncoder(trial.schema.categories, selector=method).fit(
                trial.X[trial.train, :count], trial.y[trial.train]
            )
            seconds.append(perf_counter() - started)
        lines[name] = counts, 1000 * np.array(seconds[1:])
    note = "One run each on this machine, among the table's first columns."
    return score_charts.curves(
        "Selection time", note, {"milliseconds": lines}, "features", marker="o"
    )


def _rules(trial: Trial, pipeline: Any) -> parts.Items:
    """Put the rules into the table's own words and units."""
    encoder, model, schema = pipeline[0], pipeline[-1], trial.schema
    encoded, n_numbers = encoder.transform(trial.X[trial.train]), len(encoder.numbers_)
    names = [schema.names[j] for j in (*encoder.numbers_, *encoder.categories_[encoder.levels_[0]])]
    levels = [None] * n_numbers + [
        ["missing", *schema.levels[n]][code]
        for n, code in zip(names[n_numbers:], encoder.levels_[1], strict=True)
    ]
    scale, offset = (
        np.r_[own, np.full(len(names) - n_numbers, rest)]
        for own, rest in ((encoder.scale_, 1), (encoder.mean_, 0))
    )
    centres, widths = model.centres_ * scale + offset, model.widths_ * scale
    # A term counts by how far it sets the rule's rows apart from the average row.
    apart = np.abs(model.centres_ - encoded.mean(axis=0)) / model.widths_
    apart[:, n_numbers:] *= model.centres_[:, n_numbers:] > 0.5
    rules, outcomes = {}, model.classes_[model.weights_.argmax(axis=1)]
    for rule, outcome in enumerate(outcomes):
        terms = {}
        for j in np.argsort(-apart[rule], kind="stable")[: np.count_nonzero(apart[rule])]:
            terms.setdefault(
                names[j], levels[j] or f"about {centres[rule, j]:.4g} (± {widths[rule, j]:.2g})"
            )
        condition = " and ".join(
            f"{name} is {value}" for name, value in list(terms.items())[:MOST_TERMS]
        )
        rules[rule + 1] = {"if": condition, "then": outcome, "weight": model.weights_[rule].max()}

    panels, first_rules = {}, np.unique(outcomes, return_index=True)[1]
    for j in np.argsort(
        -np.ptp(model.centres_, axis=0) / model.widths_.mean(axis=0), kind="stable"
    )[:4]:
        x = (
            np.linspace(encoded[:, j].min() - 0.3, encoded[:, j].max() + 0.3, 120) * scale[j]
            + offset[j]
        )
        title = f"{names[j]} = {levels[j]} (1 if so)" if levels[j] else names[j]
        panels[title] = {
            outcomes[r]: (x, np.exp(-(((x - centres[r, j]) / widths[r, j]) ** 2) / 2))
            for r in first_rules
        }
    return [
        parts.table(
            "Rules",
            f"The {MOST_TERMS} strongest terms of each rule. The classifier weighs them all.",
            rules,
            "rule",
        ),
        score_charts.curves(
            "Membership curves",
            "Each class's first rule, on the inputs that differ most between rules.",
            panels,
            "value",
            "membership",
        ),
    ]


def _learning_curves(trial: Trial, choices: dict[str, Choice]) -> parts.Items:
    rng, fewest = np.random.default_rng(trial.seed), min(len(train) for train, _ in trial.cv)
    sizes = np.unique(
        np.linspace(fewest / N_SIZES, fewest, N_SIZES).astype(int).clip(min(10, fewest))
    )
    folds = [(rng.permutation(train), test) for train, test in trial.cv]
    cv = [(train[:size], test) for size in sizes for train, test in folds]
    found = pd.DataFrame(index=pd.Index(sizes, name="training rows"))
    for name, one in choices.items():
        with warnings.catch_warnings(action="ignore"):  # a few rows may hold only one class
            scored = trial.search(
                f"{name}: learning curve",
                one.estimator,
                key=f"curve {name} {one.params}",
                cv=cv,
                scoring="accuracy",
                error_score=np.nan,
                listed=False,
            )
        found[name] = np.nanmean(scored.folds().reshape(len(sizes), -1), axis=1)
    sets = {
        label: {n: (sizes, change(c)) for n, c in found.items()}
        for label, change in {"accuracy": np.array, "error": lambda c: 1 - c}.items()
    }
    note = "Cross-validated, with selection repeated at each size."
    return [
        score_charts.curves(
            "Accuracy and error against sample size", note, sets, "training rows", marker="o"
        ),
        Table("Accuracy against sample size", found, note),
    ]


def _as_published(trial: Trial, score: float, choices: dict[str, Choice]) -> parts.Items:
    ranker, every = CuckooSelector(method="rank", task="classification"), np.arange(len(trial.y))
    scores = {}
    for name, one in choices.items():
        pipeline = clone(one.estimator).set_params(encode__categories=(), encode__selector=ranker)
        scores[name] = trial.score(trial.fit(pipeline, every), every)
    faults = (
        "Features were ranked by their similarity to each other, codes were taken as quantities, and "
        "as no held-out rows are described, each model is scored on the rows that it was fitted to."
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
        trial = Trial(
            session.dataset(table, target, codes=list(table)),
            session,
            classes=3,
            folds=10 if own.published_budgets else 5,
        )
        trial.examine()
        _warn_of_namesakes(trial)
        selector = CuckooSelector(task="classification", random_state=trial.seed)
        selected = _search(trial, selector, " on selected features")
        choices = [*selected.values(), *_search(trial, None, " on all features").values()]
        ranked = sorted(choices, key=lambda one: -one.score)
        verdict, storable = (
            Verdict(trial, ranked[0]),
            next(one for one in ranked if not one.name.startswith(PERCEPTRON)),
        )

        models = {one.name: trial.fit(one.estimator) for one in choices}
        rows = {
            one.name: {
                "settings": parts.settings(one.params),
                f"CV {trial.metric.label}": one.score,
                f"held-out {trial.metric.label}": trial.score(models[one.name], trial.test),
            }
            for one in choices
        }
        rules = models[selected[FUZZY].name]
        sections = [
            Section("Models", [
                parts.table("Models", "Held-out scores describe; they took no part in the choice.", rows, "model"),
                *parts.comparison(trial, choices),
                *_learning_curves(trial, selected),
                *parts.landscape(trial, selected[HYBRID]),
                parts.convergence(trial, {HYBRID: [selected[HYBRID]]}),
            ]),
            Section("Feature selection", [*parts.classes_cut(trial), *_selection(trial, selector, rules[0].selector_)]),
            Section("Fuzzy rules", _rules(trial, rules)),
        ]  # fmt: skip
        workflow = (
            "A cuckoo search (25 nests, 100 iterations, then a local climb) selected features by Hall's merit. A "
            "Gaussian neuro-fuzzy classifier (1 to 3 rules for each class), a perceptron with 50 hidden units, and "
            "an SVM whose kernel mixes RBF and quadratic were each tuned on the selected features, and on all of "
            "them. Numbers were standardised. The model with the best CV score was then tested."
        )
        published = _as_published(trial, verdict.score, selected) if own.as_published else None
        saved = None if storable is ranked[0] else Verdict(trial, storable)
        return session.finish(
            conclude("Fuzzy rules", verdict, sections, workflow, published=published, saved=saved)
        )
