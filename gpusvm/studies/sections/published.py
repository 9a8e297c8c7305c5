"""Sets a publication's own protocol beside the leak-free score."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from gpusvm.report.page import number
from gpusvm.studies.protocol.labels import count
from gpusvm.studies.protocol.outcome import Outcome

from .items import Items, table_of


def _rows_are_units(outcome: Outcome) -> bool:
    units = outcome.trial.problem.units
    return not units.columns and count(units.labels) >= 0.9 * len(units.labels)


def halves(outcome: Outcome, share: float, *arrays: Any) -> list[Any]:
    """Split by row, as the publications did. Where rows are the units, that is our first split."""
    first = outcome.folds[0]
    split = first.trial.train, first.test
    if not _rows_are_units(outcome):
        every = np.arange(len(first.trial.y))
        split = train_test_split(every, test_size=share, random_state=outcome.trial.seed)
    return [array[rows] for array in arrays for rows in split]


def as_published(outcome: Outcome, faults: str, rows: Mapping[str, float]) -> Items:
    """The first of ``rows`` is the publication's own figure."""
    metric, score, theirs = outcome.trial.metric, outcome.headline.score, next(iter(rows.values()))
    gap = metric.sign * (theirs - score)
    found = {f"as published: {name}": value for name, value in rows.items()}
    found["leak-free, on held-out rows"] = score
    if not _rows_are_units(outcome):
        faults += (
            f" Its split is by row, where ours holds out {outcome.trial.problem.units.held_out}."
        )
    difference = f"{number(abs(gap))} {'better' if gap > 0 else 'worse'}" if gap else "the same"
    summary = (
        f"The publication's own protocol gives {metric.label} {number(theirs)}, against"
        f" {number(score)} without its leaks: {difference}. Do not report that figure as"
        " validation."
    )
    return [
        summary
        if np.isfinite(theirs)
        else f"The publication's split cannot support {metric.label}.",
        faults,
        table_of("As published", "", {n: {metric.label: v} for n, v in found.items()}, "protocol"),
    ]
