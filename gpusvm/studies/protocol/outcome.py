"""What validation found: each outer fold's choices, and their predictions for its held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.search.splits import Rows
from gpusvm.stats.held_out import LEAST_UNITS, N_PERIODS, Estimate, HeldOut
from gpusvm.stats.metrics import Metric

from .labels import Labels, count
from .trial import Choice, Trial

type Choices = dict[Any, Choice]  # a workflow's contenders, in the order that breaks ties
type Pick = Callable[[Trial, Choices], Choice]


def best(_: Trial, choices: Choices) -> Choice:
    return max(choices.values(), key=lambda one: one.score)


def best_of(is_wanted: Callable[[Any], bool]) -> Pick:
    """Pick the best of the contenders whose keys pass a test, or if there are none, of all."""
    return lambda trial, choices: best(
        trial, {key: one for key, one in choices.items() if is_wanted(key)} or choices
    )


def named(wanted: Any) -> Pick:
    return best_of(lambda key: key == wanted)


class Fold(NamedTuple):
    trial: Trial
    test: Rows
    repeat: int
    choices: Choices


class Fitted(NamedTuple):
    """One fold's model, with the features that it takes."""

    model: Any
    trial: Trial
    test: Rows


@dataclass
class Tested:
    """The predictions of one contender, as each fold tuned it. Arrays are for the first repeat."""

    metric: Metric
    fits: list[Fitted]
    rows: Rows
    predicted: NDArray[Any]
    held_out: HeldOut  # of all repeats, with what the metric takes
    predictions: HeldOut  # the same with predictions
    every_row: Rows  # of those two

    @property
    def truth(self) -> NDArray[Any]:
        return self.held_out.truth[: len(self.rows)]

    @cached_property
    def score(self) -> float:
        return self.held_out.score(self.metric)

    @cached_property
    def estimate(self) -> Estimate:
        return self.held_out.estimate(self.metric)


@dataclass
class Outcome:
    """``trial`` made the ``choices`` whose winner is saved. One split has no other trial."""

    trial: Trial
    choices: Choices
    folds: list[Fold]
    in_known_places: "Outcome | None" = None

    @property
    def winner(self) -> Choice:
        return best(self.trial, self.choices)

    @property
    def n_repeats(self) -> int:
        return self.folds[-1].repeat + 1

    @cached_property
    def headline(self) -> Tested:
        return self.test(best)

    @cached_property
    def counted(self) -> tuple[list[Labels], bool]:
        """Return the units that intervals count, and whether those are the ones held out."""
        units = self.trial.problem.units
        tested = np.concatenate([fold.test for fold in self.folds])
        every = [units.labels, *units.crossed]
        if units.order == "forward":
            ends = np.quantile(units.labels[tested], np.arange(1, N_PERIODS) / N_PERIODS)
            every[0] = np.searchsorted(ends, units.labels)
        enough = [own for own in every if count(own[tested]) >= LEAST_UNITS]
        return enough or [units.finer], len(enough) == len(every)

    def test(self, pick: Pick) -> Tested:
        """Fit what ``pick`` takes in each fold, and predict that fold's held-out rows."""
        metric, folds = self.trial.metric, self.folds
        fits, outputs, predicted = [], [], []
        for fold in folds:
            choice = pick(fold.trial, fold.choices)
            trial = fold.trial.using(choice.columns)
            model, X = trial.fit(choice.estimator), trial.X[fold.test]
            outputs.append(metric.output(model, X))
            predicted.append(model.predict(X) if metric.ranks else outputs[-1])
            if fold.repeat == 0:
                fits.append(Fitted(model, trial, fold.test))
        sizes, rows = [len(one.test) for one in folds], np.concatenate([one.test for one in folds])
        held_out = HeldOut(
            truth=np.concatenate([fold.trial.y[fold.test] for fold in folds]),
            output=np.concatenate(outputs),
            units=[own[rows] for own in self.counted[0]],
            n_classes=len(self.trial.classes),
            repeat=np.repeat([fold.repeat for fold in folds], sizes),
            fold=np.repeat(np.arange(len(folds)), sizes),
            drifts=self.trial.problem.units.order == "forward",
        )
        labels, first = replace(held_out, output=np.concatenate(predicted)), held_out.repeat == 0
        return Tested(metric, fits, rows[first], labels.output[first], held_out, labels, rows)

    def test_model(self, model: Any) -> Tested:
        """Test a model that has nothing to tune, such as a baseline."""

        def pick(trial: Trial, choices: Choices) -> Choice:
            return best(trial, choices)._replace(estimator=trial.pipeline(model), columns=None)

        return self.test(pick)
