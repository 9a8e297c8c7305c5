"""Differential evolution."""

from dataclasses import dataclass

import numpy as np

from gpusvm.parameters import check_range

from .base import Evolving, Points, Scores


@dataclass
class DE(Evolving):
    """Local-to-best/1/bin: the mutant of x is x + F·(best − x) + F·(a − b), for two other members.

    A trial takes each coordinate from the mutant with probability ``crossover``, and one for
    certain. It replaces x if it scores no worse.
    """

    population: int | None = None
    mutation: float = 0.8
    crossover: float = 0.9

    largest = 100

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        check_range("mutation", self.mutation, 0, 2)
        check_range("crossover", self.crossover, 0, 1)
        super().start(n_dims, max_evals, rng)

    def _advance(self, scores: Scores) -> Points:
        best = self._keep(scores >= self._kept_scores, scores)
        x, rng = self._kept, self._rng
        size, n_dims = x.shape
        members = np.arange(size)
        to_a, to_b = rng.integers(1, size, size), rng.integers(1, size - 1, size)
        to_b += to_b >= to_a
        mutant = x + self.mutation * (
            best - x + x[(members + to_a) % size] - x[(members + to_b) % size]
        )
        crossed = rng.random(x.shape) < self.crossover
        crossed[members, rng.integers(n_dims, size=size)] = True
        return np.where(crossed, mutant, x)
