"""Decides whether a target holds classes or numbers, and cuts numbers into classes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusvm.features import JenksBinner
from gpusvm.report.style import sample
from gpusvm.tables.labels import bare
from gpusvm.tables.roles import MANY, MOST_CODES, is_numeric

from .options import Options

JENKS_ROWS = 10_000  # the search for breaks takes quadratic time
LEAST_HEAPED = 5  # distinct values; with fewer, a heap is no sign of a count
_NAMES = {2: ["low", "high"], 3: ["low", "medium", "high"]}


class Target(NamedTuple):
    y: NDArray[Any]
    classes: list[Any]  # in their natural order; none for a regression
    breaks: list[float]  # each class's greatest value but the last's, if they were cut from numbers


def _is_heaped(values: pd.Series) -> bool:
    """Whether whole numbers rise to one peak and tail off, as counts do and codes seldom do."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < LEAST_HEAPED or np.median(np.diff(distinct)) != 1:
        return False
    peak, rises = counts.argmax(), np.diff(np.sqrt(counts))  # chance moves a root by about a half
    has_one_peak = (rises[:peak] > -1.5).all() and (rises[peak:] < 1.5).all()
    return bool(
        has_one_peak and np.sqrt(min(counts[0], counts[-1])) < np.sqrt(counts[peak]) / 2 - 1
    )


def is_continuous(values: pd.Series, options: Options) -> bool:
    if not is_numeric(values):
        if options.classes or options.thresholds or options.task == "regression":
            raise ValueError(f"Column {values.name!r} holds classes, and the options need numbers.")
        return False
    if options.classes or options.thresholds or options.task != "auto":
        return bool(options.classes or options.thresholds or options.task == "regression")
    distinct = values.unique()
    if len(distinct) <= (MOST_CODES if values.attrs.get("was_text") else 2):
        return False
    most = max(MOST_CODES, min(MANY + MOST_CODES, len(values) // 20))
    if len(distinct) > most or (distinct % 1).any():
        return True
    if len(distinct) > MOST_CODES or _is_heaped(values):
        raise ValueError(
            f"Column {values.name!r} has {len(distinct)} whole numbers, from {distinct.min():.0f} "
            f"to {distinct.max():.0f}. If they are counts or scores, use --task regression, or cut "
            "them with --classes. If each is a class, use --task classification."
        )
    return False


def quantile_bins(values: Any, count: int) -> NDArray[np.intp]:
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def class_names(breaks: Any) -> list[str]:
    count = len(breaks) + 1
    return _NAMES.get(count) or [f"class {n:0{len(str(count))}}" for n in range(1, count + 1)]


def cut(values: pd.Series, breaks: Any) -> Target:
    names, places = class_names(breaks), np.searchsorted(breaks, values)
    return Target(np.array(names)[places], [names[p] for p in np.unique(places)], list(breaks))


def jenks_breaks(values: pd.Series, count: int) -> list[float]:
    some = values.iloc[sample(len(values), JENKS_ROWS)].to_frame()
    return JenksBinner(count).fit(some).breaks_[0, 1:-1].tolist()


def _labels(values: pd.Series) -> NDArray[Any]:
    """Return classes as they were typed. Only plain whole numbers stay numbers."""
    typed: dict[float, list[str]] = values.attrs.get("typed", {})
    for first, *others in typed.values():
        if other := next((text for text in others if bare(text) != bare(first)), None):
            raise ValueError(
                f"Column {values.name!r} has both {first!r} and {other!r}, which are one number. "
                f"Spell them alike, or use --categorical {values.name!r} if they are two classes."
            )
    is_whole = (values % 1 == 0).all()
    is_plain = all(re.fullmatch(r"-?\d+([.,]0*)?", texts[0]) for texts in typed.values())
    if typed and (values.attrs["was_text"] or not (is_whole and is_plain)):
        return values.map({value: texts[0] for value, texts in typed.items()}).to_numpy(str)
    return values.to_numpy(int) if is_whole else values.to_numpy().astype(str)


def as_classes(values: pd.Series) -> Target:
    if is_numeric(values) and values.nunique() > max(MANY, len(values) / 4):
        raise ValueError(
            f"Column {values.name!r} has {values.nunique():,} distinct numbers, too many for "
            "classes. Cut it with --classes or --thresholds."
        )
    y = _labels(values) if is_numeric(values) else values.to_numpy().astype(str)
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
