"""The tables and figures of the barley study."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gpusvm.report import score_charts
from gpusvm.report.document import Table
from gpusvm.sharing import sharing
from gpusvm.stats.metrics import FOR_CLASSES, FOR_NUMBERS
from gpusvm.studies.protocol.outcome import Outcome, Tested, best_of, named
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import errors
from gpusvm.studies.sections.items import ASIDE, Items, settings, table_of
from gpusvm.studies.sections.searches import convergence, landscape
from gpusvm.studies.spaces import as_grid

from .models import SVM, selectors
from .search import Cell, setup

N_RANKED = 20
PARTS = ["inputs", "selector", "model"]


def _first(outcome: Outcome, part: int, name: str) -> Choice:
    return next(one for cell, one in outcome.choices.items() if cell[part] == name)


def best_of_each(outcome: Outcome, part: int) -> dict[str, Tested]:
    """Test the best combination for each input (part 0), or each selector (part 1)."""

    def has(name: str, cell: Cell) -> bool:
        return cell[part] == name

    names = dict.fromkeys(cell[part] for cell in outcome.choices)
    return {name: outcome.test(best_of(partial(has, name))) for name in names}


def by_input(outcome: Outcome, tested: dict[str, Tested]) -> Table:
    columns = f"held-out {outcome.trial.metric.label}", "low", "high", "model"
    rows = {
        name: dict(
            zip(columns, (*tested[name].estimate, _first(outcome, 0, name).name), strict=True)
        )
        for name in sorted(tested, reverse=True)
    }
    note = "Each was chosen by CV. Low and high are the 95% interval."
    return table_of("The best model of each input", note, rows, "inputs")


def _scores(outcome: Outcome, cell: Cell) -> dict[str, float]:
    choice = outcome.choices[cell]
    trial = outcome.trial.using(choice.columns)
    return {
        "training": trial.score(trial.fit(choice.estimator), trial.train),
        "CV": trial.metric.sign * choice.score,
        "held-out": outcome.test(named(cell)).score,
    }


def crossed(outcome: Outcome) -> Table:
    with sharing():  # each selector studies a fold's rows once
        rows = {cell: _scores(outcome, cell) for cell in outcome.choices}
    table = table_of("Inputs x selectors x models", f"Best in CV first. {ASIDE}", rows, PARTS)
    table.frame = table.frame.add_suffix(f" {outcome.trial.metric.label}")
    return table


def by_selector(outcome: Outcome) -> Items:
    """Show the best model of each selector."""
    items: Items = []
    classes, rows = outcome.trial.classes, {}
    measures = [one for one in (FOR_CLASSES if classes else FOR_NUMBERS).values() if not one.ranks]
    panels: dict[str, Any] = {"training": {}, "held-out": {}}
    for selector, tested in best_of_each(outcome, 1).items():
        choice = _first(outcome, 1, selector)
        trial = outcome.trial.using(choice.columns)
        fitted = trial.y[trial.train], trial.fit(choice.estimator).predict(trial.X[trial.train])
        for part, pair in zip(panels, (fitted, (tested.truth, tested.predicted)), strict=True):
            panels[part][f"{selector}\n{part}"] = pair
            rows[choice.name, part] = {
                one.label: one.value(*pair, len(classes)) for one in measures
            }
        if classes:
            items += errors.confusion(outcome, tested, choice.name, with_metrics=False)
    if not classes:
        title, shown = (
            "Observed against predicted, by selector",
            panels["training"] | panels["held-out"],
        )
        note = "Each one's best model. The dashed line is identity, and the solid one is fitted."
        target = str(outcome.trial.problem.data.target.name)
        items.append(score_charts.agreement(title, note, shown, target, len(shown) // 2))
    return [*items, table_of("The best model of each selector", "", rows, ["model", "rows"])]


def tuning(outcome: Outcome) -> Items:
    choices, rows = outcome.choices, {}
    for cell, one in choices.items():
        params = dict(one.params)
        rows[cell] = {"features": params.pop("n_features_to_select"), "settings": settings(params)}
    winner, svm = next(iter(choices)), next(cell for cell in choices if cell[2] == SVM)
    trial = outcome.trial.using(choices[svm].columns)
    space = setup(trial, svm)[1]
    grid = as_grid({name: space[name] for name in ("model__C", "model__gamma")}, 49)
    around = trial.search("C and γ of the best SVM", choices[svm].estimator, grid, is_listed=False)
    runs = {cell[2]: [one] for cell, one in choices.items() if cell[:2] == winner[:2]}
    what = f"{choices[svm].name}, in a grid that was scored for this figure alone"
    return [
        table_of("Tuned settings", "", rows, PARTS),
        convergence(trial, runs),
        *landscape(trial, around, what=what),
    ]


def ranked_markers(trial: Trial) -> Items:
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
    table = pd.DataFrame(found).set_axis(pd.Index(trial.problem.schema.names, name="marker"))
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


def per_line(outcome: Outcome) -> Items:
    """Predict every line with a model that has not seen its rows."""
    trial, tested = outcome.trial.using(outcome.winner.columns), outcome.headline
    found = [
        pd.DataFrame(
            {"observed": tested.truth, "predicted": tested.predicted, "source": "held out"},
            tested.rows,
        )
    ]
    note = "The mean, or commonest class, of each line's rows."
    if len(outcome.folds) == 1:
        note += " Those from cross-validation helped to choose the model."
        for train, test in ((trial.train[a], trial.train[b]) for a, b in trial.cv):
            predicted = trial.fit(outcome.winner.estimator, train).predict(trial.X[test])
            columns = {
                "observed": trial.y[test],
                "predicted": predicted,
                "source": "cross-validation",
            }
            found.append(pd.DataFrame(columns, test))
    rows, data = pd.concat(found).sort_index(), trial.problem.data
    names = trial.problem.identifiers.iloc[rows.index]
    lines = [names[name] for name in names if data.roles[name] == "group"]
    typical = (lambda values: values.mode()[0]) if trial.classes else "mean"
    table = (
        rows.set_axis(names.index)
        .groupby(lines or names.index.rename("row"), sort=False)
        .agg(
            rows=("source", "size"),
            observed=("observed", typical),
            predicted=("predicted", typical),
            source=("source", "first"),
        )
    )
    return [Table("Predictions for each line", table, note)]
