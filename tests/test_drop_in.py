"""Searches as people write them: scorers, pipelines, routing, other estimators and warnings."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.svm
from joblib import Parallel, delayed
from scipy.stats import loguniform
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from gpusvm import SVC, SVR, GridSearchCV, SearchCV
from gpusvm.engine.operands import Operands

from .cases import both_searches, clouds, waves, with_int32_indices, words

GRID = {"C": [0.02, 5]}
NAMES = metrics.get_scorer_names()
FOR_NUMBERS = [
    n for n in NAMES if any(p in n for p in ("error", "r2", "variance", "deviance", "d2_a"))
]
FOR_CLASSES = [n for n in NAMES if n not in FOR_NUMBERS and not n.endswith("_samples")]
MADE = {
    "f2": metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro"),
    "first": metrics.make_scorer(metrics.recall_score, pos_label=0),
    "kappa": metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic"),
    "loss": metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False),
    "flipped": metrics.make_scorer(
        metrics.average_precision_score, response_method="decision_function", pos_label=0
    ),
    "own": metrics.make_scorer(lambda truth, found: np.mean((truth == 1) & (found == 1))),
}


def assert_same_results(ours, theirs, atol=1e-9):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in (key for key in theirs.cv_results_ if key.startswith("split")):
        np.testing.assert_allclose(
            ours.cv_results_[key], theirs.cv_results_[key], 0, atol, err_msg=key
        )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("name", [*FOR_CLASSES, *MADE])
def test_every_scorer_of_classes(batched_only, name, k, weighted):
    X, y = clouds(90, k=k)
    y[y == 3] = np.where(np.flatnonzero(y == 3) < 50, 3, 0)  # so that a test fold lacks it
    fit = {"sample_weight": np.linspace(0.5, 2, 90)} if weighted else None
    options = {"scoring": MADE.get(name, name), "cv": KFold(3), "return_train_score": True}
    model = SVC(
        tol=1e-7, probability="log" in name or "brier" in name or "ov" in name, random_state=0
    )
    searches = both_searches(model, GRID, X, y, fit, refit=False, **options)
    assert_same_results(*searches, atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", [None, *FOR_NUMBERS])
def test_every_scorer_of_numbers(batched_only, name, weighted):
    X, y = waves(60)
    fit = {"sample_weight": np.linspace(0.5, 2, 60)} if weighted else None
    model = sklearn.svm.SVR(tol=1e-7)
    assert_same_results(*both_searches(model, GRID, X, y + 9, fit, scoring=name, cv=3), atol=1e-4)


@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "roc_auc", "average_precision"])
def test_common_metrics_need_no_models(monkeypatch, name):
    monkeypatch.setattr("gpusvm.search.batched.fitted_estimator", None)
    assert GridSearchCV(SVC(), GRID, scoring=name).fit(*clouds()).best_score_ > 0.6


def table():
    X, y = clouds(120, 3)
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(120)[::-1])
    return frame.assign(site=np.array(list("pqr"))[np.arange(120) % 3]), pd.Series(y, frame.index)


@pytest.mark.parametrize(
    "encoder", [OneHotEncoder(), TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))], ids=str
)
def test_columns_steps_and_kernels_stay_batched(batched_only, encoder):
    columns = make_column_transformer((encoder, ["site"]), remainder=StandardScaler())
    pipeline = Pipeline([("columns", columns), ("svm", RandomForestClassifier())])
    grid = [
        {
            "svm": [sklearn.svm.SVC(tol=1e-6)],
            "columns__remainder__with_std": [True, False],
            "svm__C": [1, 9],
        },
        {"svm": [SVC(kernel="poly"), SVC(kernel="linear")], "svm__tol": [1e-6]},
    ]
    ours, theirs = both_searches(pipeline, grid, *table(), return_train_score=True)
    assert_same_results(ours, theirs)
    assert (ours.path_, ours.path_reason_) == ("batched", "")


def test_the_path_says_why():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grid = {"model": [SVC(), sklearn.svm.NuSVC()]}
    ours, theirs = both_searches(pipeline, grid, *clouds())
    assert_same_results(ours, theirs)
    assert (ours.path_, ours.path_reason_) == ("mixed", "NuSVC is not exactly SVC or SVR")
    forest = RandomForestClassifier(5, random_state=0)
    search = SearchCV(forest, {"max_depth": [1, 2, 3]}, optimizer="gwo", max_evals=8).fit(*clouds())
    assert (search.path_, len(search.cv_results_["params"])) == ("joblib", 8)


def test_fit_parameters_reach_each_step(batched_only):
    weights = np.random.default_rng(0).uniform(0, 3, 120) ** 3
    fit = {"standardscaler__sample_weight": weights, "svc__sample_weight": weights[::-1].copy()}
    pipeline = make_pipeline(StandardScaler(), sklearn.svm.SVC())
    assert_same_results(*both_searches(pipeline, {"svc__C": [0.1, 3]}, *clouds(), fit))


@pytest.mark.parametrize("piped", [False, True])
def test_metadata_routing(batched_only, piped):
    (X, y), rng = clouds(), np.random.default_rng(0)
    fit = {
        "for_fit": rng.uniform(0.1, 3, 120),
        "for_score": rng.random(120),
        "groups": np.arange(120) % 7,
    }
    with sklearn.config_context(enable_metadata_routing=True):
        model, grid = SVC().set_fit_request(sample_weight="for_fit"), GRID
        if piped:
            scaler = StandardScaler().set_fit_request(sample_weight="for_score")
            model, grid = make_pipeline(scaler, model), {"svc__C": GRID["C"]}
        scorer = metrics.get_scorer("f1").set_score_request(sample_weight="for_score")
        ours, theirs = both_searches(model, grid, X, y, fit, scoring=scorer, cv=GroupKFold(3))
        assert_same_results(ours, theirs)
        weights = {"for_score": fit["for_score"]}
        assert ours.score(X, y, **weights) == theirs.score(X, y, **weights)
        with pytest.raises(TypeError, match="stray"):
            ours.fit(X, y, stray=1, **fit)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_rows_are_never_made_dense(batched_only, monkeypatch, kernel):
    X, y = words(300, 10**7, 20)  # 24 GB as an array
    X = with_int32_indices(X)
    grid = {"svc__C": [0.3, 10], "svc__kernel": [kernel], "svc__gamma": [1.0]}
    pipeline = make_pipeline(TfidfTransformer(use_idf=False), sklearn.svm.SVC())
    assert_same_results(*both_searches(pipeline, grid, X, y, refit=False))
    tabulated = SVC(kernel=kernel, gamma=1.0).fit(X, y)
    monkeypatch.setattr(Operands, "tabulate", lambda *_: None)  # as when products do not fit
    merged = SVC(kernel=kernel, gamma=1.0).fit(X, y)
    np.testing.assert_allclose(
        merged.decision_function(X), tabulated.decision_function(X), atol=1e-9
    )


def test_our_estimators_inside_scikit_learns_ensembles():
    X, y = clouds(150, k=3)
    for build in (
        lambda svc: BaggingClassifier(svc(gamma=0.2), 3, random_state=0),
        lambda svc: StackingClassifier([("svc", svc())]),
    ):
        ours, theirs = (build(svc).fit(X, y).predict(X) for svc in (SVC, sklearn.svm.SVC))
        assert np.mean(ours == theirs) > 0.99


def test_inside_joblib_workers():
    def best(seed):
        return GridSearchCV(SVR(), GRID).fit(*waves(seed=seed)).best_score_

    assert Parallel(2)(delayed(best)(seed) for seed in range(2)) == [best(0), best(1)]


@pytest.mark.parametrize(
    ("kind", "space", "message"),
    [
        (GridSearchCV, {"C": [1e-4, 0.01, 0.5]}, "best C, 0.5, is on the upper edge"),
        (GridSearchCV, {"gamma": [1, 30, 1000]}, "best gamma, 1, is on the lower edge"),
        (SearchCV, {"C": loguniform(1e-4, 0.1)}, "best C, 0.1, is on the upper edge"),
        (GridSearchCV, {"gamma": [1e-5, 0.3, 1000]}, None),
        (GridSearchCV, {"cache_size": [1, 2, 3]}, None),  # all tie
        (GridSearchCV, {"C": [1e-4, 1]}, None),  # two values have no inside
    ],
)
def test_a_best_value_on_the_edge_gets_a_warning(kind, space, message):
    with warnings.catch_warnings(record=True, action="always") as caught:
        kind(SVR(), space).fit(*waves())
    assert [message in str(one.message) for one in caught] == ([True] if message else [])
    assert all(one.filename == __file__ for one in caught)
