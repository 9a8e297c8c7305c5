"""The statistics against published values, scikit-learn, SciPy and hand calculation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from gpusvm.stats import class_metrics, compare_models, nonlinearity_tests
from gpusvm.stats.comparison import letters
from gpusvm.stats.nonlinearity import residual_tests

NAMES = ["accuracy", "kappa", "sensitivity", "specificity", "ppv", "npv", "balanced_accuracy", "f"]
WHEAT = {
    "linear": (
        [18, 2, 0, 1, 23, 1, 0, 0, 14],
        [93.22, 89.59, 94.00, 96.44, 93.36, 96.37, 95.22, 93.62],
    ),
    "rbf": (
        [19, 1, 0, 1, 22, 2, 0, 0, 14],
        [93.22, 89.66, 94.33, 96.68, 92.72, 96.37, 95.51, 93.33],
    ),
    "poly1": (
        [16, 4, 0, 2, 21, 2, 0, 1, 13],
        [84.75, 76.51, 85.62, 91.91, 85.44, 91.95, 88.76, 85.41],
    ),
    "ensemble": (
        [19, 1, 0, 2, 23, 0, 0, 0, 14],
        [94.92, 92.19, 95.67, 97.31, 95.44, 97.22, 96.49, 95.52],
    ),
    "sigmoid": (
        [19, 1, 0, 3, 21, 1, 0, 3, 11],
        [86.44, 79.00, 85.86, 92.77, 87.34, 93.05, 89.32, 86.36],
    ),
    "poly2": (
        [9, 9, 2, 1, 22, 2, 8, 1, 5],
        [61.02, 38.18, 56.24, 79.54, 58.10, 81.35, 67.89, 56.01],
    ),
    "poly3": (
        [13, 7, 0, 0, 24, 1, 0, 5, 9],
        [77.97, 64.83, 75.10, 87.49, 85.56, 90.08, 81.29, 77.49],
    ),
}


def cases(counts):
    return np.array(list("LMH"))[np.stack(np.divmod(np.repeat(range(9), counts), 3))]


@pytest.mark.parametrize("model", WHEAT)
def test_the_wheat_studys_table(model):
    counts, expected = WHEAT[model]
    truth, found = cases(counts)
    result = class_metrics(truth, found, labels=["L", "M", "H"])
    assert result.confusion.to_numpy().ravel().tolist() == counts
    np.testing.assert_allclose(100 * result.overall.loc[NAMES, "value"], expected, atol=0.0051)
    assert result.overall.loc["mcc", "value"] == pytest.approx(
        metrics.matthews_corrcoef(truth, found)
    )
    own = result.per_class.loc["M", "value"]
    assert own["mcc"] == pytest.approx(metrics.matthews_corrcoef(truth == "M", found == "M"))
    assert (own["fnr"], own["fdr"]) == pytest.approx((1 - own["sensitivity"], 1 - own["ppv"]))


def test_intervals():
    overall = class_metrics(*cases(WHEAT["ensemble"][0])).overall
    assert (100 * overall.loc["accuracy", ["low", "high"]]).round(1).tolist() == [85.9, 98.9]
    assert class_metrics([0, 1] * 5, [0, 1] * 5).overall.loc["kappa", "low"] < 0.8
    rng, shares = np.random.default_rng(0), np.array([20, 5, 2, 4, 30, 5, 1, 6, 27])
    true = metrics.cohen_kappa_score(*cases(shares))
    drawn = [
        class_metrics(*cases(rng.multinomial(80, shares / 100))).overall.loc["kappa"]
        for _ in range(100)
    ]
    assert 89 <= sum(row["low"] <= true <= row["high"] for row in drawn) < 100


def test_an_undefined_metric_is_missing():
    result = class_metrics([0, 0, 1, 1], [0, 0, 0, 0])
    assert result.per_class.loc[(1, "ppv")].isna().all()
    assert result.overall.loc["mcc"].isna().all()
    assert result.overall.loc["ppv", "value"] == 0.5
    with pytest.raises(ValueError, match=r"leaves out \[2\]"):
        class_metrics([0, 1, 2], [0, 1, 1], labels=[0, 1])


SCORES = pd.DataFrame(
    np.random.default_rng(0).normal([0.8, 0.9, 0.89], 0.02, (20, 3)), columns=list("xyz")
)


def test_the_corrected_test():
    result = compare_models(SCORES, test_ratio=1 / 9)
    plain = [stats.ttest_rel(SCORES[a], SCORES[b]).statistic for a, b in result.pairs.index]
    t = np.array(plain) * np.sqrt((1 / 20) / (1 / 20 + 1 / 9))
    np.testing.assert_allclose(result.pairs["statistic"], t)
    holm = np.maximum.accumulate(np.sort(2 * stats.t.sf(t, 19)) * [3, 2, 1])
    np.testing.assert_allclose(np.sort(result.pairs["adjusted_p"]), holm)
    assert result.models["letters"].to_dict() == {"y": "a", "z": "a", "x": "b"}
    assert (
        compare_models(SCORES.assign(x=SCORES["y"]), test_ratio=1).pairs.loc[("x", "y"), "p"] == 1
    )
    with pytest.raises(ValueError, match="needs test_ratio"):
        compare_models(SCORES)


def test_anova_as_published():
    result = compare_models(SCORES, method="anova")
    columns = SCORES[result.models.index].to_numpy().T
    assert result.anova == pytest.approx(tuple(stats.f_oneway(*columns)))
    np.testing.assert_allclose(
        result.pairs["p"], stats.tukey_hsd(*columns).pvalue[np.triu_indices(3, 1)], atol=1e-9
    )


def test_mcnemar():
    right = {"a": [1] * 9 + [0] * 2 + [1] * 30, "b": [0] * 9 + [1] * 2 + [1] * 30}
    assert compare_models(right, method="mcnemar").pairs["p"].item() == pytest.approx(
        stats.binomtest(2, 11).pvalue
    )


@given(st.sets(st.sampled_from(list(combinations(range(6), 2)))))
def test_models_share_a_letter_exactly_when_they_do_not_differ(differing):
    found = letters(6, sorted(differing))
    assert {
        (a, b) for a, b in combinations(range(6), 2) if not set(found[a]) & set(found[b])
    } == differing
    assert all(found)


def test_residuals_by_hand():
    found = residual_tests(
        np.array([1.0, 1, 1, -1, -1, -1, -1, 1, 1, 1]), 9, np.random.default_rng(0)
    )
    assert (found["durbin_watson"], round(found["runs_z"], 4)) == (pytest.approx(0.8), -1.9668)


@pytest.mark.parametrize("bend", [0, 0.1])
def test_a_planted_quadratic(bend):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4)) * [4, 1, 0.5, 0.2]
    result = nonlinearity_tests(X, X[:, 0] + bend * X[:, 0] ** 2 + 0.3 * rng.normal(size=150))
    row, plot = result.tests.loc["y"], result.partial_residuals
    assert row["quadratic"] == pytest.approx(bend, abs=0.01)
    assert (row[["durbin_watson_p", "runs_p", "quadratic_p"]] < 0.01).tolist() == [bend > 0] * 3
    assert np.polyfit(plot["PC1"], plot["y"], 2)[0] == pytest.approx(row["quadratic"])
    assert nonlinearity_tests(
        X, np.array(list("abc"))[np.arange(150) % 3]
    ).tests.index.tolist() == list("abc")
