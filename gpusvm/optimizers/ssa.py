"""The salp swarm algorithm (Mirjalili and others, 2017)."""

from dataclasses import dataclass

import numpy as np

from .base import Evolving, Points, Scores


@dataclass
class SalpSwarm(Evolving):
    """The first half move to best ± c·u, and each follower half-way to the salp before it.

    u is uniform and the sign random, per coordinate. At step t of T, c = 2·exp(−(4t/T)²).
    """

    population: int | None = None

    def _advance(self, scores: Scores) -> Points:
        x, best = self._asked.copy(), self._keep_best(1, scores)[0]
        n_leaders, c = len(x) // 2, 2 * np.exp(-((4 * self._progress) ** 2))
        x[:n_leaders] = best + c * self._rng.uniform(-1, 1, x[:n_leaders].shape)
        for follower in range(n_leaders, len(x)):
            x[follower] = (x[follower] + x[follower - 1]) / 2
        return x
