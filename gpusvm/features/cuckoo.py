"""Feature selection by cuckoo search (Yang and Deb, 2009) on Sørensen-Dice similarities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gpusvm.parameters import check_choice, check_count, check_range, store

from .columns import Columns
from .information import Levels
from .selector import Selector

LEVY_SPREAD, LEVY_POWER, LEVY_STEP = 0.696575, 1 / 1.5, 0.01


def merit(subsets: NDArray[np.bool_], similarity: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return Hall's k·r / √(k + k(k−1)·q) for each row of flags. The target is the last column."""
    chosen = subsets.astype(float)
    spread = ((chosen @ similarity[:-1, :-1]) * chosen).sum(axis=1)
    return np.where(spread > 0, chosen @ similarity[-1, :-1] / np.sqrt(np.maximum(spread, 1)), -1)


class CuckooSelector(Selector):
    """Searches for features that resemble the target and not each other, by Hall's merit.

    All nests are scored at once. See ``ReliefF`` for ``categorical`` and ``task``.

    Parameters
    ----------
    n_features_to_select : int, float or None
        With None, the search also chooses how many; the ranking then keeps half.
    method : {"search", "rank"}
        "rank" is the published procedure: it keeps the features most like the other features,
        which rewards redundancy and ignores the target.
    similarity : {"information", "dice"}
        2·I(A; B) / (H(A) + H(B)) on binned columns, or 2|A∩B| / (|A| + |B|) on columns of 0 and 1.

    Attributes
    ----------
    selected_ : the chosen columns, best first
    scores_ : each column's similarity with the target, or for "rank" its mean with the others
    history_ : the best merit after each iteration of the search
    """

    method: str
    similarity: str
    n_nests: int
    n_iter: int
    discovery: float
    n_bins: int
    random_state: Any

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        method: str = "search",
        similarity: str = "information",
        n_nests: int = 25,
        n_iter: int = 100,
        discovery: float = 0.25,
        n_bins: int = 10,
        categorical: Any = "auto",
        task: str = "auto",
        random_state: Any = None,
    ) -> None:
        store(self, locals())

    def _study(self, X: Columns, y: Columns) -> NDArray[np.float64]:
        """Return the similarities among the features and, last, the target."""
        check_choice("similarity", self.similarity, "information", "dice")
        check_count("n_bins", self.n_bins, 2)
        if self.similarity == "dice":
            sets = np.hstack([X.values, y.values])
            if not np.isin(sets, (0, 1)).all():
                raise ValueError("similarity='dice' needs two classes, and only 0 and 1 in X.")
            shared, sizes = sets.T @ sets, sets.sum(axis=0)
        else:
            columns = Levels(np.vstack([X.binned(self.n_bins), y.binned(self.n_bins)]))
            shared, sizes = (
                np.array(list(map(columns.information, columns.levels))),
                columns.entropy,
            )
        similarity = 2 * shared / np.maximum(sizes + sizes[:, None], 1e-12)
        np.fill_diagonal(similarity, 1)
        return similarity

    def _choose(self, study: NDArray[np.float64], count: int) -> NDArray[np.intp]:
        check_choice("method", self.method, "search", "rank")
        if self.method == "rank":
            others = (study[:-1, :-1].sum(axis=1) - 1) / max(1, len(study) - 2)
            return super()._choose(others, count)
        ranked = super()._choose(study[-1, :-1], len(study) - 1)
        return ranked[
            self._search(study, None if self.n_features_to_select is None else count)[ranked]
        ]

    def _search(self, similarity: NDArray[np.float64], count: int | None) -> NDArray[np.bool_]:
        check_count("n_nests", self.n_nests, 2)
        check_count("n_iter", self.n_iter)
        check_range("discovery", self.discovery, 0, 1)
        rng, shape = check_random_state(self.random_state), (self.n_nests, len(similarity) - 1)

        def subsets(nests: NDArray[np.float64]) -> NDArray[np.bool_]:
            places = (-nests).argsort(axis=1, kind="stable").argsort(axis=1)
            return (nests > 0.5) | (places == 0) if count is None else places < count

        def keep_better(step: NDArray[np.float64]) -> None:
            moved = np.clip(nests + step, 0, 1)
            found = merit(subsets(moved), similarity)
            better = found > merits
            nests[better], merits[better] = moved[better], found[better]

        nests, history = rng.random(shape), []
        merits = merit(subsets(nests), similarity)
        for _ in range(self.n_iter):
            a, b, g = rng.normal(size=(3, *shape))
            flight = LEVY_STEP * LEVY_SPREAD * a / np.abs(b) ** LEVY_POWER * g
            keep_better(flight * (nests - nests[merits.argmax()]))
            apart = rng.permutation(nests) - rng.permutation(nests)
            keep_better((rng.random(shape) < self.discovery) * rng.random((shape[0], 1)) * apart)
            history.append(merits.max())
        self.history_ = np.array(history)
        peaks = np.array(
            [_climb(s, similarity, count is None) for s in np.unique(subsets(nests), axis=0)]
        )
        return peaks[merit(peaks, similarity).argmax()]


def _climb(
    subset: NDArray[np.bool_], similarity: NDArray[Any], may_resize: bool
) -> NDArray[np.bool_]:
    """Add, drop or swap one feature while that raises the merit. The search alone stalls early."""
    among, relevance = np.pad(similarity[:-1, :-1], (0, 1)), np.append(similarity[-1, :-1], 0)
    subset, nothing = np.append(subset, False), len(subset)  # a last column stands for no feature
    while True:
        out = np.append(np.flatnonzero(subset), np.full(int(may_resize), nothing))[:, None]
        into = np.flatnonzero(~subset[: nothing + may_resize])
        links, own = among @ subset, among.diagonal()
        total, spread = relevance @ subset, links @ subset
        spreads = spread + 2 * (links[into] - links[out] - among[out, into]) + own[into] + own[out]
        merits = (total + relevance[into] - relevance[out]) / np.sqrt(np.maximum(spreads, 1))
        if not merits.size or merits.max() <= total / np.sqrt(spread) + 1e-12:
            return subset[:-1]
        leaving, entering = np.unravel_index(merits.argmax(), merits.shape)
        subset[into[entering]], subset[out[leaving, 0]], subset[-1] = True, False, False
