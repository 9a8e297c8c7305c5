"""Finds the marker columns, in the table itself or in a second one."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpusvm.search.replicates import find_units
from gpusvm.studies.session import Session, Source
from gpusvm.tables.joining import join_markers
from gpusvm.tables.roles import Dataset, named_columns

LEAST_MARKERS = 20  # with fewer, two lines can share a profile by chance


def _keep_profiles_together(data: Dataset, markers: list[str]) -> Dataset:
    """Markers identify a line, so a profile on both sides of a split is a leak."""
    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    units = find_units(data.features[markers], np.zeros(len(data.target)), groups)
    n_before = len(units) if groups is None else groups.max() + 1
    if len(markers) < LEAST_MARKERS or len(set(units)) == n_before:
        return data
    warnings.warn(
        f"Marker profiles repeat: there are {len(set(units)):,} among {n_before:,} "
        f"{'rows' if groups is None else 'groups'}. Each stays on one side of every split.",
        stacklevel=2,
    )
    name = "marker profile" if data.groups is None else f"{data.groups.name} or marker profile"
    return replace(data, groups=pd.Series(units, data.target.index, name=name))


def _is_table(markers: Any) -> bool:
    """A name that ends like a file's is one, so that a missing file is reported as such."""
    if isinstance(markers, str):
        return os.path.isfile(markers) or markers.lower().endswith((".csv", ".xlsx", ".gz"))
    return isinstance(markers, pd.DataFrame | os.PathLike)


def with_markers(
    session: Session,
    table: pd.DataFrame,
    target: str,
    markers: Source | Sequence[str] | None,
    by: str | None,
) -> tuple[Dataset, list[str]]:
    """Return the data, and the names of the features that are markers."""
    group = session.options.group
    if markers is None:
        names = list(table)
    elif _is_table(markers):
        reading = {n: v for n, v in session.options.reading.items() if n in ("encoding", "missing")}
        n_columns = table.shape[1]
        table, group = join_markers(table, session.read(markers, **reading), group)
        names = list(table)[n_columns:]
    else:
        names = named_columns(table, markers)  # type: ignore[arg-type]
    data = session.dataset(table, target, group=group, codes=names, by=by)
    if not (names := [name for name in names if name in data.features]):
        raise ValueError("None of the marker columns is left as a feature.")
    return _keep_profiles_together(data, names), names
