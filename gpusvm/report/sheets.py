"""Writes tables for spreadsheets, in which text stays text even if it looks like a formula."""

import re
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from .document import Table

MOST_ROWS, MOST_COLUMNS = 1_000_000, 16_000  # of a sheet
_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?!\d+\.?\d*$).|[\t\r]", re.S)


def write_csv(frame: pd.DataFrame, destination: Path | IO[bytes]) -> None:
    """CSV has no types, so text that a spreadsheet would run gets a leading apostrophe."""

    def guarded(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for place in safe.select_dtypes(exclude="number"):
        codes, values = pd.factorize(safe[place])
        safe[place] = np.array([*map(guarded, values), None], object)[codes]
    safe.to_csv(destination, index=False, header=list(map(guarded, frame.columns)))


def write_workbook(tables: Iterable[Table], path: Path) -> None:
    """Give each table a sheet, with its header in the first row, after a sheet of contents."""
    from xlsxwriter import Workbook

    found = {
        re.sub(r"[][:*?/\\']", " ", f"{number} {table.title}")[:31].strip(): table
        for number, table in enumerate(tables, 1)
    }
    listing = [(name, table.title, table.note) for name, table in found.items()]
    contents = Table("", pd.DataFrame(listing, columns=["sheet", "table", "note"]))
    with path.open("wb") as file, Workbook(file) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        for name, table in (({"Contents": contents} if len(found) > 1 else {}) | found).items():
            sheet, frame = book.add_worksheet(name), table.flat()
            if len(frame) > MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
                raise ValueError(f"{table.title} is too large for a workbook. Write it as CSV.")
            sheet.freeze_panes(1, 0)
            for column, (label, values) in enumerate(frame.items()):
                sheet.write_string(0, column, str(label), bold)
                widths = [len(v) for v in (str(label), *values[:50]) if isinstance(v, str)]
                sheet.set_column(column, column, min(60, max(9, *widths) + 2))
                for row, value in enumerate(values.tolist(), 1):
                    if isinstance(value, Real) and np.isfinite(float(value)):
                        sheet.write_number(row, column, value)
                    elif pd.notna(value):
                        sheet.write_string(row, column, str(value))
