"""Warns when the best value of a parameter lies on the edge of its range."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from .task import Candidate

NEAR = 0.005  # of a continuous distribution's mass


def _side(source: Any, value: Any, name: str) -> str | None:
    """Return "lower" or "upper" if the value is at an end that could be moved outwards."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return None
    if hasattr(source, "support"):
        low, high = source.support()
        if not hasattr(source, "pmf"):
            share = source.cdf(value)
            value = low if share < NEAR else high if share > 1 - NEAR else value
    else:
        values = {v for v in source if isinstance(v, Real)} if not hasattr(source, "rvs") else set()
        if len(values) < 3:
            return None
        low, high = min(values), max(values)
    is_count = isinstance(low, Integral) and name.rpartition("__")[2] not in ("C", "gamma")
    if value == low and low not in (0, -float("inf")) and not (is_count and low == 1):
        return "lower"
    return "upper" if value == high and high != float("inf") else None


def warn_of_edges(spaces: Any, tied: Sequence[Candidate]) -> None:
    """Say nothing of a parameter if a candidate that ties for best has it inside the range."""
    best = tied[0]
    for space in [spaces] if isinstance(spaces, Mapping) else spaces:
        lists = [name for name in space if not hasattr(space[name], "rvs")]
        if space.keys() != best.keys() or not all(_holds(space[n], best[n]) for n in lists):
            continue
        for name, source in space.items():
            side = _side(source, best[name], name)
            if side and all(_side(source, t[name], name) == side for t in tied if name in t):
                warnings.warn(
                    f"The best {name}, {best[name]:.4g}, is on the {side} edge of its range. "
                    "A wider range may score better.",
                    stacklevel=5,
                )
        return


def _holds(values: Any, value: Any) -> bool:
    return any(v is value or (isinstance(v, Real | str) and v == value) for v in values)
