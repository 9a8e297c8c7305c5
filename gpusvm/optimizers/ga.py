"""A real-valued genetic algorithm."""

from dataclasses import dataclass

import numpy as np

from gpusvm.parameters import check_range

from .base import Evolving, Points, Scores


@dataclass
class GA(Evolving):
    """Tournament selection, local arithmetic crossover and uniform mutation, with elitism.

    With probability ``crossover``, parents a and b have the children u·a + (1−u)·b and
    u·b + (1−u)·a. With probability ``mutation``, one of a child's genes is drawn afresh.
    """

    population: int | None = None
    elites: int = 2
    tournament: int = 3
    crossover: float = 0.8
    mutation: float = 0.1

    largest = 100

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        super().start(n_dims, max_evals, rng)
        check_range("elites", self.elites, 0, len(self._asked) - 1)
        check_range("tournament", self.tournament, 1, 100)
        check_range("crossover", self.crossover, 0, 1)
        check_range("mutation", self.mutation, 0, 1)

    def _advance(self, scores: Scores) -> Points:
        x, rng = self._asked, self._rng
        size, n_dims = x.shape
        n_children = size - self.elites
        n_couples = (n_children + 1) // 2
        entrants = rng.integers(size, size=(2, n_couples, self.tournament))
        winners = np.take_along_axis(
            entrants, scores[entrants].argmax(axis=2, keepdims=True), axis=2
        )
        a, b = x[winners[:, :, 0]]
        crossed = rng.random((n_couples, 1)) < self.crossover
        u = np.where(crossed, rng.random(a.shape), 1.0)
        children = np.concatenate([u * a + (1 - u) * b, u * b + (1 - u) * a])[:n_children]
        mutants = np.flatnonzero(rng.random(n_children) < self.mutation)
        children[mutants, rng.integers(n_dims, size=len(mutants))] = rng.random(len(mutants))
        return np.concatenate([x[np.argsort(-scores, kind="stable")[: self.elites]], children])
