"""Each command as a whole process, beside the script that a user would otherwise write."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from gpusvm import studies
from gpusvm.report.folder import write_report

from .calls import sheet
from .peers import record

# The same protocol as tune --repeats 0, with as many random candidates as its swarm has.
TUNE = """
import sys, joblib, pandas as pd
from scipy.stats import loguniform
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
X = pd.read_csv("table.csv").drop(columns="line"); y = X.pop("y"); d = X.shape[1]
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
space = {"svc__C": loguniform(0.1, 1000), "svc__gamma": loguniform(0.001 / d, 10 / d)}
search = RandomizedSearchCV(
    make_pipeline(StandardScaler(), SVC()), space,
    n_iter=int(sys.argv[1]), n_jobs=-1, random_state=0,
).fit(X, y)
joblib.dump(search.best_estimator_, "model.joblib")
print(search.best_score_)
"""
PREDICT = """
import joblib, pandas as pd
table = pd.read_csv("new.csv")
found = joblib.load("model.joblib").predict(table.drop(columns=["line", "y"]))
print(table[["line", "y"]].assign(found=found).to_csv())
"""
SAMPLES = {
    "kernels": "wheat_traits.csv --target grain_yield_dt_ha",
    "baselines": "dry_bean.csv --target Class",
    "spectra, olive oil": "spectra_olive_oil.csv --target origin --group sample",
    "spectra, forages": "spectra_forages.csv.gz --target forage_type",
    "fuzzy": "soybean_large.csv --target class",
    "markers": "barley_traits.csv --target yield --group line --markers barley_markers.csv",
}


def python(folder, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True, text=True).stdout


def gpusvm(folder, *arguments):
    return python(folder, "-m", "gpusvm", *arguments)


@pytest.fixture(autouse=True)
def not_quick(pytestconfig):
    if pytestconfig.option.quick:
        pytest.skip("not in the quick form")


def alone(benchmark, name, run):
    benchmark.group = "commands"
    benchmark.extra_info.update(name=name)
    assert benchmark.pedantic(run, rounds=1) is not False


@pytest.mark.parametrize("n_rows", [200, 3000])
def test_tune(benchmark, pytestconfig, tmp_path, n_rows):
    sheet(n_rows, 10).to_csv(tmp_path / "table.csv", index=False)
    ours = partial(gpusvm, tmp_path, "tune", "table.csv", "--target", "y", "--repeats", 0, "--json")
    peers = {"a scikit-learn script": partial(python, tmp_path, "-c", TUNE, 100)}

    def gap(found, theirs):  # the splits differ, so only a clearly worse result counts
        return max(0, float(theirs) - json.loads(found)["cv_score"] - 0.05)

    record(benchmark, pytestconfig, f"tune, {n_rows:,} rows", 1, ours, peers, gap, "commands")


@pytest.mark.parametrize("n_rows", [100, 300_000])
def test_predict(benchmark, pytestconfig, tmp_path, n_rows):
    table = sheet(2000, 10)
    table.to_csv(tmp_path / "table.csv", index=False)
    table.sample(n_rows, replace=True, random_state=0).to_csv(tmp_path / "new.csv", index=False)
    studies.tune(table, "y", max_evals=10, out=tmp_path / "out", verbose=False)
    python(tmp_path, "-c", TUNE, 10)
    ours = partial(gpusvm, tmp_path, "predict", "out", "new.csv")
    peers = {"a scikit-learn script": partial(python, tmp_path, "-c", PREDICT)}

    def gap(found, theirs):  # the models differ
        return abs(found.count("\n") - theirs.strip().count("\n") - 1)

    record(benchmark, pytestconfig, f"predict, {n_rows:,} rows", 1, ours, peers, gap, "commands")


@pytest.mark.parametrize("command", ["--help", "doctor", "demo", "suite"])
def test_other_commands(benchmark, pytestconfig, tmp_path, command):
    more = [pytestconfig.rootpath / "docs/suite.toml"] * (command == "suite")
    alone(benchmark, command, partial(gpusvm, tmp_path, command, *more))


@pytest.mark.parametrize("name", SAMPLES)
def test_study_on_its_sample(benchmark, pytestconfig, tmp_path, name):
    if not pytestconfig.option.data:
        pytest.skip("needs --data")
    arguments = "study", name.partition(",")[0], *SAMPLES[name].split(), "--out", tmp_path
    alone(benchmark, f"study {name}", partial(gpusvm, pytestconfig.option.data, *arguments))


def generated(name, n_rows):
    table, rng = sheet(n_rows, 12), np.random.default_rng(0)
    numbers = table.filter(like="trait").to_numpy()
    if name == "spectra":
        values = numbers @ rng.normal(size=(12, 300)).cumsum(1) + rng.normal(size=(n_rows, 300))
        return pd.DataFrame(values).add_suffix(" nm").assign(y=table.y)
    if name == "markers":
        return (
            pd.DataFrame((numbers @ rng.normal(size=(12, 200)) > 0) * 1)
            .add_prefix("m")
            .assign(y=table.y)
        )
    return table


@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("name", ["kernels", "baselines", "spectra", "fuzzy", "markers"])
def test_study_on_other_data(benchmark, tmp_path, name, scale):
    n_rows = scale * (100 if name == "spectra" else 300)
    generated(name, n_rows).to_csv(tmp_path / "table.csv", index=False)
    run = partial(gpusvm, tmp_path, "study", name, "table.csv", "--target", "y", "--out", "out")
    alone(benchmark, f"study {name}, {n_rows:,} generated rows", run)


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_drawing_a_report(benchmark, tmp_path, n_rows):
    report = studies.tune(sheet(n_rows, 10), "y", max_evals=10, verbose=False)
    alone(
        benchmark,
        f"drawing tune's report, {n_rows:,} rows",
        partial(write_report, report, tmp_path),
    )
