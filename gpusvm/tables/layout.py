"""Finds a table in a sheet: its header, and the rows that are neither titles nor notes."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .cells import GAPS, MISSING, is_number
from .grid import Grid

HEAD_ROWS, HEAD_CELLS, TAIL_ROWS = 60, 20_000, 12
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd|std|min|max):?", re.I)
_NOTE = re.compile(r" .* |:|^[#*`]")
_BLANK = {*MISSING, *GAPS}
Row = list[str]
MOST_HEADERS, MOST_COMPARED, LEAST_RECORDS = 3, 100, 5
FAR = 10  # times the range of the records


class Layout(NamedTuple):
    names: list[str]  # empty for a column that has none
    units: list[str]  # the row under the header, if it is one of words
    header: int  # its number in the file, or 0
    body: Grid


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


def _is_even(values: Any) -> Any:
    steps = np.diff(values, axis=1)
    return np.isclose(steps, steps[:, :1], rtol=0.05).all(axis=1) & steps.any(axis=1)


def _heads_columns(head: _Head, index: int) -> bool | None:
    """Whether a row of numbers is a header, such as wavelengths in some unit. None is "perhaps".

    Two signs tell it from the records: it runs in order, and it lies far outside their range.
    """
    row, below = head.rows[index], head.rows[index + 1 :]
    below = below[MOST_HEADERS - 1 :] if len(below) >= LEAST_RECORDS + MOST_HEADERS else below
    columns = [j for j in head.numeric if is_number(row[j])]
    columns = columns[:: len(columns) // MOST_COMPARED + 1]
    if len(columns) < 2 or not below:
        return False
    values = np.array([[_value(one[j]) for j in columns] for one in [row, *below]])
    is_even = _is_even(values)
    if len(columns) >= 6 and is_even[0] and not is_even[1:].any():
        return True if len(columns) >= 10 or len(below) >= LEAST_RECORDS else None
    if len(below) < LEAST_RECORDS:
        return False
    steps = np.diff(values, axis=1)
    in_order = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    is_axis = len(columns) >= 10 and in_order[0] and not in_order[1:].any()
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    beyond = np.maximum(low - values[0], values[0] - high)
    is_far = np.mean((beyond > FAR * (high - low)) & (high > low)) > 0.5
    return True if is_axis and is_far else None if is_axis or is_far else False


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
    is_even = _is_even(values)
    is_axis = values.shape[1] >= 3 and is_even[0] and not is_even[1:].any()
    if is_axis or (len(below) >= 5 and outside.sum() > len(outside) / 2):
        return True
    if verdict := _heads_columns(head, index):
        return True
    if is_odd or verdict is None:
        raise ValueError(
            f"Row {number} of {path} may be a header or a record. Say which, with "
            f"--header-row {number}, or --header-row 0 if there is no header."
        )
    return False


def _find_header(path: Path, grid: Grid, head: _Head, has_none: bool) -> tuple[bool, int]:
    """Return whether there is a header, and its index in the head, or else the first record's."""
    first = next((i for i, row in enumerate(head.rows) if head.is_record(row)), len(head.rows) - 1)
    above = [i for i in range(first) if head.is_full(head.rows[i])]
    fitting = above
    if grid.widths is not None:  # a title may split into more words than the table has columns
        widths = grid.widths[grid.numbers[head.places] - 1]
        fitting = [i for i in above if widths[i] == widths[first]] or above
    named = max(fitting, key=lambda i: len(set(head.rows[i]) - {""}), default=None)
    distinct = len(set(head.rows[first]) - {""})
    if has_none:
        return False, above[0] if above else first
    n_names = 0 if named is None else len(set(head.rows[named]) - {""})
    is_open = named is None or n_names < min(distinct, len(head.used) - 1)
    if is_open and _names_columns(path, head, first, grid.numbers[head.places[first]]):
        named = first
    if named is None:
        while first and not head.words(head.rows[first - 1]) and any(head.rows[first - 1][1:]):
            first -= 1  # a record with many gaps
        return False, first
    return True, named


def _under_header(
    path: Path, grid: Grid, head: _Head, index: int, header: int, may_ask: bool
) -> tuple[Row, int]:
    """Pass over further headers from ``index``. Return any row of units, and the place after."""
    units: Row = []
    start = int(np.searchsorted(grid.numbers, header, "right"))
    for i in range(index, min(index + MOST_HEADERS, len(head.rows))):
        row, number = head.rows[i], grid.numbers[head.places[i]]
        has_words = head.words(row) > 1 and not any(is_number(row[j]) for j in head.numeric)
        verdict = has_words or _heads_columns(head, i)
        if verdict is None and may_ask:
            raise ValueError(
                f"Row {number} of {path} is unlike the rows under it. If it is a second header, "
                f"delete it, or take the names from it with --header-row {number}. If it is a "
                f"record, use --header-row {header}."
            )
        if not verdict:
            break
        _leave_out(path, number, "units or a second header")
        units, start = units or (row if has_words else []), head.places[i] + 1
    return units, start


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


def find_table(path: Path, grid: Grid, header_row: int | None) -> Layout:
    names, units, header = [""] * grid.cells.num_columns, list[str](), header_row or 0
    if header_row:
        if header_row not in grid.numbers:
            raise ValueError(f"Row {header_row} of {path} is not a row of its table.")
        grid = grid.between(int(np.searchsorted(grid.numbers, header_row)), len(grid.numbers))
    head = _Head(grid)
    if not head.rows:
        raise ValueError(f"{path} holds no table.")
    if header_row:
        names = grid.rows(0, 1)[0]
        units, start = _under_header(path, grid, head, int(any(names)), header, False)
    else:
        has_header, index = _find_header(path, grid, head, header_row == 0)
        start = head.places[index]
        if has_header:
            names, header = head.rows[index], int(grid.numbers[start])
            # Names that repeat are refused later, with a better message than any question here.
            may_ask = len(set(names) - {""}) == sum(map(bool, names))
            units, start = _under_header(path, grid, head, index + 1, header, may_ask)
    names = [" ".join(name.split()) for name in names]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    return Layout(names, units, header, grid.between(start, _find_end(path, grid, start)))
