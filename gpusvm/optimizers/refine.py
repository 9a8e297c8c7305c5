"""A coarse grid, then a fine one around its best point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusvm.parameters import check_count

from .base import Points


def _grid(axes: Sequence[Any]) -> Points:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


@dataclass
class CoarseToFine:
    """The fine grid reaches one coarse step to each side of the best, within the range.

    ``coarse`` and ``fine`` are the points along each axis: one number, or one for each parameter
    in the order of their names. By default the grids share ``max_evals`` about equally. The
    sorghum study's are ``CoarseToFine((11, 10), 17)`` on C from 2⁻⁵ to 2¹⁵ and γ from 2⁻¹⁵ to 2³.
    """

    coarse: int | Sequence[int] | None = None
    fine: int | Sequence[int] | None = None

    def start(self, n_dims: int, max_evals: int, rng: np.random.Generator) -> None:
        def sizes(name: str, given: Any, budget: float) -> list[int]:
            default = max(2, int(max(budget, 1) ** (1 / n_dims) + 1e-9))
            found = [default if given is None else given] * n_dims if np.ndim(given) == 0 else given
            if len(found) != n_dims:
                raise ValueError(f"{name} needs one size, or one for each of {n_dims} parameters.")
            for size in found:
                check_count(name, size, 2)
            return list(found)

        self._coarse = sizes("coarse", self.coarse, max_evals / 2)
        if (n_coarse := np.prod(self._coarse, dtype=float)) >= max_evals:
            raise ValueError(f"max_evals must be above the coarse grid's {n_coarse:.0f} points.")
        self._fine = sizes("fine", self.fine, max_evals - n_coarse)
        self._asked, self._is_coarse = _grid([np.linspace(0, 1, n) for n in self._coarse]), True

    def ask(self) -> Points:
        return self._asked.copy()

    def tell(self, scores: ArrayLike) -> None:
        best = self._asked[np.nan_to_num(np.asarray(scores, float), nan=-np.inf).argmax()]
        axes = [
            centre + np.linspace(-1, 1, fine) / (coarse - 1)
            for centre, coarse, fine in zip(best, self._coarse, self._fine, strict=True)
        ]
        fine = _grid([np.unique(axis.clip(0, 1)) for axis in axes])
        self._asked, self._is_coarse = fine if self._is_coarse else fine[:0], False
