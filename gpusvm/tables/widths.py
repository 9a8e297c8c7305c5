"""Refuses delimited text in which a cell could land under another column's name."""

from pathlib import Path

import numpy as np

from .cells import is_number
from .grid import Grid
from .layout import Layout


def _check_line_above(path: Path, grid: Grid, first: int) -> None:
    """A table that seems to have no header may have one that is far too short or too long."""
    above = np.flatnonzero(grid.widths[: first - 1])
    if len(above) and 1 < (width := grid.widths[above[-1]]) != grid.widths[first - 1]:
        raise ValueError(
            f"Row {above[-1] + 1} of {path} has {width} fields, and the rows under it "
            f"{grid.widths[first - 1]}. If it is the header, give each column one name. If there "
            "is no header, use --header-row 0."
        )


def _check_long_rows(path: Path, grid: Grid, layout: Layout, n_named: int) -> None:
    body, n_fields = layout.body, grid.widths[layout.header - 1]
    widths = grid.widths[body.numbers - 1]
    for place in np.flatnonzero(widths > n_fields) if body.cells.num_columns > n_named else ():
        if any(column[place].as_py() for column in body.cells.columns[n_named:]):
            raise ValueError(
                f"Row {body.numbers[place]} of {path} has {widths[place]} fields, and the header "
                f"{n_fields}. Give every column a name, or use --row-names if the first column has "
                "none, as in R's files."
            )


def _check_short_rows(path: Path, grid: Grid, body: Grid, n_named: int) -> None:
    """A row may stop early only where it is plain that its last cells are the missing ones.

    That is so if the columns that it lacks are seldom filled, or if it ends with a number and they
    begin with text. Between spaces an empty cell leaves no trace, so there it never is.
    """
    widths = grid.widths[body.numbers - 1]
    for width in np.unique(widths[(widths > 1) & (widths < n_named)]).tolist():
        short = np.flatnonzero(widths == width)
        ends = [(cell or "").strip() for cell in body.cells[width - 1].take(short).to_pylist()]
        if not any(ends) and not any(any(body.rows(place, 1)[0]) for place in short.tolist()):
            continue
        lacking = body.cells[width].drop_null()
        is_seldom_filled = 2 * len(lacking) <= len(widths)
        would_show = all(map(is_number, ends)) and not any(
            is_number(cell.strip()) for cell in lacking[:20].to_pylist()
        )
        if grid.separator == " " or widths.max() < n_named or not (is_seldom_filled or would_show):
            raise ValueError(
                f"Row {body.numbers[short[0]]} of {path} has {width} fields, and the table "
                f"{n_named} columns. Write NA for each missing value, and put quotes around a name "
                f"that holds {grid.separator!r}."
            )


def check_widths(path: Path, grid: Grid, layout: Layout, header_row: int | None) -> None:
    if grid.widths is None or not len(layout.body.numbers):
        return
    if layout.header:
        n_named = max((j for j, name in enumerate(layout.names, 1) if name), default=0)
        _check_long_rows(path, grid, layout, n_named)
    else:
        cells = layout.body.cells
        filled = (j for j, column in enumerate(cells.columns, 1) if column.null_count < len(cells))
        n_named = max(filled, default=0)
        if header_row is None:
            _check_line_above(path, grid, layout.body.numbers[0])
    _check_short_rows(path, grid, layout.body, n_named)


def check_even(path: Path, grid: Grid) -> None:
    """Where each column is a sample, a short row could hand one sample's cells to another."""
    if grid.widths is not None:
        widths, cells = grid.widths[grid.numbers - 1], grid.cells
        for place in np.flatnonzero((widths > 1) & (widths < cells.num_columns)):
            if any(column.null_count < len(cells) for column in cells.columns[widths[place] :]):
                raise ValueError(
                    f"Row {grid.numbers[place]} of {path} has {widths[place]} fields, and others "
                    f"{widths.max()}. Fill it up, or use --row-names if it lacks the first."
                )
