"""Candidates that are handled as columns of numbers get what each would get alone."""

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import expon, loguniform, randint, uniform

from gpusvm import SVC, GridSearchCV
from gpusvm.search.space import EDGE, Space

from .cases import assert_agrees, clouds, waves

candidates = st.fixed_dictionaries(
    {"C": st.sampled_from([0.3, 1, 1.0, 4])},
    optional={
        "gamma": st.sampled_from([0.05, 0.2, np.float32(0.4), "scale", "auto"]),
        "epsilon": st.sampled_from([0, 0.1, 0.5]),
        "kernel": st.sampled_from(["rbf", "linear", "poly"]),
        "degree": st.sampled_from([1, 2]),
    },
)


def as_grid(listed):
    return [{name: [value] for name, value in one.items()} for one in listed]


@settings(max_examples=25)
@given(st.lists(candidates, min_size=1, max_size=12))
def test_any_mixture_scores_as_in_scikit_learn(listed):
    assert_agrees(sklearn.svm.SVR(), as_grid(listed), *waves(60), cv=3)


@pytest.mark.filterwarnings("ignore:.*fits failed", "ignore:One or more")
@pytest.mark.parametrize("bad", [{"C": -1.0}, {"C": np.nan}, {"gamma": np.inf}, {"gamma": 1e30}])
def test_one_bad_number_fails_alone(bad):
    good = [{"C": 1.0, "gamma": gamma} for gamma in (0.1, 0.2, 0.3)]
    mixed, clean = (
        GridSearchCV(SVC(kernel="poly"), as_grid(listed), refit=False).fit(*clouds(60))
        for listed in ([good[0], good[0] | bad, *good[1:]], good)
    )
    scores = mixed.cv_results_["mean_test_score"]
    np.testing.assert_array_equal(
        scores, np.insert(clean.cv_results_["mean_test_score"], 1, np.nan)
    )


@pytest.mark.parametrize(
    "source",
    [
        uniform(), uniform(0.1, 0.7), uniform(scale=3), loguniform(1e-3, 1e3),
        loguniform(0.1, 10, loc=5), loguniform(1, 2, scale=3), expon(2), randint(1, 9),
    ],
)  # fmt: skip
def test_a_point_decodes_to_scipys_quantile(source):
    points = np.r_[0, np.random.default_rng(0).random(200), 1]
    found = [candidate["x"] for candidate in Space({"x": source}).decode(points[:, None])]
    assert found == source.ppf(points.clip(EDGE, 1 - EDGE)).tolist()
