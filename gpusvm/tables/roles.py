"""Sorts a table's columns into the target, numbers, categories and identifiers."""

import re
import warnings
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Self

import numpy as np
import pandas as pd

from .cells import stray_cell
from .codes import check_codes
from .counters import is_counter
from .labels import as_text, has_variants, one_spelling
from .names import find_name, listed, plain
from .origin import ORIGIN, Origin, origin_of

MANY = 20  # more distinct values than this, in few rows each, look like names and not classes
MOST_LEVELS, MOST_CODES = 50, 10  # of a category that nobody declared; of codes that are numbers
MOST_CLASSES = 200  # whose labels are kept as they were typed
COUNTER = "counter (left out)"  # with several rows for each number, as both trees and days have
_NAMES_THINGS = re.compile(
    r"(.*[\W_])?id|((plot|sample|entry|line|lot|row|plant|genotype|geno|gen|accession|cultivar"
    r"|variety|hybrid|clone|subject|patient|serial)[\W_]*)?"
    r"(id|no|nr|number|code|name)?\W*",
    re.I,
)


@dataclass
class Dataset:
    """A table's columns by their use. All parts share an index: the rows' numbers in the file."""

    features: pd.DataFrame  # numbers as floats, categories as text
    target: pd.Series  # the same
    table: pd.DataFrame  # every column, as evidence of which rows belong together
    roles: dict[str, str]  # of every column

    def rows(self, kept: Any) -> Self:
        parts = {name: getattr(self, name)[kept] for name in ("features", "target", "table")}
        return replace(self, **parts)

    def describe(self) -> pd.DataFrame:
        """Return the columns that have each role."""
        roles = pd.Series(self.roles)
        names = {role: list(own.index) for role, own in roles.groupby(roles, sort=False)}
        found = {role: (len(own), listed(own, 12)) for role, own in names.items()}
        table = pd.DataFrame.from_dict(found, "index", columns=["count", "columns"])
        return table.rename_axis("read as")


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _respelled(table: pd.DataFrame, skipped: Container[str], named: Container[str]) -> pd.DataFrame:
    """Spell each label one way, before values are counted.

    Unless they are ``named`` as labels, long lists of names and spoilt numbers are left alone.
    """
    respelled = {}
    for name, column in table.select_dtypes(["object", "string", "category"]).items():
        distinct = column.dropna().unique()
        is_list = len(distinct) > max(MOST_CLASSES, 0.9 * len(column))
        if name in skipped or (is_list and name not in named) or not has_variants(distinct):
            continue
        if name in named or not stray_cell(column):
            respelled[name] = one_spelling(column)
    if not respelled:
        return table
    found = pd.concat([table.drop(columns=list(respelled)), pd.DataFrame(respelled)], axis=1)
    return found[list(table)]


def _categories(column: pd.Series, origin: Origin) -> pd.Series:
    """Codes such as 1.1 and 1.10 are one number, but two categories."""
    typed = origin.typed(column) if column.dtype.kind == "f" else None
    if typed is not None and (words := as_text(typed)).nunique() > column.nunique():
        return words
    return as_text(column)


def check_numbers(column: pd.Series, remedy: str) -> None:
    if stray := stray_cell(column):
        raise ValueError(f"{stray} Correct it, name it with --missing, or {remedy}.")


def _are_whole(values: Any) -> bool:
    return bool((values == np.round(values)).all())


def is_identifier(column: pd.Series) -> bool:
    distinct = column.dropna().unique()
    is_named = len(distinct) > MANY and bool(_NAMES_THINGS.fullmatch(str(column.name)))
    is_many = len(distinct) > MANY and 4 * len(distinct) > len(column)
    if not is_numeric(column):
        return is_named or is_many or len(distinct) > min(MOST_LEVELS, len(column) - 1)
    if not _are_whole(distinct):
        return False
    return is_named or (is_many and is_counter(column))


def _has_row_names(table: pd.DataFrame) -> bool:
    """R and pandas give their row labels no heading, and a subset's are no counter."""
    first, has_header = table.iloc[:, 0], "column_2" not in table
    is_unnamed = first.name == "Unnamed: 0" or (first.name == "column_1" and has_header)
    return is_unnamed and first.is_unique and first.dtype.kind in "iu"


def _role(column: pd.Series, declared: str | None, has_codes: bool) -> str:
    if declared == "category":
        return declared
    if is_numeric(column):
        values = column.to_numpy(float, na_value=np.nan)
        values = values[values == values]
        if len(values) and np.isfinite(values).all() and not _are_whole(values[:20]):
            return "number" if values.min() < values.max() else "constant (left out)"
    if column.nunique() < 2 and (column.isna().all() or not column.hasnans):
        return "constant (left out)" if column.count() else "empty (left out)"
    if declared is None and is_identifier(column):
        if _NAMES_THINGS.fullmatch(str(column.name)):
            return "identifier (left out)"
        if is_numeric(column) and column.count() >= 1.5 * column.nunique():
            return COUNTER
        check_numbers(column, "--drop the column")
        return "identifier (left out)"
    check_numbers(column, "use --categorical or --drop for the column")
    if not is_numeric(column):
        if declared == "number" and not column.dropna().astype(str).str.isdecimal().all():
            raise ValueError(f"Column {column.name!r} holds text, so it cannot be --numeric.")
        return declared or "category"
    are_codes = _are_whole(column.dropna()) and column.nunique() <= MOST_CODES
    return "category" if has_codes and are_codes and not declared else "number"


def _numbers(column: pd.Series, origin: Origin) -> pd.Series:
    """Return a target's numbers. In case they are classes, ``attrs`` says how each was typed."""
    values = column.astype(float)
    values.attrs = {"was_text": column.name in origin.were_text}
    if column.nunique() <= MOST_CLASSES and (typed := origin.typed(column)) is not None:
        counts = typed.groupby(values).value_counts()  # the commonest spelling first
        spellings: dict[float, list[str]] = {}
        for value, text in counts.index:
            spellings.setdefault(value, []).append(text)
        values.attrs["typed"] = spellings
    return values


def _target(column: pd.Series, is_declared_category: bool, origin: Origin) -> pd.Series:
    if not is_declared_category:
        check_numbers(column, "make the column --categorical")
    if column.nunique() < 2:
        raise ValueError(
            f"Column {column.name!r} has only one class or value. It needs two or more."
        )
    if is_numeric(column) and not is_declared_category:
        return _numbers(column, origin)
    if not is_declared_category and column.nunique() > max(MANY, len(column) / 4):
        raise ValueError(
            f"Column {column.name!r} has {column.nunique():,} distinct values in {len(column):,} "
            "rows, so it holds names, and not classes or measurements."
        )
    if not is_numeric(column):
        return one_spelling(column)
    typed = origin.typed(column)
    return as_text(column) if typed is None else one_spelling(typed)


def named_columns(table: pd.DataFrame, wanted: Sequence[str] | str) -> list[str]:
    """Find columns by name. An item may also be a list a,b,c, a range a..c, or a pattern a*."""
    names, found = list(table.columns), []
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if plain(item) in map(plain, names) or not re.search(r",|\.\.|\*", item):
            found.append(find_name(names, item))
        elif "," in item:
            found += named_columns(table, [part.strip() for part in item.split(",") if part])
        elif "*" in item:
            found += [n for n in names if fnmatchcase(n.casefold(), item.casefold())] or [
                find_name(names, item)
            ]
        else:
            first, last = sorted(names.index(find_name(names, end)) for end in item.split("..", 1))
            found += names[first : last + 1]
    return found


def assign_roles(
    table: pd.DataFrame,
    target: str,
    *,
    groups: Sequence[str] = (),
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    codes: Sequence[str] = (),
    by: str | None = None,
) -> Dataset:
    """Give each column a role. Among ``codes``, a few whole numbers are taken for categories."""
    names, origin, table = list(table.columns), origin_of(table), table.copy(deep=False)
    table.attrs = {}  # which pandas would hand to each of thousands of columns
    target = find_name(names, target)
    if target in (*groups, by) or by in groups:
        raise ValueError("The target, --group, --hold-out and --by must be different columns.")
    takes_all = list(categorical) == ["all"] and "all" not in names
    declared = dict.fromkeys([] if takes_all else named_columns(table, categorical), "category")
    declared |= dict.fromkeys(named_columns(table, numeric), "number")
    if (unknown := table[target].isna()).any():
        if unknown.all():
            raise ValueError(f"Column {target!r} is empty.")
        rows = listed(table.index[unknown].tolist()).replace("'", "")
        warnings.warn(
            f"{unknown.sum():,} rows have no {target!r}, and are left out: rows {rows}.",
            stacklevel=2,
        )
        table = table[~unknown]
    values = _target(table[target], declared.get(target) == "category", origin)

    fixed = dict.fromkeys(named_columns(table, drop), "dropped") | {target: "target"}
    labelled = [name for name, role in declared.items() if role == "category"]
    table = _respelled(table, fixed.keys() - {*groups}, {*labelled, *groups})
    if _has_row_names(table) and names[0] not in declared:
        fixed.setdefault(names[0], "identifier (left out)")
    fixed |= dict.fromkeys(groups, "group") | ({by: "one study for each"} if by else {})
    coded, roles = set(codes), {}
    for name, column in table.items():
        roles[name] = fixed.get(name) or _role(column, declared.get(name), name in coded)
        if takes_all and roles[name] == "number" and name not in declared:
            roles[name] = "category"
    for name in groups:  # codes such as 1.1 and 1.10 are one number, but two groups
        if (words := _categories(table[name], origin)).nunique() > table[name].nunique():
            table[name] = words

    used = [name for name, role in roles.items() if role in ("number", "category")]
    if not used:
        raise ValueError("No columns are left to use as features.")
    numbers = table[[name for name in used if roles[name] == "number"]].astype(float)
    words = [_categories(table[name], origin) for name in used if roles[name] == "category"]
    measured = pd.concat([numbers, values], axis=1) if is_numeric(values) else numbers
    check_codes(measured, declared)
    features = pd.concat([numbers, *words], axis=1)[used].copy()
    features.attrs = {ORIGIN: origin.without_cells()}
    return Dataset(features, values, table, roles)
