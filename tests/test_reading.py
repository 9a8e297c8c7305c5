"""A file as people save it reads like a clean one, or gets a message that names the cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from xlsxwriter import Workbook

from gpusvm import read_table

from .cases import DATA, needs_data

TABLE = pd.DataFrame(
    {
        "line": [f"L{n}" for n in range(12)],
        "height": [71.5, 80.25, np.nan, 66.0, -1.5, 90.75] * 2,
        "seeds": [1200, 950, 15300, 7, 1234567, 0] * 2,
        "site": ["Kiel Süd", "Gießen"] * 6,
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return run


def same(found, expected=TABLE):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_column_type=False)


def grouped(mark):
    return TABLE.assign(seeds=[f"{n:,}".replace(",", mark) for n in TABLE.seeds])


FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs and decimal commas": TABLE.to_csv(index=False, sep="\t", decimal=","),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " ,\xa0"),
    "title": "Trial of 2026\n\n" + CLEAN,
    "title with commas": "Trial, Kiel, 2026\n" + CLEAN,
    "title as Excel saves it": "Trial,,,\nBy,Ada,,\n,,,\n" + CLEAN,
    "groups above the header": ",trait,trait,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n", 5) + "\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "header again": CLEAN.replace("\nL6", f"\n{HEADER}\nL6"),
    "thousands": grouped(",").to_csv(index=False),
    "thousands by points": grouped(".").to_csv(index=False, sep=";", decimal=","),
    "thousands by spaces": grouped("\u202f").to_csv(index=False),
    "units": TABLE.assign(seeds=[f"{n} /m²" for n in TABLE.seeds]).to_csv(index=False),
    "minus sign": CLEAN.replace("-", "−"),
    **{
        f"missing {word}": TABLE.to_csv(index=False, na_rep=word)
        for word in ("?", "NA", " . ", "#DIV/0!")
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMS)
def test_forms(read, name):
    same(read(FORMS[name]))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (f"{HEADER}\n,cm,count,\n{BODY}", "Row 2 .* units"),
        (CLEAN + "Total,1,2,\n", "Row 14 .* summary"),
        (CLEAN + "\nSource: the field book\n", "Row 15 .* note"),
    ],
)
def test_rows_that_are_no_records_are_named(read, content, what):
    with pytest.warns(UserWarning, match=what):
        same(read(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (TABLE.to_csv(index=False, na_rep="-999.00"), {"missing": ["-999"]}),
        (TABLE.T.to_csv(header=False), {"transpose": True}),
        ("a,b,c,d\n" + CLEAN, {"header_row": 2}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (gzip.compress(EUROPEAN.encode()), {"name": "t.csv.gz"}),
        (TABLE.set_index("line").to_parquet(), {"name": "t.parquet"}),
    ],
    ids=lambda value: "",
)
def test_options_and_formats(read, content, options):
    same(read(content, **options))


def test_no_header(read):
    names = [f"column_{n}" for n in (1, 2, 3, 4)]
    same(read(BODY), TABLE.set_axis(names, axis=1))
    assert read("1\t2.5\t3\n4\t\t5.5\t6\n7\t8.5\t9\n1\t2.5\t3\n", "t.txt").iloc[1].tolist() == [
        4,
        5.5,
        6,
    ]
    assert read("  1  2.5 a\n 10 12.5 b\n  3  1.0 a\n", "t.txt").shape == (3, 3)


def test_numbers_can_be_names(read):
    spectra = pd.DataFrame(
        np.random.default_rng(0).random((9, 4)), columns=["400", "402", "404", "406"]
    )
    same(read(spectra.to_csv(index=False)), spectra)
    assert list(read(spectra.set_axis(range(4), axis=1).to_csv(index=False))) == list("0123")


def test_what_only_looks_like_a_number(read):
    found = read("plot,share,sown,allele\n007,12%,01.02.2026,-\n010,0.5%,02.02.2026,+\n")
    assert found.to_numpy().tolist() == [
        ["007", 0.12, "01.02.2026", "-"],
        ["010", 0.005, "02.02.2026", "+"],
    ]


def test_long_codes_and_numbers_that_were_stored_as_text(read):
    assert (
        read("code,a\n12345678901234567890123,1.5\n12345678901234567890124,2\n").code[1][-2:]
        == "24"
    )
    same(read(TABLE.astype(str).to_parquet(), "t.parquet"))


@pytest.mark.parametrize(("decimal", "expected"), [(",", 1.234), (".", 1234)])
def test_an_ambiguous_number(read, decimal, expected):
    with pytest.raises(ValueError, match="'a' has 1,234.*--decimal"):
        read("a;b\n1,234;x\n5,678;y\n")
    assert read("a;b\n1,234;x\n5,678;y\n", decimal=decimal).a[0] == expected


def test_a_stray_word_is_reported_with_its_row(read):
    with pytest.warns(UserWarning, match="'height' holds numbers, but row 8 has 'lodged'"):
        read("Trial\n\n" + CLEAN.replace("-1.5", "lodged", 1))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "holds no table"),
        (HEADER, {}, "no rows"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (CLEAN + "L9,1,5,2,Kiel\n", {}, "Row 14 .* 5 fields"),
        (CLEAN.replace("L3", '"L3'), {}, "Row 5 .* quote open"),
        (CLEAN.replace("seeds", "height"), {}, "two columns named 'height'"),
        ("x,2,3\n" + "1.5,2,3\n2.5,1,4\n" * 5, {}, "--header-row 1"),
        (CLEAN, {"sheet": "a"}, "not a workbook"),
        (gzip.compress(CLEAN.encode())[:-9], {"name": "t.gz"}, "not a whole gzip"),
        *((CLEAN, {"name": f"t.{kind}"}, "cannot be") for kind in ("xlsx", "parquet", "arff")),
        ("1 1:1 99999999:1\n-1 1:2\n", {}, "The limits are"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refusals(read, content, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, **options)


def test_size_limits(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**29 + 1)
    with pytest.raises(ValueError, match="more than 512 MiB"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr("gpusvm.tables.limits.MOST_BYTES", 2000)
    with pytest.raises(ValueError, match="which is the limit"):
        read(gzip.compress(CLEAN.encode() * 50), "t.csv.gz")


def workbook(path, **sheets):
    with Workbook(path) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "Trial of 2026")
            for number, row in enumerate([list(table), *table.to_numpy(object, na_value="")]):
                sheet.write_row(number + 2, 1, row)
    return path


def test_workbooks(tmp_path):
    same(read_table(workbook(tmp_path / "a.xlsx", Notes=TABLE[["site"]], Data=TABLE)))
    path = workbook(tmp_path / "b.xlsx", Wet=TABLE[::-1], Dry=TABLE)
    with pytest.raises(ValueError, match="'Wet', 'Dry'. Choose one with --sheet"):
        read_table(path)
    same(read_table(path, sheet="dry"))
    same(read_table(path, sheet=2))
    assert read_table(path, sheet=2, numbered=True).index[0] == 4


@pytest.mark.filterwarnings("error")
def test_a_merged_label_fills_its_rows(tmp_path):
    with Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["site", "height"])
        sheet.write_column(1, 1, [71, 80, 66])
        sheet.merge_range(1, 0, 3, 0, "Kiel")
    assert read_table(tmp_path / "t.xlsx").site.tolist() == ["Kiel"] * 3


def test_opendocument(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(',')))}</table:table-row>"
        for line in CLEAN.splitlines()
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    same(read_table(tmp_path / "t.ods"))


def test_arff_and_libsvm(read, tmp_path):
    found = read(
        "% c\n@relation r\n@attribute a Real\n@attribute k {1,2}\n@data\n1.5,2\n?,?\n", "t.arff"
    )
    assert (found.iloc[0].tolist(), found.iloc[1].isna().all()) == ([1.5, "2"], True)
    X = np.array([[0, 1.5, 0], [2, 0, 3]])
    for first in 0, 1:
        dump_svmlight_file(X, [1, -1], str(tmp_path / "t"), zero_based=not first)
        found = read_table(tmp_path / "t")
        assert (found.to_numpy().tolist(), found.columns[1]) == (
            np.c_[[1, -1], X].tolist(),
            f"feature_{first}",
        )


@given(
    st.lists(st.floats(-1e9, 1e9, allow_subnormal=False), min_size=2, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (";", "."), ("|", ",")]),
    st.text('ab ,;"\né', min_size=1, max_size=6),
)
def test_any_numbers_and_text_come_back_exactly(tmp_path_factory, values, marks, text):
    table = pd.DataFrame({"name": f"x{text}y", "value": values, "half": 0.5})
    path = tmp_path_factory.getbasetemp() / "any.csv"
    table.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert read_table(path).to_numpy().tolist() == table.to_numpy().tolist()


@needs_data
def test_files_as_they_were_published():
    def tidy(name):
        return pd.read_csv(DATA / name)

    saved = DATA / "as_saved"
    pd.testing.assert_frame_equal(
        read_table(saved / "Dry_Bean_Dataset.csv"),
        tidy("dry_bean.csv"),
        check_dtype=False,
        rtol=1e-6,
    )
    seeds, oils = read_table(saved / "seeds_dataset.txt"), tidy("spectra_olive_oil.csv")
    np.testing.assert_array_equal(seeds.iloc[:, :7], tidy("wheat_seeds.csv").iloc[:, :7])
    rice = [read_table(saved / f"Rice_Cammeo_Osmancik.{kind}") for kind in ("xlsx", "arff")]
    np.testing.assert_allclose(rice[0].iloc[:, :7], rice[1].iloc[:, :7], rtol=1e-6)
    assert rice[0].Class.tolist() == rice[1].Class.tolist()
    X, y = load_svmlight_file(saved / "heart_scale")
    np.testing.assert_array_equal(read_table(saved / "heart_scale"), np.c_[y, X.toarray()])
    with pytest.raises(ValueError, match="--transpose"):
        read_table(saved / "FTIR_Spectra_olive_oils.csv")
    turned = read_table(saved / "FTIR_Spectra_olive_oils.csv", transpose=True)
    np.testing.assert_allclose(turned.iloc[:, 3:], oils.iloc[:, 2:])
    assert turned.Wavenumbers.tolist() == oils.origin.tolist()
