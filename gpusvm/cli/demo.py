"""The ``demo`` command: one grid search, timed on each device and in scikit-learn."""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
import sklearn.model_selection
import sklearn.svm
from sklearn.datasets import load_digits

from gpusvm import SVC, GridSearchCV
from gpusvm.devices import NoCardError, n_threads, open_device
from gpusvm.engine.placement import verdict

from .output import say

GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
N_FOLDS = 5


def _devices(device: str) -> list[str]:
    if device == "cpu":
        return ["cpu"]
    try:
        card = open_device("cuda" if device == "auto" else device)
        if fault := verdict(card):
            raise NoCardError(f"{card.name} cannot be used: {fault}.")
        return [card.name, "cpu"]
    except NoCardError:
        if device != "auto":
            raise
        say("No usable GPU was found, so this runs on the CPU alone.")
        return ["cpu"]


def run_demo(device: str, trainer: str, **memory: Any) -> dict[str, Any]:
    """Return what ``--json`` prints."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = sklearn.model_selection.train_test_split(
        X / 16, y, test_size=0.2, stratify=y, random_state=0
    )
    options = {"cv": sklearn.model_selection.StratifiedKFold(N_FOLDS, shuffle=True, random_state=0)}
    searches = {
        name: GridSearchCV(
            SVC(),
            GRID,
            device=name,
            trainer="native" if name == "cpu" != device else trainer,
            **options,
            **memory,
        )
        for name in _devices(device)
    }
    first = next(iter(searches.values()))
    for search in searches.values():  # loads or compiles the kernels, which is not part of a search
        with warnings.catch_warnings(action="ignore"):
            search.fit(X[:200], y[:200])
    peer = sklearn.model_selection.GridSearchCV(sklearn.svm.SVC(), GRID, n_jobs=-1, **options)
    seconds = {}
    for name, search in {**searches, "scikit-learn": peer}.items():
        say(f"Searching on {name}...")
        started = perf_counter()
        search.fit(X, y)
        seconds[name] = perf_counter() - started

    expected = peer.cv_results_["mean_test_score"]
    return {
        "best_params": first.best_params_,
        "cv_score": float(first.best_score_),
        "test_score": float(first.score(X_test, y_test)),
        "n_rows": len(y) + len(y_test),
        "n_features": X.shape[1],
        "n_evals": len(expected),
        "device": first.device_,
        "seconds": seconds[first.device_],
        "n_cores": n_threads(None),
        "timings": seconds,
        "largest_gaps": {
            name: float(np.abs(search.cv_results_["mean_test_score"] - expected).max())
            for name, search in searches.items()
        },
    }


def describe(result: dict[str, Any]) -> str:
    summary = (
        "Handwritten digits: {n_rows:,} rows, {n_evals} candidates, {n_folds} folds, "
        "{n_cores} CPU cores\n"
        "Best settings  C = {best_params[C]}, gamma = {best_params[gamma]}\n"
        "CV accuracy    {cv_score:.4f}\n"
        "Test accuracy  {test_score:.4f}\n"
    ).format(**result, n_folds=N_FOLDS)
    timings = result["timings"]
    lines = [summary, f"{'':18}{'seconds':>8}{'speed-up':>10}  largest score gap"]
    for name, gap in result["largest_gaps"].items():
        ratio = timings["scikit-learn"] / timings[name]
        lines.append(f"{'gpusvm on ' + name:18}{timings[name]:8.2f}{ratio:9.1f}x  {gap:.4f}")
    return "\n".join([*lines, f"{'scikit-learn':18}{timings['scikit-learn']:8.2f}"])
