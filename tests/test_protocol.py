"""Nested validation, the shuffled-label test, and the words that report them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpusvm import studies
from gpusvm.stats.held_out import Estimate
from gpusvm.studies.notes import noting
from gpusvm.studies.protocol import shuffles
from gpusvm.studies.sections import answer
from gpusvm.studies.spaces import svm_probe
from gpusvm.studies.tune import choose

from .cases import clouds
from .protocol import field_trial, frame, replicates, trial_of, validation_of, walks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = clouds(90, 4, k=2, spread=1)
TABLE = frame(X, y=np.array(["oat", "rye"])[y])


@pytest.fixture(autouse=True)
def few_shuffles(monkeypatch):
    monkeypatch.setattr(shuffles, "N_SHUFFLES", 19)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tune(table, **options):
    return studies.tune(table, "y", verbose=False, **{"max_evals": 8} | options)


def grid_choice(trial):
    found = svm_probe(trial)
    return {"svm": trial.search("SVM", found.pipeline, found.grid)}


def scikit_learns(trial, y, scaler):
    grid = {n.replace("model", "svc"): v for n, v in svm_probe(trial).grid.items()}
    search = GridSearchCV(make_pipeline(scaler, SVC()), grid, cv=trial.cv)
    return search.fit(X[trial.train], y[trial.train])


def test_the_headline_is_scikit_learns_nested_score():
    validation = validation_of(TABLE, repeats=2, folds=2)
    right = [
        scikit_learns(trial, y, StandardScaler()).predict(X[one.test]) == y[one.test]
        for trial, one in zip(validation.trials, validation.outer, strict=True)
    ]
    found = validation.run(grid_choice).headline.score
    assert found == pytest.approx(np.concatenate(right).mean(), abs=0.006)


def test_held_out_rows_take_no_part_in_their_folds_choice():
    test = validation_of(TABLE, repeats=1).outer[2].test
    changed = TABLE.copy()
    changed.iloc[test, :4] = changed.iloc[test, :4] * 3 + 7
    first, second = (
        validation_of(table, repeats=1, max_evals=6).run(lambda trial: choose("rbf", trial))
        for table in (TABLE, changed)
    )
    scores = [
        [fold.choices["rbf"].results.mean_test_score for fold in one.folds]
        for one in (first, second)
    ]
    assert [a.equals(b) for a, b in zip(*scores, strict=True)] == [False, False, True, False, False]


@pytest.mark.parametrize(("n_rows", "n_splits"), [(100, 50), (1000, 10), (2000, 5), (6000, 1)])
def test_small_tables_are_validated_more_often(rng, n_rows, n_splits):
    table = frame(rng.normal(size=(n_rows, 3)), y=rng.integers(0, 2, n_rows))
    assert len(validation_of(table).outer) == n_splits


def test_two_seeds_share_no_split():
    tests = [{tuple(one.test) for one in validation_of(TABLE, seed=seed).outer} for seed in (0, 1)]
    assert len(tests[0] | tests[1]) == 100


def test_replicates_of_noise_score_chance(rng):
    table, _ = replicates(rng)
    report = tune(table, repeats=1)
    low, high = report.summary["test_interval"]
    assert (low < 0.5 < high, high - low > 0.25, report.summary["n_units"]) == (True, True, 40)
    assert "new samples" in report.answer[0]
    assert "unlikely" not in str(report)
    assert (
        tune(table, repeats=1, group="none", max_evals=20, brief=True).summary["test_score"] > 0.9
    )


def test_random_walks_show_no_skill(rng):
    report = tune(walks(rng))
    assert report.summary["test_score"] < 0
    assert "For later dates, the RBF SVM shows no skill" in report.answer[0]
    assert not any(claim in str(report) for claim in ("better than", "unlikely"))


def test_a_trials_three_scores(rng):
    report = tune(field_trial(rng), repeats=1, kernel="linear")
    found, rows = report.summary, report.tables["Predictions"]
    assert found["test_score"] == pytest.approx(metrics.r2_score(rows.actual, rows.predicted))
    pair = rows[["actual", "predicted"]]
    within = pair - pair.groupby(rows["where"]).transform("mean")
    assert found["within_environments_score"] == pytest.approx(metrics.r2_score(*within.T.values))
    found = tune(field_trial(rng), repeats=1, brief=True, max_evals=20).summary
    assert found["test_score"] < 0.3 < 0.8 < found["environments_alone_score"]
    assert found["known_environments_score"] > found["environments_alone_score"]


def test_each_held_out_value_has_its_score_if_it_can():
    site = np.where(y == 0, np.arange(90) % 4, np.arange(90) % 3)
    report = tune(TABLE.assign(site=site), hold_out="site", metric="balanced_accuracy")
    scores, rows = report.summary["held_out_scores"], report.tables["Predictions"]
    assert np.isnan(scores.pop("3"))
    for name, score in scores.items():
        own = rows[rows.site == int(name)]
        assert score == pytest.approx(metrics.balanced_accuracy_score(own.actual, own.predicted))
    assert len(scores) == 3


def test_a_test_file_chooses_nothing_and_trains_nothing():
    train, test = TABLE[::2], TABLE[1::2]
    report = tune(train, test=test.iloc[:, ::-1])
    assert report.summary["test_score"] == np.mean(report.model.predict(test) == test.y)
    assert (report.summary["n_test_rows"], report.summary["n_repeats"]) == (45, 0)
    other = tune(train, test=test.assign(x0=9.5, y="oat"), brief=True)
    pd.testing.assert_frame_equal(report.results, other.results)
    with pytest.raises(ValueError, match="held-out rows lack 'rye'"):
        tune(train, test=test[test.y == "oat"], metric="balanced_accuracy")
    with pytest.raises(ValueError, match="needs the target"):
        tune(train, test=test.drop(columns="y"))
    farms = train.assign(farm=np.arange(45) // 3)
    copies, groups, *_ = tune(farms, test=farms[:5], group="farm", brief=True).warnings
    assert copies.startswith("5 of the 5 rows")
    assert "share their 'farm'" in groups


@pytest.mark.parametrize("repeats", [0, 1])
def test_no_fold_lacks_a_class_that_the_metric_needs(repeats):
    table = TABLE.assign(y=np.where(np.arange(90) < 4, "rare", "usual"))
    validation = validation_of(table, metric="roc_auc", repeats=repeats)
    for trial in validation.trials:
        assert all("rare" in trial.y[trial.train[test]] for _, test in trial.cv)
    with pytest.raises(ValueError, match="'rare' has under 3"):
        validation_of(table[2:], metric="balanced_accuracy", repeats=repeats)


@given(st.integers(0, 9999))
def test_units_swap_whole_within_their_folds(seed):
    rng = np.random.default_rng(seed)
    unit = rng.integers(0, 12, 40)
    giver = unit[shuffles.swap_units(unit, unit % 3, rng)]
    assert (giver % 3 == unit % 3).all()
    assert len(set(zip(unit, giver, strict=True))) == len(set(unit)) == len(set(giver))


def test_each_shuffle_repeats_the_search(monkeypatch):
    trial, orders = trial_of(TABLE, folds=2), [np.roll(np.arange(72), n) for n in (5, 17, 40)]
    monkeypatch.setattr(shuffles, "_orders", lambda *_: orders)
    found = shuffles.shuffle_test(trial, svm_probe(trial))
    expected, scaler = [], FrozenEstimator(StandardScaler().fit(X[trial.train]))
    for order in [np.arange(72), *orders]:
        shuffled = y.copy()
        shuffled[trial.train] = y[trial.train][order]
        expected.append(scikit_learns(trial, shuffled, scaler).best_score_)
    assert [found.real, *found.scores] == pytest.approx(expected, abs=0.015)


def test_a_good_model_is_called_so():
    report = tune(TABLE, repeats=1)
    assert "unlikely to be chance" in report.answer[-1]
    assert (report.summary["n_test_rows"], report.summary["shuffled_p"]) == (90, 0.05)


def test_a_useless_model_claims_no_win():
    baselines = ("ridge regression", -20.0), ("training mean", -30.0)
    assert "better" not in answer.against_baselines("none", Estimate(12, 9, 15), *baselines)
    passed = shuffles.Shuffles(None, 80, -7.8, np.full(99, -9.0), 0.01)
    assert "unlikely" not in answer.against_chance("none", passed)


@pytest.mark.parametrize("option", [{"max_time": 1e-6}, {"patience": 1}])
def test_a_search_that_was_cut_short_says_so(option):
    report = tune(TABLE, max_evals=300, repeats=0, brief=True, **option)
    assert f"cut short at {report.summary['n_evals']} of 300" in " ".join(report.warnings)


def test_only_our_own_warnings_are_noted():
    notes = []
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        with noting(notes):
            metrics.balanced_accuracy_score([0, 0], [0, 1])
            np.log(np.zeros(1))
            warnings.warn("old", DeprecationWarning, stacklevel=1)
            validation_of(TABLE[:40], repeats=0).examine()
    assert [note[:11] for note in notes] == ["Only 8 rows"]
    assert [str(one.message) for one in shown] == ["old", *notes]
