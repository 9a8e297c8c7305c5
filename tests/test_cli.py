import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
import typer.main
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from typer.testing import CliRunner

import gpusvm
from gpusvm.cli.app import app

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
        target = [] if "--target" in options else ["--target", "kind"]
        return invoke("tune", path, *target, "--max-evals", 8, "--repeats", 1, *options)

    return run


def answer(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) | {"seconds": 0, "columns": 0}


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
    for options in [], ["--group", "line"]:
        assert answer(tune(table.to_csv(index=False), "--json", *options))["test_score"] < 0.6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            ["--kernel", "linear", "--metric", "f1_macro", "--folds", 3],
            {"n_folds": 3, "metric": "macro F1"},
        ),
        (["--kernel", "poly", "--metric", "kappa"], {"kernel": "poly"}),
        (["--target", "a", "--metric", "rmse"], {"task": "regression", "n_features": 3}),
        (["--target", "a", "--classes", 4, "--drop", "kind,b"], {"n_classes": 4, "n_features": 1}),
        (["--target", "a", "--thresholds", "-1,0.5"], {"breaks": [-1, 0.5]}),
        (["--target", "a", "--thresholds", "0", "--metric", "roc_auc"], {"metric": "AUC"}),
    ],
)
def test_options(tune, options, expected):
    found = answer(tune(CLEAN, "--json", *options))
    assert {name: found[name] for name in expected} == expected
    assert 0 < found["test_interval"][0] <= found["test_score"] <= found["test_interval"][1]


def test_a_regression_does_not_depend_on_its_units(tune):
    scores = [
        answer(tune(TABLE.assign(a=TABLE.a * unit).to_csv(index=False), "--json", "--target", "a"))[
            "test_score"
        ]
        for unit in (1, 1e-4, 1e5)
    ]
    assert scores == pytest.approx([scores[0]] * 3, abs=0.01)


def test_missing_values_and_the_columns_that_are_shown(tune):
    table = TABLE.assign(
        b=TABLE.b.mask(TABLE.index % 9 == 0), kind=TABLE.kind.mask(TABLE.index == 4)
    )
    result = tune(table.to_csv(index=False), "--json")
    assert answer(result)["n_rows"] == 89
    assert "left out: rows 6." in result.stderr
    assert result.stderr.index("number (3)") < result.stderr.index("Searching")


def edited(column, row, value):
    table = TABLE.astype(object)
    table.loc[row, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, [], "There is no file"),
        ("", [], "holds no table"),
        (b"a,b\n\xff,1", [], "UTF-8"),
        (CLEAN, ["--target", "kinds"], "no column 'kinds'. Did you mean 'kind'?"),
        (CLEAN, ["--classes", "3"], "holds classes"),
        (CLEAN, ["--target", "a", "--thresholds", "99"], "leave one class"),
        (CLEAN, ["--metric", "r2"], "must be one of accuracy"),
        (CLEAN, ["--metric", "roc_auc"], "needs two classes"),
        (CLEAN, ["--kernel", "gauss"], "kernel must be one of"),
        (CLEAN, ["--optimizer", "best"], "optimizer must be one of"),
        (CLEAN, ["--device", "cuda"], "needs an NVIDIA card"),
        (CLEAN, ["--memory-limit", "1kB"], "needs a memory limit of at least"),
        (CLEAN + "1,2,3,oat,5\n", [], "Row 92"),
        (CLEAN.replace("a,b", "a,a"), [], "two columns named 'a'"),
        (edited("b", 3, "lost"), [], "row 5 has 'lost'"),
        (edited("b", 3, "inf"), [], "row 5 has 'inf'"),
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


@pytest.mark.parametrize("command", ["tune", "study", "suite", "predict", "demo"])
def test_no_option_takes_a_second_value_in_silence(command):
    options = typer.main.get_command(app).commands[command].params
    single = [one for one in options if not (one.multiple or getattr(one, "is_flag", True))]
    assert single
    for option in single:
        result = invoke(command, option.opts[0], 1, f"{option.opts[0]}=2")
        assert result.exit_code == 2
        assert "takes one value, and is given 2 times" in result.stderr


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


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    table = TABLE.assign(soil=["clay", "sand", "007"] * 30, line=[f"L{n}" for n in range(90)])
    table.to_csv(folder / "t.csv", index=False)
    answer(
        invoke(
            "tune",
            folder / "t.csv",
            "--target",
            "kind",
            "--max-evals",
            8,
            "--out",
            folder,
            "--json",
        )
    )
    return folder, table


@pytest.fixture
def predict(results, tmp_path):
    def run(table, *options):
        table.to_csv(tmp_path / "new.csv", index=False)
        result = invoke("predict", results[0] / "model.gpusvm", tmp_path / "new.csv", *options)
        return result, result.stdout and pd.read_csv(io.StringIO(result.stdout), dtype=str)

    return run


def test_results_are_never_silently_overwritten(results):
    folder, _ = results
    assert len(pd.read_csv(folder / "results.csv")) == 8
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    again = "tune", folder / "t.csv", "--target", "kind", "--max-evals", 8, "--out", folder
    assert "--overwrite" in invoke(*again).stderr
    assert "other folds" in invoke(*again, "--resume", "--folds", 4).stderr
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    (folder / "figures" / "mine.png").touch()
    assert invoke(*again, "--overwrite", "--folds", 4).exit_code == 0
    assert {*before, folder / "figures" / "mine.png"} == {
        p for p in folder.rglob("*") if p.is_file()
    }


def test_a_refused_run_does_not_claim_its_folder(tune, tmp_path):
    for _ in range(2):
        assert (
            "needs a memory limit" in tune(CLEAN, "--out", tmp_path, "--memory-limit", "1kB").stderr
        )


def test_predict_matches_columns_by_name(results, predict):
    folder, table = results
    new = table.drop(columns="kind").assign(
        line=[f"{n:03}" for n in range(90)], soil=table.soil.str.upper()
    )
    result, found = predict(new.iloc[:, ::-1].rename(columns={"a": " A "}))
    assert "Warning" not in result.stderr
    assert (list(found), found.line[7]) == (["row", "line", "predicted_kind", "note"], "007")
    assert (
        found.predicted_kind.tolist()
        == gpusvm.load(folder / "model.gpusvm").predict(table).tolist()
    )
    assert (found.predicted_kind == table.kind).mean() > 0.8
    assert predict(new[2:3])[1].predicted_kind[0] == found.predicted_kind[2]


def test_predict_explains_what_is_new(results, predict):
    table = results[1].head(9)
    assert "needs the missing columns 'b'" in predict(table.drop(columns="b"))[0].stderr
    assert "row 3 has 'lost'" in predict(table.assign(b=[1, "lost", *range(7)]))[0].stderr
    result, found = predict(table.assign(a=[1e3, *table.a[1:]], soil=[*table.soil[:8], "peat"]))
    assert "'peat'" in result.stderr
    assert found.note.dropna().to_dict() == {
        0: "a: far outside the training range",
        8: "soil: unseen category",
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"metric": "kappa"}, lambda t, _: cohen_kappa_score(t.kind, t.predicted)),
        ({"target": "a", "metric": "mae"}, lambda t, _: (t.a - t.predicted).abs().mean()),
        (
            {"target": "a", "thresholds": [0]},
            lambda t, _: ((t.a > 0) == (t.predicted == "high")).mean(),
        ),
        (
            {"target": "a", "thresholds": [0], "metric": "roc_auc"},
            lambda t, m: roc_auc_score(t.a <= 0, m.estimator.decision_function(m.schema.encode(t))),
        ),
    ],
    ids=["classes", "numbers", "cut", "ranked"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_predict_scores_itself_as_the_model_was_scored(tmp_path, monkeypatch, options, expected):
    monkeypatch.setattr("gpusvm.studies.protocol.shuffles.N_SHUFFLES", 1)
    table, options = TABLE.assign(plot=np.arange(90) // 6), {"target": "kind"} | options
    quick = {"max_evals": 4, "repeats": 0, "group": "plot", "verbose": False}
    model = gpusvm.studies.tune(table[::2], **options, **quick).model
    gpusvm.save(model, tmp_path / "m")
    new = table[1::2].assign(predicted=lambda own: model.predict(own))
    written = new.assign(kind=new.kind.str.upper())
    written.loc[1, options["target"]] = None
    written.to_csv(tmp_path / "new.csv", index=False)
    result = invoke("predict", tmp_path / "m", tmp_path / "new.csv", "--json")
    found = answer(result)
    assert (found["score"], found["n_scored"]) == (pytest.approx(expected(new[1:], model)), 44)
    assert f"is {found['score']:.4f} (95% interval" in result.stderr
    assert "counting values of 'plot'" in result.stderr


def test_a_test_file_is_scored_as_predict_scores_it(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusvm.report.page.draw", lambda *_: {"image": ""})
    monkeypatch.setattr("gpusvm.studies.protocol.shuffles.N_SHUFFLES", 1)
    train, test, out = (tmp_path / name for name in ("train.csv", "test.csv", "out"))
    TABLE[::2].to_csv(train, index=False)
    TABLE[1::2].rename(columns=str.upper).to_csv(test, index=False, sep=";", decimal=",")
    options = "--target", "kind", "--max-evals", 4, "--json", "--out", out
    tuned = answer(invoke("tune", train, "--test", test, *options))
    found = answer(invoke("predict", out, test, "--json"))
    assert found["score"] == tuned["test_score"]
    assert found["score_interval"] == pytest.approx(tuned["test_interval"])


def test_predict_writes_files(results, predict, tmp_path):
    table = results[1].assign(line="=1+1")
    for name, expected in {"p.xlsx": "=1+1", "p.csv": "'=1+1"}.items():
        assert predict(table, "--out", tmp_path / name)[0].exit_code == 0
        assert gpusvm.read_table(tmp_path / name).line[0] == expected
        assert "--overwrite" in predict(table, "--out", tmp_path / name)[0].stderr
    assert predict(table, "--out", tmp_path / "new.csv", "--overwrite")[0].exit_code == 1


def test_predict_takes_a_model_from_python(tmp_path):
    TABLE.iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    model = gpusvm.SVC().fit(TABLE[["a", "b"]], TABLE.kind)
    gpusvm.save(model, tmp_path / "m")
    found = answer(invoke("predict", tmp_path / "m", tmp_path / "t.csv", "--json"))
    assert found["predictions"] == model.predict(TABLE[["a", "b"]]).tolist()
