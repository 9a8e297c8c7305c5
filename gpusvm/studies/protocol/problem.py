"""What a workflow is asked to learn: a table's features, target and units."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpusvm.studies.options import Options, Source
from gpusvm.studies.session import name_of
from gpusvm.studies.target import is_continuous
from gpusvm.tables.model import Schema, TableModel
from gpusvm.tables.names import find_name
from gpusvm.tables.reading import read_table, tidy
from gpusvm.tables.rereading import read_alike
from gpusvm.tables.roles import Dataset, as_text, assign_roles, is_numeric

from .copies import exact_copies
from .labels import number
from .units import Units, find_units, given_groups


def read(source: Source, **reading: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        is_numbered = source.index.dtype.kind in "iu" and source.index.is_unique
        source = source if is_numbered and not source.index.name else source.reset_index()
        return tidy(source, missing=reading.get("missing", ()))
    return read_table(source, numbered=True, **reading)


def with_roles(table: pd.DataFrame, target: str, options: Options, **more: Any) -> Dataset:
    """Give each column the role that it has on its own, or from an option."""
    groups = given_groups(table, options) or []
    groups += [find_name(list(table), options.hold_out)] if options.hold_out else []
    given = {name: getattr(options, name) for name in ("drop", "categorical", "numeric")}
    return assign_roles(table, target, groups=groups, **given, **more)


def read_test(source: Source, options: Options, data: Dataset) -> pd.DataFrame:
    """Read the rows of ``--test`` as ``predict`` would."""
    if isinstance(source, pd.DataFrame):
        return read(source, **options.reading)
    return read_alike(Path(source), Schema.of(data.features), {})


@dataclass(frozen=True)
class Problem:
    """Rows from ``--test`` come last, after the table's own ``n_own``."""

    source: str
    data: Dataset
    units: Units
    schema: Schema
    X: NDArray[np.float64]
    n_own: int

    @classmethod
    def of(
        cls, source: str, data: Dataset, options: Options, profile: Sequence[str] = (),
        test: pd.DataFrame | None = None,
    ) -> Self:  # fmt: skip
        """Find the units, and take the columns that name them from the features.

        ``test`` stands in for the rows of ``--test``, where a study has added to them.
        """
        units = find_units(data, options, not is_continuous(data.target, options), profile)
        features = data.features.drop(columns=list(units.roles), errors="ignore")
        if not features.shape[1]:
            raise ValueError(f"No columns are left to use as features. {units.reason}")
        data = replace(data, features=features, roles=data.roles | units.roles)
        schema = Schema.of(features)
        found = cls(source, data, units, schema, schema.encode(features), len(features))
        if options.test is None:
            return found
        name = "the test table" if isinstance(options.test, pd.DataFrame) else name_of(options.test)
        return found._tested_on(
            read_test(options.test, options, data) if test is None else test, name
        )

    @property
    def identifiers(self) -> pd.DataFrame:
        """Return the columns that say which row is which."""
        names = [
            name
            for name, role in self.data.roles.items()
            if role.startswith(("identifier", "counter")) or name in self.units.roles
        ]
        return self.data.table[names]

    def _tested_on(self, test: pd.DataFrame, name: str) -> Self:
        data, n = self.data, self.n_own
        model = TableModel(None, self.schema, str(data.target.name))
        classes = None if is_numeric(data.target) else list(data.target.unique())
        if (known := model.targets(test, classes)) is None:
            raise ValueError(f"--test needs the target, {data.target.name!r}, in {name} too.")
        if len(known) < len(test):
            warnings.warn(
                f"{len(test) - len(known):,} rows of {name} have no {data.target.name!r}, and are"
                " left out.",
                stacklevel=2,
            )
        test = test.loc[known.index]
        features, target = model.features(test), pd.concat([data.target, known])
        target.attrs = data.target.attrs
        found = Schema(list(data.table), {}, {}).match(test.columns)
        test = test[list(found.values())].set_axis(list(found), axis=1)
        both = Dataset(
            pd.concat([data.features, features]), target, pd.concat([data.table, test]), data.roles
        )
        both.features.attrs = data.features.attrs
        X = np.vstack([self.X, self.schema.encode(features)])
        copies = exact_copies(X, target)
        seen = {"are copies of training rows": np.isin(copies[n:], copies[:n])}
        for column in test.columns.intersection(self.units.columns):
            is_shared = as_text(test[column]).isin(as_text(data.table[column]).dropna())
            seen[f"share their {column!r} with training rows"] = is_shared.to_numpy()
        for how, rows in seen.items():
            if rows.any():
                warnings.warn(
                    f"{rows.sum():,} of the {len(test):,} rows of {name} {how}.", stacklevel=2
                )
        return replace(
            self, data=both, X=X, units=self.units.beside(test, number(copies[n:]), name)
        )

    def in_known_places(self) -> Self:
        """Return the problem of new rows in a trial's own environments, whose names are known."""
        units = self.units
        features = pd.concat([self.data.features, units.places], axis=1)
        schema, rows = Schema.of(features), replace(units, labels=units.finer, places=None)
        data = replace(self.data, features=features)
        return replace(self, data=data, units=rows, schema=schema, X=schema.encode(features))

    def using(self, names: list[str]) -> Self:
        """Return the same problem with only some of the features."""
        X = self.X[:, self.data.features.columns.get_indexer(names)]
        return replace(self, schema=Schema.of(self.data.features[names].iloc[: self.n_own]), X=X)

    def describe(self) -> str:
        lines = [f"Read {self.n_own:,} rows of {self.source}:"]
        for role, (count, columns) in self.data.describe().iterrows():
            lines.append(f"  {f'{role} ({count:,})' if count > 1 else role:27} {columns}")
        return "\n".join([*lines, f"Held out: {self.units.held_out}. {self.units.reason}"])


def load(source: Source, target: str, options: Options, name: str = "") -> Problem:
    table = read(source, **options.reading)
    return Problem.of(name or name_of(source), with_roles(table, target, options), options)
