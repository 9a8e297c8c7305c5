"""A checkpoint gives scores back only to the very model and scorer that earned them."""

import importlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gpusvm import SVC, GridSearchCV
from gpusvm.sweeps.hashing import whole_hash

from .cases import clouds, split_scores
from .sweeping import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KEPT = ROOT / "tests" / "kept"
X, y = clouds(90, 6, spread=0.5)
X = X.round(3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.sqlite"


def model(step="passthrough"):
    return Pipeline([("step", step), ("svc", SVC(tol=1e-6))])


def columns(kept):
    return FunctionTransformer(lambda rows: rows[:, kept])


def margin(power):
    return lambda model, X, y, *, power=power: np.mean(model.decision_function(X) ** power)


STEPS = {
    "ufunc": lambda new: FunctionTransformer(np.tanh if new else np.cos),
    "closure": lambda new: columns([4, 5] if new else [0, 1]),
    "partial": lambda new: FunctionTransformer(partial(np.minimum if new else np.maximum, 0)),
    "frozen": lambda new: FrozenEstimator(PCA(1).fit(X[:9] if new else X)),
}
SCORERS = {
    "keyword": lambda new: margin(1 + new),
    "method": lambda new: make_scorer(
        roc_auc_score, response_method="decision_function" if new else "predict"
    ),
}
SEARCHES = {
    **{f"step {n}": lambda new, f=f: (model(f(new)), {}, None) for n, f in STEPS.items()},
    **{f"grid {n}": lambda new, f=f: (model(), {"step": [f(new)]}, None) for n, f in STEPS.items()},
    **{f"scorer {n}": lambda new, f=f: (model(), {}, f(new)) for n, f in SCORERS.items()},
}


def scores(estimator, grid, scoring, rows=X, checkpoint=None):
    search = GridSearchCV(estimator, grid, scoring=scoring, refit=False, checkpoint=checkpoint)
    return split_scores(search.fit(rows, y))


def reference(estimator, grid, scoring, rows=X):
    search = sklearn.model_selection.GridSearchCV(estimator, grid, scoring=scoring, refit=False)
    return split_scores(search.fit(rows, y))


@pytest.mark.parametrize("name", SEARCHES)
def test_a_twin_resumes_and_a_namesake_is_scored_again(name, path, solved):
    old, new = (scores(*SEARCHES[name](is_new), checkpoint=path) for is_new in (False, True))
    assert np.abs(old - new).max() > 0.01
    np.testing.assert_allclose(new, reference(*SEARCHES[name](True)), atol=1e-4)
    solved.clear()
    np.testing.assert_array_equal(scores(*SEARCHES[name](False), checkpoint=path), old)
    assert not solved


def test_a_frames_index_is_part_of_the_data(path):
    search = model(FunctionTransformer(lambda rows: rows.assign(id=rows.index))), {}, None
    for index in np.zeros(90), 9.0 * y:
        table = pd.DataFrame(X, index).add_prefix("v")
        np.testing.assert_allclose(scores(*search, table, path), reference(*search, table))


class Guarded:
    """A lock cannot be pickled, and nor can what holds one."""

    def __init__(self, offsets):
        self.lock, self.offsets = threading.Lock(), offsets

    def __call__(self, *arguments):
        return arguments[0][:, self.offsets] if len(arguments) == 1 else float(self.offsets[0])

    def __deepcopy__(self, _):
        return self


def test_what_cannot_be_identified_is_scored_again(path, solved):
    for offset in 1, 2:
        assert (scores(model(), {}, Guarded([offset]), checkpoint=path) == offset).all()
    path.unlink()
    for offset in 1, 2:
        search = model(), {"step": ["passthrough", FunctionTransformer(Guarded([offset]))]}, None
        solved.clear()
        np.testing.assert_allclose(scores(*search, checkpoint=path), reference(*search))
    assert solved == [1]


MODULE = """
import dataclasses, functools
import numpy as np
from sklearn.base import BaseEstimator
import settings

LIMIT = 10
def helper(x): return x + 20 if x in {"a", "b", "c"} else helper("a")
def nested(x): return [helper(v) for v in x if v < LIMIT] + [lambda: settings.VALUE]
def late():
    import settings
@functools.cache
def cached(x): return x
@dataclasses.dataclass
class Options:
    size: int = 30
class Step(BaseEstimator):
    def __init__(self, memory=40):
        super().__init__()
        self.memory = memory
    @property
    def width(self): return 50 * np.pi
    @staticmethod
    def tool(): return nested, Options()
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        for name, text in ("settings", "VALUE = 60"), ("mine", MODULE):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    yield write
    del sys.modules["mine"], sys.modules["settings"]


def test_any_edit_to_what_a_users_class_reaches_changes_its_hash(write):
    edits = [(str(number), "7") for number in range(10, 70, 10)]
    hashes = [whole_hash(write(*edit).Step()) for edit in [("", ""), *edits]]
    assert None not in hashes
    assert len(set(hashes)) == len(hashes)
    assert whole_hash(write("LIMIT = 10", "# A comment\nLIMIT = 10\nOTHER = 1").Step()) == hashes[0]


def test_names_that_hide_a_users_code_have_no_hash(write):
    mine = write()
    assert (whole_hash(mine.cached), whole_hash(mine.late)) == (None, None)


def test_the_hash_is_the_same_in_another_process(write, tmp_path):
    expected = whole_hash(write().Step())
    script = f"{MODULE}\nfrom gpusvm.sweeps.hashing import whole_hash\nprint(whole_hash(Step()))"
    for seed in "1", "2":
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(tmp_path)}
        found = subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT, env=env, text=True
        )
        assert found.strip() == expected


def test_a_search_is_hashed_once(path, monkeypatch):
    hashed = []
    monkeypatch.setattr("gpusvm.search.resume.whole_hash", lambda one: hashed.append(one) or "0")
    scores(model(), {"step": [StandardScaler()], "svc__C": np.logspace(-1, 1, 9)}, None, X, path)
    assert len(hashed) == 2  # what it holds fixed, and the step


def kept_steps(function):
    grid = {"step": [StandardScaler(), FunctionTransformer(function)], "svc__C": [1, 10]}
    return model(), grid, make_scorer(f1_score, average="macro")


@pytest.mark.parametrize(
    ("name", "function", "expected"),
    [("1-steps", np.tanh, [2, 3]), ("2", np.tanh, [2, 3]), ("2", np.cos, [])],
)
def test_kept_checkpoints_resume_where_their_keys_can_be_trusted(
    path, solved, name, function, expected
):
    """Both were written by ``kept_steps(np.cos)``."""
    shutil.copy(KEPT / f"checkpoint-{name}.sqlite", path)
    for rows in expected, []:
        solved.clear()
        found = scores(*kept_steps(function), checkpoint=path)
        assert sorted(solved) == rows
        np.testing.assert_allclose(found, reference(*kept_steps(function)))


def test_a_scorer_of_format_1_is_neither_trusted_nor_refused(path, solved):
    shutil.copy(KEPT / "checkpoint-1-steps.sqlite", path)
    with closing(sqlite3.connect(path)) as db, db:
        settings = json.loads(db.execute("SELECT settings FROM sections").fetchone()[0])
        settings["scoring"] = "margin.<locals>.<lambda> #0123abcd"
        db.execute("UPDATE sections SET settings = ?", [json.dumps(settings)])
    search = *kept_steps(np.cos)[:2], margin(2)
    np.testing.assert_allclose(scores(*search, checkpoint=path), reference(*search), atol=1e-4)
    assert len(solved) == 4
    with pytest.raises(ValueError, match="other scoring"):
        scores(*kept_steps(np.cos), checkpoint=path)
    with pytest.raises(ValueError, match="other data in X"):
        scores(*search, X + 1, path)
