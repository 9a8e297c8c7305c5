"""Numbers and words that stand for "missing": those that a user names, and those to ask about."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .names import listed, plain

_NINES = re.compile(r"-9|-?9\.?9[9.]*")
LEAST_REPEATS, LEAST_DISTINCT, LEAST_STEPS = 3, 10, 5


def words_for(names: Sequence[str], missing: Sequence[str]) -> dict[str, list[str]]:
    """Return each column's words for "missing". An item COLUMN=WORD holds for that column alone."""
    own = [item.rpartition("=") for item in missing if "=" in item]
    return {
        name: [*missing, *(word.strip() for column, _, word in own if plain(column) == plain(name))]
        for name in names
    }


def mask_codes(frame: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """Empty the cells that hold a word for "missing". -999 also stands for -999.0."""
    if not missing:
        return frame
    found = np.zeros(frame.shape, bool)
    for j, (name, words) in enumerate(words_for(list(frame), missing).items()):
        codes: list[Any] = list(words)
        for word in words:
            with suppress(ValueError):
                codes.append(float(word))
        found[:, j] = frame[name].isin(codes)
    return frame.mask(found) if found.any() else frame


def _is_code(end: float, values: NDArray[np.float64]) -> bool:
    """Whether a column's least or greatest value stands apart, and looks chosen and not measured.

    It stands apart if it is further from the others than they span, or is the one negative value.
    """
    has_nines = bool(_NINES.fullmatch(f"{end:.15g}"))
    if end == 0 or (end % 1 and not has_nines):
        return False
    values = values[values == values]
    others = values[values != end]
    if not len(others) or (low := others.min()) == (high := others.max()):
        return False
    gap, is_lone_negative = max(low - end, end - high), end < 0 <= low
    is_far = gap > high - low
    if not is_far and not is_lone_negative:
        return False
    distinct, repeats = np.unique(others), len(values) - len(others) >= LEAST_REPEATS
    if not is_far and gap <= LEAST_STEPS * np.median(np.diff(distinct)):
        return False
    if len(distinct) <= LEAST_DISTINCT:  # a few levels may well be spaced unevenly
        is_remote = is_lone_negative and gap > LEAST_STEPS * (high - low)
        return has_nines or is_remote or (repeats and end == 9)
    return has_nines or repeats or (is_far and is_lone_negative)


def check_codes(numbers: pd.DataFrame, trusted: Container[str]) -> None:
    """Ask about a value such as -200, which a logger writes when it has measured nothing."""
    table, found = numbers.to_numpy(float, na_value=np.nan), dict[float, list[str]]()
    for ends in np.fmin.reduce(table), np.fmax.reduce(table):
        for name, end, column in zip(numbers, ends.tolist(), table.T, strict=True):
            if name not in trusted and _is_code(end, column):
                found.setdefault(end, []).append(name)
    if not found:
        return
    code, names = max(found.items(), key=lambda item: len(item[1]))
    rows, shown = numbers.index[numbers[names[0]] == code], f"{code:.15g}"
    rest = numbers.drop(columns=names)
    is_real_elsewhere = ((rest.min() <= code) & (code <= rest.max())).any()
    option = f"{names[0]}={shown}" if is_real_elsewhere else shown
    also = f" So do {listed(names[1:])}." * (len(names) > 1)
    raise ValueError(
        f"Column {names[0]!r} has {shown} in {len(rows):,} rows, from row {rows[0]}, far from its "
        f"other values.{also} If it means 'missing', use --missing {option!r}. If it was measured, "
        f"use --numeric {names[0]!r}."
    )
