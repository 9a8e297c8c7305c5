"""The protocol: hold units out, make the whole choice on the rest, and test it on them.

Where one held-out fifth would be noisy, every fifth takes its turn, and that is repeated. The model
that is saved is then chosen once more, on all the rows.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusvm.search.splits import Rows, Split
from gpusvm.studies.options import Options
from gpusvm.studies.session import Session
from gpusvm.sweeps.fingerprints import digest
from gpusvm.tables.giveaways import find_giveaways
from gpusvm.tables.names import listed

from . import splits
from .labels import count
from .outcome import Choices, Fold, Outcome
from .problem import Problem
from .trial import Habits, Trial, strata_of

STEADY_UNITS = 5000  # a fifth of so many gives an accuracy within 0.03
REPEATED_ROWS = 2500  # more repeats help only while they test fewer rows than this in all


class Outer(NamedTuple):
    """One outer split."""

    train: Rows
    test: Rows
    repeat: int
    seed: int


def _n_repeats(problem: Problem, options: Options, habits: Habits) -> int:
    """Return how often every row is tested, or 0 for one split."""
    units, n_rows = problem.units, problem.n_own
    wanted = options.repeats
    if wanted is None:
        is_steady = count(units.labels) >= STEADY_UNITS and units.order == "random"
        is_costly = n_rows > habits.most_rows or options.published_budgets
        if units.order != "each" and (is_steady or is_costly):
            return 0
        wanted = int(np.clip(REPEATED_ROWS // n_rows, 1, habits.most_repeats))
    can_differ = units.order == "random" and count(units.labels) > habits.outer_folds
    return wanted if can_differ else min(wanted, 1)


def outer_splits(problem: Problem, options: Options, habits: Habits) -> list[Outer]:
    units, seed = problem.units, options.seed
    if options.test is not None:
        rows = np.arange(len(problem.X))
        return [Outer(rows[: problem.n_own], rows[problem.n_own :], 0, seed)]
    strata = strata_of(problem, options, options.folds or habits.folds)
    if not (n_repeats := _n_repeats(problem, options, habits)):
        one: list[Split] = (
            splits.last_fifth(units, seed)
            if units.order == "forward"
            else splits.outer_folds(units, strata, seed, 5)
        )
        return [Outer(*one[0], 0, seed)]
    # Later repeats share no split with those of the next seed.
    seeds = [seed, *np.random.default_rng(seed).integers(2**30, size=n_repeats - 1).tolist()]
    return [
        Outer(train, test, repeat, own)
        for repeat, own in enumerate(seeds)
        for train, test in splits.outer_folds(units, strata, own, habits.outer_folds)
    ]


class Validation:
    """A problem's outer splits, each with its trial. ``name`` is its part of the checkpoint."""

    def __init__(
        self, problem: Problem, session: Session, habits: Habits, options: Options | None = None,
        name: str = "", is_final: bool = True,
    ) -> None:  # fmt: skip
        self.problem, self.session, self.habits, self.name = problem, session, habits, name
        self.options = options = options or session.options
        self.outer = outer_splits(problem, options, habits)
        trial = partial(Trial, problem, session, options, habits)
        is_nested, rows = len(self.outer) > 1, np.arange(problem.n_own)
        self.final = trial(
            rows if is_nested else self.outer[0].train,
            seed=options.seed, name=f"{name}all/" if is_nested else name, is_final=is_final,
        )  # fmt: skip
        self.trials = list(self._trials(trial)) if is_nested else [self.final]
        self._check_support()

    def _trials(self, trial: Callable[..., Trial]) -> Iterator[Trial]:
        """An early period may be too short to train on. It is then not tested."""
        for place, one in enumerate(list(self.outer)):
            name = f"{self.name}fold {place + 1}/" if place else self.name
            try:
                yield trial(one.train, seed=one.seed, name=name)
            except ValueError:
                if self.problem.units.order != "forward" or one is self.outer[-1]:
                    raise
                self.outer = [other for other in self.outer if other is not one]

    def _check_support(self) -> None:
        metric, classes = self.final.metric, self.final.classes
        tested = [trial.y[one.test] for trial, one in zip(self.trials, self.outer, strict=True)]
        pooled = tested if metric.ranks else [np.concatenate(tested)]
        if not any(metric.supports(own, len(classes)) for own in pooled):
            lacking = [one for one in classes if one not in pooled[0]]
            why = f"lack {listed(lacking)}" if lacking else "all have one target"
            raise ValueError(
                f"The held-out rows {why}, so they can have no {metric.label}."
                " Choose another --metric."
            )

    def scorable(self) -> list[int]:
        """Return the outer folds whose held-out rows can have a score of their own."""
        return [
            place
            for place, (trial, one) in enumerate(zip(self.trials, self.outer, strict=True))
            if trial.metric.supports(trial.y[one.test], len(trial.classes))
        ]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"options": replace(self.options, client=None)}

    def examine(self) -> None:
        """Warn of what could mislead."""
        trial, data = self.final, self.problem.data
        n_folds, found = len(trial.cv), []
        if rare := [c for c in trial.classes if np.sum(trial.y[trial.train] == c) < n_folds]:
            found.append(
                f"Some folds lack these classes, which have fewer than {n_folds} training rows: "
                f"{listed(rare)}."
            )
        features, target = data.features.iloc[trial.train], data.target.iloc[trial.train]
        found += find_giveaways(
            features, target.astype(str) if trial.classes and not trial.breaks else target
        )
        if (n_tested := len({row for one in self.outer for row in one.test})) < 20:
            found.append(f"Only {n_tested} rows are held out, so their score is very uncertain.")
        for message in found:
            warnings.warn(message, stacklevel=2)

    def _claim(self, settings: dict[str, Any]) -> None:
        trial, X = self.trials[0], self.problem.X
        self.session.claim(
            f"{self.name}settings",
            data=f"{len(X):,} rows of {X.shape[1]:,} features #{digest(X)}",
            target=f"{self.problem.data.target.name} #{digest(trial.y)}",
            seed=trial.seed,
            folds=f"{len(trial.cv)} #{digest(trial.train, *(test for _, test in trial.cv))}",
            metric=trial.metric.label,
            optimizer=self.options.optimizer or "the default",
            published_budgets=self.options.published_budgets,
            **settings,
        )

    def _folds(self, choose: Callable[[Trial], Choices]) -> list[Fold]:
        pairs = zip(self.trials, self.outer, strict=True)
        with self.session.bar(
            pairs, "Choosing again in each held-out fold", len(self.outer)
        ) as bar:
            return [Fold(trial, one.test, one.repeat, choose(trial)) for trial, one in bar]

    def _in_known_places(self, choose: Callable[[Trial], Choices]) -> Outcome | None:
        """For a trial, also test on new rows of the environments that were trained on."""
        units = self.problem.units
        if units.places is None or units.order != "random" or self.options.test is not None:
            return None
        self.session.progress("Choosing again, for new rows in known environments")
        other = Validation(
            self.problem.in_known_places(), self.session, self.habits,
            replace(self.options, repeats=0), f"{self.name}known/", is_final=False,
        )  # fmt: skip
        choices = choose(other.final)
        return Outcome(other.final, choices, [Fold(other.final, other.outer[0].test, 0, choices)])

    def run(self, choose: Callable[[Trial], Choices], **settings: Any) -> Outcome:
        """``choose`` is a workflow's whole choice. A checkpoint must have the same ``settings``."""
        self.session.say(self.problem.describe())
        self.examine()
        self._claim(settings)
        choices = choose(self.final)
        if len(self.outer) > 1:
            folds = self._folds(choose)
        else:
            folds = [Fold(self.final, self.outer[0].test, 0, choices)]
        return Outcome(self.final, choices, folds, self._in_known_places(choose))
