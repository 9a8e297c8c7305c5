"""What a user can choose about a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from os import PathLike
from typing import Any

import pandas as pd

from gpusvm.devices import Limits
from gpusvm.optimizers import make_optimizer
from gpusvm.parameters import check_choice, check_count

type Source = str | PathLike[str] | pd.DataFrame

_LEAST = {"classes": 2, "repeats": 0, "folds": 2, "max_evals": 1, "patience": 1}


@dataclass
class Options:
    """Each field is the command's option of that name. None leaves the choice to the study."""

    # The table. ``reading`` holds keywords for ``read_table``.
    reading: Mapping[str, Any] = field(default_factory=dict)
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    # The target.
    task: str = "auto"
    classes: int | None = None
    thresholds: Sequence[float] = ()
    # What is held out.
    group: Sequence[str] | None = None
    hold_out: str | None = None
    test: Source | None = None
    repeats: int | None = None
    # The searches.
    metric: str | None = None
    folds: int | None = None
    optimizer: str | None = None
    max_evals: int | None = None
    max_time: float | None = None
    patience: int | None = None
    seed: int = 0
    published_budgets: bool = False
    as_published: bool = False
    # Where the results go.
    out: str | PathLike[str] | None = None
    overwrite: bool = False
    resume: bool = False
    verbose: bool = True
    # Where the work runs.
    device: str = "auto"
    trainer: str = "auto"
    memory_limit: int | None = None
    device_memory_limit: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        for name in "group", "drop", "categorical", "numeric", "thresholds":
            if isinstance(value := getattr(self, name), str | int | float):
                setattr(self, name, [value])
        check_choice("task", self.task, "auto", "classification", "regression")
        check_count("seed", self.seed, 0)
        for name, least in _LEAST.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.max_time is not None and not self.max_time > 0:
            raise ValueError(f"max_time must be a positive number of seconds; got {self.max_time}.")
        make_optimizer(self.optimizer or "pso")
        self.thresholds = sorted(set(map(float, self.thresholds)))
        if not all(map(isfinite, self.thresholds)):
            raise ValueError(f"thresholds must be finite numbers; got {self.thresholds}.")
        if bool(self.classes) + bool(self.thresholds) + (self.task == "regression") > 1:
            raise ValueError("Choose one of --classes, --thresholds and --task regression.")
        if (self.hold_out is not None) + (self.test is not None) + (self.repeats is not None) > 1:
            raise ValueError("Choose one of --hold-out, --test and --repeats.")
        self.limits()

    def refuse(self, owner: str, *names: str) -> None:
        """Raise if any of these options, which ``owner`` has no use for, was given."""
        usual, empty = vars(Options()), Sequence | Mapping
        values = {name: getattr(self, name) for name in names}
        if given := [
            name
            for name, value in values.items()
            if (len(value) if isinstance(value, empty) else value is not usual[name])
        ]:
            raise ValueError(f"{owner} does not take {' or '.join(given)}.")

    def limits(self) -> Limits:
        return Limits(None, self.memory_limit, self.device_memory_limit, self.device, self.trainer)
