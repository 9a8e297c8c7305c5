"""Bayesian optimisation: a Gaussian process, and expected improvement."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr
from scipy.stats import norm, rankdata
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from .base import Evolving, Points, Scores

MOST_POINTS = 200  # that the process is fitted to, since its cost is cubic
N_TRIALS = 1000  # points at which the expected improvement is compared, half of them near the best

_thread_pools = cache(ThreadpoolController)


@dataclass
class Bayes(Evolving):
    """Proposes each batch greedily by expected improvement under a Matérn 5/2 process.

    Each point chosen counts as observed at its expected score, which steers the rest of the batch
    away from it. The process models the scores' normal ranks, so a failed candidate or a cliff
    does not flatten everything else.
    """

    population: int | None = None

    largest = 20

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        super().start(n_dims, max_evals, rng)
        shape = Matern(np.full(n_dims, 0.3), (0.03, 10), nu=2.5)
        self._kernel: Any = ConstantKernel(1.0, (0.1, 10)) * shape + WhiteKernel(0.01, (1e-4, 1))
        self._tuned_at = 0

    def _fit(self, points: Points, scores: Scores) -> Any:
        """Tune the kernel whenever the points have doubled in number."""
        from sklearn.gaussian_process import GaussianProcessRegressor

        retune = len(points) >= 2 * self._tuned_at
        process = GaussianProcessRegressor(
            self._kernel, optimizer="fmin_l_bfgs_b" if retune else None
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            process.fit(points, norm.ppf(rankdata(scores) / (len(scores) + 1)))
        if retune:
            self._kernel, self._tuned_at = process.kernel_, len(points)
        return process

    def _advance(self, scores: Scores) -> Points:
        with _thread_pools().limit(limits=1):  # idle BLAS threads would spin beside the solver's
            return self._propose(scores)

    def _propose(self, scores: Scores) -> Points:
        (size, n_dims), rng = self._asked.shape, self._rng
        points = self._keep_best(self._n_generations * size, scores)  # best first
        chosen = np.arange(len(points))
        if len(points) > MOST_POINTS:
            others = rng.permutation(chosen[MOST_POINTS // 2 :])[: MOST_POINTS // 2]
            chosen = np.r_[: MOST_POINTS // 2, others]
        process = self._fit(points[chosen], self._kept_scores[chosen])

        n_near = max(N_TRIALS // 2, size)
        spreads = 10 ** rng.uniform(-2.5, -0.7, (n_near, 1))
        near = rng.choice(points[:5], n_near) + spreads * rng.normal(size=(n_near, n_dims))
        trials = np.clip(np.concatenate([near, rng.random(near.shape)]), 0, 1)
        signal, noise = self._kernel.k1, self._kernel.k2.noise_level
        cross = signal(process.X_train_, trials)
        mean, factor = process.alpha_ @ cross, solve_triangular(process.L_, cross, lower=True)
        variance = signal.diag(trials) - (factor**2).sum(axis=0)
        taken: list[int] = []
        best = (process.alpha_ @ signal(process.X_train_)).max()
        for _ in range(size):
            deviation = np.sqrt(np.maximum(variance, 1e-12))
            z = (mean - best) / deviation
            gain = deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
            gain[taken] = -np.inf
            taken.append(pick := int(gain.argmax()))
            shared = signal(trials[[pick]], trials)[0] - factor[:, pick] @ factor
            factor = np.vstack([factor, shared / np.sqrt(deviation[pick] ** 2 + noise)])
            variance, best = variance - factor[-1] ** 2, max(best, mean[pick])
        return trials[taken]
