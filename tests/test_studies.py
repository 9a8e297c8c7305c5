"""The leaks that the published studies had, and their values that can be reproduced."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from typer.testing import CliRunner

from gpusvm import LSSVC, SVC, AccuracyWeightedEnsemble, GridSearchCV, SearchCV, cross_val_score
from gpusvm.cli.app import app
from gpusvm.features import DOSC

from .cases import needs_data, read


def test_dosc_on_random_labels_scores_chance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(180, 6)) @ rng.normal(size=(6, 600)) + 0.05 * rng.normal(size=(180, 600))
    y = rng.permutation(180) % 4
    assert cross_val_score(LSSVC(), DOSC().fit_transform(X, y), y).mean() > 0.9  # as published
    assert cross_val_score(make_pipeline(DOSC(), LSSVC()), X, y).mean() == pytest.approx(
        0.25, abs=0.08
    )


@pytest.fixture
def lines():
    """Twelve rows for each of 103 lines, whose markers and labels are random."""
    rng = np.random.default_rng(0)
    line = rng.permutation(103 * 12) // 12
    return rng.integers(1, 5, (103, 100))[line], (np.arange(103) % 2)[line]


def test_replicated_lines_score_chance(lines, tmp_path):
    neighbour = KNeighborsClassifier(1)
    search = SearchCV(neighbour, {"p": [1, 2]}, max_evals=4).fit(*lines)
    assert search.best_score_ == pytest.approx(0.5, abs=0.15)
    np.testing.assert_allclose(AccuracyWeightedEnsemble().fit(*lines).accuracies_, 0.5, atol=0.15)
    pd.DataFrame(lines[0]).add_prefix("m").assign(y=lines[1]).to_csv(
        tmp_path / "lines.csv", index=False
    )
    options = ["--target", "y", "--max-evals", "8", "--json"]
    result = json.loads(
        CliRunner().invoke(app, ["tune", str(tmp_path / "lines.csv"), *options]).stdout
    )
    assert max(result["cv_score"], result["test_score"]) < 0.7


def test_a_subclass_keeps_replicates_together_too(lines):
    class Own(SearchCV):
        pass

    search = Own(KNeighborsClassifier(1), {"p": [2]}, max_evals=4).fit(*lines)
    assert search.best_score_ == pytest.approx(0.5, abs=0.15)


def test_scikit_learns_folds_come_with_a_warning(lines):
    with pytest.warns(UserWarning, match="exact copy"):
        assert GridSearchCV(SVC(), {"C": [10]}).fit(*lines).best_score_ == 1


@needs_data
def test_the_dry_bean_studys_values():
    X, y = read("dry_bean.csv", "Class")
    scores = PCA(8).fit_transform(scale(X))
    published = [4.981561, 1.824697, 0.749021, 0.390812, 0.033531, 0.301212, 0.610269, 0.274802]
    np.testing.assert_allclose(np.abs(scores[0]), published, atol=1e-6)
    X, X_test, y, y_test = train_test_split(scores, y, test_size=0.3, stratify=y, random_state=0)
    for kernel, accuracy in {"linear": 0.9280, "poly": 0.9065, "rbf": 0.9334}.items():
        found = SVC(kernel=kernel, gamma=0.0999).fit(X, y).score(X_test, y_test)
        assert found == pytest.approx(
            accuracy, abs=0.02 if kernel == "poly" else 0.01
        )  # the split is unknown
