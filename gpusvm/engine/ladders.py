"""What goes into a batch, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .operands import KernelFunction, Operands


def _is_indefinite(function: KernelFunction) -> bool:
    """Whether the kernel can pose a problem with several optima. A constant term never does."""
    if function.kind == "poly":
        return function.coef0 < 0 and function.degree > 1
    return function.kind == "sigmoid"


@dataclass
class Ladder:
    """Candidates that differ only in C."""

    kernels: Sequence[tuple[Operands, KernelFunction]]  # one for all folds, or one for each
    class_weights: NDArray[np.float64]  # (1 or n_folds, n_classes)
    Cs: Sequence[float]  # rising
    tol: float
    max_iter: int
    epsilon: float = 0.0  # half the width of a regression's tube
    is_convex: bool = True  # False for a precomputed kernel that was found not to be

    @property
    def plain(self) -> bool:
        """Whether the answer depends on the solver's path, which must then be LIBSVM's."""
        return self.max_iter >= 0 or not self.is_convex or _is_indefinite(self.kernels[0][1])

    def kernel_of(self, fold: int) -> tuple[Operands, KernelFunction]:
        return self.kernels[fold % len(self.kernels)]

    def class_weights_of(self, fold: int) -> NDArray[np.float64]:
        return self.class_weights[fold % len(self.class_weights)]


class Solution(NamedTuple):
    """The machine of each class pair. A positive decision votes for the pair's first class."""

    rows: NDArray[np.int32]  # the support vectors of one pair after another
    coef: NDArray[np.float64]
    counts: NDArray[np.int64]  # this and the rest have an entry for each pair
    intercept: NDArray[np.float64]
    status: NDArray[np.int64]
    gap: NDArray[np.float64]
    steps: NDArray[np.int64]
