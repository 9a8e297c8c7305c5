"""The tables and figures of the wheat study."""

from typing import Any

import numpy as np
import pandas as pd

from gpusvm.models.ensemble import six_kernels
from gpusvm.report import data_charts
from gpusvm.report.document import Table
from gpusvm.stats import compare_models
from gpusvm.stats.metrics import FOR_CLASSES
from gpusvm.studies.protocol.outcome import Outcome, Tested
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import errors
from gpusvm.studies.sections.data import classes_cut, correlations, telling_numbers
from gpusvm.studies.sections.items import ASIDE, Items, table_of
from gpusvm.studies.sections.searches import comparison, convergence, landscape

from .search import ENSEMBLE, GRID, KERNELS


def traits(trial: Trial) -> Items:
    numbers = telling_numbers(trial, 29)
    if trial.breaks:
        numbers = pd.concat([numbers, trial.problem.data.target], axis=1)
    if not numbers.shape[1]:
        return []
    overall = numbers.agg(["count", "min", "max", "mean", "std"]).T.astype({"count": int})
    by_class: dict[str, Any] = {}
    for label in trial.classes:
        mean, sd = numbers[trial.y == label].mean(), numbers[trial.y == label].std()
        by_class |= {
            f"{label}: mean": mean,
            f"{label}: SD": sd,
            f"{label}: CV %": 100 * sd / mean.abs(),
        }
    overall = overall.assign(**{"CV %": 100 * overall["std"] / overall["mean"].abs()})
    note = "All rows. CV % is the coefficient of variation."
    return [
        *correlations(numbers),
        *classes_cut(trial),
        Table("Trait statistics", overall.rename(columns={"std": "SD"}).rename_axis("trait"), note),
        Table("Traits by class", pd.DataFrame(by_class).rename_axis("trait"), note),
    ]


def regions(trial: Trial) -> Items:
    pair = telling_numbers(trial, 2)
    if pair.shape[1] < 2:
        return []
    narrow, maps = trial.using(list(pair)), {}
    axes = [np.linspace(column.min(), column.max(), 120) for _, column in pair.items()]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    for name, svm in six_kernels():
        found = narrow.fit(narrow.pipeline(svm)).predict(grid)
        maps[KERNELS[name]] = pd.Index(trial.classes).get_indexer(found).reshape(120, 120)
    note = (
        "Each kernel fitted to the two traits that differ most between classes, with the training"
        " rows."
    )
    shown = pair.iloc[trial.train], trial.y[trial.train], trial.classes
    return [data_charts.regions("Decision regions", note, *shown, axes, maps)]


def _measures(outcome: Outcome, choice: Choice, tested: Tested) -> dict[str, Any]:
    trial, found = outcome.trial, {f"CV {outcome.trial.metric.label}": choice.score}
    fitted = trial.fit(choice.estimator).predict(trial.X[trial.train])
    for name in "accuracy", "kappa":
        found[f"training {name}"] = FOR_CLASSES[name].value(trial.y[trial.train], fitted)
        found[f"held-out {name}"] = tested.predictions.score(FOR_CLASSES[name])
    return found


def kernel_table(outcome: Outcome, tested: dict[str, Tested]) -> Table:
    trial, choices, names = outcome.trial, outcome.choices, list(KERNELS.values())
    rows = {name: _measures(outcome, choices[name], tested[name]) for name in (*names, ENSEMBLE)}
    note = f"C = 1, γ = 1 / features, and r = 1 for polynomials. {ASIDE}"
    table = table_of("Kernels", note, rows, "model")
    models = {name: trial.fit(choices[name].estimator)[-1] for name in rows}
    counts = [len(models[name].support_) for name in names]
    table.frame.insert(0, "weight", pd.Series(models[ENSEMBLE].weights_, names))
    table.frame.insert(0, "support vectors", pd.Series(counts, names, "Int64"))
    return table


def tuner_table(
    outcome: Outcome, runs: dict[str, list[Choice]], tested: dict[str, Tested]
) -> Items:
    trial, rows = outcome.trial, {}
    for name, (first, *_) in runs.items():
        rows[name] = {
            "C": first.params["C"],
            "γ": first.params.get("gamma"),
            "candidates": len(first.results),
            "SD over runs": pd.Series([one.score for one in runs[name]]).std(),
            **_measures(outcome, first, tested[name]),
        }
    on_rbf = {name: found for name, found in runs.items() if found[0].name.startswith("RBF")}
    return [
        table_of("Tuners", f"Each tuner's first run. {ASIDE}", rows, "tuner"),
        *landscape(trial, *(found[0] for found in on_rbf.values()), what="RBF SVM, from any tuner"),
        convergence(trial, {name: found for name, found in on_rbf.items() if name != GRID}),
    ]


def mistakes(outcome: Outcome, tested: dict[str, Tested]) -> Items:
    rows, own = errors.which_rows(outcome), outcome.headline
    overall = {name: errors.class_means(one, outcome.trial.classes) for name, one in tested.items()}
    note = f"{rows}. From sensitivity on, means over the classes."
    missed = errors.predictions(outcome, own.truth != own.predicted)
    return [
        table_of("Metrics of every model", note, overall, "model"),
        errors.confusions(outcome, tested),
        Table("Misclassified rows", missed, f"{rows} that the winner got wrong."),
    ]


def _mcnemar(outcome: Outcome, tested: dict[str, Tested]) -> Items:
    units = outcome.trial.problem.units.labels[outcome.headline.rows]
    order = np.random.default_rng(outcome.trial.seed).permutation(len(units))
    kept = order[np.unique(units[order], return_index=True)[1]]
    if len(kept) < 2:
        return []
    right = {name: (one.predicted == one.truth)[kept] for name, one in tested.items()}
    pairs = compare_models(right, method="mcnemar").pairs.sort_values("p")
    note = f"Exact, on one row of each of {len(kept):,} held-out units. Adjusted by Holm's method."
    return [Table("McNemar's tests", pairs, note, folded=True)]


def _anova(again: list[Choice]) -> Items:
    anova = {
        name: compare_models({one.name: one.folds(part) for one in again}, method="anova")
        for name, part in {"training folds": "train", "validation folds": "test"}.items()
    }
    warning = (
        "The study's own test. Folds overlap, so its p-values are too small: rely on the corrected"
        " tests."
    )
    tukey = {name: one.pairs[["difference", "statistic", "p"]] for name, one in anova.items()}
    overall = {name: dict(zip("Fp", one.anova or (), strict=False)) for name, one in anova.items()}
    return [
        table_of("ANOVA", warning, overall, "scores"),
        Table("Tukey's HSD", pd.concat(tukey, names=["scores"]), warning, folded=True),
    ]


def tests(outcome: Outcome, tested: dict[str, Tested], draws: int) -> Items:
    """Compare the models on folds that no tuner has met, and on the held-out rows."""
    trial = outcome.trial
    how: Any = {
        "cv": trial.splits(draws, first=draws),
        "return_train_score": True,
        "is_listed": False,
    }
    again = [
        trial.search(f"{one.name}, on new folds", one.estimator, **how)._replace(name=one.name)
        for one in outcome.choices.values()
    ]
    caveat = "The rows are those that the tuners saw, which favours them a little."
    anova = _anova(again) if len(how["cv"]) > 1 else []
    return [*comparison(trial, again, caveat), *_mcnemar(outcome, tested), *anova]
