"""The studies' methods beside their peers, and alone at ten times their study's rows."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import sklearn.model_selection
from sklearn.datasets import make_classification
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut

import gpusvm
from gpusvm import features, stats

from .peers import record
from .workloads import friedman


def test_leave_one_out(benchmark, pytestconfig):
    X, y = friedman(180)(None)
    Cs, gammas = np.logspace(0, 3, 7), [0.01, 0.03, 0.1, 0.3, 1]
    options = {"cv": LeaveOneOut(), "scoring": "neg_mean_absolute_error", "refit": False}

    def run(library, model, grid, **more):
        return (
            library.GridSearchCV(model, grid, **options, **more)
            .fit(X, y)
            .cv_results_["mean_test_score"]
        )

    ridge = sklearn.model_selection, KernelRidge(kernel="rbf"), {"alpha": 1 / Cs, "gamma": gammas}
    # KernelRidge has no intercept, so its scores are near ours but not equal. The best is compared.
    record(
        benchmark, pytestconfig, "lssvm_leave_one_out", 100,
        partial(run, gpusvm, gpusvm.LSSVR(), {"C": Cs, "gamma": gammas}),
        {"KernelRidge": partial(run, *ridge, n_jobs=-1)},
        lambda ours, theirs: abs(ours.max() - theirs.max()),
    )  # fmt: skip


def barley(n):
    """Thirty traits and 720 markers, of which the first three decide the class."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=(n, 720)), rng.normal(size=(n, 30))]
    return X, (X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=n) > 1.5).astype(int)


@pytest.mark.parametrize("name", ["ReliefF", "MRMR"])
def test_selector(benchmark, pytestconfig, name):
    X, y = barley(1200)
    X = X if name == "ReliefF" else np.floor(X).clip(-2, 2).astype(int) + 2  # the peer needs bins

    def top(module, kind, **options):
        fitted = getattr(import_module(module), kind)(n_features_to_select=30, **options).fit(X, y)
        return (
            getattr(fitted, "selected_", None)
            if module.startswith("gpusvm")
            else fitted.top_features_
        )

    peers = {}
    if find_spec("fast_select"):
        options = {"n_neighbors": 10} if name == "ReliefF" else {}
        peers["fast-select"] = partial(
            top, "fast_select", name.replace("MRMR", "mRMR"), backend="cpu", **options
        )
        peers["fast-select"]()  # compiles it
    if find_spec("skrebate") and name == "ReliefF" and not pytestconfig.option.quick:
        peers["skrebate"] = partial(top, "skrebate", name, n_neighbors=10, n_jobs=-1)
    run = partial(top, "gpusvm.features", name)
    record(
        benchmark, pytestconfig, name, 2, run, peers, lambda a, b: float(set(a[:3]) != set(b[:3]))
    )


def table(n, d, k):
    return make_classification(n, d, n_informative=10, n_redundant=0, n_classes=k, random_state=0)


def fit(estimator, *shape):
    return partial(estimator.fit, *(table(*shape) if shape else barley(12_000)))


TENFOLD = {
    "JenksBinner": lambda: fit(features.JenksBinner(), 3020, 14, 3),
    "AccuracyWeightedEnsemble": lambda: fit(gpusvm.AccuracyWeightedEnsemble(), 3020, 14, 3),
    "class_metrics": lambda: partial(
        stats.class_metrics, *np.random.default_rng(0).integers(19, size=(2, 3070))
    ),
    "compare_models": lambda: partial(
        stats.compare_models, np.random.default_rng(0).random((500, 12)), method="anova"
    ),
    "LSSVC": lambda: fit(gpusvm.LSSVC(), 1800, 1700, 4),
    "DOSC": lambda: fit(features.DOSC(), 1800, 1700, 4),
    "LaplacianEigenmaps": lambda: fit(features.LaplacianEigenmaps(50), 1800, 1700, 4),
    "ClassicalMDS": lambda: fit(features.ClassicalMDS(50), 1800, 1700, 4),
    "nonlinearity_tests": lambda: partial(stats.nonlinearity_tests, *table(1800, 1700, 4)),
    "CuckooSelector": lambda: fit(features.CuckooSelector(), 3070, 350, 19),
    "NeuroFuzzyClassifier": lambda: fit(gpusvm.NeuroFuzzyClassifier(3), 3070, 130, 19),
    "ReliefF": lambda: fit(features.ReliefF()),
    "MRMR": lambda: fit(features.MRMR()),
    "BinnedTest": lambda: fit(features.BinnedTest()),
}


@pytest.mark.parametrize("name", TENFOLD)
def test_tenfold(benchmark, pytestconfig, name):
    if pytestconfig.option.quick:
        pytest.skip("not in the quick form")
    benchmark.group = "tenfold"
    benchmark.extra_info.update(name=f"{name}, tenfold")
    assert benchmark.pedantic(TENFOLD[name](), rounds=1) is not None
