"""The tables and figures of the soybean study."""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gpusvm.features import MRMR
from gpusvm.features.encoder import TableEncoder
from gpusvm.report import score_charts
from gpusvm.report.document import Figure, Table
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections.items import Items, table_of

N_SIZES, MOST_TERMS = 10, 5


def selection(trial: Trial, selector: Any, fitted: Any) -> Items:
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
        pd.Index(trial.problem.schema.names, name="feature"),
    ).sort_values("similarity", ascending=False, kind="stable")
    often = ranking[["frequency"]].sort_values("frequency", ascending=False, kind="stable")[:35]
    often = often[often["frequency"] > 0]
    history = (
        np.arange(len(fitted.history_)) + 1,
        np.mean([one.history_ for one in selectors], axis=0),
    )
    return [
        Table(
            "Feature ranking",
            ranking,
            "Similarity is 2·I / (H + H) with the target, on the training rows. Frequency is the"
            " share of folds that selected the feature.",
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
            TableEncoder(trial.problem.schema.categories, selector=method).fit(
                trial.X[trial.train, :count], trial.y[trial.train]
            )
            seconds.append(perf_counter() - started)
        lines[name] = counts, 1000 * np.array(seconds[1:])
    note = "One run each on this machine, among the table's first columns."
    return score_charts.curves(
        "Selection time", note, {"milliseconds": lines}, "features", marker="o"
    )


def readable_rules(trial: Trial, pipeline: Any) -> Items:
    """Put the rules into the table's own words and units."""
    encoder, model, schema = pipeline[0], pipeline[-1], trial.problem.schema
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
        terms: dict[str, str] = {}
        for j in np.argsort(-apart[rule], kind="stable")[: np.count_nonzero(apart[rule])]:
            terms.setdefault(
                names[j], levels[j] or f"about {centres[rule, j]:.4g} (± {widths[rule, j]:.2g})"
            )
        condition = " and ".join(
            f"{name} is {value}" for name, value in list(terms.items())[:MOST_TERMS]
        )
        rules[rule + 1] = {"if": condition, "then": outcome, "weight": model.weights_[rule].max()}

    panels, first_rules = {}, np.unique(outcomes, return_index=True)[1]
    for j in np.argsort(-encoded.std(axis=0) * model.centres_.std(axis=0), kind="stable")[:4]:
        x = (
            np.linspace(encoded[:, j].min() - 0.3, encoded[:, j].max() + 0.3, 120) * scale[j]
            + offset[j]
        )
        title = f"{names[j]} = {levels[j]}" if levels[j] else names[j]
        panels[title] = {
            outcomes[r]: (x, np.exp(-(((x - centres[r, j]) / widths[r, j]) ** 2) / 2))
            for r in first_rules
        }
    return [
        table_of(
            "Rules",
            f"The {MOST_TERMS} strongest terms of each rule. The classifier weighs them all.",
            rules,
            "rule",
        ),
        score_charts.curves(
            "Membership curves",
            "Each class's first rule, on the inputs that differ most between rules. A category's"
            " input is 1 where it holds.",
            panels,
            "value",
            "membership",
        ),
    ]


def learning_curves(trial: Trial, choices: dict[str, Choice]) -> Items:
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
                cv=cv,
                scoring="accuracy",
                error_score=np.nan,
                is_listed=False,
            )
        found[name] = np.nanmean(scored.folds().reshape(len(sizes), -1), axis=1)
    sets = {
        label: {name: (sizes, curve) for name, curve in table.items()}
        for label, table in {"accuracy": found, "error": 1 - found}.items()
    }
    note = "Cross-validated, with selection repeated at each size."
    return [
        score_charts.curves(
            "Accuracy and error against sample size", note, sets, "training rows", marker="o"
        ),
        Table("Accuracy against sample size", found, note),
    ]
