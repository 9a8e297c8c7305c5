"""Scores a saved model on a new table that has the target too."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from gpusvm.stats.held_out import LEAST_UNITS, N_PERIODS, Estimate, HeldOut
from gpusvm.stats.metrics import FOR_CLASSES, FOR_NUMBERS, Values

from .labels import as_text
from .model import Judging, Schema, TableModel


class Score(NamedTuple):
    metric: str
    estimate: Estimate  # NaN if the rows cannot support the metric
    n_rows: int
    counted: str  # what the interval takes as independent


def _truth(model: TableModel, table: pd.DataFrame, judging: Judging) -> pd.Series | None:
    if not is_classifier(model.estimator) or judging.breaks:
        values = model.targets(table, None)
        if values is None or not judging.breaks:
            return values
        return pd.Series(
            np.array(judging.classes)[np.searchsorted(judging.breaks, values)], values.index
        )
    return model.targets(table, list(map(str, model.classes_)))


def _units(table: pd.DataFrame, judging: Judging) -> tuple[Values, str]:
    rows = np.arange(len(table))
    if judging.drifts:
        return rows * N_PERIODS // max(1, len(rows)), f"{N_PERIODS} stretches of the file"
    for name in Schema(judging.units, {}, {}).match(table.columns).values():
        if len(set(labels := pd.factorize(as_text(table[name]))[0])) >= LEAST_UNITS:
            return labels, f"values of {name!r}"
    return rows, "rows"


def score_table(model: TableModel, table: pd.DataFrame, predicted: pd.Series) -> Score | None:
    """Score by the metric that the model was tuned for. None if no row has a target."""
    classifies = is_classifier(model.estimator)
    judging = model.judging or Judging("accuracy" if classifies else "R²", [], [], [])
    if (truth := _truth(model, table, judging)) is None:
        return None
    metric = next(
        one for one in (FOR_CLASSES | FOR_NUMBERS).values() if one.label == judging.metric
    )
    table, output = table.loc[truth.index], predicted[truth.index].to_numpy()
    n_classes = len(model.classes_) if classifies else 0
    if classifies:
        truth, output = truth.astype(str), output.astype(str)
        known = list(map(str, model.classes_))
        if metric.ranks:  # only the model's own two classes have a rank
            table, truth = table[truth.isin(known)], truth[truth.isin(known)] == known[-1]
            output = metric.output(model.estimator, model.schema.encode(model.features(table)))
        elif metric.needs == "every class":
            n_classes = len({*known, *truth})
    units, counted = _units(table, judging)
    held_out = HeldOut.once(np.array(truth.tolist()), np.array(output.tolist()), units, n_classes)
    return Score(metric.label, held_out.estimate(metric), len(truth), counted)
