"""Programs that scikit-learn runs, on data or with steps that a batch could trip over."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import gpusvm
from gpusvm.search.replicates import find_replicates
from gpusvm.search.splits import Splits

from .cases import assert_agrees, both_searches, clouds, split_scores, with_int32_indices

X, y = clouds(120, 12, spread=0.4)
FRAME = pd.DataFrame(X).add_prefix("v")
CS = {"C": [0.5, 5]}
FORWARD = [(np.arange(5, end), np.arange(end, end + 18)) for end in (60, 80, 100)]
UNUSED = [0, 1, 2, 3, 4, 118, 119]


def with_gaps(values, gap=np.nan):
    values = np.array(values, float)
    values[UNUSED] = gap
    return values


@pytest.mark.parametrize("gap", [np.nan, np.inf])
@pytest.mark.parametrize(
    "form", [np.asarray, pd.DataFrame, lambda rows: with_int32_indices(sp.csr_array(rows))]
)
def test_gaps_in_unused_rows(batched_only, form, gap):
    assert_agrees(sklearn.svm.SVC(), CS, form(with_gaps(X, gap)), y, cv=FORWARD)


@pytest.mark.parametrize("kind", [sklearn.svm.SVC, sklearn.svm.SVR, gpusvm.LSSVR])
def test_gaps_in_unused_targets(batched_only, kind):
    assert_agrees(kind(), CS, with_gaps(X + 1e4), with_gaps(y), cv=FORWARD)


def test_gaps_in_unused_weights_and_kernel_values(batched_only):
    K, fit = with_gaps(with_gaps(rbf_kernel(X)).T), {"sample_weight": with_gaps(1 + y)}
    assert_agrees(sklearn.svm.SVC(kernel="precomputed"), CS, K, y, fit, cv=FORWARD)


def test_gaps_outside_the_outer_folds(batched_only):
    found, expected = (
        home.cross_val_score(
            home.GridSearchCV(sklearn.svm.SVC(), CS), with_gaps(X), with_gaps(y), cv=FORWARD
        )
        for home in (gpusvm, model_selection)
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("row", [5, 117])
def test_a_gap_in_a_used_row_is_refused(row):
    rows = with_gaps(X)
    rows[row, 3] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        gpusvm.cross_val_score(gpusvm.SVC(), rows, y, cv=FORWARD)


def drop_first(rows):
    del rows["v0"]
    return rows


def shift(rows):
    rows += 1
    return rows


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [drop_first, shift])
@pytest.mark.parametrize("scoring", ["accuracy", lambda model, X, y: model.score(X, y)])
def test_a_step_that_works_in_place(batched_only, function, scoring):
    def scores(home, step):
        model = make_pipeline(FunctionTransformer(step), sklearn.svm.SVC(tol=1e-6))
        options = {"scoring": {"a": scoring, "b": scoring}, "return_train_score": True}
        return home.cross_validate(model, FRAME.copy(), y, **options)

    found = scores(gpusvm, function)
    expected = scores(model_selection, lambda rows: function(rows.copy()))
    for name in "test_a", "test_b", "train_a", "train_b":
        np.testing.assert_allclose(found[name], expected[name], err_msg=name)


def test_feature_names_can_be_blanked_on_a_copy():
    """SHAP does so, and then predicts from plain arrays."""
    search = gpusvm.GridSearchCV(gpusvm.SVC(), CS).fit(FRAME, y)
    twin = copy.deepcopy(search.predict).__self__
    twin.feature_names_in_ = None
    with pytest.warns(UserWarning, match="valid feature names"):
        np.testing.assert_array_equal(twin.predict(X), search.predict(FRAME))
    assert list(search.feature_names_in_) == list(twin.fit(FRAME, y).feature_names_in_)
    assert not hasattr(search.fit(X, y), "feature_names_in_")


CELLS = {
    "lists": lambda i: list(range(i % 4)),
    "arrays": lambda i: np.arange(i % 3 + 1),
    "dicts": lambda i: {"a": i},
    "sets": lambda i: {i},
    "bytes": lambda i: bytes([200, i]),
    "surrogates": lambda i: f"\udcff{i}",
    "complex": lambda i: i * 1j,
    "missing": lambda i: pd.NA if i % 2 else i,
    "periods": lambda i: pd.Period("2020-01") + i,
}


@pytest.mark.parametrize("name", CELLS)
def test_any_column_may_ride_along(batched_only, tmp_path, name):
    table = FRAME.assign(odd=pd.Series(map(CELLS[name], range(120)), dtype=object))
    columns = make_column_transformer((StandardScaler(), list(FRAME)))
    model, grid = make_pipeline(columns, sklearn.svm.SVC()), {"svc__C": [1]}
    ours, theirs = both_searches(model, grid, table, y)
    np.testing.assert_allclose(split_scores(ours), split_scores(theirs))
    assert (
        ours.set_params(checkpoint=tmp_path / "c").fit(table, y).best_score_ == theirs.best_score_
    )
    assert find_replicates(table) is None
    units = find_replicates(pd.concat([table, table]))
    assert (units[:120].tolist(), len(set(units))) == (units[120:].tolist(), 120)


@given(st.sampled_from([40, 255, 256, 70_000]), st.data())
def test_packed_splits_come_back_as_they_were(n, data):
    rows = st.lists(st.integers(0, n - 1)) | st.lists(st.integers(0, n - 1), unique=True).map(
        sorted
    )
    rows = (rows | st.just(range(1, n, 3))).map(lambda some: np.array(some, np.intp))
    drawn = data.draw(st.lists(st.tuples(rows, rows), min_size=1, max_size=3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpusvm.search.splits.PLAIN_BYTES", 0)
        splits = Splits(drawn, n)
    for found, expected in zip(splits, drawn, strict=True):
        for part, given_part in zip(found, expected, strict=True):
            np.testing.assert_array_equal(part, given_part, strict=True)


@pytest.mark.parametrize(
    ("n_rows", "cv"),
    [
        (20_000, model_selection.TimeSeriesSplit(600, max_train_size=30, test_size=3)),
        (1200, model_selection.KFold(600)),
    ],
)
def test_many_folds_stay_within_the_limit(n_rows, cv):
    rows, labels = clouds(n_rows, 2, spread=9)
    search = gpusvm.GridSearchCV(gpusvm.SVC(gamma=0.01), {}, cv=cv, refit=False)
    expected = split_scores(search.fit(rows, labels))
    tracemalloc.start()
    try:
        search.set_params(memory_limit=56 << 20).fit(rows, labels)
        assert tracemalloc.get_traced_memory()[1] < 56 << 20
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(split_scores(search), expected)
    with pytest.raises(MemoryError, match="with 600 folds .* needs a memory limit"):
        search.set_params(memory_limit=4 << 20).fit(rows, labels)
