"""Population optimisers for ``SearchCV``."""

from copy import deepcopy

from .base import Optimizer
from .de import DE
from .ga import GA
from .pso import PSO

__all__ = ["BY_NAME", "DE", "GA", "PSO", "Optimizer", "make_optimizer"]

BY_NAME = {"pso": PSO, "de": DE, "ga": GA}


def make_optimizer(optimizer: str | Optimizer) -> Optimizer:
    """Return a named optimiser with its defaults, or a copy of the one given."""
    if isinstance(optimizer, str) and optimizer in BY_NAME:
        return BY_NAME[optimizer]()
    if isinstance(optimizer, Optimizer) and not isinstance(optimizer, type):
        return deepcopy(optimizer)
    raise ValueError(
        f"optimizer must be one of {', '.join(map(repr, BY_NAME))}, or an object with the methods "
        f"start, ask and tell; got {optimizer!r}."
    )
