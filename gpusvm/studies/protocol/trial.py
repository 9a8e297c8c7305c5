"""Chooses a model on some training rows. Nothing here knows which rows will test it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpusvm import AccuracyWeightedEnsemble, GridSearchCV, SearchCV
from gpusvm.devices import Limits
from gpusvm.features.encoder import TableEncoder
from gpusvm.report.sheets import write_csv
from gpusvm.search.splits import Rows, Split
from gpusvm.search.task import last_step
from gpusvm.stats.metrics import FOR_NUMBERS, Metric, find_metric
from gpusvm.studies.options import Options
from gpusvm.studies.session import Session
from gpusvm.studies.target import Target, as_classes, is_continuous, learn_target, quantile_bins
from gpusvm.sweeps.fingerprints import describe, digest
from gpusvm.tables.names import listed

from . import splits
from .labels import Labels, count, number
from .problem import Problem

LEAST_OF_A_CLASS = 3  # units: one to test, and two to choose with


class Choice(NamedTuple):
    """The best candidate of one search."""

    name: str
    estimator: Any  # unfitted, with its settings
    params: dict[str, Any]  # without the names of their steps
    score: float  # the mean over folds, where more is better
    results: pd.DataFrame  # every candidate's: params, then cv_results_'s scores and times
    seconds: float
    columns: list[str] | None = None  # the features that it takes, if not all

    def folds(self, part: str = "test") -> NDArray[np.float64]:
        best = self.results.loc[self.results["mean_test_score"].fillna(-np.inf).idxmax()]
        return best.filter(regex=rf"split\d+_{part}_score").to_numpy(float)


def choice_of(name: str, estimator: Any, results: pd.DataFrame, seconds: float) -> Choice:
    best = results.loc[results["mean_test_score"].fillna(-np.inf).idxmax()]
    tuned = clone(estimator).set_params(**clone(best["params"], safe=False))
    params = {key.rpartition("__")[2]: value for key, value in best["params"].items()}
    return Choice(name, tuned, params, float(best["mean_test_score"]), results, seconds)


class Habits(NamedTuple):
    """What a workflow does where the options do not say."""

    classes: int | None = None  # that it cuts a continuous target into
    folds: int = 5
    regression_metric: str = "r2"
    outer_folds: int = 5
    most_repeats: int = 10  # of nested validation
    most_rows: int = 20_000  # that are validated so; larger tables keep one split


def strata_of(problem: Problem, options: Options, n_folds: int) -> Labels:
    """Return classes, or bins of the units' mean targets, which keep each unit in one stratum."""
    values, units = problem.data.target, problem.units.labels
    if not is_continuous(values, options):
        return number(as_classes(values).y)
    means = values.groupby(units).transform("mean")
    return quantile_bins(means, int(np.clip(count(units) // (4 * n_folds), 1, 10)))


class Trial:
    """Training rows, with the target that was learnt from them, and their folds.

    ``name`` sets its searches apart in the checkpoint. Only the trial that ``is_final``, whose
    winner is saved, shows its progress and warns of its ranges.
    """

    def __init__(
        self, problem: Problem, session: Session, options: Options, habits: Habits, train: Rows,
        *, seed: int, name: str = "", is_final: bool = False,
    ) -> None:  # fmt: skip
        self.problem, self.session, self.options = problem, session, options
        self.train, self.seed, self.name, self.is_final = train, seed, name, is_final
        self.n_folds = options.folds or habits.folds
        target = self._target(habits)
        self.y, self.classes, self.breaks = target.y, target.classes, target.breaks
        usual = "accuracy" if self.classes else habits.regression_metric
        self.metric: Metric = find_metric(options.metric or usual, len(self.classes))
        self.strata = number(self.y) if self.classes else strata_of(problem, options, self.n_folds)
        self._check_classes()
        self.cv = self.splits()
        self.choices: list[Choice] = []
        self.devices: dict[str, None] = {}  # that have run a search
        self.trainers: set[str] = set()

    def _target(self, habits: Habits) -> Target:
        values = self.problem.data.target
        if is_continuous(values, self.options):
            return learn_target(values, self.train, self.options, habits.classes)
        return as_classes(values)

    def _check_classes(self) -> None:
        units = self.problem.units
        if self.metric.needs != "every class" or units.order != "random":
            return
        if rare := [c for c in self.classes if count(units.labels[self.y == c]) < LEAST_OF_A_CLASS]:
            raise ValueError(
                f"The metric {self.metric.label} needs every class on both sides of every split,"
                f" but {listed(rare)} has under {LEAST_OF_A_CLASS} independent rows or groups. Use"
                " --metric accuracy or kappa, or merge or remove such classes."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"options": replace(self.options, client=None)}

    @property
    def X(self) -> NDArray[np.float64]:
        return self.problem.X

    def splits(self, repeats: int = 1, first: int = 0, rows: Rows | None = None) -> list[Split]:
        """Return folds of the training rows that can be trained and scored, as places among them.

        There are fewer if the rows allow no more.
        """
        rows = self.train if rows is None else rows
        y, k, found = self.y[rows], len(self.classes), []
        fewest = self.options.folds or min(3, self.n_folds)
        for seed in range(self.seed + first, self.seed + first + repeats):
            every = splits.folds(self.problem.units, rows, self.strata, seed, self.n_folds, fewest)
            found += [
                (train, test)
                for train, test in every
                if np.ptp(self.strata[rows[train]] if k else y[train]) > 0
                and self.metric.supports(y[test], k)
            ]
        if not found:
            raise ValueError(
                f"No fold of the training rows can be both trained and scored by"
                f" {self.metric.label}, with {self.problem.units.held_out} held out. Choose another"
                " --metric, or say what to hold out with --group."
            )
        return found

    @property
    def pools_variance(self) -> bool:
        """Whether a fold's R² is against the variance of all the training rows.

        A fold of a few named groups may hardly vary, and its own R² would outweigh all the others.
        """
        units = self.problem.units
        return self.metric == FOR_NUMBERS["r2"] and bool(units.columns) and units.order != "forward"

    @property
    def scorer(self) -> Any:
        """Return what a search follows. ``as_scores`` turns its values into the metric's."""
        return "neg_mean_squared_error" if self.pools_variance else self.metric.scorer

    def as_scores(self, values: Any) -> Any:
        return 1 + values / self.y[self.train].var() if self.pools_variance else values

    def using(self, names: list[str] | None) -> Self:
        """Return the same trial with only some of the features."""
        other = copy(self)
        other.problem = self.problem.using(names) if names else self.problem
        return other

    def pipeline(self, *steps: Any, **encoding: Any) -> Pipeline:
        """Put imputing, scaling and encoding before some (name, step) pairs and a model."""
        *middle, model = steps
        encoder = TableEncoder(self.problem.schema.categories, **encoding)
        return Pipeline([("encode", encoder), *middle, ("model", model)])

    def _fit_params(self, estimator: Any, rows: Rows) -> dict[str, Any]:
        if not isinstance(last_step(estimator), AccuracyWeightedEnsemble):
            return {}
        units = self.problem.units
        has_enough = count(units.labels[rows]) >= 2 * self.n_folds
        return {"model__groups": (units.labels if has_enough else units.finer)[rows]}

    def fit(self, estimator: Any, rows: Rows | None = None) -> Any:
        """Fit a copy on some rows, by default the training rows."""
        rows = self.train if rows is None else rows
        return clone(estimator).fit(self.X[rows], self.y[rows], **self._fit_params(estimator, rows))

    def score(self, model: Any, rows: Rows) -> float:
        output = self.metric.output(model, self.X[rows])
        return self.metric.value(self.y[rows], output, len(self.classes))

    def search(
        self, name: str, estimator: Any, space: Any = None, *, optimizer: Any = None,
        max_evals: int = 0, seed: int = 0, is_listed: bool = True, is_main: bool = False,
        **more: Any,
    ) -> Choice:  # fmt: skip
        """Search on the training rows: a grid, or with an optimiser. No space scores it as it is.

        It goes into results.csv if it ``is_listed``. ``more`` holds keywords for the search.
        """
        options, started = self.options, perf_counter()
        limits = options.limits() if options.client else Limits.current()
        is_main = is_main and self.is_final
        # A larger budget can change which settings an earlier search hands on to this one.
        section = self.session.section(f"{self.name}{name} #{digest(describe(estimator))}")
        shared = {
            "scoring": self.scorer,
            "cv": self.cv,
            "refit": False,
            "error_score": "raise",
            "verbose": is_main and options.verbose,
            "n_jobs": limits.n_jobs or (None if options.client else -1),
            "checkpoint": section,
            "client": options.client,
            "device": limits.device,
            "trainer": limits.trainer,
            "memory_limit": limits.memory_limit,
            "device_memory_limit": limits.device_memory_limit,
        } | more
        search: Any = GridSearchCV(estimator, space or {}, **shared)
        if optimizer:
            search = SearchCV(
                estimator, space, optimizer=optimizer, max_evals=max_evals,
                random_state=self.seed + seed, patience=options.patience, max_time=options.max_time,
                **shared,
            )  # fmt: skip
        with self._watching(name, search), warnings.catch_warnings():
            if not is_main:  # only the main search's range is the user's concern
                warnings.filterwarnings("ignore", "The best .* edge of its range")
            warnings.filterwarnings("ignore", "One or more of the .* non-finite")  # as was asked
            train = self.train
            search.fit(self.X[train], self.y[train], **self._fit_params(estimator, train))
        self.devices[search.device_] = None
        self.trainers.add(search.trainer_)
        choice = choice_of(name, estimator, self._results(search), perf_counter() - started)
        if optimizer and len(choice.results) < max_evals:
            self._warn_of_an_early_end(choice, max_evals)
        if is_listed:
            self.choices.append(choice)
        return choice

    def _results(self, search: Any) -> pd.DataFrame:
        found = pd.DataFrame(search.cv_results_).filter(regex="^(?!param_|rank_)")
        if self.pools_variance:
            scores = found.filter(regex="^(mean|split).*_score$").columns
            found[scores] = self.as_scores(found[scores])
            found["std_test_score"] = found.filter(regex="^split.*test_score").std(axis=1, ddof=0)
        return found

    def _warn_of_an_early_end(self, choice: Choice, max_evals: int) -> None:
        is_late = choice.seconds > (self.options.max_time or np.inf)
        if is_late or self.options.patience:
            what = "A search inside a held-out fold was cut short"
            if self.is_final:
                what = (
                    f"The search for the {choice.name} was cut short at {len(choice.results):,} of"
                    f" {max_evals:,} candidates"
                )
            option = "--max-time" if is_late else "--patience"
            warnings.warn(f"{what} by {option}. A longer one may score better.", stacklevel=2)

    @contextmanager
    def _watching(self, name: str, search: Any) -> Iterator[None]:
        """Say what is being searched, and after Ctrl-C what it had found."""
        if self.is_final:
            self.session.progress(name)
        try:
            yield
        except KeyboardInterrupt:
            if self.is_final and hasattr(search, "best_params_"):
                count, best = len(search.cv_results_["params"]), search.best_params_
                score = self.as_scores(search.best_score_)
                self.session.say(f"\nBest of {count:,} so far: {score:.4f}, with {best}")
                out = self.options.out
                if out and not (path := Path(out, "results.csv")).exists():
                    write_csv(pd.DataFrame(search.cv_results_).drop(columns="params"), path)
            raise
