"""Searches that tests run both here and in other processes: python -m tests.sweeping NAME PATH."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.stats import loguniform
from sklearn.metrics import accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import LSSVC, SVC, GridSearchCV, RandomizedSearchCV, SearchCV

from .cases import clouds

ROOT = Path(__file__).parents[1]
X, y = clouds(150, 4, k=3)
SPACE = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}
GRID = {"C": np.logspace(-1, 2, 20), "gamma": [0.01, 0.03, 0.1, 0.3, 1.0]}
SEARCHES = {
    "grid": lambda **more: GridSearchCV(SVC(), GRID, cv=3, **more),
    "random": lambda **more: RandomizedSearchCV(
        SVC(), SPACE, n_iter=30, cv=3, random_state=0, **more
    ),
    "swarm": lambda **more: SearchCV(SVC(), SPACE, max_evals=60, cv=3, random_state=0, **more),
    "pipeline": lambda **more: GridSearchCV(
        make_pipeline(StandardScaler(), SVC()),
        {"standardscaler__with_std": [True, False], "svc__gamma": [0.1, 1, -1], "svc__C": [1, 10]},
        scoring=["accuracy", "f1_macro"],
        refit="f1_macro",
        return_train_score=True,
        **more,
    ),
    "least squares": lambda **more: GridSearchCV(LSSVC(), GRID, cv=3, **more),
    "neighbours": lambda **more: GridSearchCV(
        KNeighborsClassifier(), {"n_neighbors": [1, 5, 9, 999]}, **more
    ),
}


def slow_accuracy(model, X, y):
    time.sleep(0.005)
    return accuracy_score(y, model.predict(X))


def assert_same_results(one, other):
    assert one.cv_results_["params"] == other.cv_results_["params"]
    assert one.cv_results_.keys() == other.cv_results_.keys()
    for name in one.cv_results_:
        if "time" not in name and "param" not in name:
            np.testing.assert_array_equal(one.cv_results_[name], other.cv_results_[name], name)
    assert one.best_params_ == other.best_params_


def n_stored(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM batches").fetchone()[0]


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **pipes)


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


if __name__ == "__main__":
    from gpusvm.search import evaluator
    from gpusvm.sweeps import checkpoint

    evaluator.WATCHED, checkpoint.PAUSE = 0.001, 0  # many batches, and mostly within a commit
    if len(sys.argv) > 3:
        import resource

        SVC().fit(X, y).predict(X)  # compiling writes files too
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
    SEARCHES[sys.argv[1]](checkpoint=sys.argv[2], scoring=slow_accuracy).fit(X, y)
