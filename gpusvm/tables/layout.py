"""Finds a table in a sheet: its header, and the rows that are neither titles nor notes."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from .cells import GAPS, MISSING, is_number
from .grid import Grid

HEAD_ROWS, HEAD_CELLS, TAIL_ROWS = 60, 20_000, 12
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd|std|min|max):?", re.I)
_NOTE = re.compile(r" .* |:|^[#*`]")
_BLANK = {*MISSING, *GAPS}
Row = list[str]


class _Head:
    """The first rows that are not empty, and which of their columns hold numbers."""

    def __init__(self, grid: Grid) -> None:
        count = min(HEAD_ROWS, max(12, HEAD_CELLS // max(1, grid.cells.num_columns)))
        found = [(place, row) for place, row in enumerate(grid.rows(0, count)) if any(row)]
        self.places, self.rows = [place for place, _ in found], [row for _, row in found]
        lower = self.rows[min(len(self.rows) // 2, 10) :]
        known = [
            [cell for cell in column if cell not in _BLANK] for column in zip(*lower, strict=True)
        ]
        self.used = [j for j, cells in enumerate(known) if cells]
        self.numeric = [j for j in self.used if 2 * sum(map(is_number, known[j])) > len(known[j])]

    def words(self, row: Row) -> int:
        """Count the words in columns of numbers."""
        return sum(row[j] not in _BLANK and not is_number(row[j]) for j in self.numeric)

    def is_full(self, row: Row) -> bool:
        return 2 * sum(bool(row[j]) for j in self.used) > len(self.used)

    def is_record(self, row: Row) -> bool:
        return self.is_full(row) and 2 * self.words(row) < max(1, len(self.numeric))


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _names_columns(path: Path, head: _Head, index: int, number: int) -> bool:
    """Judge a first row that could be a record: years and wavelengths are names too."""
    first, below = head.rows[index], head.rows[index + 1 :]
    if not below:
        return not head.numeric
    recurs, is_odd = [], bool(head.words(first))
    for j in set(head.used) - set(head.numeric):
        seen = Counter(row[j] for row in below)
        recurs.append(first[j] in seen and bool(first[j]))
        is_odd |= not recurs[-1] and 2 * len(seen) <= len(below)
    if not head.numeric:
        return 2 * sum(recurs) <= len(recurs)
    if any(recurs):
        return False
    values = np.array([[_value(row[j]) for j in head.numeric] for row in [first, *below]])
    values = values[:, values[0] == values[0]]
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    outside = (values[0] < 2 * low - high) | (values[0] > 2 * high - low)
    steps = np.diff(values, axis=1)
    is_even: Any = np.isclose(steps, steps[:, :1], rtol=0.05).all(axis=1) & steps.any(axis=1)
    is_axis = steps.shape[1] >= 2 and is_even[0] and not is_even[1:].any()
    if is_axis or (len(below) >= 5 and outside.sum() > len(outside) / 2):
        return True
    if is_odd:
        raise ValueError(
            f"Row {number} of {path} may be a header or a record. Say which, with "
            f"--header-row {number}, or --header-row 0 if there is no header."
        )
    return False


def _find_header(path: Path, grid: Grid, header_row: int | None) -> tuple[Row | None, int]:
    """Return the header, and the place of the first record."""
    head = _Head(grid)
    if not head.rows:
        raise ValueError(f"{path} holds no table.")
    if header_row:
        if header_row not in grid.numbers:
            raise ValueError(f"Row {header_row} of {path} is not a row of its table.")
        place = int(np.searchsorted(grid.numbers, header_row))
        return grid.rows(place, 1)[0], place + 1
    first = next((i for i, row in enumerate(head.rows) if head.is_record(row)), len(head.rows) - 1)
    above = [i for i in range(first) if head.is_full(head.rows[i])]
    named = max(above, key=lambda i: len(set(head.rows[i]) - {""}), default=None)
    distinct = len(set(head.rows[first]) - {""})
    if header_row == 0:
        return None, head.places[above[0] if above else first]
    n_names = 0 if named is None else len(set(head.rows[named]) - {""})
    is_open = named is None or n_names < min(distinct, len(head.used) - 1)
    if is_open and _names_columns(path, head, first, grid.numbers[head.places[first]]):
        named = first
    if named is None:
        while first and not head.words(head.rows[first - 1]) and any(head.rows[first - 1][1:]):
            first -= 1  # a record with many gaps
        return None, head.places[first]
    for row in head.rows[named + 1 : named + 2]:
        if head.words(row) > 1 and not any(is_number(row[j]) for j in head.numeric):
            _leave_out(path, grid.numbers[head.places[named + 1]], "units or a second header")
            return head.rows[named], head.places[named + 1] + 1
    return head.rows[named], head.places[named] + 1


def _leave_out(path: Path, number: int, what: str) -> None:
    warnings.warn(f"Row {number} of {path.name} looks like {what}, and is left out.", stacklevel=2)


def _find_end(path: Path, grid: Grid, start: int) -> int:
    """Return the place after the last record, before any totals and notes."""
    end, first = len(grid.numbers), max(start + 1, len(grid.numbers) - TAIL_ROWS)
    rows, top = grid.rows(first), grid.rows(start, min(TAIL_ROWS, first - start))
    while rows:
        filled = [cell for cell in rows.pop() if cell]
        word, *more = [cell for cell in filled if not is_number(cell)] or [""]
        is_new = not more and not any(word in row for row in (*top, *rows))
        if is_new and _SUMMARY.fullmatch(word):
            _leave_out(path, grid.numbers[end - 1], "a summary")
        elif len(filled) == 1 < grid.cells.num_columns and _NOTE.search(word):
            _leave_out(path, grid.numbers[end - 1], "a note")
        elif filled:
            break
        end -= 1
    return end


def find_table(path: Path, grid: Grid, header_row: int | None) -> tuple[list[str], Grid]:
    """Return each column's name, empty if it has none, and the records."""
    header, start = _find_header(path, grid, header_row)
    names = [" ".join(name.split()) for name in header or [""] * grid.cells.num_columns]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    return names, grid.between(start, _find_end(path, grid, start))
