"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014)."""

from dataclasses import dataclass

from .base import Evolving, Points, Scores

N_LEADERS = 3


@dataclass
class GreyWolf(Evolving):
    """x becomes the mean, over the three best points L so far, of L − (2a·u − a)·|2u·L − x|.

    Each u is uniform, per coordinate, and a falls linearly from 2 to 0 over the run.
    """

    population: int | None = None

    def _advance(self, scores: Scores) -> Points:
        x, leaders = self._asked, self._keep_best(N_LEADERS, scores)[:, None]
        a = 2 * (1 - self._progress)
        u, v = self._rng.random((2, N_LEADERS, *x.shape))
        return (leaders - (2 * a * u - a) * abs(2 * v * leaders - x)).mean(axis=0)
