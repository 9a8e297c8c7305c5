"""What checkpoints, clusters and limits on memory cost, and how soon Ctrl-C works."""

import signal
import subprocess
import sys
import time
from itertools import count
from statistics import median

import psutil
import pytest
from scipy.stats import loguniform
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import LSSVC, SVC, GridSearchCV, SearchCV
from gpusvm.optimizers import PSO

from .calls import sheet, table
from .measure import measured

SPACE = {"C": loguniform(0.1, 100), "gamma": loguniform(0.001, 1)}
FIFTY = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=0)
SEARCHES = {
    "a swarm of 5,000 on 240 rows": lambda: (swarm(50, 100, cv=FIFTY), table(240, 10, 3)),
    "a grid of 30 on 10,000 rows": lambda: (
        GridSearchCV(
            SVC(),
            {"C": [0.1, 1, 3, 10, 30], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]},
            refit=False,
        ),
        table(10_000, 10, 3),
    ),
}


def swarm(population, generations, **options):
    options |= {"max_evals": population * generations, "patience": None, "refit": False}
    return SearchCV(SVC(), SPACE, optimizer=PSO(population), random_state=0, **options)


@pytest.fixture(autouse=True)
def group(benchmark, pytestconfig):
    if pytestconfig.option.quick:
        pytest.skip("not in the quick form")
    benchmark.group = "sweeps"


def seconds(search, data):
    started = time.perf_counter()
    search.fit(*data)
    return time.perf_counter() - started


@pytest.mark.parametrize("name", SEARCHES)
def test_checkpoint(benchmark, tmp_path, name):
    """Runs with and without take turns, so that both meet the same noise."""
    (search, data), numbers, ratios = SEARCHES[name](), count(), []

    def without():
        ratios.append(seconds(search.set_params(checkpoint=None), data))

    def with_one():
        ratios[-1] = (
            seconds(search.set_params(checkpoint=tmp_path / str(next(numbers))), data) / ratios[-1]
        )

    benchmark.pedantic(with_one, setup=without, rounds=9)
    note = f"{median(ratios) - 1:+.1%} over the same search without one"
    benchmark.extra_info.update(name=f"checkpoint, {name}", note=note)
    assert median(ratios) > 0.5


@pytest.mark.parametrize("n_workers", [1, 2])
@pytest.mark.parametrize(("n_rows", "n_generations"), [(30, 200), (500, 30), (3000, 4)])
def test_cluster(benchmark, n_rows, n_generations, n_workers):
    distributed, data = pytest.importorskip("distributed"), table(n_rows, 10, 3)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.Client(n_workers=n_workers, **options) as client:
        swarm(20, 2, client=client).fit(*data)
        benchmark.pedantic(swarm(20, n_generations, client=client).fit, data, rounds=3)
    here = median(seconds(swarm(20, n_generations, n_jobs=n_workers), data) for _ in range(3))
    each = [1000 * total / n_generations for total in (benchmark.stats["median"], here)]
    note = "ms per generation: {:.1f} on the cluster, {:.1f} on as many threads".format(*each)
    benchmark.extra_info.update(name=f"Dask, {n_rows:,} rows, {n_workers} workers", note=note)
    assert here > 0


def test_200_000_rows_within_6_gib(benchmark, tmp_path):
    sheet(200_000, 10, 2).to_csv(tmp_path / "table.csv", index=False)
    options = "tune table.csv --target y --max-evals 2 --memory-limit 6GiB"
    peaks = []

    def run():
        with psutil.Popen(
            [sys.executable, "-m", "gpusvm", *options.split()], cwd=tmp_path
        ) as process:
            while process.poll() is None:
                peaks.append(process.memory_info().rss)
                time.sleep(0.02)
        return process.returncode

    assert benchmark.pedantic(run, rounds=1) == 0
    benchmark.extra_info.update(name="tune, 200,000 rows, 2 candidates, 6 GiB", mb=max(peaks) / 1e6)
    assert max(peaks) < 8 * 2**30


def test_ctrl_c(benchmark, tmp_path):
    sheet(100_000, 30, 2).to_csv(tmp_path / "table.csv", index=False)
    command = [sys.executable, "-m", "gpusvm", "tune", "table.csv", "--target", "y", "--out", "out"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores
    with subprocess.Popen(command, cwd=tmp_path) as process:
        time.sleep(15)

        def stop():
            process.send_signal(signal.SIGINT)
            return process.wait()

        assert benchmark.pedantic(stop, rounds=1) == 130
    benchmark.extra_info.update(name="from Ctrl-C to the end of tune, 100,000 rows")


USUAL = {"rows": 2000, "features": 20, "classes": 3, "folds": 5, "candidates": 12}


@pytest.mark.parametrize("model", ["SVC", "pipeline", "LSSVC"])
@pytest.mark.parametrize("more", ["nothing", *USUAL])
def test_tenfold_search(benchmark, model, more):
    size = {name: n * (10 if name == more else 1) for name, n in USUAL.items()}
    n_rows, d = size["rows"] // (5 if model == "LSSVC" else 1), size["features"]
    gammas = loguniform(0.1 / d, 3 / d).ppf(
        [(n + 0.5) / (size["candidates"] // 4) for n in range(size["candidates"] // 4)]
    )
    estimator, grid = (
        LSSVC() if model == "LSSVC" else SVC(),
        {
            "C": [0.1, 1, 10, 100],
            "gamma": gammas,
        },
    )
    if model == "pipeline":
        estimator, grid = (
            make_pipeline(StandardScaler(), estimator),
            {f"svc__{n}": v for n, v in grid.items()},
        )
    search, data = (
        GridSearchCV(estimator, grid, cv=size["folds"], refit=False),
        table(n_rows, d, size["classes"]),
    )
    _, taken, mb = measured(lambda: search.fit(*data), 0.005)
    benchmark.group = "tenfold"
    benchmark.extra_info.update(
        name=f"{model}, ten times the {more}".replace("ten times the nothing", "as usual"), mb=mb
    )
    assert benchmark.pedantic(search.fit, data, rounds=1 if taken > 1 else 5).best_score_ > 0
