"""Decides whether a target holds classes or numbers, and cuts numbers into classes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusvm.features import JenksBinner
from gpusvm.report.style import sample
from gpusvm.tables.roles import MANY, MOST_CODES, is_numeric

from .options import Options

JENKS_ROWS = 10_000  # the search for breaks takes quadratic time
_NAMES = {2: ["low", "high"], 3: ["low", "medium", "high"]}


class Target(NamedTuple):
    y: NDArray[Any]
    classes: list[Any]  # in their natural order; none for a regression
    breaks: list[float]  # each class's greatest value but the last's, if they were cut from numbers


def is_continuous(values: pd.Series, options: Options) -> bool:
    if not is_numeric(values):
        if options.classes or options.thresholds or options.task == "regression":
            raise ValueError(f"Column {values.name!r} holds classes, and the options need numbers.")
        return False
    if options.classes or options.thresholds or options.task != "auto":
        return bool(options.classes or options.thresholds or options.task == "regression")
    distinct = values.unique()
    most = (
        max(MOST_CODES, min(MANY + MOST_CODES, len(values) // 20))
        if (distinct % 1 == 0).all()
        else 2
    )
    return len(distinct) > most


def quantile_bins(values: Any, count: int) -> NDArray[np.intp]:
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def cut(values: pd.Series, breaks: Any) -> Target:
    count = len(breaks) + 1
    names = _NAMES.get(count) or [f"class {n:0{len(str(count))}}" for n in range(1, count + 1)]
    places = np.searchsorted(breaks, values)
    return Target(np.array(names)[places], [names[p] for p in np.unique(places)], list(breaks))


def jenks_breaks(values: pd.Series, count: int) -> list[float]:
    some = values.iloc[sample(len(values), JENKS_ROWS)].to_frame()
    return JenksBinner(count).fit(some).breaks_[0, 1:-1].tolist()


def as_classes(values: pd.Series) -> Target:
    if is_numeric(values) and values.nunique() > max(MANY, len(values) / 4):
        raise ValueError(
            f"Column {values.name!r} has {values.nunique():,} distinct numbers, too many for "
            "classes. Cut it with --classes or --thresholds."
        )
    is_whole = is_numeric(values) and (values % 1 == 0).all()
    y = values.to_numpy(int) if is_whole else values.to_numpy().astype(str)
    return Target(y, np.unique(y).tolist(), [])


def learn_target(values: pd.Series, train: Any, options: Options, usual: int | None) -> Target:
    """Natural breaks come from the training rows. ``usual`` is the study's number of classes."""
    count = options.classes or usual
    if not options.thresholds and not count:
        return Target(values.to_numpy(float), [], [])
    if options.task == "regression":
        raise ValueError("This study compares classifiers. Use --classes or --thresholds.")
    target = cut(values, options.thresholds or jenks_breaks(values.iloc[train], count or 0))
    if len(set(target.y[train])) < 2:
        raise ValueError(
            f"The thresholds leave one class: {values.name!r} runs from {values.min():g} to "
            f"{values.max():g}."
        )
    return target
