"""Population optimisers for ``SearchCV``."""

from copy import deepcopy

from .base import Optimizer
from .bayes import Bayes
from .boa import BOA
from .de import DE
from .ga import GA
from .gwo import GreyWolf
from .pso import PSO
from .refine import CoarseToFine
from .ssa import SalpSwarm
from .uniform import RandomPoints

__all__ = [
    "BOA",
    "BY_NAME",
    "DE",
    "GA",
    "PSO",
    "Bayes",
    "CoarseToFine",
    "GreyWolf",
    "Optimizer",
    "RandomPoints",
    "SalpSwarm",
    "make_optimizer",
]

BY_NAME: dict[str, type[Optimizer]] = {
    "pso": PSO,
    "de": DE,
    "ga": GA,
    "gwo": GreyWolf,
    "ssa": SalpSwarm,
    "bayes": Bayes,
    "boa": BOA,
    "refine": CoarseToFine,
    "random": RandomPoints,
}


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
