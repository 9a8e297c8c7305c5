"""Splits CSV, TSV and other delimited text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .cells import is_number
from .grid import Grid
from .limits import MOST_CELLS, check_shape

SEPARATORS = "\t;|,"  # where two fit alike, the commas are decimal marks
HEAD_ROWS, HEAD_CHARACTERS = 100, 2**20


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    rows = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    if separator == " ":  # spaces at the end of a line are padding
        return (row[:-1] if row[-1:] == [""] else row for row in rows)
    return rows


def _top(text: str) -> str:
    """Return the first lines: a hundred, or at least five if they are very long."""
    end = 0
    for count in range(HEAD_ROWS):
        end = text.find("\n", end, 8 * HEAD_CHARACTERS) + 1
        if not end or (count >= 4 and end > HEAD_CHARACTERS):
            break
    return text[: end or 8 * HEAD_CHARACTERS]


def _head(top: str, separator: str) -> list[list[str]]:
    try:
        return list(islice(_rows(top, separator), HEAD_ROWS)) if separator in top else []
    except csv.Error:
        return []


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """Return how many rows have the commonest number of fields above one, and that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _find_separator(text: str) -> str:
    """The separator splits most lines alike. Decimal commas seldom do, and never the header."""
    heads = {separator: _head(text, separator) for separator in SEPARATORS}

    def merit(separator: str) -> tuple[bool, int]:
        rows = [row for row in heads[separator] if row]
        splits_most = sum(len(row) > 1 for row in rows) > 0.8 * len(rows)
        return splits_most and separator != ",", _fit(rows)[0]

    # A semicolon in every row's remark is no separator: it leaves the first line whole.
    commas = [row for row in heads[","] if row]
    is_whole = all(len(heads[other][0]) == 1 for other in SEPARATORS[:-1] if heads[other])
    if is_whole and _fit(commas)[0] == len(commas) and _fit(commas)[1] > 2:
        return ","
    best = max(SEPARATORS, key=merit)
    return best if 2 * merit(best)[1] >= _fit(_head(text, " "))[0] or merit(best)[1] > 5 else " "


def _regular(text: str, separator: str, titles: list[list[str]], width: int) -> Grid:
    """Read text in which every row under the titles has ``width`` fields, on all cores."""
    names, n_skipped = list(map(str, range(width))), len(titles)
    cells = pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=n_skipped, block_size=max(2**22, 2**13 * width)
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values='"' in text, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    widths = np.r_[np.array(list(map(len, titles)), int), np.full(len(cells), width)]
    return Grid(cells, n_skipped + 1 + np.arange(len(cells)), separator, widths)


def _ragged(path: Path, text: str, separator: str, width: int) -> Grid:
    rows: list[list[str]] = []
    try:
        rows.extend(_rows(text, separator))
    except csv.Error:
        raise ValueError(f"Row {len(rows) + 1} of {path} leaves a quote open.") from None
    for place, row in enumerate(rows):
        if len(row) > width and separator.isspace() and sum(map(bool, row)) == width:
            rows[place] = [cell for cell in row if cell]  # doubled tabs, which line columns up
    # Only the top may be wider than most rows are: a header, over columns that are seldom filled.
    begun = next((place for place, row in enumerate(rows) if len(row) >= width), 0)
    width = len(rows[begun]) if rows else 0
    for number, row in enumerate(rows, 1):
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"Row {number} of {path} has {len(row)} fields, and the table {width}. Put quotes "
                f"around a cell that holds {separator!r}, or name the separator with --separator."
            )
    grid = Grid.of_rows([row[:width] for row in rows], 1 + np.arange(len(rows)))
    return grid._replace(separator=separator, widths=np.array(list(map(len, rows))))


def _align_header(top: str, separator: str, row_names: bool) -> str:
    """Give a header the number of fields that its rows have, where its writer is known not to.

    NumPy puts "# " before it. R leaves out the heading of the row names, which it quotes.
    """
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", top, maxsplit=HEAD_ROWS)
    rows = [next(iter(_head(line, separator)), []) for line in lines[:HEAD_ROWS]]
    width = _fit(rows)[1]
    first = next((place for place, row in enumerate(rows) if len(row) == width), 0)
    above = max((place for place in range(first) if lines[place].strip()), default=None)
    if above is None:
        return top
    header, records = rows[above], [row for row in rows[first:] if row]
    if header[:1] == ["#"] and len(header) == width + 1 and any(map(is_number, records[0])):
        lines[above] = lines[above].replace("#", "", 1)
    elif len(header) == width - 1:
        is_quoted = lines[above].strip() == separator.join(f'"{name}"' for name in header)
        is_from_r = (
            is_quoted
            and all(line[0] == '"' for line in lines[first:] if line.strip())
            and len({row[0] for row in records}) == len(records)
            and any(row[-1] for row in records)
        )
        if row_names or is_from_r:
            lines[above] = f'""{separator}{lines[above]}'
    return "".join(lines)


def split_text(path: Path, text: str, separator: str | None, row_names: bool) -> Grid:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"The separator must be one character, tab or space; got {separator!r}.")
    top = _top(text)
    separator = separator or _find_separator(top)
    head = _head(top, separator)
    width = max(1, _fit(head)[1])
    if any(0 < len(row) != width for row in head):
        aligned = _align_header(top, separator, row_names)
        text, head = aligned + text[len(top) :], _head(aligned, separator)
    check_shape(path, text.count("\n") if len(text) > MOST_CELLS else 1, width)
    n_quotes = text.count('"') if '"' in text else 0
    if n_quotes % 2:
        last = text.rindex('"')
        if text[last - 1 : last] in (separator, "\n", ""):
            number = text.count("\n", 0, last) + 1
            raise ValueError(f"Row {number} of {path} leaves a quote open.")
    if separator != " " and not (n_quotes and f'{separator} "' in text):
        n_titles = next((place for place, row in enumerate(head) if len(row) >= width), 0)
        if not any(len(row) > width / 2 for row in head[:n_titles]):
            try:
                return _regular(text, separator, head[:n_titles], width)
            except pa.ArrowInvalid:
                pass
    return _ragged(path, text, separator, width)
