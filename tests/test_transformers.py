"""DOSC, the embeddings and Jenks breaks."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import pairwise_distances

from gpusvm.features import DOSC, ClassicalMDS, JenksBinner, LaplacianEigenmaps

from .cases import clouds


def assert_same_axes(found, expected):
    """Up to the sign of each."""
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-6)


@pytest.mark.parametrize(("n", "d", "tol"), [(24, 60, 0), (24, 60, 6.0), (60, 12, 0)])
def test_dosc_follows_its_formulas(n, d, tol):
    raw, y = clouds(n + 5, d, k=3)
    dosc = DOSC(3, tol=tol).fit(raw[:n], y[:n])
    X, Y = raw[:n] - raw[:n].mean(axis=0), np.eye(3)[y[:n]] - np.eye(3)[y[:n]].mean(axis=0)
    fitted = X @ np.linalg.pinv(X, 1e-10) @ Y
    U = np.linalg.svd(X - fitted @ np.linalg.pinv(fitted, 1e-10) @ X)[0][:, :3]
    W = np.linalg.pinv(X, max(1e-10, tol / np.linalg.norm(X, 2))) @ U
    T, new = X @ W, raw[n:] - raw[:n].mean(axis=0)
    P = X.T @ T @ np.linalg.inv(T.T @ T)
    np.testing.assert_allclose(dosc.transform(raw[n:]), new - new @ W @ P.T, atol=1e-9)
    if tol == 0:
        np.testing.assert_allclose((X @ dosc.weights_).T @ Y, 0, atol=1e-9)
        np.testing.assert_allclose(dosc.transform(raw[:n]), X - U @ U.T @ X, atol=1e-9)


def test_euclidean_scaling_is_pca():
    X, _ = clouds(60, 5)
    assert_same_axes(
        *(
            kind(3).fit(X[:50] + 1e6).transform(X + 1e6)
            for kind in (ClassicalMDS, lambda k: PCA(k, svd_solver="full"))
        )
    )


def test_scaling_of_other_distances():
    X, _ = clouds(40, 5)
    D, H = pairwise_distances(X, metric="manhattan"), np.eye(40) - 1 / 40
    values, vectors = np.linalg.eigh(-H @ D**2 @ H / 2)
    expected = (vectors * np.sqrt(np.abs(values)))[:, :-3:-1]
    assert_same_axes(ClassicalMDS(metric="manhattan").fit_transform(X), expected)
    assert_same_axes(ClassicalMDS(metric="precomputed").fit_transform(D), expected)


@pytest.mark.parametrize(("n", "weights"), [(300, "heat"), (300, "binary"), (2100, "heat")])
def test_eigenmaps(n, weights):
    X, along = make_swiss_roll(n + 100, random_state=0)
    X[:, 1] /= 4
    maps = LaplacianEigenmaps(2, n_neighbors=7, weights=weights).fit(X[:n])
    W = maps.affinity_matrix_.toarray()
    expected = SpectralEmbedding(2, affinity="precomputed", random_state=0).fit_transform(W)
    assert_same_axes(*(v / np.linalg.norm(v, axis=0) for v in (maps.transform(X[:n]), expected)))
    i, j = np.nonzero(W)
    heat = np.exp(-((X[i] - X[j]) ** 2).sum(axis=1) / maps.t_)
    np.testing.assert_allclose(W[i, j], heat if weights == "heat" else 1)

    squares = ((X[:n] - X[n]) ** 2).sum(axis=1)
    near = np.argsort(squares)[:7]
    w = np.exp(-squares[near] / maps.t_ * (weights == "heat"))
    placed = maps.transform(X[n:])
    np.testing.assert_allclose(
        placed[0], w @ maps.embedding_[near] / w.sum() / (1 - maps.eigenvalues_)
    )
    assert abs(spearmanr(placed[:, 0], along[n:]).statistic) > 0.99


def test_a_graph_that_falls_apart():
    X, _ = clouds(60, spread=50)
    with pytest.raises(ValueError, match="falls into 2 parts"):
        LaplacianEigenmaps(n_neighbors=5).fit(X)
    assert LaplacianEigenmaps().fit(X).n_neighbors_ == 40


@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([0, 1e9]))
def test_jenks_breaks_are_the_best_of_all(seed, k, offset):
    x = np.sort(np.random.default_rng(seed).integers(40, size=14)).astype(float)

    def spread(classes):
        return sum(np.var(x[classes == c]) * np.sum(classes == c) for c in set(classes))

    least = min(spread(np.searchsorted(cuts, x)) for cuts in combinations(np.unique(x)[:-1], k - 1))
    found = JenksBinner(k).fit_transform(x[:, None] + offset)[:, 0]
    assert (set(found), spread(found)) == (set(range(k)), pytest.approx(least))


def test_jenks_bounds_are_inclusive_and_open_ended():
    binner = JenksBinner(2).fit([[1], [2], [np.nan], [10], [11]])
    np.testing.assert_array_equal(
        binner.transform([[-5], [2], [2.01], [99], [np.nan]])[:, 0], [0, 0, 1, 1, np.nan]
    )
    with pytest.raises(ValueError, match="2 distinct values"):
        JenksBinner(3).fit([[1], [1], [2]])
