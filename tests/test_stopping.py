"""Ctrl-C, limits on time, and limits on memory."""

import gc
import re
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import sklearn.svm

from gpusvm import LSSVC, SVC, GridSearchCV, SearchCV
from gpusvm.devices import memory, open_device

from .cases import clouds, split_scores
from .sweeping import GRID, SEARCHES, SPACE, X, n_stored, slow_accuracy, start, y

LONG_FITS = {
    "ours": "gpusvm.SVC(C=1e3), 40000",
    "LIBSVM": "sklearn.svm.NuSVC(), 40000",
    "LAPACK": "gpusvm.LSSVC(), 7000",
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", LONG_FITS)
def test_ctrl_c_inside_one_large_fit(name):
    """Each would take minutes. How soon it stops is a benchmark."""
    script = (
        f"import gpusvm, numpy, os, sklearn.svm\nmodel, n = {LONG_FITS[name]}\nX, y ="
        " numpy.random.default_rng(0).normal(size=(n, 8)), numpy.arange(n) % 2\nsearch ="
        " gpusvm.GridSearchCV(model, {'gamma': [0.5]}, cv=5)\nsearch.fit(X[:50], y[:50]);"
        " print(flush=True)\ntry: search.fit(X, y)\nexcept KeyboardInterrupt:"
        " print(hasattr(search, 'best_estimator_'), flush=True); os._exit(0)\n"
    )
    with start("-c", script) as process:
        try:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[0] == "False\n"
        finally:
            process.kill()


def test_ctrl_c_keeps_the_results_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusvm.search.evaluator.WATCHED", 1e-6)
    calls = iter(range(130))

    def scorer(model, X, y):
        if next(calls, None) is None:
            signal.raise_signal(signal.SIGINT)
        return model.score(X, y)

    search, whole = (
        SEARCHES["grid"](scoring=scorer, checkpoint=tmp_path / "c"),
        SEARCHES["grid"]().fit(X, y),
    )
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    rows = [whole.cv_results_["params"].index(one) for one in search.cv_results_["params"]]
    assert 20 <= len(rows) <= 43
    np.testing.assert_array_equal(split_scores(search), split_scores(whole)[:, rows])
    assert search.best_score_ == whole.cv_results_["mean_test_score"][rows].max()
    assert n_stored(tmp_path / "c") > 0


def test_max_time_ends_a_generation_with_a_usable_model(monkeypatch):
    monkeypatch.setattr("gpusvm.search.evaluator.WATCHED", 1e-6)
    search = SearchCV(
        SVC(), SPACE, max_evals=500, max_time=1e-6, scoring=slow_accuracy, n_jobs=1
    ).fit(X, y)
    assert len(search.cv_results_["params"]) == 1
    assert search.score(X, y) == SVC(**search.best_params_).fit(X, y).score(X, y)


@pytest.mark.parametrize("estimator", [SVC(), LSSVC()])
@pytest.mark.parametrize("shape", [(1500, 4), (300, 4000)])
def test_a_refusal_names_a_limit_that_is_enough(estimator, shape):
    rows, labels = clouds(*shape, spread=0.1)
    search = GridSearchCV(estimator, {"C": [1, 10]}, cv=3, refit=False, memory_limit=2**20)
    with pytest.raises(MemoryError, match="needs a memory limit of at least") as refusal:
        search.fit(rows, labels)
    needed = float(re.search(r"least ([\d.]+) MiB", str(refusal.value))[1]) * 2**20
    tight = split_scores(search.set_params(memory_limit=needed).fit(rows, labels))
    np.testing.assert_array_equal(
        tight, split_scores(search.set_params(memory_limit=None).fit(rows, labels))
    )


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 1000,
                "job/memory.current": 700,
                "job/memory.stat": "anon 5\ninactive_file 100",
            },
        ),
        (
            "3:cpu:/x\n2:memory:/docker/a1",
            {
                "memory/memory.limit_in_bytes": 1000,
                "memory/memory.usage_in_bytes": 700,
                "memory/memory.stat": "total_inactive_file 100",
            },
        ),
    ],
)
def test_a_containers_limit_sets_the_default(tmp_path, monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_limited_groups", memory._limited_groups.__wrapped__)
    monkeypatch.setattr(memory, "_available", memory._available.__wrapped__)
    assert open_device("cpu").budget == 200


def test_searches_leave_nothing_behind(tmp_path):
    def after(count):
        for n in range(count):
            rows, labels = clouds(400, 20, seed=n)
            GridSearchCV(
                sklearn.svm.SVC(), {"C": GRID["C"][:2]}, cv=2, checkpoint=tmp_path / f"{count}-{n}"
            ).fit(rows, labels)
        gc.collect()
        return np.array(
            [
                psutil.Process().memory_info().rss / 2**20,
                threading.active_count(),
                len(psutil.Process().open_files()),
            ]
        )

    before = after(20)
    assert (after(200) - before <= [15, 1, 0]).all()
