"""gpusvm and its peers. Each returns the mean score of every candidate, in the grid's order."""

from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import sklearn.svm
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusvm

REFERENCE = "scikit-learn"
MOST_PRECOMPUTED_ROWS = 25_000  # 5 GB of float64, and a copy of most of it in each worker


def search(
    kind: Any, svc: Any, X: Any, y: Any, grid: Any, cv: Any, pipeline: bool, **options: Any
) -> Any:
    if pipeline:
        svc = make_pipeline(StandardScaler(), svc)
        grid = {f"svc__{name}": values for name, values in grid.items()}
    return kind(svc, grid, cv=cv, refit=False, **options).fit(X, y).cv_results_["mean_test_score"]


def ours(*work: Any, **options: Any) -> Any:
    return search(gpusvm.GridSearchCV, gpusvm.SVC(), *work, **options)


def _estimator_of(module: str, n_jobs: int) -> Callable[..., Any]:
    return lambda *work: search(GridSearchCV, import_module(module).SVC(), *work, n_jobs=n_jobs)


def _on_each_kernel(score_cs: Callable[..., Any]) -> Callable[..., Any]:
    """Compute each kernel's matrix once, and score all of its values of C on that."""

    def run(X: Any, y: Any, grid: Any, cv: Any, _: bool) -> Any:
        candidates, rows_by_kernel = list(ParameterGrid(grid)), defaultdict(list)
        for row, candidate in enumerate(candidates):
            rows_by_kernel[tuple(item for item in candidate.items() if item[0] != "C")].append(row)
        scores = np.empty(len(candidates))
        for items, rows in rows_by_kernel.items():
            options = dict(items)
            K = pairwise_kernels(X, metric=options.pop("kernel", "rbf"), **options)
            scores[rows] = score_cs(K, y, [candidates[row]["C"] for row in rows], cv)
        return scores

    return run


def _precomputed(K: Any, y: Any, Cs: list[float], cv: Any) -> Any:
    return search(
        GridSearchCV, sklearn.svm.SVC(kernel="precomputed"), K, y, {"C": Cs}, cv, False, n_jobs=-1
    )


def _torchkm(K: Any, y: Any, Cs: list[float], cv: Any) -> Any:
    fold = np.empty(len(y), int)
    for number, (_, test) in enumerate(cv.split(K, y), 1):
        fold[test] = number
    model = import_module("torchkm").TorchKMSVC(
        "precomputed", len(Cs), Cs, cv=fold.max(), foldid=fold
    )
    return 1 - model.fit(K, y).cv_mis_


def peers(y: Any, cv: Any, pipeline: bool) -> dict[str, Callable[..., Any]]:
    """Return the peers that are installed and can do this work, the reference first."""
    found = {REFERENCE: _estimator_of("sklearn.svm", -1)}
    fixed_kernel = not pipeline and len(y) <= MOST_PRECOMPUTED_ROWS
    if fixed_kernel:
        found["precomputed"] = _on_each_kernel(_precomputed)
    if find_spec("sklearnex"):
        found["sklearnex"] = _estimator_of("sklearnex.svm", -1)
    if find_spec("cuml"):
        found["cuML"] = _estimator_of("cuml.svm", 1)
    if find_spec("torchkm") and fixed_kernel and y.max() == 1 and cv.n_repeats == 1:
        found["TorchKM"] = _on_each_kernel(_torchkm)
    return found
