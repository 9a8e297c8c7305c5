"""What a workflow is asked to learn: a table's features, target and units."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from gpusvm.tables.roles import Dataset, assign_roles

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
    """Give each column the role that it has on its own. One that an option splits by has none."""
    named = given_groups(table, options) or []
    named += [find_name(list(table), options.hold_out)] if options.hold_out else []
    if {find_name(list(table), target), more.get("by")} & set(named):
        raise ValueError("The target, --group, --hold-out and --by must be different columns.")
    declared = {"categorical": options.categorical, "numeric": options.numeric}
    target = find_name(list(table), target)
    drop = [*options.drop, *named]
    data = assign_roles(
        table.assign(zz_=np.arange(len(table))), target, group="zz_", drop=drop, **declared, **more
    )
    data.roles.pop("zz_")
    return replace(data, groups=None, identifiers=data.identifiers.drop(columns="zz_"))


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
        cls, source: str, table: pd.DataFrame, data: Dataset, options: Options,
        profile: Sequence[str] = (), test: pd.DataFrame | None = None,
    ) -> Self:  # fmt: skip
        """Find the units, and take the columns that name them from the features."""
        table, classifies = table.loc[data.target.index], not is_continuous(data.target, options)
        units = find_units(table, data, options, classifies, profile)
        features = data.features.drop(columns=list(units.roles), errors="ignore")
        if not features.shape[1]:
            raise ValueError(f"No columns are left to use as features. {units.reason}")
        names = [name for name in table if name in data.identifiers or name in units.roles]
        data = replace(
            data, features=features, identifiers=table[names], roles=data.roles | units.roles
        )
        schema = Schema.of(features)
        found = cls(source, data, units, schema, schema.encode(features), len(table))
        if options.test is None:
            return found
        test = read(options.test, **options.reading) if test is None else test
        return found._tested_on(test, name_of(options.test))

    def _tested_on(self, test: pd.DataFrame, name: str) -> Self:
        data, units, n = self.data, self.units, self.n_own
        model = TableModel(None, self.schema, str(data.target.name))
        if data.target.name not in test:
            raise ValueError(f"--test needs the target, {data.target.name!r}, in {name} too.")
        test = test[test[data.target.name].notna()]
        target, features = test[data.target.name], model._features(test)
        both = replace(
            data,
            features=pd.concat([data.features, features]),
            target=pd.concat([data.target, target]),
            identifiers=pd.concat([data.identifiers, test.reindex(columns=list(data.identifiers))]),
        )
        X = np.vstack([self.X, self.schema.encode(features)])
        copies = exact_copies(both.features, X, both.target)
        if n_seen := np.isin(copies[n:], copies[:n]).sum():
            warnings.warn(
                f"{n_seen:,} of the {len(test):,} rows of {name} are copies of training rows.",
                stacklevel=2,
            )
        return replace(self, data=both, X=X, units=units.beside(test, number(copies[n:]), name))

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
        return replace(self, schema=Schema.of(self.data.features[names][: self.n_own]), X=X)

    def describe(self) -> str:
        lines = [f"Read {self.n_own:,} rows of {self.source}:"]
        for role, (count, columns) in self.data.describe().iterrows():
            lines.append(f"  {f'{role} ({count:,})' if count > 1 else role:27} {columns}")
        return "\n".join([*lines, f"Held out: {self.units.held_out}. {self.units.reason}"])


def load(source: Source, target: str, options: Options, name: str = "") -> Problem:
    table = read(source, **options.reading)
    return Problem.of(name or name_of(source), table, with_roles(table, target, options), options)
