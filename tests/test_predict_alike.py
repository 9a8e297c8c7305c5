"""A saved model reads a new table as its training table was read."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusvm
from gpusvm.cli.app import app

N = 60
rng = np.random.default_rng(0)
PLAIN = pd.DataFrame(
    {
        "mass": rng.uniform(1, 9, N).round(2),
        "moisture": rng.uniform(0.1, 0.2, N).round(2),
        "seeds": rng.integers(1000, 9000, N),
        "höhe": rng.normal(90, 5, N).round(1),
        "stage": ["1.1", "1.10", "ripe"] * (N // 3),
    }
)
LABELS = np.where(PLAIN.mass > 5, "01", "02")
TYPED = PLAIN.assign(
    mass=[f"{value} kg".replace(".", ",") for value in PLAIN.mass],
    moisture=[f"{100 * value:.0f}%" for value in PLAIN.moisture],
    seeds=[f"{value:,}".replace(",", ".") for value in PLAIN.seeds],
    höhe=[-200, *PLAIN.höhe[1:]],
)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def european(table):
    return table.to_csv(index=False, sep=";", decimal=",").encode("cp1252")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alike")
    (folder / "t.csv").write_bytes(european(TYPED.assign(y=LABELS)))
    reading = "--encoding", "cp1252", "--missing", "-200", "--categorical", "stage"
    done = invoke(
        "tune", folder / "t.csv", "--target", "y", "--max-evals", 8, "--out", folder, *reading
    )
    assert done.exit_code == 0, done.stderr
    return folder / "model.gpusvm"


@pytest.fixture
def predict(model, tmp_path):
    def run(content):
        is_bytes = isinstance(content, bytes)
        (tmp_path / "new.csv").write_bytes(
            content if is_bytes else content.to_csv(index=False).encode()
        )
        done = invoke("predict", model, tmp_path / "new.csv")
        return done.stderr if done.exit_code else pd.read_csv(io.StringIO(done.stdout), dtype=str)

    return run


def test_the_training_options_need_no_repeating(model, predict):
    expected = gpusvm.load(model).predict(PLAIN.assign(höhe=[np.nan, *PLAIN.höhe[1:]]))
    assert (expected == LABELS).mean() > 0.8
    for content in european(TYPED), PLAIN.assign(höhe=TYPED.höhe):
        found = predict(content)
        assert found.predicted_y.tolist() == expected.tolist()
        assert found.note.isna().all()
    assert gpusvm.load(model).predict(TYPED.assign(seeds=PLAIN.seeds)).tolist() == list(expected)


def test_a_new_file_need_not_share_the_training_layout(tmp_path):
    table = PLAIN.drop(columns="stage").assign(y=PLAIN.mass + rng.normal(size=N))
    table.T.to_csv(tmp_path / "turned.csv", header=False)
    table.to_csv(tmp_path / "upright.csv", index=False)
    options = "--target", "y", "--max-evals", 8, "--out", tmp_path, "--transpose"
    assert invoke("tune", tmp_path / "turned.csv", *options).exit_code == 0
    expected = gpusvm.load(tmp_path / "model.gpusvm").predict(table)
    for name in "turned.csv", "upright.csv":
        found = pd.read_csv(io.StringIO(invoke("predict", tmp_path, tmp_path / name).stdout))
        np.testing.assert_allclose(found.predicted_y, expected)


def test_one_row_that_shows_neither_its_decimal_mark_nor_that_a_code_is_text(predict):
    found = predict(european(TYPED[1:2].assign(mass="8 kg", höhe=90)))
    assert (found.predicted_y[0], found.note.isna().all()) == ("01", True)


def test_codes_that_are_one_number_are_told_apart(model):
    table = gpusvm.load(model)
    table.estimator.predict = lambda X: X[:, -1]
    assert table.predict(PLAIN[:2]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mass": "11 lb"}, "'mass' is in 'lb', but in training it was in 'kg'"),
        ({"moisture": 12}, "'moisture' is in plain numbers, but in training it was in '%'"),
        ({"höhe": "35 in"}, "'höhe' is in 'in', but in training it was in plain numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:Column .stage. holds numbers")
def test_another_unit_is_refused(model, predict, tmp_path, changes, cause):
    table = PLAIN.assign(**changes)
    assert cause in predict(table)
    for frame in table, gpusvm.read_table(tmp_path / "new.csv"):
        with pytest.raises(ValueError, match=cause):
            gpusvm.load(model).predict(frame)


def test_another_unit_under_the_header_is_refused(predict):
    header, body = PLAIN.to_csv(index=False).split("\n", 1)
    assert len(predict(f"{header}\n(kg),,count,cm,\n{body}".encode())) == N
    assert "under the unit 'lb'" in predict(f"{header}\n(lb),,count,cm,\n{body}".encode())


def test_other_columns_are_passed_on_as_typed(predict):
    others = {"line": ["1.1", "1.10"], "cross": ["1E5", "2E3"], "dose": ["5 g", "7 g"]}
    assert predict(PLAIN[:2].assign(**others))[list(others)].to_dict("list") == others


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_escape_codes_do_not_reach_a_terminal(model, tmp_path):
    PLAIN[:2].assign(line="\x1b[31mred").to_csv(tmp_path / "new.csv", index=False)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "gpusvm", "predict", model, tmp_path / "new.csv"]
    subprocess.run(command, stdout=terminal, check=True, cwd=Path(__file__).parents[1])
    shown = os.read(screen, 9999)
    os.close(screen), os.close(terminal)
    assert (b"\x1b" in shown, b"\\x1b[31mred" in shown) == (False, True)
