"""Sorts candidates into those that share features, and those that differ only in C."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gpusvm.svm.least_squares import BaseLeastSquares
from gpusvm.svm.settings import kernel_function

from .route import Resolved
from .task import Candidate, identity

# This bounds a ladder's solutions. It changes where warm starts come from, so it must not depend on
# the memory budget.
MOST_RUNGS = 16
_APART = {"C", "gamma", "coef0", "degree", "mix"}  # the ladder itself, and the kernel's function


class Family(NamedTuple):
    """Candidates that differ only in C."""

    parameters: Candidate  # the SVM's
    Cs: list[float]
    rows: list[list[int]]  # the results' rows for each C

    @property
    def all_rows(self) -> list[int]:
        return [row for same in self.rows for row in same]

    def without(self, done: set[int]) -> "Family":
        left = {C: [r for r in same if r not in done] for C, same in zip(*self[1:], strict=True)}
        return Family(
            self.parameters, [C for C in left if left[C]], list(filter(None, left.values()))
        )


class Clan(NamedTuple):
    """Families with one kind of SVM, and one setting of a pipeline's earlier steps."""

    key: Any
    kind: Any
    setting: Candidate
    families: list[Family]


def group(candidates: Iterable[tuple[int, Resolved]]) -> list[Clan]:
    """Group candidates whose parameters are valid, given their rows in the results."""
    found: dict[Any, tuple[Resolved, dict[float, list[int]]]] = {}
    for row, resolved in candidates:
        kind, setting, defaults, changed = resolved
        own = resolved.parameters
        key = (
            (kind, *((name, identity(value)) for name, value in sorted(setting.items()))),
            kernel_function(own, own["gamma"]),
            id(defaults),
            *[(name, identity(value)) for name, value in changed.items() if name not in _APART],
        )
        if key not in found:
            found[key] = resolved, defaultdict(list)
        found[key][1][float(own["C"])].append(row)

    clans: dict[Any, Clan] = {}
    for key, (resolved, by_c) in found.items():
        kind, setting, own = resolved.kind, resolved.setting, resolved.parameters
        clan, Cs = clans.setdefault(key[0], Clan(key[0], kind, setting, [])), sorted(by_c)
        size = len(Cs) if issubclass(kind, BaseLeastSquares) else MOST_RUNGS
        for begin in range(0, len(Cs), size):
            rungs = Cs[begin : begin + size]
            clan.families.append(Family(own, rungs, [by_c[C] for C in rungs]))
    return list(clans.values())
