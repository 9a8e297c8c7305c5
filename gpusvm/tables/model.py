"""A fitted estimator, with what it needs in order to score another sheet."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import is_classifier

from .labels import are_codes, as_text, bare, label_key
from .names import listed, plain
from .origin import ORIGIN, UNITS, Origin, origin_of
from .reading import tidy
from .roles import check_numbers, is_numeric

FAR = 0.5  # of the training range: a value further beyond either end is reported
_REMEMBERED = "options", "separator", "decimal", "units", "unit_row"


@dataclass
class Schema:
    """The features in order: each category's values, and each number's range.

    ``reading`` says how their table was read, with the fields of its ``Origin``. It is None where
    that is not known.
    """

    names: list[str]
    levels: dict[str, list[str]]
    ranges: dict[str, list[float]]
    reading: dict[str, Any] | None = None

    @classmethod
    def of(cls, features: pd.DataFrame) -> Self:
        numbers = features.select_dtypes("number")
        ends = np.c_[numbers.min(), numbers.max()].tolist()
        words = [name for name in features if name not in numbers]
        levels = {name: sorted(features[name].dropna().unique()) for name in words}
        origin = origin_of(features)
        reading = {name: getattr(origin, name) for name in _REMEMBERED}
        return cls(list(features), levels, dict(zip(numbers, ends, strict=True)), reading)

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


def _in_unit(in_cells: str | None, unit: str | None) -> str:
    if not unit:
        return "in plain numbers"
    return f"in {unit!r}" if in_cells else f"under the unit {unit!r}"


def _as_levels(column: pd.Series, typed: pd.Series | None, levels: list[str]) -> pd.Series:
    """Return the level that each cell means, by its text or else its number, or else the cell."""
    among_codes = are_codes(levels)
    keys = pd.Series(levels, [label_key(level, among_codes) for level in levels], object)
    known = keys[~keys.index.duplicated(keep=False)].to_dict()
    exact = {bare(level): level for level in levels}

    def find(words: pd.Series) -> pd.Series:
        distinct = words.dropna().unique()
        meant = {w: exact.get(w) or known.get(label_key(w, among_codes)) for w in distinct}
        return words.map(meant).astype(object)

    words = as_text(column)
    found = find(words).combine_first(words)
    return found if typed is None else find(as_text(typed)).combine_first(found)


def _as_given(column: pd.Series, origin: Origin) -> pd.Series:
    """Return a column that is only passed on. It is text if as numbers it would read otherwise."""
    if (typed := origin.typed(column)) is None:
        return column
    shown = pa.array(column, from_pandas=True).cast(pa.string()).to_pandas().set_axis(column.index)
    text = typed.str.replace(",", ".") if origin.decimal == "," else typed
    is_same = (text.str.removesuffix(".0") == shown)[column.notna()].all()
    return column if is_same and column.name not in origin.were_text else typed


@dataclass
class Judging:
    """How a model was scored, so that a new table can be scored alike."""

    metric: str  # its label
    breaks: list[float]  # if the classes were cut from numbers
    classes: list[str]  # then, the class below each break, and the one above the last
    units: list[str]  # the columns that named the independent units
    drifts: bool = False  # whether rows that are near in time are alike


@dataclass
class TableModel:
    """What the commands save. It takes a data frame, and finds its columns by name.

    ``estimator`` is the fitted pipeline, which takes ``schema.encode``'s numbers. With a schema
    of names alone, it takes the columns as they are.
    """

    estimator: Any
    schema: Schema
    target: str
    judging: Judging | None = None

    def _check_unit(self, column: pd.Series, name: str, origin: Origin) -> None:
        """Numbers without a unit are taken to be in the training unit."""
        if (reading := self.schema.reading) is None:
            return
        ours, theirs = reading["units"].get(name), origin.units.get(str(column.name))
        trained = ours or reading["unit_row"].get(name)
        given = theirs or origin.unit_row.get(str(column.name))
        if trained and given and trained != given:
            differs = True
        elif name in self.schema.levels:  # its cells were matched as text
            differs = False
        elif (ours == "%") != (theirs == "%"):  # 12% is 0.12, and a bare number may be either
            low, high = self.schema.ranges[name]
            margin = FAR * (high - low)
            differs = column.median() < low - margin or column.median() > high + margin
        else:
            differs = bool(theirs) and not trained
        if differs:
            raise ValueError(
                f"Column {column.name!r} is {_in_unit(theirs, given)}, but in training it was "
                f"{_in_unit(ours, trained)}. Convert it, and write it as it was then."
            )

    def _column(self, column: pd.Series, name: str, origin: Origin) -> pd.Series:
        if name in self.schema.levels:
            self._check_unit(column, name, origin)
            return _as_levels(column, origin.typed(column), self.schema.levels[name])
        if name in self.schema.ranges:
            column = self._numbers(column)
            self._check_unit(column, name, origin)
        return column

    def _numbers(self, column: pd.Series) -> pd.Series:
        if is_numeric(column) and not np.isinf(column).any():
            return column
        numbers = pd.to_numeric(column, errors="coerce")
        if (wrong := column.notna() & ~np.isfinite(numbers)).any():
            check_numbers(column, "leave the cell empty")
            raise ValueError(
                f"Column {column.name!r} must hold numbers, but row {wrong.idxmax()} has "
                f"{column[wrong].iloc[0]!r}."
            )
        return numbers

    def targets(self, table: pd.DataFrame, classes: list[str] | None) -> pd.Series | None:
        """Return the target of the rows that have one: numbers, or spelled as ``classes`` are."""
        if not (found := Schema([self.target], {}, {}).match(table.columns)):
            return None
        column, origin = table[found[self.target]], origin_of(table)
        if classes is None:
            values = pd.to_numeric(column, errors="coerce").astype(float)
            values = values[np.isfinite(values)]
        else:
            values = _as_levels(column, origin.typed(column), classes).dropna()
        return values.rename(self.target) if len(values) else None

    def features(self, table: Any) -> pd.DataFrame:
        """Return a table's features, read as those of the training table were."""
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
        rows, absent = table.index, table.attrs.get("absent")
        if self.schema.reading is not None and ORIGIN not in table.attrs:
            table, found = self._read(table, found)
        origin = origin_of(table)
        columns = {
            name: self._column(table[found[name]], name, origin).array if name in found else absent
            for name in names
        }
        return pd.DataFrame(columns, rows)

    def _read(self, table: pd.DataFrame, found: dict[str, str]) -> tuple[pd.DataFrame, Any]:
        """Read the features of a user's frame as the training table's cells were read."""
        options, units = (self.schema.reading or {})["options"], origin_of(table).units
        own = table[list(found.values())].set_axis(list(found), axis=1)
        own.attrs = {UNITS: {name: units[old] for name, old in found.items() if old in units}}
        if not own.index.is_unique:
            own = own.reset_index(drop=True)
        own = tidy(own, missing=options.get("missing", ()), decimal=options.get("decimal"))
        return own, {name: name for name in found}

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
        features = self.features(table)
        self._doubts(features)
        return self._predict(features)

    def annotate(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are not features, the predictions, and any doubts about them."""
        features = self.features(table)
        kept = table.drop(columns=list(self.schema.match(table.columns).values()))
        origin, kept.attrs = origin_of(table), {}
        for name in kept.columns.intersection(list(origin.cells)):
            if plain(name) != plain(self.target) or is_classifier(self.estimator):
                kept[name] = _as_given(kept[name], origin)
        kept = kept.convert_dtypes()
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
