"""The wheat study: six kernels, their ensemble, and five tuners at equal budgets."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold

from gpusvm import SVC, AccuracyWeightedEnsemble, SearchCV
from gpusvm.models.ensemble import six_kernels
from gpusvm.optimizers import DE, GA, PSO
from gpusvm.report import data_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.stats import class_metrics, compare_models
from gpusvm.stats.metrics import FOR_CLASSES
from gpusvm.studies.baselines.study import leaderboard
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.verdict import Verdict
from gpusvm.studies.session import Session, Source
from gpusvm.studies.spaces import as_grid, svm_name, svm_space
from gpusvm.studies.target import cut, jenks_breaks

KERNELS = {"linear": "linear SVM", "rbf": "RBF SVM", "sigmoid": "sigmoid SVM"}
KERNELS |= {f"poly{degree}": f"degree-{degree} SVM" for degree in (1, 2, 3)}
ENSEMBLE = "weighted ensemble"
# Up to so many training rows: candidates for each tuner, runs of each, and repeats of the folds.
BUDGETS = {500: (400, 3, 5), 2000: (100, 3, 1), np.inf: (49, 1, 1)}
PUBLISHED = {"GA": (GA(100), 100_000), "DE": (DE(100), 100_000), "PSO": (PSO(50), 50_000)}


def _traits(trial: Trial) -> parts.Items:
    numbers = parts.telling_numbers(trial, 29)
    if trial.breaks:
        numbers = pd.concat([numbers, trial.data.target], axis=1)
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
        *parts.correlations(numbers),
        *parts.classes_cut(trial),
        Table("Trait statistics", overall.rename(columns={"std": "SD"}).rename_axis("trait"), note),
        Table("Traits by class", pd.DataFrame(by_class).rename_axis("trait"), note),
    ]


def _regions(trial: Trial) -> parts.Items:
    pair = parts.telling_numbers(trial, 2)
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


def _tune(trial: Trial, cv: Any, budget: int, n_runs: int, extras: bool) -> dict[str, list[Choice]]:
    """Return each tuner's runs."""
    svm, space = svm_space(trial)
    space["model__C"], pipeline = loguniform(0.01, 1000), trial.pipeline(svm)
    tuners: dict[str, Any] = {"random search": "random", "GA": "ga", "DE": "de", "PSO": "pso"}
    tuners |= {"Grey Wolf": "gwo", "Salp Swarm": "ssa"} if extras else {}
    if (chosen := trial.options.optimizer) and chosen not in tuners.values():
        tuners[chosen] = chosen
    runs = {
        "grid search": [
            trial.search("RBF SVM tuned by grid search", pipeline, as_grid(space, budget), cv=cv)
        ]
    }
    for name, optimizer in tuners.items():
        own = {"optimizer": optimizer, "max_evals": budget}
        if trial.options.published_budgets and name in PUBLISHED:
            own = dict(zip(own, PUBLISHED[name], strict=True))
        runs[name] = [
            trial.search(
                f"RBF SVM tuned by {name}" + f", run {run + 1}" * (run > 0),
                pipeline,
                space,
                seed=run,
                cv=cv,
                **own,
            )
            for run in range(n_runs)
        ]
    for kernel in ("linear", "poly", "sigmoid") * extras:
        svm, space = svm_space(trial, kernel)
        name = f"{svm_name(kernel)} tuned by PSO"
        runs[name] = [
            trial.search(name, trial.pipeline(svm), space, optimizer="pso", max_evals=budget, cv=cv)
        ]
    return runs


def _measures(trial: Trial, choice: Choice, model: Any) -> dict[str, Any]:
    found: dict[str, Any] = {f"CV {trial.metric.label}": choice.score}
    for part, rows in {"training": trial.train, "held-out": trial.test}.items():
        predicted = model.predict(trial.X[rows])
        found |= {
            f"{part} {n}": FOR_CLASSES[n].value(trial.y[rows], predicted)
            for n in ("accuracy", "kappa")
        }
    return found


def _kernel_table(trial: Trial, untuned: list[Choice], models: dict[str, Any]) -> Table:
    rows = {one.name: _measures(trial, one, models[one.name]) for one in untuned}
    note = f"C = 1, γ = 1 / features, and r = 1 for polynomials. {parts.ASIDE}"
    table, names = parts.table("Kernels", note, rows, "model"), list(KERNELS.values())
    counts = [len(models[name][-1].support_) for name in names]
    table.frame.insert(0, "weight", pd.Series(models[ENSEMBLE][-1].weights_, names))
    table.frame.insert(0, "support vectors", pd.Series(counts, names, "Int64"))
    return table


def _tuners(trial: Trial, runs: dict[str, list[Choice]], models: dict[str, Any]) -> parts.Items:
    rows = {}
    for name, (first, *_) in runs.items():
        rows[name] = {
            "C": first.params["C"],
            "γ": first.params.get("gamma"),
            "candidates": len(first.results),
            "SD over runs": pd.Series([one.score for one in runs[name]]).std(),
            **_measures(trial, first, models[first.name]),
        }
    on_rbf = {name: found for name, found in runs.items() if found[0].name.startswith("RBF")}
    firsts = [found[0] for found in on_rbf.values()]
    return [
        parts.table("Tuners", f"Each tuner's first run. {parts.ASIDE}", rows, "tuner"),
        *parts.landscape(trial, *firsts, what="RBF SVM, from any tuner"),
        parts.convergence(trial, {n: found for n, found in on_rbf.items() if n != "grid search"}),
    ]


def _mistakes(verdict: Verdict, predicted: dict[str, Any]) -> parts.Items:
    trial, best = verdict.trial, verdict.winner.name
    overall = {
        name: class_metrics(verdict.truth, found, labels=trial.classes).overall["value"]
        for name, found in predicted.items()
    }
    note = "On held-out rows. From sensitivity on, means over the classes."
    named = {name: values.rename(parts.METRICS) for name, values in overall.items()}
    missed = parts.predictions(trial, predicted[best])[verdict.truth != predicted[best]]
    return [
        parts.table("Metrics of every model", note, named, "model"),
        parts.confusions(trial, predicted),
        Table("Misclassified rows", missed, f"The held-out rows that the {best} got wrong."),
    ]


def _tests(
    trial: Trial, choices: list[Choice], predicted: dict[str, Any], repeats: int
) -> parts.Items:
    """Compare the models on folds that no tuner has met, and on the held-out rows."""
    cv = trial.splits(repeats, first=repeats)
    right = {name: found == trial.y[trial.test] for name, found in predicted.items()}
    again = [
        trial.search(
            f"{one.name}, on new folds",
            one.estimator,
            cv=cv,
            return_train_score=True,
            listed=False,
        )._replace(name=one.name)
        for one in choices
    ]
    caveat = (
        "The folds are new, but the rows are those that the tuners saw, which favours them a"
        " little."
    )
    anova = {
        name: compare_models({one.name: one.folds(part) for one in again}, method="anova")
        for name, part in {"training folds": "train", "validation folds": "test"}.items()
    }
    warning = (
        "The study's own test. Folds overlap, so its p-values are too small: rely on the corrected"
        " tests."
    )
    tukey = pd.concat(
        {n: one.pairs[["difference", "statistic", "p"]] for n, one in anova.items()},
        names=["scores"],
    )
    return [
        *parts.comparison(trial, again, caveat),
        Table(
            "McNemar's tests",
            compare_models(right, method="mcnemar").pairs.sort_values("p"),
            "Exact, on the held-out rows, taken as independent. Adjusted by Holm's method.",
            folded=True,
        ),
        parts.table(
            "ANOVA",
            warning,
            {n: dict(zip("Fp", one.anova or (), strict=False)) for n, one in anova.items()},
            "scores",
        ),
        Table("Tukey's HSD", tukey, warning, folded=True),
    ]


def _as_published(trial: Trial, score: float, budget: int) -> parts.Items:
    y, classes = trial.y, trial.classes
    if trial.breaks and not trial.options.thresholds:
        y, classes, _ = cut(
            trial.data.target, jenks_breaks(trial.data.target, len(trial.breaks) + 1)
        )
    X = clone(trial.pipeline(None)[0]).fit_transform(trial.X)
    X, X_test, y, y_test = parts.halves(trial, 0.2, X, y)
    models = {KERNELS[name]: svm.set_params(coef0=0).fit(X, y) for name, svm in six_kernels()}
    found = {name: trial.metric.output(model, X_test) for name, model in models.items()}
    votes, k = np.array([model.predict(X_test) for model in models.values()]), len(classes)
    weights = (votes == y_test).mean(axis=1) + 1e-12
    if trial.metric.ranks:  # the weight of the votes for the class that decision values favour
        found[ENSEMBLE] = np.average(votes == max(classes), axis=0, weights=weights)
    else:
        ranks = np.average([pd.Index(classes).get_indexer(own) for own in votes], 0, weights)
        found[ENSEMBLE] = np.array(classes)[(ranks * k / (k - 1)).astype(int).clip(max=k - 1)]
    cv = RepeatedStratifiedKFold(
        n_splits=len(trial.cv), n_repeats=1 + 4 * (len(y) <= 500), random_state=trial.seed
    )
    space = dict.fromkeys(["C", "gamma"], loguniform(0.01, 1000))
    for name in PUBLISHED:
        search = SearchCV(
            SVC(), space, optimizer=name.lower(), max_evals=budget, cv=cv, random_state=trial.seed
        )
        with warnings.catch_warnings(action="ignore"):  # the range is the publication's
            found[f"RBF SVM tuned by {name}"] = trial.metric.output(search.fit(X, y), X_test)
    scores = {name: trial.metric.value(y_test, own) for name, own in found.items()}
    faults = (
        "Breaks and scaling were learnt from all rows, the ensemble weighted test predictions by"
        " test accuracy, and the best model was picked on the test rows."
    )
    return parts.as_published(
        trial, score, faults, {"best on the test rows": max(scores.values())} | scores
    )


def kernels(data: Source, target: str, *, extras: bool = False, **options: Any) -> Report:
    """Compare six SVM kernels, their accuracy-weighted ensemble, and five ways to tune an RBF SVM.

    A continuous target is cut into three classes. ``extras`` adds the Grey Wolf and Salp Swarm
    tuners, tunes the other kernels too, and runs the dry bean study's baselines.
    """
    with Session("kernels", data, Options(**options)) as session:
        own = session.options
        trial = Trial(session.dataset(data, target), session, classes=3, folds=10).begin()
        budget, n_runs, repeats = next(v for most, v in BUDGETS.items() if len(trial.train) <= most)
        usual = budget = own.max_evals or budget
        if own.published_budgets:
            budget, n_runs, repeats = own.max_evals or 50_000, 1, 5
        cv, members = trial.splits(repeats), {KERNELS[name]: svm for name, svm in six_kernels()}
        members[ENSEMBLE] = AccuracyWeightedEnsemble(random_state=trial.seed)
        untuned = [trial.search(name, trial.pipeline(one), cv=cv) for name, one in members.items()]
        runs = _tune(trial, cv, budget, n_runs, extras)
        choices = [*untuned, *(found[0] for found in runs.values())]
        verdict = Verdict(trial, max(choices, key=lambda one: one.score))

        models = {one.name: trial.fit(one.estimator) for one in choices}
        predicted = {name: model.predict(trial.X[trial.test]) for name, model in models.items()}
        compared = _tests(trial, choices, predicted, repeats) + _mistakes(verdict, predicted)
        sections = [
            Section("Tuners", _tuners(trial, runs, models)),
            Section("Kernels", [_kernel_table(trial, untuned, models), *_regions(trial)]),
            Section("Comparisons", compared),
            Section("Traits", _traits(trial)),
            Section("Other classifiers", leaderboard(trial, [verdict.winner])[0] if extras else []),
        ]
        workflow = (
            f"Numbers were standardised, and the folds were drawn {repeats} times. Six "
            "one-against-one SVMs (linear, RBF, sigmoid, and polynomials of degree 1 to 3) voted "
            "in an ensemble, each by its out-of-fold accuracy on the training rows. The RBF SVM "
            "was tuned over C from 0.01 to 1,000, and γ from 0.001 to 10 divided by the number of "
            "features, on log scales. The table of tuners gives each one's candidates; all but "
            f"the grid ran {n_runs} times. The model with the best CV score was then tested."
        )
        published = _as_published(trial, verdict.score, usual) if own.as_published else None
        report = conclude("Kernels and tuners", verdict, sections, workflow, published=published)
        return session.finish(report)
