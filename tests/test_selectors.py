"""The feature selectors against naive loops and SciPy."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import dice
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score
from sklearn.pipeline import make_pipeline

from gpusvm import SVC, GridSearchCV
from gpusvm.features import MRMR, BinnedTest, CuckooSelector, ReliefF, binned

SELECTORS = [ReliefF, MRMR, BinnedTest, CuckooSelector]
seeds = st.integers(0, 99)


def mixed(seed, n=40):
    """Two numeric columns and two of codes, with some values missing."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n, 2)), rng.choice([1, 2, 4], (n, 2))]
    signal = X[:, 0] + (X[:, 2] == 2)
    return np.where(rng.random(X.shape) < [0, 0.1, 0, 0.1], np.nan, X), signal


def naive_diffs(X):
    diffs = np.abs(X[:, None] - X) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    diffs[:, :, 2:] = np.sign(diffs[:, :, 2:])
    return np.where(np.isnan(diffs), np.nanmean(diffs, axis=(0, 1)), diffs)


def nearest(diffs, row, allowed, k):
    return [
        o for o in np.argsort(diffs[row].sum(axis=1), kind="stable") if o != row and allowed[o]
    ][:k]


@settings(max_examples=15)
@given(seeds, st.integers(1, 12))
def test_relieff(seed, k):
    X, signal = mixed(seed)
    y, diffs, expected = np.digitize(signal, np.quantile(signal, [0.2, 0.6])), naive_diffs(X), 0
    for row, label in product(range(40), range(3)):
        weight = -1 if label == y[row] else np.mean(y == label) / np.mean(y != y[row])
        expected += weight * diffs[row, nearest(diffs, row, y == label, k)].mean(axis=0) / 40
    np.testing.assert_allclose(ReliefF(n_neighbors=k).fit(X, y).scores_, expected, atol=1e-6)


@settings(max_examples=15)
@given(seeds)
def test_rrelieff(seed):
    X, y = mixed(seed)
    diffs, n_y, n_a, n_ya = naive_diffs(X), 0, 0, 0
    for row in range(40):
        for other in nearest(diffs, row, np.ones(40), 10):
            apart = abs(y[row] - y[other]) / np.ptp(y)
            n_y, n_a = n_y + apart / 10, n_a + diffs[row, other] / 10
            n_ya += apart * diffs[row, other] / 10
    np.testing.assert_allclose(
        ReliefF().fit(X, y).scores_, n_ya / n_y - (n_a - n_ya) / (40 - n_y), atol=1e-6
    )


def test_relieff_finds_an_interaction():
    X = np.random.default_rng(0).integers(2, size=(400, 30))
    assert set(ReliefF(2).fit(X, X[:, 7] ^ X[:, 19]).selected_) == {7, 19}


def related(seed, n=150, p=8):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    X = np.where(
        rng.random((n, p)) < rng.uniform(0, 0.6, p), y[:, None], rng.integers(4, size=(n, p))
    )
    X[:, -1] = np.where(rng.random(n) < 0.9, X[:, 0], 0)
    return X, y


@settings(max_examples=10)
@given(seeds)
def test_mrmr(seed):
    (X, y), chosen = related(seed), []

    def merit(j):
        overlap = np.mean([mutual_info_score(X[:, j], X[:, c]) for c in chosen] or [0])
        return mutual_info_score(X[:, j], y) - overlap

    while len(chosen) < 4:
        chosen.append(max(set(range(8)) - set(chosen), key=merit))
    assert MRMR(4).fit(X, y).selected_.tolist() == chosen


@settings(max_examples=10)
@given(seeds)
def test_binned_tests(seed):
    X, signal = mixed(seed, 200)
    levels = pd.DataFrame(X).fillna(-1)
    for j in 0, 1:
        known = np.sort(X[X[:, j] == X[:, j], j])
        edges = np.quantile(known, np.arange(1, 11) / 10 - 1e-9, method="inverted_cdf")
        levels[j] = np.searchsorted(edges, X[:, j])
    classes = np.digitize(signal, [0, 1])
    by_f = [
        stats.f_oneway(*(g for _, g in pd.Series(signal).groupby(levels[j]))).pvalue
        for j in range(4)
    ]
    by_chi = [
        stats.chi2_contingency(pd.crosstab(levels[j], classes), False).pvalue for j in range(4)
    ]
    published = [
        stats.f_oneway(*(x[classes == c] for c in range(3)), nan_policy="omit").pvalue for x in X.T
    ]
    for found, expected in (
        (BinnedTest().fit(X, signal), by_f),
        (BinnedTest().fit(X, classes), by_chi),
        (BinnedTest(group_by="target").fit(X, classes), published),
    ):
        np.testing.assert_allclose(found.scores_, -np.log(expected), rtol=1e-6, atol=1e-9)


def test_tails_beyond_underflow(monkeypatch):
    chi = np.array([1100.0, 900.0]), np.array([1, 40])
    f = np.array([1.0, 9.0]), np.array([2.0, 1.0]), np.array([2, 10]), np.array([2000, 400])
    expected = binned.log_chi2_tail(*chi), binned.log_f_tail(*f)
    monkeypatch.setattr(binned, "FAR", -100)
    np.testing.assert_allclose([binned.log_chi2_tail(*chi), binned.log_f_tail(*f)], expected)
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    X = y[:, None] + rng.normal(size=(20_000, 3)) * [0.5, 0.1, 0.3]
    assert (
        BinnedTest(3).fit(X, y).selected_.tolist()
        == BinnedTest(3).fit(X, y > 0).selected_.tolist()
        == [1, 2, 0]
    )


@pytest.mark.parametrize("count", [None, 3])
@pytest.mark.parametrize("seed", range(4))
def test_cuckoos_find_what_exhaustive_search_does(seed, count):
    X, y = related(seed, p=11)
    S = np.array([[normalized_mutual_info_score(a, b) for a in [*X.T, y]] for b in [*X.T, y]])

    def merit(subset):
        return S[-1, subset].sum() / np.sqrt(S[np.ix_(subset, subset)].sum())

    subsets = [np.flatnonzero(flags) for flags in product([0, 1], repeat=11) if any(flags)]
    best = max((subset for subset in subsets if count in (None, len(subset))), key=merit)
    assert sorted(CuckooSelector(count, random_state=seed).fit(X, y).selected_) == best.tolist()
    ranking = CuckooSelector(method="rank").fit(X, y)
    np.testing.assert_allclose(ranking.scores_, (S[:-1, :-1].sum(axis=1) - 1) / 10)


def test_dice_similarity():
    X, y = (values > 1 for values in related(0))
    found = CuckooSelector(similarity="dice").fit(X, y).scores_
    np.testing.assert_allclose(found, [1 - dice(column, y) for column in X.T])


@pytest.mark.parametrize("kind", SELECTORS)
def test_markers_as_text_and_feature_names(kind):
    X, y = related(1)
    numbers = pd.DataFrame(X, columns=list("abcdefgh")).mask(X == 3)
    text = numbers.map({0: "AA", 1: "AB", 2: "BB"}.get).astype({"b": "category"})
    selector = kind(3).set_output(transform="pandas")
    np.testing.assert_allclose(
        selector.fit(numbers, y).scores_, selector.fit(text, y.astype(str)).scores_
    )
    pd.testing.assert_frame_equal(
        selector.transform(text), text.iloc[:, sorted(selector.selected_)]
    )


@pytest.mark.parametrize("kind", SELECTORS)
def test_a_search_over_the_count_studies_each_fold_once(monkeypatch, kind):
    study, sizes = kind._study, []
    monkeypatch.setattr(
        kind, "_study", lambda s, X, y: sizes.append(len(X.values)) or study(s, X, y)
    )
    grid = {f"{kind.__name__.lower()}__n_features_to_select": [1, 2, 5]}
    GridSearchCV(make_pipeline(kind(), SVC()), grid, cv=3).fit(*related(0))
    assert sizes == [100, 100, 100, 150]


@pytest.mark.parametrize("kind", SELECTORS)
@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"n_features_to_select": 9}, lambda X, y: (X, y), "up to n_features=8"),
        ({"categorical": ["z"]}, lambda X, y: (X, y), "does not have"),
        ({}, lambda X, y: (X, 0 * y), "only one class"),
        ({}, lambda X, y: (X, np.where(y, y, np.nan)), "NaN"),
        ({}, lambda X, y: (np.where(X, X, np.inf), y), "infinity"),
    ],
)
def test_bad_input(kind, options, change, cause):
    with pytest.raises(ValueError, match=cause):
        kind(**options).fit(*change(*related(0)))
