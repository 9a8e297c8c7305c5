"""Names land on their own columns, and no header is taken for a sample, or the file is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusvm import read_table
from gpusvm.tables.roles import assign_roles

NAMES = ["height", "yield", "protein", "oil"]
VALUES = np.random.default_rng(0).normal([90, 7, 13, 40], 1, (30, 4)).round(2)
CELLS = VALUES.astype(str).tolist()


@pytest.fixture
def read(tmp_path):
    def run(rows, mark=",", end="\n", **options):
        (tmp_path / "t.txt").write_text("".join(mark.join(row) + end for row in rows), newline="")
        return read_table(tmp_path / "t.txt", **options)

    return run


@pytest.mark.parametrize("mark", " \t;,")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("n_rows", [1, 30])
def test_rs_row_names(read, mark, end, n_rows):
    def rows(form):
        records = [[form.format(n * n + 1), *row] for n, row in enumerate(CELLS[:n_rows])]
        return [list(map(form.format, NAMES)), *records]

    with pytest.raises(ValueError, match="5 fields, and the header 4.*--row-names"):
        read(rows("{}"), mark, end)
    for found in read(rows('"{}"'), mark, end), read(rows("{}"), mark, end, row_names=True):
        np.testing.assert_array_equal(found[NAMES], VALUES[:n_rows])
    if n_rows > 1:
        assert list(assign_roles(found, "yield").features) == ["height", "protein", "oil"]


@pytest.mark.parametrize(
    ("rows", "mark"),
    [
        ([NAMES, *([*row, ""] for row in CELLS)], ","),
        ([[*NAMES, ""], *CELLS], ";"),
        ([["#", *NAMES], *CELLS], " "),
        ([["Field trial at Kiel in 2026"], NAMES, *CELLS], " "),
        ([["# written by the logger"], NAMES, *CELLS], " "),
        ([NAMES, *([*row, ""] for row in CELLS)], " "),
        ([[*NAMES, "remark"], [*CELLS[0], "lodged"], *CELLS[1:]], ","),
        ([[*NAMES, "site"], CELLS[0], *([*row, "Kiel"] for row in CELLS[1:])], ","),
    ],
)
def test_lengths_that_differ_harmlessly(read, rows, mark):
    np.testing.assert_array_equal(read(rows, mark)[NAMES], VALUES)


@pytest.mark.parametrize(
    ("rows", "mark", "options", "cause"),
    [
        ([["plant height", *NAMES[1:]], *CELLS], " ", {}, "Row 2 .* 4 fields, and the table 5"),
        ([["height, cm", *NAMES[1:]], *CELLS], ",", {}, "Row 2 .* 4 fields, and the table 5"),
        ([NAMES, *CELLS, CELLS[0][1:]], ",", {}, "Row 32 .* 3 fields"),
        ([NAMES, *([c.replace(".", ",") for c in row] for row in CELLS)], ",", {}, "has 4 fields"),
        ([NAMES, *([f"L{n}", *r] for n, r in enumerate(CELLS))], ",", {"transpose": True}, "Row 1"),
    ],
)
def test_lengths_that_could_shift_a_column(read, rows, mark, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(rows, mark, **options)


@settings(derandomize=True)
@given(st.sampled_from(" \t;,"), st.integers(0, 3), st.integers(0, 30), st.booleans())
def test_a_lost_or_added_field_never_shifts_a_name(tmp_path_factory, mark, column, row, is_added):
    rows = [list(one) for one in (NAMES, *CELLS)]
    rows[row][column : column + 1] = [rows[row][column], "5.5" if row else "x"] * is_added
    path = tmp_path_factory.getbasetemp() / "uneven.txt"
    path.write_text("".join(mark.join(one) + "\n" for one in rows))
    with pytest.raises(ValueError, match=r"Row \d+ .* has \d fields"):
        read_table(path)


AXIS = np.linspace(700, 4000, 60)
HEADERS = {
    "nm": [f"{1e7 / value:.2f}" for value in AXIS],
    "1/cm": [f"{value:.2E}" for value in AXIS],
    "band": [str(n) for n in range(1, 61)],
    "word": [f"x{n}" for n in range(60)],
}


@pytest.mark.parametrize("header_row", [None, 1])
@pytest.mark.parametrize("n_columns", [60, 6])
@pytest.mark.parametrize("first", ["nm", "band", "word"])
def test_a_second_header_of_numbers(read, first, n_columns, header_row):
    spectra = np.random.default_rng(0).normal(0.1, 0.02, (40, n_columns)).round(4)
    second = HEADERS["1/cm" if n_columns == 60 else "band"]
    headers = [["scan", *HEADERS[first][:n_columns]], ["unit", *second[:n_columns]]]
    rows = [[f"oil {n}", *map(str, row)] for n, row in enumerate(spectra)]
    with pytest.warns(UserWarning, match="Row 2 .* second header"):
        found = read([*headers, *rows], ";", header_row=header_row)
    assert list(found) == headers[0]
    np.testing.assert_array_equal(found.iloc[:, 1:], spectra)


def test_a_row_that_may_be_a_second_header_is_a_question(read):
    rows = [NAMES, ["2019", "2024", "2021", "2026"], *CELLS]
    with pytest.raises(ValueError, match="Row 2 .* --header-row 2.* --header-row 1"):
        read(rows)
    assert len(read(rows, header_row=1)) == 31
    pd.testing.assert_frame_equal(read(rows, header_row=2), pd.DataFrame(VALUES, columns=rows[1]))


def test_the_largest_record_may_come_first(read):
    for seed in range(20):
        sizes = np.sort(np.random.default_rng(seed).lognormal(size=40))[::-1, None] * [1, 2, 5, 3]
        assert len(read([NAMES, *sizes.round(4).astype(str)])) == 40
