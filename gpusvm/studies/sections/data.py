"""Tables and figures of the data themselves."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.feature_selection import f_classif

from gpusvm.report import data_charts
from gpusvm.report.document import Table
from gpusvm.studies.protocol.trial import Trial
from gpusvm.studies.target import cut

from .items import Items


def shades(trial: Trial) -> tuple[NDArray[Any], list[Any]]:
    """Return what to colour rows by: their classes, or the thirds of a continuous target."""
    if trial.classes:
        return trial.y, trial.classes
    return cut(trial.problem.data.target, np.quantile(trial.y[trial.train], [1 / 3, 2 / 3]))[:2]


def telling_numbers(trial: Trial, count: int) -> pd.DataFrame:
    """Return the numeric columns that differ most between classes. Near copies come last."""
    numbers = trial.problem.data.features.select_dtypes("number")
    if numbers.shape[1] <= count:
        return numbers
    filled = numbers.fillna(numbers.median()).iloc[trial.train]
    merit = np.nan_to_num(f_classif(filled, shades(trial)[0][trial.train])[0])
    best = np.argsort(-merit, kind="stable")[: 20 * count]
    echoes = np.triu(np.abs(np.corrcoef(filled.iloc[:, best], rowvar=False)) > 0.95, 1).any(axis=0)
    return numbers.iloc[:, np.sort(np.r_[best[~echoes], best[echoes]][:count])]


def correlations(numbers: pd.DataFrame) -> Items:
    found, note = numbers.corr(), "Pearson's r over all rows, for up to 30 numeric columns."
    if len(found) < 2:
        return []
    figure = data_charts.matrix("Correlations", note, found, "r", signed=True)
    return [figure, Table("Correlations", found.rename_axis("column"), note, folded=True)]


def classes_cut(trial: Trial) -> Items:
    if not trial.breaks:
        return []
    values, source = trial.problem.data.target, "your thresholds"
    if not trial.options.thresholds:
        source = "the Fisher-Jenks breaks of the training rows"
    note = f"Classes are cut at {source}. A value on a break belongs to the lower class."
    found = values.groupby(trial.y).agg(["size", "min", "max"]).loc[trial.classes]
    found.columns = ["rows", "least", "greatest"]
    return [
        data_charts.histogram("The target and its classes", note, values, trial.breaks),
        Table("Classes", found.rename_axis("class"), note),
    ]
