"""A fitted estimator, with what it needs in order to score another sheet."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier

from .names import listed, plain
from .roles import as_text, check_numbers, is_numeric

FAR = 0.5  # of the training range: a value further beyond either end is reported


@dataclass
class Schema:
    """The features in order: each category's values, and each number's range."""

    names: list[str]
    levels: dict[str, list[str]]
    ranges: dict[str, list[float]]

    @classmethod
    def of(cls, features: pd.DataFrame) -> Self:
        numbers = features.select_dtypes("number")
        ends = np.c_[numbers.min(), numbers.max()].tolist()
        words = [name for name in features if name not in numbers]
        levels = {name: sorted(features[name].dropna().unique()) for name in words}
        return cls(list(features), levels, dict(zip(numbers, ends, strict=True)))

    @property
    def categories(self) -> NDArray[np.intp]:
        return np.flatnonzero([name in self.levels for name in self.names])

    def encode(self, features: pd.DataFrame) -> NDArray[np.float64]:
        """Return floats, in which a category is its place among the levels, or one past them."""
        values = np.empty((len(features), len(self.names)))
        is_number = np.array([name not in self.levels for name in self.names])
        values[:, is_number] = features[np.array(self.names, object)[is_number]].to_numpy(float)
        for j in np.flatnonzero(~is_number):
            column, levels = features[self.names[j]], self.levels[self.names[j]]
            codes = pd.Index(levels, object).get_indexer(column)
            values[:, j] = np.where(column.isna(), np.nan, codes % (len(levels) + 1))
        return values

    def match(self, columns: Any) -> dict[str, str]:
        """Return the column that stands for each feature, where there is one."""
        present, by_plain = set(columns), {}
        for column in present - set(self.names):
            key = plain(str(column))
            by_plain[key] = None if key in by_plain else column
        found = {n: n if n in present else by_plain.get(plain(n)) for n in self.names}
        return {name: column for name, column in found.items() if column is not None}


@dataclass
class TableModel:
    """What the commands save. It takes a data frame, and finds its columns by name.

    ``estimator`` is the fitted pipeline, which takes ``schema.encode``'s numbers. With a schema
    of names alone, it takes the columns as they are.
    """

    estimator: Any
    schema: Schema
    target: str

    def _column(self, column: pd.Series, name: str) -> pd.Series:
        if name in self.schema.levels:
            column, levels = as_text(column), self.schema.levels[name]
            bare = pd.Series(levels, [plain(level) for level in levels], object)
            bare = bare[~bare.index.duplicated(keep=False)]
            others = {v for v in set(column.dropna()) - set(levels) if len(v) > 2}  # aa is not Aa
            return column.replace({o: bare[plain(o)] for o in others if plain(o) in bare})
        if name not in self.schema.ranges or (is_numeric(column) and not np.isinf(column).any()):
            return column
        numbers = pd.to_numeric(column, errors="coerce")
        if (wrong := column.notna() & ~np.isfinite(numbers)).any():
            check_numbers(column, "leave the cell empty")
            raise ValueError(
                f"Column {column.name!r} must hold numbers, but row {wrong.idxmax()} has "
                f"{column[wrong].iloc[0]!r}."
            )
        return numbers

    def _features(self, table: Any) -> pd.DataFrame:
        names = self.schema.names
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(table, columns=names)
        found = self.schema.match(table.columns)
        if (
            lacking := [name for name in names if name not in found]
        ) and "absent" not in table.attrs:
            spare = [column for column in table if column not in found.values()]
            others = f" The table's other columns are {listed(spare)}." * bool(spare)
            raise ValueError(f"The model needs the missing columns {listed(lacking)}.{others}")
        columns = {
            name: self._column(table[found[name]], name) if name in found else table.attrs["absent"]
            for name in names
        }
        return pd.DataFrame(columns, table.index)

    def _doubts(self, features: pd.DataFrame) -> NDArray[Any]:
        """Warn of each column that is unlike the training rows, and return each row's note."""
        notes = np.full(len(features), "", object)
        kinds: dict[str, list[Any]] = {}
        for name, column in features.items():
            if name in self.schema.levels:
                odd = column.notna() & ~column.isin(self.schema.levels[name])
                kind, detail = (
                    "unseen category",
                    f"{listed(column[odd].unique())}, which count as none of the known",
                )
            elif name not in self.schema.ranges:
                continue
            else:
                low, high = self.schema.ranges[str(name)]
                odd = (column < low - FAR * (high - low)) | (column > high + FAR * (high - low))
                kind, detail = "far outside the training range", f"that was {low:.6g} to {high:.6g}"
            if column.isna().all():
                odd, kind, detail = column.isna(), "empty", "it is filled in from the training rows"
            if odd.any():
                kinds.setdefault(kind, []).append(name)
                if len(kinds[kind]) <= 3:
                    notes[odd.to_numpy()] += f"{name}: {kind}; "
                    where = f"{odd.sum():,} rows, from row {odd.idxmax()}"
                    warnings.warn(f"Column {name!r}: {kind} in {where}: {detail}.", stacklevel=3)
                else:
                    notes[odd.to_numpy() & (notes == "")] = f"{name}: {kind}; "
        for kind, names in kinds.items():
            if len(names) > 3:
                warnings.warn(f"Also {kind}: {listed(names[3:])}.", stacklevel=3)
        notes[features.isna().all(axis=1).to_numpy()] = "every feature is missing"
        return np.array([note.removesuffix("; ") for note in notes], object)

    def _predict(self, features: pd.DataFrame) -> NDArray[Any]:
        if self.schema.levels or self.schema.ranges:
            return self.estimator.predict(self.schema.encode(features))
        has_names = hasattr(self.estimator, "feature_names_in_")
        return self.estimator.predict(features if has_names else features.to_numpy())

    def predict(self, table: Any) -> NDArray[Any]:
        """Return each row's class or value. Rows unlike the training rows raise warnings."""
        features = self._features(table)
        self._doubts(features)
        return self._predict(features)

    def annotate(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are not features, the predictions, and any doubts about them."""
        features = self._features(table)
        kept = table.drop(columns=list(self.schema.match(table.columns).values())).convert_dtypes()
        added = {
            f"predicted_{self.target}": self._predict(features),
            "note": self._doubts(features),
        }
        for name, values in added.items():
            while name in kept:
                name += "_new"
            kept[name] = values
        return kept

    @property
    def classes_(self) -> NDArray[Any]:
        if not is_classifier(self.estimator):
            raise AttributeError("A regression has no classes.")
        return self.estimator.classes_
