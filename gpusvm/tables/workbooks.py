"""Turns one sheet of an Excel or OpenDocument workbook into cells."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .grid import Grid
from .limits import check_bytes, check_shape
from .names import find_name


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)  # as a CSV export has them


def _has_merges(path: Path) -> bool:
    """Calamine cannot tell which cells of an OpenDocument sheet are merged."""
    return path.suffix.lower() != ".ods"


def _choose(path: Path, book: Any, sheet: str | int | None) -> Any:
    load = partial(book.get_sheet_by_name, load_merged_cells=_has_merges(path))
    if sheet is not None:
        return load(find_name(book.sheet_names, str(sheet), "sheet"))
    shown = [
        load(about.name)
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible
    ]
    wide = [
        one
        for one in shown
        if any(sum(c != "" for c in row) > 1 for row in one.to_python(nrows=30))
    ]
    tables = [one for one in wide if one.height >= min(max(other.height for other in wide), 6)]
    if len(tables) > 1:
        names = ", ".join(repr(one.name) for one in tables)
        raise ValueError(f"{path} has tables on the sheets {names}. Choose one with --sheet.")
    return tables[0] if tables else max(shown, key=lambda one: one.height)


def read_sheet(path: Path, sheet: str | int | None) -> tuple[Grid, bool]:
    """Return the cells, and whether some are true decimals, not text that was typed as such.

    Without a name, take the only visible sheet that holds a table.
    """
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_bytes(path, sum(part.file_size for part in archive.infolist()))
        with path.open("rb") as file:
            found = _choose(path, CalamineWorkbook.from_filelike(file), sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be opened as a workbook: {error}.") from None
    check_shape(path, *(np.add(found.end or (0, 0), 1).tolist()))
    values = found.to_python(skip_empty_area=False)
    rows = [list(map(_text, row)) for row in values]
    for (top, left), (bottom, right) in found.merged_cell_ranges if _has_merges(path) else ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:  # a label that stands for several rows
                row[left] = rows[top][left]
    has_decimals = any(isinstance(cell, float) and cell % 1 for row in values for cell in row)
    columns = enumerate(zip(*values, strict=True))
    were_text = frozenset(j for j, cells in columns if all(isinstance(c, str) for c in cells))
    return Grid.of_rows(rows, 1 + np.arange(len(rows)))._replace(were_text=were_text), has_decimals
