"""What the optimisers share."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusvm.parameters import check_count

type Points = NDArray[np.float64]  # (population, n_dims), in the unit cube
type Scores = NDArray[np.float64]
GENERATIONS = 10  # the default population leaves at least this many
SMALLEST = 4  # differential evolution needs a member, the best and two others


@runtime_checkable
class Optimizer(Protocol):
    """Proposes points in the unit cube, and maximises their scores. It never sees a model."""

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        """Forget any earlier run."""

    def ask(self) -> Points:
        """Return the next population. An empty one ends the search."""

    def tell(self, scores: ArrayLike) -> None:
        """Take that population's scores. A point that failed scores NaN."""


class Evolving(ABC):
    """A population of a fixed size, which starts uniformly at random."""

    largest: ClassVar[int] = 50  # default population: the wheat study's, where it gives one
    population: int | None
    _rng: np.random.Generator
    _generation: int  # how many have been scored
    _n_generations: int
    _asked: Points
    _kept: Points
    _kept_scores: Scores

    def size(self, max_evals: int) -> int:
        """Return the population, which by default leaves ten generations or more."""
        size = self.population
        if size is None:
            size = min(max(max_evals // GENERATIONS, SMALLEST), self.largest)
        check_count("population", size, SMALLEST)
        return int(size)

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        self._rng, size = rng, self.size(max_evals)
        self._generation, self._asked = 0, rng.random((size, n_dims))
        self.plan(max_evals)
        self._kept, self._kept_scores = self._asked, np.full(size, -np.inf)

    def plan(self, max_evals: int) -> None:
        """Set the length of the run, which may grow while it is under way."""
        self._n_generations = -(-max_evals // len(self._asked))

    def ask(self) -> Points:
        return self._asked.copy()

    def tell(self, scores: ArrayLike) -> None:
        told = np.asarray(scores, dtype=float)
        if told.shape != self._asked.shape[:1]:
            raise ValueError(
                f"Expected {len(self._asked)} scores, one for each point; got {told.shape}."
            )
        self._generation += 1
        self._asked = np.clip(self._advance(np.where(np.isnan(told), -np.inf, told)), 0.0, 1.0)

    def _keep(self, chosen: NDArray[np.bool_], scores: Scores) -> Points:
        """Replace the chosen members' kept points by those just scored; return the best kept."""
        self._kept = np.where(chosen[:, None], self._asked, self._kept)
        self._kept_scores = np.where(chosen, scores, self._kept_scores)
        return self._kept[self._kept_scores.argmax()]

    def _keep_best(self, count: int, scores: Scores) -> Points:
        """Keep the best points so far, and return them, best first. Earlier ones win ties."""
        n_earlier = len(self._kept) if self._generation > 1 else 0
        scores = np.concatenate([self._kept_scores[:n_earlier], scores])
        best = np.argsort(-scores, kind="stable")[:count]
        self._kept = np.concatenate([self._kept[:n_earlier], self._asked])[best]
        self._kept_scores = scores[best]
        return self._kept

    @property
    def _progress(self) -> float:
        """The share of the run that is over."""
        return min(1.0, self._generation / self._n_generations)

    @abstractmethod
    def _advance(self, scores: Scores) -> Points:
        """Return the next population, given the scores of the one asked for."""
