"""What the optimisers share."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import ClassVar, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points: TypeAlias = NDArray[np.float64]  # (population, n_dims), in the unit cube
Scores: TypeAlias = NDArray[np.float64]
GENERATIONS = 10  # the default population leaves at least this many
SMALLEST = 4  # differential evolution needs a member, the best and two others


@runtime_checkable
class Optimizer(Protocol):
    """Proposes points in the unit cube, and maximises their scores. It never sees a model."""

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        """Forget any earlier run."""

    def ask(self) -> Points:
        """Return the next population."""

    def tell(self, scores: ArrayLike) -> None:
        """Take that population's scores. A point that failed scores NaN."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= value <= high):
        raise ValueError(f"{name} must be a number from {low} to {high}; got {value!r}.")


class Evolving(ABC):
    """A population of a fixed size, which starts uniformly at random."""

    published: ClassVar[int]  # the wheat study's population, and the largest default
    population: int | None
    _rng: np.random.Generator
    _asked: Points
    _kept: Points
    _kept_scores: Scores

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        size = self.population
        if size is None:
            size = min(max(max_evals // GENERATIONS, SMALLEST), self.published)
        if not isinstance(size, Integral) or size < SMALLEST:
            raise ValueError(
                f"population must be a whole number, {SMALLEST} or more; got {size!r}."
            )
        self._rng = rng
        self._asked = rng.random((size, n_dims))
        self._kept, self._kept_scores = self._asked, np.full(size, -np.inf)

    def ask(self) -> Points:
        return self._asked.copy()

    def tell(self, scores: ArrayLike) -> None:
        told = np.asarray(scores, dtype=float)
        if told.shape != self._kept_scores.shape:
            raise ValueError(
                f"Expected {len(self._asked)} scores, one for each point; got {told.shape}."
            )
        self._asked = np.clip(self._advance(np.where(np.isnan(told), -np.inf, told)), 0.0, 1.0)

    def _keep(self, chosen: NDArray[np.bool_], scores: Scores) -> Points:
        """Replace the chosen members' kept points by those just scored; return the best kept."""
        self._kept = np.where(chosen[:, None], self._asked, self._kept)
        self._kept_scores = np.where(chosen, scores, self._kept_scores)
        return self._kept[self._kept_scores.argmax()]

    @abstractmethod
    def _advance(self, scores: Scores) -> Points:
        """Return the next population, given the scores of the one asked for."""
