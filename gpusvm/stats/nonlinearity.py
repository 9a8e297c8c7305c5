"""Checks a linear model of the leading principal components for curvature."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from gpusvm.features.columns import read_target
from gpusvm.parameters import check_count


class Nonlinearity(NamedTuple):
    tests: pd.DataFrame  # a row for each response
    partial_residuals: pd.DataFrame  # to plot against its first column, "PC1"


def residual_tests(residuals: NDArray[Any], n_permutations: int, rng: Any) -> dict[str, float]:
    """Test residuals, in the order of their fitted values, for long stretches on one side."""
    from statsmodels.sandbox.stats.runs import runstest_1samp
    from statsmodels.stats.stattools import durbin_watson

    d, (z, _) = durbin_watson(residuals), runstest_1samp(residuals, cutoff=0, correction=False)
    n_lower = sum(durbin_watson(rng.permutation(residuals)) <= d for _ in range(n_permutations))
    return {
        "durbin_watson": d,
        "durbin_watson_p": (n_lower + 1) / (n_permutations + 1),
        "runs_z": z,
        "runs_p": norm.cdf(z),
    }


def nonlinearity_tests(
    X: Any,
    y: Any,
    *,
    n_components: int = 5,
    task: str = "auto",
    n_permutations: int = 999,
    random_state: Any = 0,
) -> Nonlinearity:
    """Regress y on up to ``n_components`` principal components, and test the residuals.

    Curvature shows as a Durbin-Watson d well *below* 2, and as a *negative* runs z, so both
    p-values are lower tails. ``quadratic`` is the coefficient of PC1² in Mallows' augmented partial
    residual plot, with a two-sided p-value. Each class is a response of its own, against the rest.
    For classes the tests only describe: compare linear and RBF models by cross-validation instead.
    """
    from statsmodels.regression.linear_model import OLS

    check_count("n_components", n_components)
    check_count("n_permutations", n_permutations)
    X, y = check_array(X, dtype=float, ensure_min_samples=5), column_or_1d(y)
    check_consistent_length(X, y)
    values, (is_classes,) = read_target(y, task)
    responses = {"y": values[:, 0]}
    if is_classes:
        responses = {
            y[row]: (values[:, 0] == code) * 1.0
            for code, row in zip(*np.unique(values, return_index=True), strict=True)
        }
    pca = PCA(min(n_components, X.shape[1], len(X) - 4), random_state=0).set_output(
        transform="default"
    )
    scores, rng = pca.fit_transform(X), np.random.default_rng(random_state)
    linear, first = np.column_stack([np.ones(len(X)), scores]), scores[:, 0]
    tests, partial = {}, {"PC1": first}
    for name, response in responses.items():
        plain, curved = OLS(response, linear).fit(), OLS(response, np.c_[linear, first**2]).fit()
        ordered = plain.resid[np.argsort(plain.fittedvalues, kind="stable")]
        quadratic = {"quadratic": curved.params[-1], "quadratic_p": curved.pvalues[-1]}
        tests[name] = residual_tests(ordered, n_permutations, rng) | quadratic
        partial[name] = curved.resid + curved.params[1] * first + curved.params[-1] * first**2
    return Nonlinearity(pd.DataFrame(tests).T, pd.DataFrame(partial))
