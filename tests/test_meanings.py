"""What numbers and labels stand for: codes for "missing", counters, counts and classes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusvm import read_table
from gpusvm.studies.options import Options
from gpusvm.studies.target import as_classes, is_continuous
from gpusvm.tables.reading import tidy
from gpusvm.tables.roles import assign_roles

from .protocol import problem_of

N = 600
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(90, 9, N).round(1), "y": rng.normal(7, 1, N).round(2)})


@pytest.fixture
def saved(tmp_path):
    def run(table, kind="csv", **options):
        if kind == "frame":
            return tidy(table)
        path = tmp_path / f"t.{kind}"
        getattr(table, "to_excel" if kind == "xlsx" else f"to_{kind}")(path, index=False)
        return read_table(path, numbered=True, **options)

    return run


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (rng.normal(20, 4, N), -200, 40),
        (rng.normal(20, 4, N), -200, 1),
        (rng.uniform(0, 2000, N), -200, 40),
        (rng.normal(0, 4, N), -99.9, 1),
        (rng.normal(20, 4, N), 8888, 5),
        (rng.uniform(0, 9, N), -1, 30),
        (rng.integers(0, 3, N), 9, 30),
    ],
)
@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.filterwarnings("ignore:.* rows have no 'y'")
def test_a_code_for_missing_is_a_question(saved, name, values, code, count):
    table = TABLE.assign(**{name: np.where(np.arange(N) < count, code, values)})
    with pytest.raises(ValueError, match=f"'{name}' has {code} in {count} rows.*--missing.*--num"):
        assign_roles(saved(table), "y")
    data = assign_roles(saved(table, missing=[f"{name}={code}"]), "y")
    assert min(data.features.x.count(), len(data.target)) == N - count
    assert assign_roles(saved(table), "y", numeric=[name]).features.x.count() == N


def test_a_code_in_one_column_may_be_a_value_in_another(saved):
    table = TABLE.assign(x=[99, *TABLE.x[1:]], score=[99] * 9 + [1, 2, 3] * 197)
    with pytest.raises(ValueError, match="--missing 'score=99'"):
        assign_roles(saved(table), "y")
    found = saved(table, missing=["Score=99"])
    assert (found.x.count(), found.score.count()) == (N, N - 9)


@pytest.mark.parametrize(
    "values",
    [
        np.where(rng.random(N) < 0.3, 0, rng.normal(900, 9, N)),
        rng.choice([0, 1, 10, 100], N),
        rng.integers(-1, 2, N),
        rng.choice([-1, 0.5, 1], N),
        rng.integers(-1, 30, N),
        rng.lognormal(3, 2, N).round(),
        rng.normal(50, 30, N).clip(0, 100).round(),
    ],
)
def test_measurements_are_no_codes(values):
    assert assign_roles(TABLE.assign(x=values), "y").features.x.tolist() == values.tolist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 999), st.integers(60, 300), st.integers(25, 200))
def test_roles_do_not_depend_on_the_order_of_the_rows(seed, n, span):
    rng = np.random.default_rng(seed)
    table = TABLE[:n].assign(
        age=rng.integers(20, 20 + span, n), stake=np.arange(n) + np.arange(n) // 20 * 80 + 101
    )
    for name in table:
        roles = assign_roles(table.sort_values(name), "y").roles
        assert (roles["age"], roles["stake"]) == ("number", "identifier (left out)")


@pytest.mark.parametrize("by", ["day", "x"])
def test_a_counter_that_repeats_is_a_question(by):
    table = TABLE[:90].assign(day=np.arange(90) // 3 + 5).sort_values(by)
    with pytest.raises(ValueError, match="--group 'day'.*--numeric 'day'"):
        problem_of(table)
    assert "day" in assign_roles(table, "y", numeric=["day"]).features
    assert problem_of(table, group="day").units.columns == ["day"]


@pytest.mark.parametrize(
    "counts", [rng.normal(20, 3.5, N).round(), rng.integers(8, 32, N), rng.poisson(2, N)]
)
def test_a_count_is_a_question(counts):
    values = assign_roles(TABLE.assign(y=counts), "y").target
    with pytest.raises(ValueError, match="--task regression.*--task classification"):
        is_continuous(values, Options())
    assert is_continuous(values, Options(task="regression"))
    assert not is_continuous(values, Options(task="classification"))


@pytest.mark.parametrize("shares", [[1] * 10, [80, 15, 5], [30, 2, 20, 3, 40, 5]])
def test_codes_of_classes_are_no_count(shares):
    codes = np.random.default_rng(0).choice(len(shares), N, p=np.divide(shares, sum(shares)))
    assert not is_continuous(assign_roles(TABLE.assign(y=codes), "y").target, Options())


def classes(table, **roles):
    return as_classes(assign_roles(table, "y", **roles).target).y.tolist()


@pytest.mark.parametrize("kind", ["frame", "parquet", "xlsx"])
@pytest.mark.parametrize("labels", [["1", "2"], ["01", "02"], ["1.10", "1.2", "2.0"], ["1E2", "3"]])
def test_labels_that_are_held_as_text_stay_text(saved, kind, labels):
    table = TABLE.assign(y=np.resize(labels, N))
    assert not is_continuous(assign_roles(saved(table, kind), "y").target, Options())
    assert classes(saved(table, kind)) == table.y.tolist()


@pytest.mark.parametrize(
    "labels", [["01", "02"], ["+1", "-1"], ["5%", "10%"], ["5 mg", "10 mg"], ["1E2", "2E1"], [1, 2]]
)
def test_labels_in_a_text_file_come_back_as_typed(saved, labels):
    assert classes(saved(TABLE.assign(y=labels * (N // 2)))) == labels * (N // 2)


def test_a_target_that_was_changed_after_reading_loses_its_old_labels(saved):
    table = saved(TABLE.assign(y=["+1", "-1"] * (N // 2)))
    table["y"] *= -1
    assert classes(table, categorical=["y"])[:2] == ["-1", "1"]


def test_two_labels_that_are_one_number(saved):
    labels = ["1.1", "1.10", "2.1"] * (N // 3)
    table = saved(TABLE.assign(y=labels, plot=labels))
    with pytest.raises(ValueError, match="both '1.1' and '1.10'.*--categorical"):
        classes(table)
    data = assign_roles(table, "y", categorical=["y", "plot"])
    assert data.target.tolist() == data.features["plot"].tolist() == labels


@pytest.mark.parametrize(
    ("usual", "slips"),
    [
        (["Red wheat", "Rye"], ["red  wheat", "RYE"]),
        (["Red wheat", "Rye"], ["Redwheat", " rye"]),
        (["yes", "no"], ["Yes", "No"]),
        (["Line 1", "Line 2"], ["line1", "LINE 2"]),
    ],
)
def test_a_slip_in_a_label_changes_nothing(usual, slips):
    clean = usual * (N // 2)
    typed = slips + clean[2:]
    with pytest.warns(UserWarning, match="other spellings"):
        data = assign_roles(TABLE.assign(y=typed, soil=typed, farm=typed), "y", groups=["farm"])
    assert data.target.tolist() == data.features.soil.tolist() == data.table.farm.tolist() == clean


@pytest.mark.parametrize(
    "codes",
    [["AA", "Aa", "aa"], ["AA", "Aa", "unknown"], ["AABB", "AaBb", "aabb"], ["A/A", "A/a", "a/a"],
     ["R", "r", "control"], ["AB", "Ab", "ab"]],
)  # fmt: skip
def test_codes_stay_distinct_however_rare(codes):
    typed = codes + codes[:1] * (N - 3)
    data = assign_roles(TABLE.assign(y=typed, locus=typed), "y")
    assert data.target.tolist() == data.features.locus.tolist() == typed


def test_a_short_label_that_is_common_in_two_cases_is_a_question():
    with pytest.raises(ValueError, match="both 'ABC' and 'Abc', in 300 and 300 rows"):
        assign_roles(TABLE.assign(y=["ABC", "Abc"] * 300), "y")
