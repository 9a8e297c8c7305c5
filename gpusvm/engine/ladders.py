"""What goes into a batch, and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .operands import KernelFunction, Operands

OWN_GAMMA = -1.0  # stands for the γ of a pattern, which may differ by fold


def _is_indefinite(function: KernelFunction) -> bool:
    """Whether the kernel can pose a problem with several optima. A constant term never does."""
    if function.kind == "poly":
        return function.coef0 < 0 and function.degree > 1
    return function.kind == "sigmoid"


@dataclass(eq=False)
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

    @cached_property
    def widest(self) -> tuple[Operands, KernelFunction]:
        """The kernel that would be the first to overflow, if all had one γ."""
        return max(self.kernels, key=lambda kernel: kernel[0].largest_product)

    def kernel_of(self, fold: int) -> tuple[Operands, KernelFunction]:
        return self.kernels[fold % len(self.kernels)]

    def class_weights_of(self, fold: int) -> NDArray[np.float64]:
        return self.class_weights[fold % len(self.class_weights)]


@dataclass(eq=False)
class Ladders:
    """Many ladders, each of which is one of a few patterns with numbers of its own."""

    patterns: Sequence[Ladder]
    pattern: NDArray[np.intp]  # this and the rest are by ladder
    numbers: NDArray[np.float64]  # γ and ε, (2, n)
    Cs: NDArray[np.float64]  # (n, the most rungs)
    n_rungs: NDArray[np.intp]

    @classmethod
    def of(cls, ladders: Sequence[Ladder]) -> "Ladders":
        """Take ladders that have as many rungs as each other."""
        numbers = np.array([(OWN_GAMMA, one.epsilon) for one in ladders], float).T
        Cs = np.array([one.Cs for one in ladders], float)
        return cls(ladders, np.arange(len(Cs)), numbers, Cs, np.full(len(Cs), Cs.shape[1]))

    def some(self, index: Any) -> "Ladders":
        by_ladder = self.pattern[index], self.numbers[:, index], self.Cs[index], self.n_rungs[index]
        return Ladders(self.patterns, *by_ladder)

    def __len__(self) -> int:
        return len(self.pattern)

    def __getitem__(self, index: int) -> Ladder:
        pattern, (gamma, epsilon) = self.patterns[self.pattern[index]], self.numbers[:, index]
        kernels, Cs = pattern.kernels, self.Cs[index, : self.n_rungs[index]].tolist()
        if gamma != OWN_GAMMA:
            kernels = [(own, function._replace(gamma=float(gamma))) for own, function in kernels]
        return replace(pattern, kernels=kernels, Cs=Cs, epsilon=float(epsilon))

    def __iter__(self) -> Iterator[Ladder]:
        return map(self.__getitem__, range(len(self)))


class Solution(NamedTuple):
    """The machine of each class pair. A positive decision votes for the pair's first class."""

    rows: NDArray[np.int32]  # the support vectors of one pair after another
    coef: NDArray[np.float64]
    counts: NDArray[np.int64]  # this and the rest have an entry for each pair
    intercept: NDArray[np.float64]
    status: NDArray[np.int64]
    gap: NDArray[np.float64]
    steps: NDArray[np.int64]
