"""Opens a table in any of the formats that are read."""

import gzip
import io
import json
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusvm.parameters import check_choice, check_count

from .cells import read_columns, stray_cell
from .codes import mask_codes, words_for
from .delimited import split_text
from .grid import Grid
from .layout import find_table
from .limits import MOST_BYTES, check_bytes, check_shape
from .origin import ORIGIN, UNITS, Origin, origin_of
from .widths import check_even, check_widths

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_LIBSVM = re.compile(r"(\s*#.*\n)*(\s*[+-]?[\d.]+[ \t]*\r?\n)*\s*[+-]?[\d.eE+-]+[ \t]+(qid|\d+):")


def _text(path: Path, encoding: str | None) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            raw = file.read(MOST_BYTES + 1)
        check_bytes(path, len(raw))
        return raw.decode(encoding or json.detect_encoding(raw)).removeprefix("\ufeff")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}.") from None
    except (UnicodeDecodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as text ({error}). Save it as 'CSV UTF-8', or name its "
            "encoding, such as --encoding cp1252 for western Windows."
        ) from None


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(path)
        check_shape(path, about.num_rows, about.num_columns)
        frame = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    return frame.reset_index(drop=not any(frame.index.names))


def tidy(
    frame: pd.DataFrame, source: Any = "The data frame", missing: Sequence[str] | str = (),
    decimal: str | None = None,
) -> pd.DataFrame:  # fmt: skip
    """Read a data frame's names and text as those of a file would be."""
    origin, missing = origin_of(frame), _words(missing)
    frame = frame.set_axis(_unique(source, [str(name).strip() for name in frame]), axis=1)
    text = frame.select_dtypes(["object", "string"])
    if text.shape[1]:
        columns = {
            name: pa.table({name: cells})[name].cast(pa.string())
            for name, cells in text.astype("string").items()
        }
        read, own = read_columns(columns, words_for(list(text), missing), decimal, True)
        were_text = [n for n in own.cells if pd.api.types.infer_dtype(text[n]) == "string"]
        frame[list(text)] = read.set_axis(frame.index)
        if own.cells and not origin.cells:
            origin = replace(
                origin, units=origin.units | own.units, cells=own.cells, rows=frame.index,
                were_text=frozenset(were_text),
            )  # fmt: skip
    frame = mask_codes(frame, missing)
    options = origin.options | ({"missing": missing} if missing else {})
    frame.attrs[ORIGIN] = replace(origin, options=options)
    return frame


def _words(missing: Sequence[str] | str) -> list[str]:
    return [missing] if isinstance(missing, str) else list(map(str, missing))


def _libsvm(path: Path, text: str) -> pd.DataFrame:
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} cannot be read as a LIBSVM file: {error}.") from None
    check_shape(path, *X.shape)
    first = int(X.indices.min(initial=1) > 0)
    frame = pd.DataFrame(X[:, first:].toarray(), columns=range(first, X.shape[1]))
    frame = frame.add_prefix("feature_")
    frame.insert(0, "label", y.astype(int) if (y % 1 == 0).all() else y)
    frame.attrs["absent"] = 0.0  # what a feature that no row mentions is
    return frame


def _unique(path: Path, names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{path} has two columns named {repeated[0]!r}. Rename one, or if each column is a "
            "sample, use --transpose."
        )
    return names


def _frame(
    path: Path, grid: Grid, header_row: int | None, missing: list[str], *marks: Any
) -> pd.DataFrame:
    layout = find_table(path, grid, header_row)
    check_widths(path, grid, layout, header_row)
    names, cells, numbers = layout.names, layout.body.cells, layout.body.numbers
    named = [(name, column) for name, column in zip(names, cells.columns, strict=True) if name]
    if len(named) > 1:  # where files were joined, the header comes again
        again = pc.and_(*(pc.equal(column, name) for name, column in (named[0], named[-1])))
        if pc.any(again).as_py():
            kept = pc.invert(again.fill_null(False))
            cells, numbers = cells.filter(kept), numbers[np.asarray(kept)]
    used = [j for j, name in enumerate(names) if name or cells[j].null_count < len(cells)]
    labels = _unique(path, [names[j] or f"column_{place}" for place, j in enumerate(used, 1)])
    columns = {label: cells[j] for label, j in zip(labels, used, strict=True)}
    words = words_for(labels, missing)
    frame, origin = read_columns(columns, words, *marks)
    if frame.shape[1] and frame.iloc[:, 0].hasnans and (empty := frame.isna().all(axis=1)).any():
        kept = pa.array(~empty.to_numpy())  # read again, since gaps turn whole numbers to floats
        columns = {label: column.filter(kept) for label, column in columns.items()}
        (frame, origin), numbers = read_columns(columns, words, *marks), numbers[~empty]
    blank = [label for label, j in zip(labels, used, strict=True) if not names[j]]
    blank = [label for label in blank if frame[label].isna().all()]
    frame = mask_codes((frame.drop(columns=blank) if blank else frame).set_axis(numbers), missing)
    places = dict(zip(labels, used, strict=True))
    units = {n: layout.units[j].strip("()[] ") for n, j in places.items() if layout.units}
    frame.attrs[ORIGIN] = replace(
        origin, separator=grid.separator, rows=frame.index,
        unit_row={name: unit for name, unit in units.items() if unit.strip("-")},
        were_text=frozenset(name for name, j in places.items() if j in grid.were_text),
    )  # fmt: skip
    return frame


def read_file(
    path: Path, usual: Origin, *, sheet: str | int | None = None, header_row: int | None = None,
    separator: str | None = None, decimal: str | None = None, encoding: str | None = None,
    missing: Sequence[str] = (), transpose: bool = False, row_names: bool = False,
) -> pd.DataFrame:  # fmt: skip
    """Return the rows, indexed by their numbers in the file, with their ``Origin``.

    A file with the ``usual`` separator has the usual decimal mark too, unless it shows another.
    """
    missing = _words(missing)
    check_choice("decimal", decimal or ".", ".", ",")
    check_count("header_row", header_row or 0, 0)
    if not path.exists() or path.is_dir():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix, has_decimals = Path(path.name.lower().removesuffix(".gz")).suffix, False
    if sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"{path} is not a workbook, so it has no sheets.")
    found: Grid | pd.DataFrame
    if suffix in (".parquet", ".pq"):
        found = _parquet(path)
    elif suffix in WORKBOOKS:
        from .workbooks import read_sheet

        check_bytes(path, path.stat().st_size)
        found, has_decimals = read_sheet(path, sheet)
    else:
        check_bytes(path, path.stat().st_size)
        text = _text(path, encoding)
        if suffix == ".arff":
            from .weka import read_arff

            found = read_arff(path, text)
        elif _LIBSVM.match(text[:4096]):
            found = _libsvm(path, text)
        else:
            found = split_text(path, text, separator, row_names)

    if isinstance(found, Grid):
        mark = usual.decimal if found.separator == usual.separator else None
        if transpose:
            check_even(path, found)
            check_shape(path, found.cells.num_columns, len(found.numbers))
            found = found.transposed()._replace(separator=found.separator)
        frame = _frame(path, found, header_row, missing, decimal, has_decimals, mark)
    elif transpose:
        raise ValueError(f"{path} names its own columns, so it cannot be transposed.")
    else:
        frame = tidy(found.set_axis(np.arange(len(found)) + 1), path, missing, decimal)
    if frame.empty:
        raise ValueError(f"{path} has no rows under its header.")
    given = {
        "sheet": sheet, "header_row": header_row, "separator": separator, "decimal": decimal,
        "encoding": encoding, "missing": missing or None, "transpose": transpose or None,
        "row_names": row_names or None,
    }  # fmt: skip
    options = {name: value for name, value in given.items() if value is not None}
    frame.attrs[ORIGIN] = replace(origin_of(frame), options=options)
    return frame


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Sequence[str] = (),
    transpose: bool = False,
    row_names: bool = False,
    numbered: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, ARFF or LIBSVM file. Text may be gzipped.

    Titles, empty rows, padding, decimal commas and a missing header need no option. An ambiguous
    file raises a ValueError that names the command's option, which is the keyword here too.

    Parameters
    ----------
    sheet : str or int
        A workbook's sheet, by its name or its number from 1.
    header_row : int
        The header's row, from 1, or 0 if there is none. Unnamed columns are column_1, column_2...
    separator, decimal, encoding : str
        By default the first two are worked out, and text is Unicode.
    missing : list of str
        More words that mean "missing", beside an empty cell, ?, NA and the like. One such as
        "height=99" holds for that column alone.
    transpose : bool
        Whether each column of the file is a sample.
    row_names : bool
        Whether a header that is one field short lacks the first column's name, as in R's files.
    numbered : bool
        Index the rows by their numbers in the file, and leave stray words for the caller to find.
    """
    frame = read_file(
        Path(path), Origin(), sheet=sheet, header_row=header_row, separator=separator,
        decimal=decimal, encoding=encoding, missing=missing, transpose=transpose,
        row_names=row_names,
    )  # fmt: skip
    if numbered:
        return frame
    if units := frame.attrs.pop(ORIGIN).units:
        frame.attrs[UNITS] = units
    for name in frame.columns[[kind.kind == "O" for kind in frame.dtypes]]:
        if stray := stray_cell(frame[name]):
            warnings.warn(f"{stray} It is read as text.", stacklevel=2)
    return frame.reset_index(drop=True)
