"""A sheet's cells as text, before anything is known about headers or types."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Grid(NamedTuple):
    cells: Any  # an Arrow table of strings, of which the empty ones are null
    numbers: NDArray[Any]  # each row's number in the file, from 1
    # Of delimited text. The widths count the fields in every row of the file, even in a title.
    separator: str | None = None
    widths: Any = None
    were_text: frozenset[int] = frozenset()  # a workbook's columns in which no cell is a number

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], numbers: Any) -> Self:
        """Short rows are padded."""
        columns = [
            pa.array([c or None for c in cells], pa.string()) for cells in zip_longest(*rows)
        ]
        return cls(pa.table(columns, list(map(str, range(len(columns))))), np.asarray(numbers))

    def rows(self, first: int = 0, count: int | None = None) -> list[list[str]]:
        """Return some rows, with their cells stripped."""
        columns = [column.to_pylist() for column in self.cells.slice(first, count).columns]
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]

    def between(self, first: int, end: int) -> Self:
        return type(self)(self.cells[first:end], self.numbers[first:end])

    def transposed(self) -> Self:
        columns = [column.to_pylist() for column in self.cells.columns]
        return self.of_rows(columns, np.arange(len(columns)) + 1)
