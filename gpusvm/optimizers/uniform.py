"""Random search, as the yardstick for the other optimisers."""

from dataclasses import dataclass

from .base import Evolving, Points, Scores


@dataclass
class RandomPoints(Evolving):
    """Draws every population afresh."""

    population: int | None = None

    def _advance(self, scores: Scores) -> Points:
        return self._rng.random(self._asked.shape)
