"""Scores must be LIBSVM's, and must not depend on threads, memory or warm starts."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from gpusvm import SVC, GridSearchCV

from .cases import assert_agrees, clouds, folds, needs_data, read, split_scores

TABLES = {
    "seeds": ("wheat_seeds.csv", "variety"),
    "olive oil": ("spectra_olive_oil.csv", "origin", ["sample"]),
    "forages": ("spectra_forages.csv.gz", "forage_type"),
    "soybean": ("soybean_large.csv", "class"),
    "beans": ("dry_bean.csv", "Class", [], 1200),
    "satimage": ("satimage.csv.gz", "classes", [], 1000),
    "letter": ("letter.csv.gz", "lettr", [], 800),
    "shuttle": ("shuttle.csv.gz", "Class", [], 2000),
}
GRIDS = {
    "linear": {"kernel": ["linear"], "C": [0.001, 0.1, 10]},
    "poly": {"kernel": ["poly"], "C": [0.01, 1, 30], "degree": [2, 3], "coef0": [1]},
    "rbf": {"C": [0.01, 1, 1000], "gamma": ["scale", 0.001, 1, 100]},
    "balanced": {"C": [0.001, 0.1, 10], "class_weight": ["balanced"]},
}


@needs_data
@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("table", TABLES)
def test_real_tables(table, grid):
    X, y = read(*TABLES[table])
    assert_agrees(sklearn.svm.SVC(), GRIDS[grid], scale(X), y, cv=folds())


@needs_data
def test_wheat_where_the_kernel_collapses():
    X, grain = read("wheat_traits.csv", "grain_yield_dt_ha", ["genotype"])
    cv = RepeatedStratifiedKFold(n_splits=10, n_repeats=2, random_state=0)
    grid = {"C": [0.01, 1, 1000], "gamma": [3, 10, 30, 100, 300, 1000]}
    assert_agrees(sklearn.svm.SVC(), grid, scale(X), pd.qcut(grain, 3, labels=False), cv=cv)


def test_decisions_far_below_the_tolerance():
    grid = {"C": [0.1, 1, 10], "gamma": [2, 10, 40]}
    assert_agrees(sklearn.svm.SVC(), grid, *clouds(400, 8), cv=folds(10))


def test_the_sigmoid_kernel_is_never_warm_started():
    estimator = sklearn.svm.SVC(kernel="sigmoid", gamma=1.0, coef0=1.0)
    assert_agrees(estimator, {"C": [0.1, 1, 10, 100]}, *clouds(200, spread=0.5), cv=folds())


def test_shuffled_labels_score_chance():
    X, y = clouds(900, 6, k=3)
    grid = {"C": [0.01, 1, 1000], "gamma": [0.001, 0.1, 10, 1000]}
    search = GridSearchCV(SVC(), grid, cv=folds(10)).fit(X, np.random.default_rng(1).permutation(y))
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], 1 / 3, atol=0.05)


def scores(pipeline=False, **options):
    estimator, prefix = (
        (make_pipeline(StandardScaler(), SVC()), "svc__") if pipeline else (SVC(), "")
    )
    grid = {f"{prefix}C": [0.1, 10, 1000], f"{prefix}gamma": [0.001, 0.01, 0.1]}
    X, y = clouds(1200, 70, k=3, spread=0.15)
    return split_scores(
        GridSearchCV(estimator, grid, cv=folds(4), refit=False, **options).fit(X, y)
    )


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize(
    "options", [{"n_jobs": 2}, {"n_jobs": 7}, {"memory_limit": 48 * 2**20}], ids=str
)
def test_threads_and_memory_change_no_score(pipeline, options):
    np.testing.assert_array_equal(scores(pipeline, **options), scores(pipeline, n_jobs=1))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # which is the point
def test_searches_run_after_a_fork_and_side_by_side():
    expected = scores()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.apply_async(scores).get(timeout=120)
    with ThreadPoolExecutor(2) as threads:
        for found in forked, *threads.map(scores, [False, False]):
            np.testing.assert_array_equal(found, expected)
