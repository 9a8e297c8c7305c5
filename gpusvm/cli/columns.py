"""Sorts a table's columns into the target, groups, numbers, categories and identifiers."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .output import say

MANY = 20  # more distinct values than this, in few rows each, look like names and not classes


class Table(NamedTuple):
    features: pd.DataFrame  # numbers as floats, categories as text
    labels: NDArray[Any]
    groups: NDArray[Any] | None


def _find(table: pd.DataFrame, name: str) -> str:
    names = list(table.columns)
    alike = [other for other in names if other.casefold() == name.strip().casefold()]
    if name in names or len(alike) == 1:
        return name if name in names else alike[0]
    close = alike or get_close_matches(name, names)
    hint = (
        f"Did you mean {' or '.join(map(repr, close))}?"
        if close
        else f"The columns are {', '.join(names[:30])}."
    )
    raise ValueError(f"There is no column {name!r}. {hint}")


def _complete(column: pd.Series) -> pd.Series:
    if column.isna().any():
        raise ValueError(
            f"Column {column.name!r} has a missing value (NaN) on line "
            f"{column.isna().idxmax()}, and "
            f"{column.isna().sum()} in all. Fill them in, remove those rows, or --drop the column."
        )
    return column


def _numbers(column: pd.Series, decimal_commas: bool) -> pd.Series:
    """Return a column as numbers, with NaN for each cell that is not one."""
    text = column.str.replace(",", ".") if decimal_commas else column
    return pd.to_numeric(text, errors="coerce").astype(float)


def _spellings(column: pd.Series) -> pd.Series:
    """Refuse names that differ only in case, spaces or a last full stop: they may be one thing."""
    column = column.str.normalize("NFKC")  # the same letters, however they are encoded
    first_seen = column.drop_duplicates()
    plain = first_seen.str.casefold().str.replace(r"\s+|\.$", "", regex=True)
    repeated = plain.duplicated() & (first_seen.str.len() > 2)  # Aa and aa are genotypes
    if repeated.any():
        line = repeated.idxmax()
        name, other = first_seen[line], first_seen[plain == plain[line]].iloc[0]
        raise ValueError(
            f"Column {column.name!r} has both {other!r} and {name!r} (line {line}). "
            "Spell them alike."
        )
    return column


def _is_many(column: pd.Series) -> bool:
    return column.nunique() > MANY and 4 * column.nunique() > len(column)


def _feature(column: pd.Series, decimal_commas: bool, grouped: bool) -> pd.Series | None:
    """Return a column as numbers or categories, or None if it only names the rows."""
    name, numbers = column.name, _numbers(column, decimal_commas)
    finite = np.isfinite(numbers)
    looks_numeric = (
        finite.all() or column.str.fullmatch(r"[^\w]*\d[\d.,' \xa0]*(?:[eE].?\d+)?%?").mean() > 0.5
    )
    if looks_numeric and not finite.all():
        line = finite.idxmin()
        raise ValueError(
            f"Column {name!r} holds numbers, but line {line} has {column[line]!r}, "
            "which is not a plain number. Correct it, or --drop the column."
        )
    # A counter follows the order of the file, and that often follows the classes.
    is_counter = (numbers % 1 == 0).all() and numbers.drop_duplicates().diff().median() == 1
    counts_rows = is_counter and (numbers.is_monotonic_increasing or numbers.is_unique)
    if (counts_rows or not looks_numeric) and _is_many(column):
        if not column.is_unique and not grouped:
            raise ValueError(
                f"Column {name!r} looks like an identifier that repeats. "
                f"Use --group {name!r} to keep "
                f"each one's rows on one side of every split, or --drop {name!r}."
            )
        say(f"Leaving out {name!r}, which looks like an identifier.")
        return None
    return numbers if looks_numeric else _spellings(column)


def split_columns(
    table: pd.DataFrame, target: str, group: str | None, drop: Sequence[str]
) -> Table:
    """Return the features, the labels and the groups of a table of text cells."""
    target, group = _find(table, target), None if group is None else _find(table, group)
    if group == target:
        raise ValueError(f"{target!r} cannot be both the target and the group.")
    decimal_commas = table.attrs["separator"] != ","
    labels = _complete(table[target])
    numbers = _numbers(labels, decimal_commas)
    if _is_many(labels) or (labels.nunique() > MANY and (numbers % 1 > 0).any()):
        raise ValueError(
            f"Column {target!r} has {labels.nunique()} distinct values in {len(labels)} rows, "
            "so it holds measurements or names. tune needs a column of classes."
        )
    labels = numbers.map("{:.15g}".format) if numbers.notna().all() else _spellings(labels)
    if labels.nunique() < 2:
        raise ValueError(
            f"Column {target!r} has only one class, {labels.iloc[0]!r}. tune needs two or more."
        )

    unused = {target, group, *(_find(table, name) for name in drop)}
    found = {
        name: _feature(_complete(table[name]), decimal_commas, group is not None)
        for name in table.columns
        if name not in unused
    }
    features = pd.DataFrame({name: column for name, column in found.items() if column is not None})
    if features.empty:
        raise ValueError("No columns are left to use as features.")
    groups = None if group is None else pd.factorize(_spellings(_complete(table[group])))[0]
    return Table(features, labels.to_numpy(str), groups)
