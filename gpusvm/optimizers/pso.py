"""Particle swarm optimisation."""

from dataclasses import dataclass

import numpy as np

from gpusvm.parameters import check_range

from .base import Evolving, Points, Scores


@dataclass
class PSO(Evolving):
    """v ← w·v + c₁u·(own best − x) + c₂u·(swarm's best − x), then x ← x + v.

    Each u is uniform, per coordinate. A particle that meets a bound stops there in that coordinate.
    """

    population: int | None = None
    inertia: float = 0.7213
    cognitive: float = 1.1931
    social: float = 1.1931

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        check_range("inertia", self.inertia, 0, 2)
        check_range("cognitive", self.cognitive, 0, 10)
        check_range("social", self.social, 0, 10)
        super().start(n_dims, max_evals, rng)
        self._velocity = (rng.random(self._asked.shape) - self._asked) / 2

    def _advance(self, scores: Scores) -> Points:
        best, x = self._keep(scores > self._kept_scores, scores), self._asked
        own, shared = self._rng.random((2, *x.shape))
        velocity = (
            self.inertia * self._velocity
            + self.cognitive * own * (self._kept - x)
            + self.social * shared * (best - x)
        )
        moved = x + velocity
        self._velocity = np.where((moved < 0) | (moved > 1), 0.0, velocity)
        return moved
