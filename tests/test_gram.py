import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from gpusvm import gram

from .cases import clouds
from .reference import kernel_matrix

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


@given(
    st.integers(1, 300), st.integers(1, 70), st.integers(1, 40), st.sampled_from(KERNELS),
    st.floats(0, 3), st.floats(-2, 2), st.integers(0, 5),
)  # fmt: skip
def test_matches_the_formulas_at_any_shape(n, m, d, kernel, gamma, coef0, degree):
    X, Z = np.split(np.random.default_rng(n).normal(size=(n + m, d)), [n])
    expected = kernel_matrix(X, Z, kernel, gamma, coef0, degree)
    found = gram(X, Z, kernel, gamma=gamma, coef0=coef0, degree=degree)
    np.testing.assert_allclose(
        found, expected, rtol=1e-9, atol=1e-12 * max(1, np.abs(expected).max())
    )


def test_exp_is_accurate_down_to_the_smallest_floats():
    x = np.linspace(0, np.sqrt(760), 5001)[:, None]
    np.testing.assert_allclose(
        gram(x[:1], x, gamma=1.0)[0], np.exp(-(x[:, 0] ** 2)), rtol=1e-13, atol=1e-323
    )


@pytest.mark.parametrize("offsets", [(1e4, 1e4), (1e8, 1e8), (-1e4, 1e4)])
def test_distances_survive_offsets(offsets):
    X, y = clouds(60)
    X += np.array(offsets)[y, None]
    found = gram(X, gamma=0.25, dtype=np.float32)
    np.testing.assert_allclose(found, kernel_matrix(X, X, gamma=0.25), atol=1e-6)
    assert (found.diagonal() == 1).all()


def test_several_tiles_each_way():
    X, _ = clouds(1500, 3)
    np.testing.assert_allclose(gram(X[:600], X), kernel_matrix(X[:600], X, gamma=1 / 3), rtol=1e-12)


@pytest.mark.parametrize("d", [5, 500])
def test_sparse_rows(d):
    X = sp.random_array((30, d), density=0.3, rng=0)
    np.testing.assert_allclose(
        gram(X, gamma=0.1), kernel_matrix(X.toarray(), X.toarray(), gamma=0.1)
    )


def test_the_type_follows_the_input():
    X, _ = clouds(10)
    assert (gram(X).dtype, gram(X.astype(np.float32)).dtype) == (np.float64, np.float32)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "cubic"}, "kernel must be one of"),
        ({"gamma": -1}, "'gamma'"),
        ({"dtype": int}, "dtype"),
        ({"Y": np.ones((2, 3))}, "Incompatible dimension"),
        ({"Y": np.full((2, 4), np.nan)}, "NaN"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, "overflows"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        gram(clouds(10)[0], **options)
