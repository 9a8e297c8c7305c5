"""The protocol that every study follows: hold rows out, choose on the rest, and test once."""

import warnings
from copy import copy
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from gpusvm import AccuracyWeightedEnsemble, GridSearchCV, SearchCV
from gpusvm.devices import Limits
from gpusvm.features.encoder import TableEncoder
from gpusvm.search.replicates import LEAST_COLUMNS, find_units, split_units
from gpusvm.search.task import Rows, Split, last_step
from gpusvm.stats.metrics import find_metric
from gpusvm.studies.options import Options
from gpusvm.studies.session import Session
from gpusvm.studies.target import as_classes, is_continuous, learn_target, quantile_bins
from gpusvm.sweeps.fingerprints import describe, digest
from gpusvm.tables.giveaways import find_giveaways
from gpusvm.tables.model import Schema
from gpusvm.tables.names import listed
from gpusvm.tables.roles import MOST_CODES, Dataset


class Choice(NamedTuple):
    """The best candidate of one search."""

    name: str
    estimator: Any  # unfitted, with its settings
    params: dict[str, Any]  # without the names of their steps
    score: float  # the mean over folds, where more is better
    results: pd.DataFrame  # every candidate's: params, then cv_results_'s scores and times
    seconds: float

    def folds(self, part: str = "test") -> NDArray[np.float64]:
        best = self.results.loc[self.results["mean_test_score"].fillna(-np.inf).idxmax()]
        return best.filter(regex=rf"split\d+_{part}_score").to_numpy(float)


def _units(data: Dataset, X: NDArray[Any]) -> NDArray[Any]:
    """Number the rows, so that a group's rows and copies of a row share a number."""
    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    y = pd.factorize(data.target)[0]
    if X.shape[1] < LEAST_COLUMNS and data.features.nunique().max() <= MOST_CODES:
        return np.arange(len(y)) if groups is None else groups  # such rows agree by chance
    # Replicates of one thing may differ in their target. Among few columns, that is chance again.
    X = np.nan_to_num(X, nan=np.pi * 1e300)
    is_one_thing = X.shape[1] >= LEAST_COLUMNS or data.features.nunique().max() > len(y) / 20
    return find_units(X, y * (not is_one_thing), groups)


def choice_of(name: str, estimator: Any, results: pd.DataFrame, seconds: float) -> Choice:
    best = results.loc[results["mean_test_score"].fillna(-np.inf).idxmax()]
    tuned = clone(estimator).set_params(**clone(best["params"], safe=False))
    params = {key.rpartition("__")[2]: value for key, value in best["params"].items()}
    return Choice(name, tuned, params, float(best["mean_test_score"]), results, seconds)


class Trial:
    """One table, split. ``classes`` is how many the study cuts a continuous target into, if any.

    ``outer`` says which of how many parts is held out.
    """

    def __init__(
        self, data: Dataset, session: Session, *, classes: int | None = None, folds: int = 5,
        regression_metric: str = "r2", outer: tuple[int, int] = (0, 5),
    ) -> None:  # fmt: skip
        self.data, self.session = data, session
        options, self.seed = session.options, session.options.seed
        self.schema = Schema.of(data.features)
        self.X = self.schema.encode(data.features)
        self.units, self.n_folds = _units(data, self.X), options.folds or folds
        known = None if is_continuous(data.target, options) else as_classes(data.target)
        self._strata, (fold, n_parts) = known.y if known else self._bins(data.target), outer
        self.train, self.test = self._split(np.arange(len(self.X)), self.seed, n_parts)[fold]
        target = known or learn_target(data.target, self.train, options, classes)
        self.y, self.classes, self.breaks = target
        self._strata = self.y if self.classes else self._strata
        usual = "accuracy" if self.classes else regression_metric
        self.metric = find_metric(options.metric or usual, len(self.classes))
        self.cv = self.splits()
        self.choices: list[Choice] = []
        self.devices: dict[str, None] = {}  # that have run a search
        self.trainer = "native"

    @property
    def options(self) -> Options:
        return self.session.options

    def _bins(self, values: pd.Series) -> NDArray[Any]:
        """Stratify numbers by their units' means, which keeps each unit in one stratum."""
        means = values.groupby(self.units).transform("mean")
        return quantile_bins(means, int(np.clip(len(set(self.units)) // (4 * self.n_folds), 1, 10)))

    def _split(self, rows: Rows, seed: int, count: int, fewest: int | None = None) -> list[Split]:
        return split_units(self._strata[rows], self.units[rows], seed, fewest or count, count)

    def splits(self, repeats: int = 1, first: int = 0) -> list[Split]:
        """Return folds of the training rows. There are fewer if the rows allow no more."""
        fewest = self.options.folds or min(3, self.n_folds)
        seeds = (np.arange(first, first + repeats) + self.seed).tolist()
        return [s for seed in seeds for s in self._split(self.train, seed, self.n_folds, fewest)]

    def published_split(self, share: float) -> Split:
        """Split by row, as the publications did. Without groups, that is our own split."""
        if self.data.groups is None:
            return self.train, self.test
        return tuple(
            train_test_split(np.arange(len(self.y)), test_size=share, random_state=self.seed)
        )

    def begin(self, **settings: Any) -> Self:
        """Warn of what could mislead, and refuse a checkpoint of other work."""
        self.examine()
        self.session.claim(
            "settings",
            data=f"{len(self.y):,} rows of {self.X.shape[1]:,} features #{digest(self.X)}",
            target=f"{self.data.target.name} #{digest(self.y)}",
            seed=self.seed,
            folds=f"{len(self.cv)} #{digest(self.train, *(test for _, test in self.cv))}",
            metric=self.metric.label,
            optimizer=self.options.optimizer or "the default",
            published_budgets=self.options.published_budgets,
            **settings,
        )
        return self

    def examine(self) -> None:
        rare = [c for c in self.classes if np.count_nonzero(self.y[self.train] == c) < len(self.cv)]
        found = [
            f"Some folds lack these classes, which have fewer than {len(self.cv)} training rows: "
            f"{listed(rare)}."
        ] * bool(rare)
        features, target = self.data.features.iloc[self.train], self.data.target.iloc[self.train]
        found += find_giveaways(
            features, target.astype(str) if self.classes and not self.breaks else target
        )
        if len(self.test) < 20:
            found.append(
                f"Only {len(self.test)} rows are held out, so their score is very uncertain."
            )
        for message in found:
            warnings.warn(message, stacklevel=2)

    def using(self, names: list[str]) -> Self:
        """Return the same trial with only some of the features."""
        other = copy(self)
        other.schema = Schema.of(self.data.features[names])
        other.X = self.X[:, self.data.features.columns.get_indexer(names)]
        return other

    def pipeline(self, *steps: Any, **encoding: Any) -> Pipeline:
        """Put imputing, scaling and encoding before some (name, step) pairs and a model."""
        *middle, model = steps
        encoder = TableEncoder(self.schema.categories, **encoding)
        return Pipeline([("encode", encoder), *middle, ("model", model)])

    def _fit_params(self, estimator: Any, rows: Rows) -> dict[str, Any]:
        has_folds = isinstance(last_step(estimator), AccuracyWeightedEnsemble)
        return {"model__groups": self.units[rows]} if has_folds else {}

    def fit(self, estimator: Any, rows: Rows | None = None) -> Any:
        """Fit a copy on some rows, by default the training rows."""
        rows = self.train if rows is None else rows
        return clone(estimator).fit(self.X[rows], self.y[rows], **self._fit_params(estimator, rows))

    def score(self, model: Any, rows: Rows) -> float:
        return self.metric.value(self.y[rows], self.metric.output(model, self.X[rows]))

    def search(
        self, name: str, estimator: Any, space: Any = None, *, optimizer: Any = None,
        max_evals: int = 0, seed: int = 0, listed: bool = True, is_main: bool = False, **more: Any,
    ) -> Choice:  # fmt: skip
        """Search on the training rows: a grid, or with an optimiser. No space scores it as it is.

        It goes into results.csv if ``listed``. ``more`` holds keywords for the search.
        """
        options, started = self.options, perf_counter()
        limits = options.limits() if options.client else Limits.current()
        # A larger budget can change which settings an earlier search hands on to this one.
        section = self.session.section(f"{name} #{digest(describe(estimator))}")
        shared = {
            "scoring": self.metric.scorer,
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
        with self.session.step(name, search), warnings.catch_warnings():
            if not is_main:  # only the main search's range is the user's concern
                warnings.filterwarnings("ignore", "The best .* edge of its range")
            train = self.train
            search.fit(self.X[train], self.y[train], **self._fit_params(estimator, train))
        self.devices[search.device_] = None
        self.trainer = "cuml" if search.trainer_ == "cuml" else self.trainer
        kept = {
            n: v for n, v in search.cv_results_.items() if not n.startswith(("param_", "rank_"))
        }
        choice = choice_of(name, estimator, pd.DataFrame(kept), perf_counter() - started)
        self.choices += [choice] * listed
        return choice
