"""Joins a table of markers, with one row for each line, to a table of traits."""

import warnings
from dataclasses import replace

import pandas as pd

from .labels import as_text
from .names import find_name, listed, plain
from .origin import ORIGIN, origin_of


def _keys(column: pd.Series) -> pd.Series:
    return as_text(column).map(plain, na_action="ignore")


def join_markers(
    table: pd.DataFrame, markers: pd.DataFrame, group: str | None
) -> tuple[pd.DataFrame, str]:
    """Return the rows that have markers, with those added, and the column that joined them."""
    shared = [name for name in table if plain(name) in map(plain, markers)]
    if group is None and len(shared) != 1:
        raise ValueError("Name the column that joins the two tables with --group.")
    group = find_name(list(table), group or shared[0])
    if group not in shared:
        raise ValueError(
            f"The markers have no column {group!r} to join on. They begin with"
            f" {listed(list(markers), 3)}."
        )
    if len(shared) > 1:
        raise ValueError(
            f"Both tables have the columns {listed(shared)}. Only the group may be in both."
        )
    names = markers[find_name(list(markers), group)].dropna()
    ours, theirs = _keys(table[group]), _keys(names)
    if theirs.duplicated().any():
        raise ValueError(
            f"The markers have more than one row for {listed(names[theirs.duplicated()].tolist())}."
        )
    is_matched = ours.isin(theirs)
    if not is_matched.any():
        raise ValueError(
            f"No {group!r} is in both tables: {listed(table[group].unique(), 3)} against"
            f" {listed(names.tolist(), 3)}."
        )
    for lacks, found in {
        "markers": table[group][~is_matched],
        "traits": names[~theirs.isin(ours)],
    }.items():
        if len(found):
            warnings.warn(
                f"These values of {group!r} have no {lacks}, and are left out:"
                f" {listed(found.unique(), 30)}.",
                stacklevel=2,
            )
    rows = markers.loc[names.index].drop(columns=names.name).set_axis(theirs).loc[ours[is_matched]]
    joined = pd.concat([table[is_matched], rows.set_axis(table.index[is_matched])], axis=1)
    origin, added = origin_of(table), origin_of(markers)
    joined.attrs[ORIGIN] = replace(
        origin, units=added.units | origin.units, unit_row=added.unit_row | origin.unit_row
    )
    return joined, group
