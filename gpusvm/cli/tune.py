"""The ``tune`` command's protocol: hold out a test set, search on the rest, and test once."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gpusvm import SVC, SearchCV
from gpusvm.search.replicates import N_FOLDS, find_units, split_units

from .columns import Table
from .output import say

C_RANGE = 0.1, 1000.0
GAMMA_RANGE = 0.001, 10.0  # over the number of columns, which squared distances grow with


def tune_table(
    table: Table,
    optimizer: str,
    max_evals: int,
    seed: int,
    device: str,
    trainer: str,
    memory_limit: int | None,
) -> dict[str, Any]:
    """Return what ``--json`` prints."""
    started, (features, labels, _) = perf_counter(), table
    classes, counts = np.unique(labels, return_counts=True)
    if (counts < N_FOLDS).any():
        rare = ", ".join(classes[counts < N_FOLDS])
        say(f"Warning: classes with fewer than {N_FOLDS} rows, which some folds lack: {rare}.")
    units = find_units(*table)
    train, test = split_units(labels, units, seed)[0]

    prepare = StandardScaler()
    if categories := list(features.select_dtypes(exclude="number")):
        say(f"Reading as categories: {', '.join(categories)}.")
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        prepare = make_column_transformer((encoder, categories), remainder=prepare)
    n_features = features.shape[1]
    search = SearchCV(
        Pipeline([("prepare", prepare), ("svc", SVC())]),
        {
            "svc__C": loguniform(*C_RANGE),
            "svc__gamma": loguniform(*(end / n_features for end in GAMMA_RANGE)),
        },
        optimizer=optimizer,
        max_evals=max_evals,
        patience=None,
        cv=split_units(labels[train], units[train], seed),
        error_score="raise",
        random_state=seed,
        verbose=1,
        device=device,
        trainer=trainer,
        memory_limit=memory_limit,
        device_memory_limit=memory_limit,
    ).fit(features.iloc[train], labels[train])
    return {
        "best_params": {
            name.removeprefix("svc__"): value for name, value in search.best_params_.items()
        },
        "cv_score": float(search.best_score_),
        "test_score": float(search.score(features.iloc[test], labels[test])),
        "n_rows": len(labels),
        "n_test_rows": len(test),
        "n_features": n_features,
        "n_classes": len(classes),
        "n_evals": len(search.cv_results_["params"]),
        "optimizer": optimizer,
        "seed": seed,
        "device": search.device_,
        "trainer": search.trainer_,
        "seconds": perf_counter() - started,
    }


def describe(result: dict[str, Any]) -> str:
    return (
        "Data           {n_rows:,} rows, {n_features:,} features, {n_classes} classes\n"
        "Search         {n_evals:,} candidates by {optimizer}, on {device}, in {seconds:.1f} s\n"
        "Best settings  C = {best_params[C]:.4g}, gamma = {best_params[gamma]:.4g}\n"
        "CV accuracy    {cv_score:.4f} ({n_folds} folds)\n"
        "Test accuracy  {test_score:.4f} ({n_test_rows:,} held-out rows)"
    ).format(**result, n_folds=N_FOLDS)
