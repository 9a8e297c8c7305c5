"""Reads a delimited text file as people save it."""

import csv
import gzip
import io
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

SEPARATORS = ",;\t|"
MISSING = {"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
MOST_BYTES = 2**28


def _typical_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of fields above one, and how many rows have it."""
    return max(Counter(len(row) for row in rows if len(row) > 1).most_common(1), default=(0, 0))


def read_csv(path: Path) -> pd.DataFrame:
    """Return the cells as stripped text, or NaN where missing, indexed by their line in the file.

    ``attrs["separator"]`` is the separator, which says whether a comma can be a decimal mark.
    """
    if not path.is_file() and not path.is_fifo():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            text = file.read(MOST_BYTES + 1)
    except (UnicodeDecodeError, EOFError):
        raise ValueError(f"{path} is not whole UTF-8 text. Save it as 'CSV UTF-8'.") from None
    if len(text) > MOST_BYTES:
        raise ValueError(f"{path} holds more than 256 MiB of text, which is the limit.")
    lines = io.StringIO(text).readlines()

    try:
        # The separator splits most lines alike. Decimal commas seldom do, and never the header.
        def fit(separator: str) -> tuple[int, int]:
            return _typical_width(list(csv.reader(lines[:100], delimiter=separator)))[::-1]

        separator = max(SEPARATORS, key=fit)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        rows = {line: cells for line, cells in numbered if any(cells)}
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read as CSV: {error}. Is a quote left open?") from None

    # A title above the header fills fewer cells than the rows of the table do.
    filled = {line: sum(map(bool, cells)) for line, cells in islice(rows.items(), 100)}
    most = max(filled.values(), default=0)
    if most < 2 or len(rows) < 2:
        raise ValueError(
            f"{path} needs a header and some rows, with columns split by , ; | or tabs."
        )
    first = next(line for line, count in filled.items() if count > most / 2)
    header, body = rows[first], {line: cells for line, cells in rows.items() if line > first}
    for line, cells in body.items():
        if any(cells[len(header) :]):
            raise ValueError(
                f"Line {line} of {path} has {len(cells)} fields, and the header {len(header)}."
            )
    width = len(header)
    table = pd.DataFrame(
        [(cells + [""] * width)[:width] for cells in body.values()], list(body), dtype=object
    )
    if table.empty:
        raise ValueError(f"{path} has no rows under its header.")
    table.columns = [name or f"column {place}" for place, name in enumerate(header, 1)]
    table = table.mask(table.isin(MISSING)).dropna(how="all")
    table = table.loc[:, table.notna().any().to_numpy() | [bool(name) for name in header]]
    if table.columns.has_duplicates:
        raise ValueError(
            f"{path} has two columns named {table.columns[table.columns.duplicated()][0]!r}."
        )
    table.attrs["separator"] = separator
    return table
