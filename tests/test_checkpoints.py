"""Resuming. Each fault is caused for real, in another process where it must be."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold

from gpusvm import SVC, GridSearchCV, SearchCV, cross_val_score
from gpusvm.optimizers import BY_NAME
from gpusvm.search.evaluator import Evaluator
from gpusvm.sweeps.checkpoint import Checkpoint

from .sweeping import (
    SEARCHES,
    SPACE,
    X,
    assert_same_results,
    n_stored,
    slow_accuracy,
    start,
    wait_until,
    y,
)
from .test_cli import CLEAN, answer, invoke

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
KEPT = Path(__file__).parent / "kept"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.sqlite"


@pytest.mark.parametrize("name", SEARCHES)
def test_a_finished_search_is_not_solved_again(name, path, solved, request):
    first = SEARCHES[name](checkpoint=path).fit(X, y)
    assert_same_results(first, SEARCHES[name]().fit(X, y))
    solved.clear()
    request.getfixturevalue("batched_only")
    assert_same_results(first, SEARCHES[name](checkpoint=path, n_jobs=1).fit(X, y))
    assert not solved


@settings(max_examples=25)
@given(st.sampled_from(list(SEARCHES)), st.randoms(use_true_random=False))
def test_whichever_batches_were_stored(tmp_path_factory, name, random):
    path = tmp_path_factory.mktemp("some") / "c"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpusvm.search.evaluator.WATCHED", 1e-6)
        patch.setattr("gpusvm.search.blocks.MOST_FOLDS", 2)
        whole = SEARCHES[name](checkpoint=path).fit(X, y)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(
                "DELETE FROM batches WHERE rowid % ? = ?",
                (random.randint(2, 4), random.randint(0, 1)),
            )
        assert_same_results(whole, SEARCHES[name](checkpoint=path).fit(X, y))


@posix
@pytest.mark.parametrize("name", ["grid", "swarm"])
def test_kill_9(name, path, solved):
    for _ in range(2):
        size = path.stat().st_size if path.exists() else 16384
        with start("-m", "tests.sweeping", name, path) as process:
            wait_until(
                lambda p=process, n=size: (
                    p.poll() is not None or (path.exists() and path.stat().st_size > n)
                )
            )
            process.kill()
        assert process.returncode == -9 or size > 16384
    resumed = SEARCHES[name](checkpoint=path, scoring=slow_accuracy).fit(X, y)
    assert len(solved) < len(resumed.cv_results_["params"])
    assert_same_results(resumed, SEARCHES[name]().fit(X, y))


@posix
def test_a_full_disk(path):
    with start("-m", "tests.sweeping", "grid", path, 24576) as process:
        assert "the disk may be full" in process.stderr.read().splitlines()[-1]
    assert 0 < n_stored(path) < 10
    resumed = SEARCHES["grid"](checkpoint=path, scoring=slow_accuracy).fit(X, y)
    assert_same_results(resumed, SEARCHES["grid"]().fit(X, y))


def test_a_second_writer(path):
    SEARCHES["swarm"](checkpoint=path, scoring=slow_accuracy).set_params(max_evals=8).fit(X, y)
    with Checkpoint(path):
        with pytest.raises(OSError, match="in use by another search"):
            SEARCHES["swarm"](checkpoint=path).fit(X, y)
        with start("-m", "tests.sweeping", "swarm", path) as process:
            assert "in use by another search" in process.stderr.read().splitlines()[-1]
    assert n_stored(path) == 2


@pytest.mark.parametrize(
    ("change", "data", "named"),
    [
        ({}, (X + 1e-9, y), "data in X"),
        ({}, (X[1:], y[1:]), r"data in X \(150 x 4 .* then, 149 x 4"),
        ({}, (X, y[::-1]), "data in y"),
        ({"cv": 4}, (X, y), r"folds \(3 splits .* then, 4 splits"),
        ({"cv": KFold(3)}, (X, y), "folds"),
        ({"scoring": "f1_macro"}, (X, y), "scoring"),
        ({"estimator__kernel": "poly"}, (X, y), r"kernel \(the default then, 'poly' now"),
        ({"optimizer": "de"}, (X, y), "optimizer"),
        ({"random_state": 1}, (X, y), r"random_state \(0 then, 1 now"),
    ],
)
def test_other_work_is_refused(path, change, data, named):
    search = SEARCHES["swarm"](checkpoint=path).set_params(max_evals=8).fit(X, y)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"made with other {named}"):
        search.set_params(**change).fit(*data)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_scorers_and_weights_count_as_settings(path):
    def search(offset):
        return GridSearchCV(
            SVC(), {}, scoring=lambda m, X, y: m.score(X, y) + offset, checkpoint=path
        )

    assert search(1).fit(X, y).best_score_ == search(1).fit(X, y).best_score_
    with pytest.raises(ValueError, match="other scoring"):
        search(2).fit(X, y)
    with pytest.raises(ValueError, match="other sample_weight"):
        search(1).fit(X, y, sample_weight=y + 1)


def test_other_files_are_left_alone(path):
    path.write_text("line,yield\n" * 99)
    with pytest.raises(OSError, match="another kind of file"):
        SEARCHES["grid"](checkpoint=path).fit(X, y)
    assert path.read_text() == "line,yield\n" * 99
    for pragma, message in {
        "user_version = 3": "newer gpusvm",
        "application_id = 5": "not a gpusvm",
    }.items():
        shutil.copy(KEPT / "checkpoint-1.sqlite", path)
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {pragma}")
        with pytest.raises(OSError, match=message):
            SEARCHES["grid"](checkpoint=path).fit(X, y)


def test_a_wider_grid(path, solved):
    first = GridSearchCV(SVC(), {"C": [1, 10], "gamma": [0.1]}, checkpoint=path).fit(X, y)
    solved.clear()
    wider = GridSearchCV(
        SVC(), {"C": np.array([0.1, 1, 10]), "gamma": [0.1, 1]}, checkpoint=path
    ).fit(X, y)
    assert sorted(solved) == [0, 1, 3, 5]
    for name in "mean_test_score", "mean_fit_time":
        np.testing.assert_array_equal(wider.cv_results_[name][[2, 4]], first.cv_results_[name])


@pytest.mark.parametrize("optimizer", sorted(set(BY_NAME) - {"refine"}))
def test_a_larger_budget_adds_to_the_scores(path, solved, optimizer):
    earlier = []
    for budget in 22, 70, 90, 90:
        solved.clear()
        search = SearchCV(
            SVC(),
            SPACE,
            optimizer=optimizer,
            max_evals=budget,
            patience=None,
            cv=3,
            checkpoint=path,
        )
        found = search.fit(X, y).cv_results_["params"]
        assert (found[: len(earlier)], len(found)) == (earlier, budget)
        assert min(solved, default=budget) >= len(earlier)
        earlier = found


def test_without_any_seed(path):
    search = SearchCV(SVC(), SPACE, max_evals=8, cv=KFold(3, shuffle=True), checkpoint=path)
    assert_same_results(clone(search).fit(X, y), clone(search).fit(X, y))


def test_nested_validation(path, solved):
    search = SEARCHES["swarm"](checkpoint=path)
    first = cross_val_score(search, X, y, cv=3)
    solved.clear()
    assert (cross_val_score(search, X, y, cv=3).tolist(), solved) == (first.tolist(), [])
    with pytest.raises(ValueError, match="other data in X"):
        cross_val_score(search, X + 1, y, cv=3)


def kept_search(path):
    return SearchCV(
        SVC(),
        {"C": [0.1, 1, 10], "gamma": [0.01, 0.1, "scale"]},
        max_evals=12,
        cv=KFold(3),
        checkpoint=path,
    )


def test_the_kept_checkpoint_resumes(path, solved):
    shutil.copy(KEPT / "checkpoint-1.sqlite", path)
    found = kept_search(path).fit(X.round(3), y).cv_results_
    assert not solved
    expected = [
        cross_val_score(SVC(**one), X.round(3), y, cv=KFold(3)).mean() for one in found["params"]
    ]
    assert found["mean_test_score"] == pytest.approx(expected, abs=0.007)


@posix
def test_a_study_is_killed_and_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusvm.report.page.draw", lambda *_: {"image": ""})
    monkeypatch.setattr("gpusvm.studies.protocol.shuffles.N_SHUFFLES", 3)
    (tmp_path / "t.csv").write_text(CLEAN)
    command = "study", "fuzzy", tmp_path / "t.csv", "--target", "kind", "--max-evals", 8
    command += "--folds", 2, "--repeats", 0, "--json", "--resume", "--out"
    with start("-m", "gpusvm", *command, tmp_path / "killed") as process:
        assert any("on all features" in line for line in process.stderr)
        process.kill()
    assert n_stored(tmp_path / "killed/checkpoint.sqlite") > 0
    resumed, whole = (answer(invoke(*command, tmp_path / name)) for name in ("killed", "whole"))
    assert resumed == whole
    assert len({(tmp_path / name / "results.csv").read_text() for name in ("killed", "whole")}) == 1


def test_a_command_resumes(tmp_path, solved, monkeypatch):
    monkeypatch.setattr("gpusvm.studies.sections.conclusion.shuffle_test", lambda *_: None)
    (tmp_path / "t.csv").write_text(CLEAN)
    monkeypatch.setattr("gpusvm.report.page.DPI", 30)
    command = "tune", tmp_path / "t.csv", "--target", "kind", "--max-evals", 40, "--json"
    command += "--repeats", 0
    expected, score = answer(invoke(*command)), Evaluator.__call__

    def interrupted(self, candidates):
        if len(self.results.candidates) == 12:
            raise KeyboardInterrupt
        return score(self, candidates)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "__call__", interrupted)
        stopped = invoke(*command, "--out", tmp_path / "out")
    assert (stopped.exit_code, len(pd.read_csv(tmp_path / "out/results.csv"))) == (130, 12)
    assert "Best of 12 so far" in stopped.stderr
    assert "use --resume" in invoke(*command, "--out", tmp_path / "out").stderr
    solved.clear()
    found = json.loads(invoke(*command, "--out", tmp_path / "out", "--resume").stdout)
    assert (min(solved), found["best_params"]) == (12, expected["best_params"])
