"""Searches and suites on a real Dask cluster, on this machine's loopback."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import friedmanchisquare
from sklearn.base import clone

from gpusvm import SVC, GridSearchCV, cross_val_score, studies
from gpusvm.devices import Limits, open_device
from gpusvm.stats import rank_methods
from gpusvm.sweeps import cluster

from .protocol import replicates
from .sweeping import ROOT, SEARCHES, X, assert_same_results, n_stored, y
from .test_cli import CLEAN, answer, invoke

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as found,
    ):
        yield found


@pytest.mark.parametrize("name", SEARCHES)
def test_the_scores_are_those_of_one_machine(client, name, monkeypatch):
    expected = SEARCHES[name]().fit(X, y)
    monkeypatch.setattr(
        "gpusvm.search.batched.BatchedScorer.score", None
    )  # here, not on the workers
    monkeypatch.setattr("gpusvm.search.one_by_one._fit_and_score", None)
    assert_same_results(clone(SEARCHES[name](client=client)).fit(X, y), expected)


def test_each_worker_gets_the_data_once_and_drops_it(client, monkeypatch):
    stocked, run = [], client.run

    def spy(function, *arguments, **options):
        stocked.extend(options.get("workers", ()))
        return run(function, *arguments, **options)

    client.wait_for_workers(2)
    monkeypatch.setattr(client, "run", spy)
    search = SEARCHES["swarm"](client=client).fit(X, y)
    assert sorted(stocked) == sorted(client.nthreads())
    assert not any(run(lambda dask_worker: list(cluster._shelf(dask_worker)[0])).values())
    assert pickle.loads(pickle.dumps(search)).best_params_ == search.best_params_


class Fatal:
    """A scorer that kills the first worker to use it late in a search."""

    def __init__(self, flag):
        self._flag, self._calls = flag, 0

    def __call__(self, model, X, y):
        self._calls += 1
        if self._calls == 30 and not self._flag.exists():
            self._flag.touch()
            os.kill(os.getpid(), 9)
        return model.score(X, y)


@pytest.mark.parametrize("name", ["grid", "swarm"])
def test_a_worker_is_killed(client, name, tmp_path):
    client.wait_for_workers(2)
    before = set(client.nthreads())
    search = SEARCHES[name](
        client=client, scoring=Fatal(tmp_path / "killed"), checkpoint=tmp_path / "c"
    )
    assert_same_results(search.fit(X, y), SEARCHES[name]().fit(X, y))
    assert before - set(client.nthreads())
    assert n_stored(tmp_path / "c") > 1
    assert_same_results(search, clone(search).set_params(client=None).fit(X, y))


@pytest.fixture
def lone_worker():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as found,
    ):
        yield found


def test_the_only_worker_is_killed(lone_worker, tmp_path):
    search = SEARCHES["grid"](client=lone_worker, scoring=Fatal(tmp_path / "killed"))
    assert_same_results(search.fit(X, y), SEARCHES["grid"]().fit(X, y))
    assert (tmp_path / "killed").exists()


def test_a_part_that_kills_every_worker(lone_worker, monkeypatch):
    def double(part):
        return os.kill(os.getpid(), 9) if part == 2 else 2 * part

    monkeypatch.setattr(cluster, "MOST_DEATHS", 1)
    parts = iter([1, 2, 3])
    with cluster.Crew(lone_worker, double, Limits()) as crew:
        found = dict(crew.run(lambda _: next(parts, None), lambda part: "fatal"))
    assert found == {1: 2, 2: "fatal", 3: 6}


def test_nested_validation_and_errors(client):
    scores = [cross_val_score(SEARCHES["grid"](client=one), X, y, cv=2) for one in (client, None)]
    np.testing.assert_array_equal(*scores)
    with pytest.raises(MemoryError, match="needs a memory limit"):
        SEARCHES["grid"](client=client, memory_limit=1000).fit(X, y)
    with pytest.raises(ValueError, match="must be a distributed.Client"):
        GridSearchCV(SVC(), {}, client="tcp://127.0.0.1:1").fit(X, y)


def test_workers_on_one_machine_take_its_cards_in_turn(emulate):
    emulate(n_cards=2)
    for rank, name in enumerate(["cuda:0", "cuda:1", "cuda:0"]):
        with Limits(rank=rank).applied():
            assert open_device("cuda").name == name


def test_the_command_takes_a_scheduler(client, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(CLEAN)
    command = "tune", tmp_path / "t.csv", "--target", "kind", "--max-evals", 12, "--json"
    assert answer(invoke(*command, "--scheduler", client.scheduler.address)) == answer(
        invoke(*command)
    )
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[dask]"' in invoke(*command, "--scheduler", client.scheduler.address).stderr


@pytest.mark.parametrize("study", [studies.markers, studies.baselines])
def test_a_study_on_the_cluster(client, monkeypatch, study):
    monkeypatch.setattr("gpusvm.studies.protocol.shuffles.N_SHUFFLES", 3)
    table = pd.DataFrame(X[:60] > 0).astype(int).assign(y=X[:60].sum(axis=1))
    options = {"max_evals": 4, "folds": 2, "repeats": 0, "verbose": False}
    here, there = (study(table, "y", client=one, **options) for one in (None, client))
    pd.testing.assert_frame_equal(here.results, there.results)


SUITE = """
datasets = ["iris", {bundled = "diabetes", classes = 2}, {file = "t.csv", target = "kind"}]
optimizers = ["pso", "random"]
max_evals = 8
folds = 2
inner_folds = 2
[[models]]
kernel = "rbf"
[[models]]
estimator = "sklearn.neighbors.KNeighborsClassifier"
space = {n_neighbors = {integers = [1, 9]}}
[[models]]
name = "Bayes"
estimator = "sklearn.naive_bayes.GaussianNB"
params = {priors = [0.2, 0.3, 0.5]}
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusvm.report.page.DPI", 30)
    (tmp_path / "t.csv").write_text(CLEAN)

    def run(text=SUITE, **options):
        (tmp_path / "suite.toml").write_text(text)
        return studies.suite(tmp_path / "suite.toml", verbose=False, **options)

    return run


def test_a_suite_goes_on_past_failures_and_resumes(suite, tmp_path, monkeypatch):
    report = suite(out=tmp_path / "out")
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert len(results) == 3 * 5 * 2
    assert set(results.dataset[results.error.notna()]) == {"diabetes"}  # three priors
    assert results.query("dataset == 'diabetes' and model == 'rbf'").score.between(0.65, 0.85).all()
    assert {"Mean ranks", "Friedman's test", "Post-hoc tests"} <= set(report.tables)
    with pytest.raises(ValueError, match="made with other model Bayes"):
        suite(SUITE.replace("0.2, 0.3", "0.3, 0.2"), out=tmp_path / "out", resume=True)
    more = suite("seeds = [0, 1]" + SUITE, out=tmp_path / "out", resume=True).results
    pd.testing.assert_frame_equal(more[more.seed == 0].reset_index(drop=True), report.results)


def test_a_suite_on_the_cluster(suite, client):
    here, there = (suite(client=one).results.drop(columns="seconds") for one in (None, client))
    pd.testing.assert_frame_equal(here, there)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("datasets = [", "suite.toml"),
        ("seeds = [0]", "datasets must be a list"),
        ("datasets = ['iris']\nseed = 1", "the key 'seed'"),
        ("datasets = ['iris', 'iris']", "listed twice"),
        ("datasets = ['iris']\noptimizers = ['best']", "optimizer must be"),
        ("datasets = ['iris']\nmodels = [{kernel = 'rbf', space = {C = 5}}]", "space of 'C'"),
        (
            "datasets = ['iris']\nmodels = [{estimator = 'os.getcwd'}]",
            "not a scikit-learn estimator",
        ),
        ("datasets = ['iris']\nmodels = [{estimator = 'absent.Model'}]", "cannot be imported"),
        ("datasets = [{bundled = 'iris', target = 'y'}]", "takes no target"),
        ("datasets = ['iris', {file = 'absent.csv', target = 'y'}]", "no file"),
        ("datasets = ['iris', {bundled = 'wine', drop = 'hues'}]", "wine: There is no column"),
        ("datasets = ['iris', 'diabetes']\nmetric = 'kappa'", "diabetes: The metric for"),
        (
            "datasets = ['iris']\nmodels = ['rbf', {name = 'a', kernel = 'rbf', params = {c = 1}}]",
            "Model a on iris: Invalid parameter 'c'",
        ),
        ("datasets = ['iris']\nmodels = [{kernel = 'rbf', space = {gama = [1]}}]", "key 'gama'"),
        (
            "datasets = ['iris', 'diabetes']\nmodels = [{estimator = 'sklearn.svm.SVC'}]",
            "SVC on diabetes: It is no regressor",
        ),
        (
            "datasets = ['diabetes', 'iris']\nmodels = [{estimator = 'sklearn.svm.SVR'}]",
            "SVR on iris: It is no classifier",
        ),
    ],
)
def test_a_mistake_in_a_suite_is_found_before_any_search(suite, text, cause, monkeypatch):
    monkeypatch.setattr("gpusvm.search.base.BaseSearch.fit", lambda *_: pytest.fail("it searched"))
    with pytest.raises(ValueError, match=cause):
        suite(text)


def test_a_suites_options_are_used_or_refused(suite, tmp_path):
    codes = np.arange(60) % 6
    pd.DataFrame({"code": codes, "y": codes % 2}).to_csv(tmp_path / "codes.csv", index=False)
    text = """
        datasets = [{file = "codes.csv", target = "y", categorical = "all"}]
        models = [{estimator = "sklearn.linear_model.LogisticRegression"}]
    """
    assert suite(text).results.score.min() == 1  # which no line through the codes reaches
    with pytest.raises(ValueError, match="does not take metric or seed"):
        suite(text, metric="kappa", seed=3)


def test_a_suite_names_every_method_in_a_tie(suite):
    twins = ", ".join(f"{{name = '{name}', estimator = 'sklearn.svm.SVC'}}" for name in "ab")
    dummy = "{estimator = 'sklearn.dummy.DummyClassifier'}"
    text = f"datasets = ['iris']\nseeds = {[*range(8)]}\nfolds = 2\nmodels = [{twins}, {dummy}]"
    first, second, *_ = suite(text).answer
    assert first.startswith("a and b tie for the best mean rank")
    assert "p < 0.001" in second


def test_a_suite_holds_out_the_units_that_tune_would(suite, tmp_path):
    replicates(np.random.default_rng(0))[0].to_csv(tmp_path / "copies.csv", index=False)
    text = """
        datasets = [
            {file = "copies.csv", target = "y"},
            {file = "copies.csv", target = "y", group = "none", name = "rows"},
        ]
        [[models]]
        estimator = "sklearn.neighbors.KNeighborsClassifier"
        params = {n_neighbors = 1}
    """
    scores = suite(text).results.groupby("dataset").score.mean()
    assert scores["copies"] < 0.7 < 0.95 < scores["rows"]


def test_the_example_suite(suite):
    text = (
        Path(ROOT, "docs/suite.toml")
        .read_text()
        .replace("[0, 1]", "[0]")
        .replace("= 40", "= 4")
        .replace("= 5", "= 2")
    )
    summary = suite(text).summary
    assert (summary["n_searches"], summary["n_failed"], len(summary["mean_ranks"])) == (60, 0, 6)


def test_ranks():
    scores = np.random.default_rng(0).integers(0, 5, (14, 4)) + np.array([0, 0, 1, 4])
    found = rank_methods(scores)
    assert found.friedman == pytest.approx(tuple(friedmanchisquare(*scores.T)))
    assert found.critical_difference == pytest.approx(
        1.25, abs=0.005
    )  # Demšar's example has this shape
    assert found.methods.letters.iloc[0] == "a" != found.methods.letters.iloc[-1]
    assert rank_methods({"a": [np.nan, 1], "b": [0, 2]}).methods.mean_rank.to_dict() == {
        "b": 1,
        "a": 2,
    }
