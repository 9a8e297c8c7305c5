"""gpusvm and its peers. Each returns the mean score of every candidate, in the grid's order.

For nested validation each returns one score instead: the mean over the outer folds.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import sklearn.model_selection
import sklearn.svm
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusvm

REFERENCE = "scikit-learn"
MOST_PRECOMPUTED_ROWS = 25_000  # 5 GB of float64, and a copy of most of it in each worker


class Work(NamedTuple):
    X: Any
    y: Any  # floats mean regression
    grid: Any
    cv: Any
    pipeline: bool = False
    scoring: str | None = None
    nested: bool = False

    @property
    def estimator(self) -> str:
        return "SVR" if self.y.dtype.kind == "f" else "SVC"


def search(library: Any, svms: Any, work: Work, **options: Any) -> Any:
    model, grid = getattr(svms, work.estimator)(), work.grid
    if work.pipeline:
        model, step = make_pipeline(StandardScaler(), model), work.estimator.lower()
        parts = [grid] if isinstance(grid, dict) else grid
        grid = [{f"{step}__{name}": values for name, values in part.items()} for part in parts]
    shared = {"cv": work.cv, "scoring": work.scoring}
    if work.nested:  # the outer folds alone do not keep two cores busy
        inner = library.GridSearchCV(model, grid, **shared, **options)
        return library.cross_val_score(inner, work.X, work.y, **shared).mean(keepdims=True)
    found = library.GridSearchCV(model, grid, refit=False, **shared, **options).fit(work.X, work.y)
    return found.cv_results_["mean_test_score"]


ours = partial(search, gpusvm, gpusvm)


def _estimator_of(module: str, n_jobs: int, work: Work) -> Any:
    return search(sklearn.model_selection, import_module(module), work, n_jobs=n_jobs)


def _on_each_kernel(score_rest: Callable[[Work], Any], work: Work) -> Any:
    """Compute each kernel's matrix once, and score all of its candidates on that."""
    candidates, rows_by_kernel = list(ParameterGrid(work.grid)), defaultdict(list)
    own = "C", "epsilon"
    for row, candidate in enumerate(candidates):
        rows_by_kernel[tuple(item for item in candidate.items() if item[0] not in own)].append(row)
    scores = np.empty(len(candidates))
    for items, rows in rows_by_kernel.items():
        options = dict(items)
        K = pairwise_kernels(work.X, metric=options.pop("kernel", "rbf"), **options)
        grid = [
            {"kernel": ["precomputed"]} | {n: [v] for n, v in candidates[row].items() if n in own}
            for row in rows
        ]
        scores[rows] = score_rest(work._replace(X=K, grid=grid))
    return scores


def _precomputed(work: Work) -> Any:
    model = getattr(sklearn.svm, work.estimator)(kernel="precomputed")
    options = {"cv": work.cv, "scoring": work.scoring, "refit": False, "n_jobs": -1}
    found = sklearn.model_selection.GridSearchCV(model, work.grid, **options).fit(work.X, work.y)
    return found.cv_results_["mean_test_score"]


def _torchkm(work: Work) -> Any:
    K, y, Cs, fold = work.X, work.y, [part["C"][0] for part in work.grid], np.empty_like(work.y)
    for number, (_, test) in enumerate(work.cv.split(K, y), 1):
        fold[test] = number
    kind = import_module("torchkm").TorchKMSVC
    return 1 - kind("precomputed", len(Cs), Cs, cv=fold.max(), foldid=fold).fit(K, y).cv_mis_


def peers(work: Work) -> dict[str, Callable[[Work], Any]]:
    """Return the peers that are installed and can do this work, the reference first."""
    found = {REFERENCE: partial(_estimator_of, "sklearn.svm", -1)}
    fixed_kernel = not (work.pipeline or work.nested) and len(work.y) <= MOST_PRECOMPUTED_ROWS
    if fixed_kernel:
        found["precomputed"] = partial(_on_each_kernel, _precomputed)
    if find_spec("sklearnex"):
        found["sklearnex"] = partial(_estimator_of, "sklearnex.svm", -1)
    if find_spec("cuml"):
        found["cuML"] = partial(_estimator_of, "cuml.svm", 1)
    plain_binary = work.estimator == "SVC" and work.y.max() == 1 and not work.scoring
    if find_spec("torchkm") and fixed_kernel and plain_binary and work.cv.n_repeats == 1:
        found["TorchKM"] = partial(_on_each_kernel, _torchkm)
    return found
