"""How time and memory grow with rows and cores, and how long starting takes."""

import os
import subprocess
import sys
from functools import partial

import pytest

from .contenders import ours
from .measure import measured
from .workloads import Workload, generated, rbf

FIRST_SEARCH = """
import numpy as np, gpusvm
gpusvm.GridSearchCV(gpusvm.SVC(), {"gamma": [1, 2]}, cv=2).fit(np.eye(200), np.arange(200) % 3)
"""


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("n_rows", [1_000, 3_000, 10_000, 30_000, 100_000])
def test_growth(benchmark, pytestconfig, n_rows, n_jobs):
    if pytestconfig.option.quick and n_rows > 3_000:
        pytest.skip("not in the quick form")
    name = f"{n_rows} rows, n_jobs={n_jobs}"
    workload = Workload(
        name, "growth", generated(n_rows, 10, 4, class_sep=2), rbf([1, 10, 100], [0.03, 0.1]), 3
    )
    run = partial(ours, workload.load(pytestconfig.rootpath), n_jobs=n_jobs)
    scores, seconds, mb = measured(run, 0.005)
    benchmark.group = workload.group
    benchmark.extra_info.update(name=name, mb=mb)
    assert (benchmark.pedantic(run, rounds=1 if seconds > 3 else 5) == scores).all()


@pytest.mark.parametrize("start", ["importing scikit-learn", "first run ever", "any later start"])
def test_start_up(benchmark, pytestconfig, tmp_path, start):
    cold = start == "first run ever"
    if pytestconfig.option.quick and cold:
        pytest.skip("not in the quick form")
    script = "import sklearn.svm, sklearn.model_selection" if "scikit" in start else FIRST_SEARCH
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(tmp_path)} if cold else {})
    run = partial(
        subprocess.run,
        [sys.executable, "-c", script],
        env=environment,
        capture_output=True,
        check=True,
    )
    benchmark.group = "start-up"
    benchmark.extra_info.update(name=start)
    done = benchmark.pedantic(run, rounds=1 if cold else 5, warmup_rounds=0 if cold else 1)
    assert (b"compiling" in done.stderr) == cold
