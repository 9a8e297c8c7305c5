"""Opens a table in any of the formats that are read."""

import gzip
import io
import json
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusvm.parameters import check_choice, check_count

from .cells import read_columns, stray_cell
from .delimited import split_text
from .grid import Grid
from .layout import find_table
from .limits import MOST_BYTES, check_bytes, check_shape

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
    return tidy(frame.reset_index(drop=not any(frame.index.names)), path)


def tidy(frame: pd.DataFrame, source: Any = "The data frame") -> pd.DataFrame:
    """Read a data frame's names and text as those of a file would be."""
    frame = frame.set_axis(_unique(source, [str(name).strip() for name in frame]), axis=1)
    text = frame.select_dtypes(["object", "string"]).astype("string")
    if text.shape[1]:
        cells = pa.Table.from_pandas(text, preserve_index=False)
        columns = {name: cells[name].cast(pa.string()) for name in text}
        frame[list(text)] = read_columns(columns, (), None, True).set_axis(frame.index)
    return frame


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


def _frame(path: Path, grid: Grid, header_row: int | None, *typing: Any) -> pd.DataFrame:
    names, body = find_table(path, grid, header_row)
    cells, numbers = body
    named = [(name, column) for name, column in zip(names, cells.columns, strict=True) if name]
    if len(named) > 1:  # where files were joined, the header comes again
        again = pc.and_(*(pc.equal(column, name) for name, column in (named[0], named[-1])))
        if pc.any(again).as_py():
            kept = pc.invert(again.fill_null(False))
            cells, numbers = cells.filter(kept), numbers[np.asarray(kept)]
    used = [j for j, name in enumerate(names) if name or cells[j].null_count < len(cells)]
    labels = _unique(path, [names[j] or f"column_{place}" for place, j in enumerate(used, 1)])
    columns = {label: cells[j] for label, j in zip(labels, used, strict=True)}
    frame = read_columns(columns, *typing).set_axis(numbers)
    if frame.shape[1] and frame.iloc[:, 0].hasnans and (empty := frame.isna().all(axis=1)).any():
        kept = pa.array(~empty.to_numpy())  # read again, since gaps turn whole numbers to floats
        columns = {label: column.filter(kept) for label, column in columns.items()}
        frame = read_columns(columns, *typing).set_axis(numbers[~empty])
    blank = [label for label, j in zip(labels, used, strict=True) if not names[j]]
    blank = [label for label in blank if frame[label].isna().all()]
    return frame.drop(columns=blank) if blank else frame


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
        More words that mean "missing", beside an empty cell, ?, NA and the like.
    transpose : bool
        Whether each column of the file is a sample.
    numbered : bool
        Index the rows by their numbers in the file, and leave stray words for the caller to find.
    """
    path, missing = Path(path), [missing] if isinstance(missing, str) else list(map(str, missing))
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

            found = tidy(read_arff(path, text), path)
        elif _LIBSVM.match(text[:4096]):
            found = _libsvm(path, text)
        else:
            found = split_text(path, text, separator)

    if isinstance(found, Grid):
        if transpose:
            check_shape(path, found.cells.num_columns, len(found.numbers))
            found = found.transposed()
        frame = _frame(path, found, header_row, missing, decimal, has_decimals)
    elif transpose:
        raise ValueError(f"{path} names its own columns, so it cannot be transposed.")
    else:
        frame = found.set_axis(np.arange(len(found)) + 1)
    if missing:  # -999 also stands for -999.0
        numbers = pd.to_numeric(pd.Series(missing), errors="coerce").dropna()
        frame = frame.mask(frame.isin([*missing, *numbers]))
    if frame.empty:
        raise ValueError(f"{path} has no rows under its header.")
    if numbered:
        return frame
    for name in frame.columns[[kind.kind == "O" for kind in frame.dtypes]]:
        if stray := stray_cell(frame[name]):
            warnings.warn(f"{stray} It is read as text.", stacklevel=2)
    return frame.reset_index(drop=True)
