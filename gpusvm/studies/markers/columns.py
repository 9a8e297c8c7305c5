"""Finds the marker columns, in the table itself or in a second one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import pandas as pd

from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.problem import read, read_test, with_roles
from gpusvm.studies.protocol.units import given_groups
from gpusvm.tables.joining import join_markers
from gpusvm.tables.model import Schema
from gpusvm.tables.names import find_name, plain
from gpusvm.tables.roles import Dataset, as_text, named_columns


class Marked(NamedTuple):
    """A table with its markers, and the same for the rows of ``--test``."""

    data: Dataset
    markers: list[str]
    options: Options
    test: pd.DataFrame | None

    def where(self, by: str, level: str) -> Self:
        kept = as_text(self.data.table[by]) == level
        test = self.test
        if test is not None:
            test = test[as_text(test[find_name(list(test), by)]) == level]
        return self._replace(data=self.data.rows(kept), test=test)


def _is_table(markers: Any) -> bool:
    """A name that ends like a file's is one, so that a missing file is reported as such."""
    if isinstance(markers, str):
        return os.path.isfile(markers) or markers.lower().endswith((".csv", ".xlsx", ".gz"))
    return isinstance(markers, pd.DataFrame | os.PathLike)


def with_markers(
    table: pd.DataFrame, target: str, markers: Source | Sequence[str] | None, by: str | None,
    options: Options,
) -> Marked:  # fmt: skip
    """The column that joins two tables names the lines, which are the groups unless others are."""
    other, key = None, None
    if markers is None:
        names = list(table)
    elif _is_table(markers):
        reading = {n: v for n, v in options.reading.items() if n in ("encoding", "missing")}
        other, n_columns = read(markers, **reading), table.shape[1]
        groups = given_groups(table, options) or []
        key = next((name for name in groups if plain(name) in map(plain, other)), None)
        table, key = join_markers(table, other, key)
        names = list(table)[n_columns:]
        if not options.group and not options.hold_out:
            options = replace(options, group=[key])
        elif key not in groups:
            options = replace(options, drop=[*options.drop, key])
    else:
        names = named_columns(table, markers)  # type: ignore[arg-type]
    data = with_roles(table, target, options, codes=names, by=by)
    if not any(name in data.features for name in names):
        raise ValueError("None of the marker columns is left as a feature.")
    test = None if options.test is None else read_test(options.test, options, data)
    if test is not None and other is not None and not Schema(names, {}, {}).match(test.columns):
        test = join_markers(test, other, key)[0]
    return Marked(data, names, options, test)
