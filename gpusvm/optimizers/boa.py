"""Pelikan's Bayesian optimisation algorithm, with a Chow-Liu tree as its network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import entr

from gpusvm.parameters import check_range

from .base import Evolving, Points, Scores

PRIOR = 0.5  # of a point, spread over the bins, so that none is ever ruled out


def chow_liu(cells: NDArray[np.intp], n_bins: int) -> list[tuple[int, int]]:
    """Return (column, parent), parents first, for the tree of the greatest mutual information."""
    member = np.eye(n_bins)[cells]
    joint = entr(np.einsum("nia,njb->ijab", member, member) / len(cells)).sum(axis=(2, 3))
    information = joint.diagonal()[:, None] + joint.diagonal() - joint
    tree = minimum_spanning_tree(np.triu(1 + information.max() - information, 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    return [(column, max(parents[column], -1)) for column in order]


@dataclass
class BOA(Evolving):
    """Fits a tree of dependencies to the binned coordinates of the better half, and samples it.

    The better half is that of the last sample together with the half kept before it. Bins are
    cut at its quantiles, so that they narrow as it converges.
    """

    population: int | None = None
    bins: int = 4

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        check_range("bins", self.bins, 2, 100)
        super().start(n_dims, max_evals, rng)

    def _advance(self, scores: Scores) -> Points:
        size, rng, n_bins = len(self._asked), self._rng, int(self.bins) + 2
        good = self._keep_best(size // 2, scores)
        # Two more bins reach from the good points to the ends of the range.
        quantiles = np.quantile(good, np.linspace(0, 1, n_bins - 1), axis=0)
        margin = np.maximum(np.ptp(good, axis=0), 0.05) / len(good)
        quantiles += np.linspace(-1, 1, n_bins - 1)[:, None] * margin
        edges = np.pad(np.clip(quantiles, 0, 1), ((1, 1), (0, 0)), constant_values=(0, 1))
        cells = np.clip((good[:, None] > edges[1:-1]).sum(axis=1), 1, n_bins - 2)

        drawn = np.zeros(self._asked.shape, np.intp)
        for column, parent in chow_liu(cells, n_bins):
            counts = np.full((n_bins, n_bins), PRIOR / n_bins)
            np.add.at(counts, (cells[:, parent] * (parent >= 0), cells[:, column]), 1)
            totals = counts.cumsum(axis=1)[drawn[:, parent] * (parent >= 0)]
            drawn[:, column] = (rng.random((size, 1)) * totals[:, -1:] > totals).sum(axis=1)
        columns = np.arange(good.shape[1])
        return rng.uniform(edges[drawn, columns], edges[drawn + 1, columns])
