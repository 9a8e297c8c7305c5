import gzip
import json
import sys

import numpy as np
import pandas as pd
import pytest
from gpusvm.cli.columns import Table, split_columns
from typer.testing import CliRunner

from gpusvm.cli.app import app
from gpusvm.search.replicates import find_units, split_units

from .cases import DATA, clouds, needs_data

X, y = clouds(90, 3, k=3, spread=2)
TABLE = pd.DataFrame(X.round(3), columns=["a", "b", "c"]).assign(
    kind=np.array(["oat", "rye", "emmer"])[y]
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def tune(tmp_path):
    def run(content, *options, name="table.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return invoke("tune", path, "--target", "kind", "--max-evals", 8, *options)

    return run


def answer(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) | {"seconds": 0}


def test_json_is_alone_on_standard_output(tune):
    result = tune(CLEAN, "--json", "--optimizer", "de", "--memory-limit", "1.5GiB")
    found = answer(result)
    assert (found["n_rows"], found["n_features"], found["n_evals"], found["device"]) == (
        90,
        3,
        8,
        "cpu",
    )
    assert set(found["best_params"]) == {"C", "gamma"}
    assert min(found["cv_score"], found["test_score"]) > 0.7
    assert "8/8" in result.stderr


def test_the_plain_report(tune):
    assert f"Test accuracy  {answer(tune(CLEAN, '--json'))['test_score']:.4f}" in tune(CLEAN).stdout


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("kind", "KIND"),
        "Trial of 2026,,,\n\n" + CLEAN.replace("\n", "\n,,,\n", 5),
        CLEAN.replace("\n", ",\n"),
        TABLE.to_csv(),
        TABLE.assign(line=[f"L{row}" for row in range(90)]).to_csv(index=False),
    ],
    ids=[
        "bom",
        "semicolons",
        "tabs",
        "spaces",
        "case",
        "title",
        "trailing",
        "row numbers",
        "names",
    ],
)
def test_files_as_people_save_them(tune, content):
    assert answer(tune(content, "--json")) == answer(tune(CLEAN, "--json"))


def test_gzip(tune):
    assert answer(tune(gzip.compress(CLEAN.encode()), "--json", name="t.csv.gz")) == answer(
        tune(CLEAN, "--json")
    )


def test_categories_are_features(tune):
    table = TABLE.assign(a=0, b=np.arange(90) % 17, c=TABLE.kind + "-soil")
    assert answer(tune(table.to_csv(index=False), "--json"))["test_score"] == 1


def test_replicates_score_chance_once_grouped(tune):
    table = TABLE.assign(kind=np.random.default_rng(0).permutation(TABLE.kind), line=np.arange(90))
    table = table.loc[table.index.repeat(3)].assign(a=lambda t: t.a + np.linspace(0, 1e-3, 270))
    assert "--group 'line'" in tune(table.to_csv(index=False)).stderr
    assert answer(tune(table.to_csv(index=False), "--json", "--group", "line"))["test_score"] < 0.6


@pytest.mark.parametrize("groups", [None, np.arange(180) // 4])
def test_copies_and_groups_stay_together(groups):
    labels = np.tile(y, 2)
    units = find_units(
        *Table(pd.DataFrame(np.tile(X, (2, 1))), labels, None if groups is None else groups % 45)
    )
    assert (units[:90] == units[90:]).all()
    assert groups is None or (pd.Series(units).groupby(groups).nunique() == 1).all()


def test_no_unit_is_split():
    units = np.arange(90) // 3
    for labels in y, units % 2:
        for train, test in split_units(labels, units, 0):
            assert len(train) + len(test) == 90
            assert not set(units[train]) & set(units[test])


def edited(column, row, value):
    table = TABLE.astype(object)
    table.loc[row, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, [], "There is no file"),
        ("", [], "needs a header"),
        (b"\xff\xfe\x00a", [], "UTF-8"),
        (CLEAN, ["--target", "kinds"], "no column 'kinds'. Did you mean 'kind'?"),
        (CLEAN, ["--target", "a"], "needs a column of classes"),
        (CLEAN, ["--optimizer", "best"], "optimizer must be one of"),
        (CLEAN, ["--device", "cuda"], "needs an NVIDIA card"),
        (CLEAN, ["--memory-limit", "1kB"], "needs a memory limit of at least"),
        (CLEAN + "1,2,3,oat,5\n", [], "Line 92"),
        (CLEAN.replace("a,b", "a,a"), [], "two columns named 'a'"),
        (edited("b", 3, None), [], "'b' has a missing value (NaN) on line 5"),
        (edited("b", 3, "lost"), [], "line 5 has 'lost'"),
        (edited("b", 3, "inf"), [], "line 5 has 'inf'"),
        (edited("kind", 80, "RYE"), [], "both 'rye' and 'RYE'"),
        (TABLE.assign(kind="oat").to_csv(index=False), [], "only one class"),
        (TABLE.head(7).to_csv(index=False), [], "too few rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_input_gets_one_line(tune, monkeypatch, content, options, cause):
    monkeypatch.setitem(sys.modules, "cupy", None)
    result = tune(content, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]


def test_demo(monkeypatch):
    monkeypatch.setattr("gpusvm.cli.demo.GRID", {"C": [0.1, 10], "gamma": [0.1]})
    found = answer(invoke("demo", "--json", "--device", "cpu"))
    assert found["best_params"] == {"C": 10, "gamma": 0.1}
    assert found["largest_gaps"]["cpu"] <= 0.005
    assert "C = 10, gamma = 0.1" in invoke("demo").stdout


@needs_data
def test_dry_beans():
    found = answer(
        invoke("tune", DATA / "dry_bean.csv", "--target", "Class", "--max-evals", 20, "--json")
    )
    assert 0.92 <= found["test_score"] <= 0.945


def test_one_name_spelled_in_two_ways():
    def labels(*names):
        table = pd.DataFrame({"x": ["1", "5", "2"], "y": names}, dtype=object)
        table.attrs["separator"] = ","
        return split_columns(table, "y", None, []).labels.tolist()

    assert labels("blé", "ble\u0301", "ｏｒｇｅ") == ["blé", "blé", "orge"]
    for other in "Red wheat.", "Red  wheat", "RED WHEAT":
        with pytest.raises(ValueError, match="both 'Red wheat' and"):
            labels("Red wheat", "Barley", other)
