"""The searches' interface, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection as selection
import sklearn.svm
from scipy.stats import loguniform
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from gpusvm import SVC, GridSearchCV, RandomizedSearchCV

from .cases import assert_agrees, both_searches, clouds, folds, split_scores

GRID = {"C": [10, 0.1, 1], "gamma": [0.1, "scale"]}
X, y = clouds(240, k=3)


@pytest.mark.parametrize(
    "estimator", [SVC(tol=1e-6), sklearn.svm.SVC(tol=1e-6)], ids=["ours", "theirs"]
)
def test_results_are_scikit_learns(batched_only, estimator):
    frame = pd.DataFrame(X, columns=list("abcd"))
    ours, theirs = both_searches(
        estimator, [GRID, {"kernel": ["linear"]}], frame, y, return_train_score=True
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        if name.startswith("param"):
            assert list(ours.cv_results_[name]) == list(expected)
        elif "time" not in name:
            np.testing.assert_allclose(ours.cv_results_[name], expected, err_msg=name)
    for name in (
        "best_params_",
        "best_index_",
        "best_score_",
        "n_splits_",
        "multimetric_",
        "n_features_in_",
    ):
        assert getattr(ours, name) == getattr(theirs, name)
    assert type(ours.best_estimator_) is type(estimator)
    assert list(ours.feature_names_in_) == list("abcd")
    assert ours.score(frame, y) == theirs.score(frame, y)
    assert (ours.cv_results_["mean_fit_time"] > 0).all()


@pytest.mark.parametrize(
    "cv",
    [
        selection.KFold(3),
        selection.LeaveOneOut(),
        selection.ShuffleSplit(4, train_size=0.3, test_size=0.5, random_state=0),
        selection.TimeSeriesSplit(3),
        selection.RepeatedStratifiedKFold(n_splits=4, n_repeats=2, random_state=0),
        [(np.random.default_rng(s).integers(0, 240, 240), np.arange(240)) for s in range(3)],
        [(y < 2, y >= 1), (np.arange(240) < 99, np.arange(240) >= 99)],
    ],
    ids=["kfold", "loo", "shuffle", "time", "repeated", "bootstrap", "masks lacking a class"],
)
def test_any_splitter(batched_only, cv):
    assert_agrees(sklearn.svm.SVC(), {"C": [0.5, 20], "gamma": [0.2]}, X, y, cv=cv)


def test_groups(batched_only):
    assert_agrees(
        sklearn.svm.SVC(), GRID, X, y, {"groups": np.arange(240) // 7}, cv=selection.GroupKFold(4)
    )


@pytest.mark.parametrize(
    "scoring", ["f1_macro", "balanced_accuracy", lambda m, X, y: -len(m.support_) / 1e3]
)
@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_scorers_see_the_model_of_their_fold(batched_only, scoring):
    cv = [(y != 1, y >= 0), *folds(2).split(X, y)]
    assert_agrees(
        sklearn.svm.SVC(), [GRID, {"kernel": ["linear"]}], X + 3, y, scoring=scoring, cv=cv
    )


def test_several_metrics(batched_only):
    options = {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc"}
    ours, theirs = both_searches(sklearn.svm.SVC(), GRID, X, y == 0, **options)
    np.testing.assert_allclose(
        split_scores(ours, "test_roc_auc"), split_scores(theirs, "test_roc_auc"), atol=0.005
    )
    assert ours.best_params_ == theirs.best_params_
    with pytest.raises(ValueError, match="refit must be set"):
        GridSearchCV(SVC(), GRID, scoring=["accuracy", "f1"]).fit(X, y)


def test_sample_weights_reach_the_fit_and_the_score(batched_only):
    weights = np.random.default_rng(0).exponential(size=240)
    ours = GridSearchCV(SVC(), {"C": [2]}, cv=folds(3)).fit(X, y, sample_weight=weights)
    expected = [
        sklearn.svm.SVC(C=2).fit(X[a], y[a], weights[a]).score(X[b], y[b], weights[b])
        for a, b in folds(3).split(X, y)
    ]
    np.testing.assert_allclose(split_scores(ours)[:, 0], expected)


def test_a_precomputed_kernel(batched_only):
    assert_agrees(sklearn.svm.SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T, y)


def test_gamma_and_class_weights_come_from_each_training_fold(batched_only):
    uneven, labels = (
        X * np.where(np.arange(240) < 80, 12, 1)[:, None],
        np.where(np.arange(240) > 190, 0, y),
    )
    estimator = sklearn.svm.SVC(class_weight="balanced")
    assert_agrees(estimator, {"C": [0.1, 1, 10]}, uneven, labels, cv=selection.KFold(3))


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_pipelines(batched_only, scoring):
    pipeline = make_pipeline(StandardScaler(), PCA(), sklearn.svm.SVC())
    grid = {"pca__n_components": [2, 3], "svc__C": [0.3, 30], "svc__kernel": ["rbf", "poly"]}
    assert_agrees(pipeline, grid, X * [1, 10, 100, 1000], y, scoring=scoring)


class Spy(TransformerMixin, BaseEstimator):
    seen = []

    def fit(self, X, y=None):
        self.seen.append(X.copy())
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


def test_transformers_are_fitted_once_per_fold_on_its_training_rows(monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    grid = {"svc__C": [1, 10], "svc__gamma": [0.1, 1]}
    GridSearchCV(make_pipeline(Spy(), SVC()), grid, cv=folds(), refit=False).fit(X, y)
    for seen, (train, _) in zip(Spy.seen, folds().split(X, y), strict=True):
        np.testing.assert_array_equal(seen, X[train])


def test_selecting_among_noise_scores_chance():
    noise, labels = clouds(200, 2000, spread=0)
    search = GridSearchCV(make_pipeline(SelectKBest(k=20), SVC()), {"svc__C": [1]}).fit(
        noise, labels
    )
    assert search.best_score_ < 0.62


def test_other_estimators_and_subclasses_are_fitted_as_they_are():
    class Contrary(SVC):
        def fit(self, X, y):
            return super().fit(X, (y + 1) % 3)

    assert_agrees(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, X, y)
    assert GridSearchCV(Contrary(), {"C": [1]}).fit(X, y).best_score_ < 0.2


def test_random_search_draws_scikit_learns_candidates(batched_only):
    space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1), "kernel": ["rbf", "poly"]}
    ours, theirs = (
        search(sklearn.svm.SVC(), space, n_iter=12, random_state=1).fit(X, y).cv_results_
        for search in (RandomizedSearchCV, selection.RandomizedSearchCV)
    )
    assert ours["params"] == theirs["params"]
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.005)


def test_ties_go_to_the_first_candidate():
    search = GridSearchCV(SVC(), {"C": [10, 1000, 1], "gamma": [0.1, 0.01]}).fit(*clouds(spread=9))
    assert search.best_params_ == {"C": 10, "gamma": 0.1}
    assert (search.cv_results_["rank_test_score"] == 1).all()


def test_nests_inside_scikit_learn():
    ours, theirs = (
        selection.cross_val_score(clone(search(sklearn.svm.SVC(), GRID, cv=3)), X, y, cv=3)
        for search in (GridSearchCV, selection.GridSearchCV)
    )
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("bad", [{"C": [-1.0]}, {"kernel": ["poly"], "degree": [99], "gamma": [9]}])
def test_a_failed_candidate_ranks_last(bad):
    with (
        pytest.warns(UserWarning, match="non-finite"),
        pytest.warns(FitFailedWarning, match="5 fits failed"),
    ):
        search = GridSearchCV(SVC(), [bad, {"C": [0.001, 1]}]).fit(X, y)
    assert list(search.cv_results_["rank_test_score"]) == [3, 2, 1]
    with pytest.raises(ValueError, match=r"'C' parameter|overflows"):
        search.set_params(error_score="raise").fit(X, y)


def test_one_warning_counts_the_unconverged_fits():
    with pytest.warns(ConvergenceWarning, match="5 of 10 fits"):
        GridSearchCV(SVC(), {"max_iter": [2, -1]}, refit=False).fit(X, y)


def test_verbose_shows_the_best_score(capsys):
    search = GridSearchCV(SVC(), GRID, verbose=1).fit(X, y)
    assert f"best {search.best_score_:.4f}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({}, (np.where(X > 2, np.nan, X), y), "NaN"),
        (
            {"estimator": make_pipeline(StandardScaler(), SVC()), "param_grid": {}},
            (np.where(X > 2, np.nan, X), y),
            "NaN",
        ),
        ({}, (X, 0 * y), "number of classes"),
        ({}, (X, y[1:]), "inconsistent numbers of samples"),
        ({"param_grid": {"cost": [1]}}, (X, y), "Invalid parameter 'cost'"),
        ({"param_grid": {"C": [-1]}}, (X, y), "The 'C' parameter"),
        ({"param_grid": {"gamma": [[1]]}}, (X, y), "The 'gamma' parameter"),
        ({"param_grid": []}, (X, y), "no candidates"),
        ({"cv": []}, (X, y), "CV iterator empty"),
        ({"n_jobs": 0}, (X, y), "n_jobs"),
        ({"memory_limit": "1GB"}, (X, y), "memory_limit"),
    ],
)
def test_bad_input(options, data, cause):
    with pytest.raises(ValueError, match=cause):
        GridSearchCV(SVC(), GRID).set_params(**options).fit(*data)


def test_too_little_memory_is_refused_with_the_size_needed():
    with pytest.raises(MemoryError, match=r"at least \d+\.\d MiB"):
        GridSearchCV(SVC(), GRID, memory_limit=1000).fit(X, y)
