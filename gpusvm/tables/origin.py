"""What a data frame keeps of the file or the text that it was read from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ORIGIN, UNITS = "gpusvm.origin", "gpusvm.units"  # keys of a frame's attrs


@dataclass(frozen=True, eq=False)
class Origin:
    """It travels in a frame's ``attrs``, which pandas hands on to slices and columns."""

    options: dict[str, Any] = field(default_factory=dict)  # that read_table was given
    separator: str | None = None
    decimal: str | None = None  # as given, or as the file showed it
    units: dict[str, str] = field(default_factory=dict)  # after every number of a column
    unit_row: dict[str, str] = field(default_factory=dict)  # in a row under the header
    # Of the columns that became numbers: their text and numbers in Arrow, whose index is ``rows``,
    # and the names of those that a workbook or a frame held as text.
    cells: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    rows: Any = None
    were_text: frozenset[str] = frozenset()

    def __deepcopy__(self, _: Any) -> Self:
        """pandas would copy it at every step."""
        return self

    def without_cells(self) -> Self:
        return replace(self, cells={}, rows=None)

    def typed(self, column: pd.Series) -> pd.Series | None:
        """Return a column of numbers as it was typed, unless that is unknown or it has changed."""
        if column.name not in self.cells:
            return None
        cells, numbers = self.cells[column.name]
        both = pa.table({"text": pc.utf8_trim_whitespace(cells), "number": numbers}).to_pandas()
        read, known = both.set_axis(self.rows).reindex(column.index), column.notna()
        if not (read["number"] == column)[known].all():
            return None
        return read["text"].where(known).rename(column.name)


def origin_of(table: pd.DataFrame | pd.Series) -> Origin:
    """A frame that ``read_table`` gave to a user has only its units, as plain data."""
    return table.attrs.get(ORIGIN) or Origin(units=table.attrs.get(UNITS, {}))
