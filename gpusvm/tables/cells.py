"""Turns columns of text into numbers, where they hold numbers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .origin import Origin

MISSING = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
# These could be categories, so they mean "missing" only among numbers.
GAPS = ["na", "n.a.", "n/a", "none", "null", ".", "-", "--", "–", "—", "*", "#div/0!", "#value!"]
_LIKE_NUMBER = re.compile(r"\W*\d[\d.,．'’\s]*([eE].?\d+)?(\W*|\s[^\d\s]\S{0,7})")
_SPACERS = r"(\d)['’ ](\d\d\d)"
_UNIT = re.compile(r"(?<=\d)( ?%| [^\d\s]\S*)$")
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is a decimal, or a whole number in thousands
_CODE = re.compile(r"0\d+|\d{19,}")  # as a number, it would lose its zeros or its last digits
_DATE = re.compile(r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4}")


def _pattern(point: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?$"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAINER = str.maketrans("−", "-", " \xa0\u202f'’%")
_IS_NUMBER = re.compile("|".join(_NUMBER.values()))


class _Reading(NamedTuple):
    cells: Any
    by_mark: dict[str, Any]  # the numbers, under each decimal mark that fits all the cells
    unit: str = ""


def is_number(cell: str) -> bool:
    return bool(_IS_NUMBER.match(cell) or _IS_NUMBER.match(cell.translate(_PLAINER)))


def _all_match(cells: Any, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _without(cells: Any, words: Sequence[str], lowered: bool = False) -> Any:
    found = pc.is_in(pc.utf8_lower(cells) if lowered else cells, pa.array(words, cells.type))
    return pc.if_else(found, None, cells) if pc.any(found).as_py() else cells


def _first(cells: Any, count: int = 50) -> list[str]:
    return [cell for cell in cells[:count].to_pylist() if cell and cell.lower() not in GAPS]


def _cast(cells: Any) -> Any:
    """Return plain numbers, as whole ones if they are written so, or None."""
    first = "".join(head := _first(cells, 4))  # a cast that fails is slow to say so
    if "," in first or "x" in first or (len(first) > 18 * len(head) and first.isdigit()):
        return None
    for kind in [pa.int64()] * ("." not in first) + [pa.float64()]:
        with suppress(pa.ArrowInvalid):
            if len(cells) > 1000:
                cells[:200].cast(kind)
            return cells.cast(kind)
    return None


def _unit(cells: Any) -> str:
    """Return what follows the first number, with its space."""
    known = _first(cells) or _without(cells, GAPS, lowered=True).drop_null()[:1].to_pylist()
    return "".join(_UNIT.findall(unicodedata.normalize("NFKC", "".join(known[:1]))))


def _by_mark(cells: Any) -> dict[str, Any]:
    cells = _without(cells, GAPS, lowered=True)
    if cells.null_count == len(cells):
        return {}
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    unit = _unit(cells)
    if unit and pc.all(pc.ends_with(cells, unit)).as_py():
        cells = pc.utf8_slice_codeunits(cells, 0, -len(unit))
    if not _all_match(cells, "^[^'’ ]*$"):
        for _ in range(2):  # matches cannot overlap
            cells = pc.replace_substring_regex(cells, _SPACERS, r"\1\2")
    found = {}
    for mark, thousands in ".,", ",.":
        if _all_match(cells, _NUMBER[mark]):
            text = pc.replace_substring(pc.replace_substring(cells, thousands, ""), mark, ".")
            text = pc.utf8_ltrim(text, "+")
            if unit.strip() == "%" and _all_match(text, "^[^eE]*$"):  # as a workbook holds it
                text = pc.binary_join_element_wise(text, "e-2", "")
            found[mark] = _cast(text)
    return found


def _read(cells: Any, missing: Sequence[str]) -> _Reading:
    numbers = None if missing else _cast(cells)
    if numbers is None:
        cells = _without(pc.utf8_trim_whitespace(cells), [*MISSING, *missing])
        numbers = _cast(cells)
    if numbers is not None and numbers.type == pa.float64():
        return _Reading(cells, {".": numbers})
    head = _first(cells, 50 if numbers is None else 1000)
    if any(map(_CODE.fullmatch, head)) and "".join(head).isalnum():
        return _Reading(cells, {})
    if numbers is not None:
        return _Reading(cells, {".": numbers})
    if not all(map(_LIKE_NUMBER.fullmatch, head)):
        return _Reading(cells, {})
    shows_comma = any("," in cell and not re.match(_EITHER, cell) for cell in head)
    if shows_comma and not pc.any(pc.match_substring(cells, ".")).as_py():
        numbers = _cast(pc.replace_substring(cells, ",", "."))  # the usual case, and far quicker
    if numbers is not None:
        return _Reading(cells, {",": numbers})
    return _Reading(cells, _by_mark(cells), _unit(cells).strip())


def _doubtful(reading: _Reading) -> str | None:
    """Return a cell such as 1,234, if the column has no other that shows what its mark means."""
    head = _first(reading.cells)
    if not reading.by_mark or not all(re.match(rf"{_EITHER}|[^.,]*$", cell) for cell in head):
        return None
    marked = reading.cells.filter(pc.match_substring_regex(reading.cells, "[.,]"))
    return marked[0].as_py() if len(marked) and _all_match(marked, _EITHER) else None


def _shown_mark(reading: _Reading) -> str | None:
    if len(reading.by_mark) != 1 or _doubtful(reading):
        return None
    ((mark, numbers),) = reading.by_mark.items()
    return mark if numbers.type == pa.float64() else None


def read_columns(
    columns: dict[str, Any], missing: Mapping[str, Sequence[str]], decimal: str | None,
    keeps_points: bool, usual: str | None = None,
) -> tuple[pd.DataFrame, Origin]:  # fmt: skip
    """Return Arrow columns of text as numbers, or as text without its padding.

    1.234 and 1,234 follow ``decimal``, or else the other columns, or else the ``usual`` mark.
    Failing those, 1,234 is an error, and 1.234 a decimal, as it always is with ``keeps_points``.
    """
    words = [missing.get(name, ()) for name in columns]
    is_long = any(len(cells) > 10_000 for cells in columns.values())
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        readings = list((pool.map if is_long else map)(_read, columns.values(), words))
    if decimal:
        shown: set[Any] = {decimal}
    elif usual == "," or any("," in one.by_mark for one in readings):
        shown = set(map(_shown_mark, readings)) - {None} or {usual} - {None}
    else:
        shown = {"."}
    found = []
    for name, reading in zip(columns, readings, strict=True):
        cells, by_mark, _ = reading
        if shown == {"."} and "." in by_mark:
            found.append(by_mark["."])
        elif cell := _doubtful(reading):
            is_decimal = "." in cell and (keeps_points or len(shown) != 1)
            if not is_decimal and len(shown) != 1:
                raise ValueError(
                    f"Column {name!r} has {cell}, which may be a decimal or a number in thousands. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
            found.append(_by_mark(cells).get("." if is_decimal else str(*shown), cells))
        else:
            found.append(next(iter(by_mark.values()), cells))
    numbers = {
        name: reading
        for name, reading, column in zip(columns, readings, found, strict=True)
        if not pa.types.is_string(column.type)
    }
    # A point is only assumed, unless some column has a fraction.
    is_shown = len(shown) == 1 and (decimal or any(one.type == pa.float64() for one in found))
    origin = Origin(
        decimal=str(*shown) if is_shown else None,
        units={name: reading.unit for name, reading in numbers.items() if reading.unit},
        cells={n: (columns[n], one) for n, one in zip(columns, found, strict=True) if n in numbers},
    )
    return pa.table(found, list(columns)).to_pandas(), origin


def stray_cell(column: pd.Series) -> str | None:
    """Describe the first cell that keeps a column, mostly of numbers, from being numbers."""
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.CategoricalDtype):
        wrong = column[np.isinf(column)] if column.dtype.kind == "f" else column.iloc[:0]
    else:
        head = [str(cell) for cell in column.dropna().iloc[:200].tolist()]
        head = [cell for cell in head if cell.lower() not in GAPS]
        if 2 * sum(bool(_LIKE_NUMBER.fullmatch(c)) and not _DATE.match(c) for c in head) <= len(
            head
        ):
            return None
        known = column.dropna().astype(str)
        known = known[~known.str.lower().isin(GAPS)]
        unit = known.str.extract(_UNIT)[0].fillna("").mode()[0]
        bare = known.str.removesuffix(unit) if unit else known
        fits = max((bare.str.match(pattern) for pattern in _NUMBER.values()), key=pd.Series.sum)
        wrong = known[~fits]
    if wrong.empty:
        return None
    others = f", and {len(wrong) - 1:,} more rows are like it" * (len(wrong) > 1)
    return (
        f"Column {column.name!r} holds numbers, but row {wrong.index[0]} has "
        f"{str(wrong.iloc[0])!r}{others}."
    )
