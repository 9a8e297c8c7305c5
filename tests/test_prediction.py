"""The quick way to decide a few rows gives the very numbers of the usual one."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from gpusvm import SVC, SVR, gram
from gpusvm.engine.sparse import sparse_products

from .cases import clouds

X, y = clouds(700, 5, k=4)


@given(
    st.sampled_from(["rbf", "linear", "poly", "sigmoid", "hybrid"]),
    st.sampled_from([0, 1e4]),
    st.lists(st.integers(1, 200), min_size=1, max_size=4),
)
def test_few_rows_equal_many(kernel, offset, counts):
    rows = X + offset * (kernel in ("rbf", "linear"))
    svc, svr = SVC(kernel=kernel).fit(rows[:80], y[:80]), SVR(kernel=kernel).fit(rows[:80], y[:80])
    for method in svc.predict, svc.decision_function, svr.predict:
        expected, found = method(rows), [method(rows[-n:]) for n in counts]
        for n, own in zip(counts, found, strict=True):
            np.testing.assert_array_equal(own, expected[-n:])


def test_threads_copies_and_refits():
    model = SVC().fit(X, y)
    expected = model.decision_function(X)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: model.decision_function(X[n : n + 1 + n % 40]), range(600)))
    for n, own in enumerate(found):
        np.testing.assert_array_equal(own, expected[n : n + 1 + n % 40])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).decision_function(X[:3]), expected[:3]
    )
    assert model.fit(X, y > 1).decision_function(X[:3]).shape == (3,)


def test_plain_arrays_are_still_checked():
    model = SVC(kernel="poly").fit(pd.DataFrame(X, columns=list("abcde")), y)
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X[:1])
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    for rows, cause in [
        (X[:1, :4], "4 features"),
        (X[:1] * np.nan, "NaN"),
        (X[:0], "0 sample"),
        (X[:1] * 1e120, "overflows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(rows)
    assert model.predict(X[:1]) == model.predict(X)[0]


@pytest.mark.parametrize("n", [255, 257, 700])
def test_a_mirrored_gram_matrix(n):
    rows = np.random.default_rng(0).normal(size=(n, 150))
    np.testing.assert_array_equal(gram(rows), gram(rows, rows.copy()))
    np.testing.assert_allclose(gram(rows), rbf_kernel(rows), rtol=1e-10)


@given(st.integers(1, 300), st.integers(1, 40), st.integers(0, 9))
def test_sparse_products_equal_scipys(n, m, seed):
    A, B = (sp.random(k, 200, 0.05, "csr", random_state=seed + k) for k in (n, m))
    np.testing.assert_array_equal(sparse_products(A, B), (A @ B.T).toarray())
