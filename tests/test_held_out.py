"""Metrics and their intervals, against scikit-learn, SciPy and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel

from gpusvm.stats.held_out import HeldOut
from gpusvm.stats.metrics import FOR_CLASSES, FOR_NUMBERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ACCURACY, MAE = FOR_CLASSES["accuracy"], FOR_NUMBERS["mae"]


@given(st.integers(0, 9999), st.sampled_from([*FOR_CLASSES.values(), *FOR_NUMBERS.values()]))
def test_metrics_equal_scikit_learns(seed, metric):
    rng, names = np.random.default_rng(seed), np.array(["oat", "rye", "emmer", "spelt"])
    truth, output, k = rng.normal(size=30), rng.normal(size=30).round(1), 0
    if metric in FOR_CLASSES.values():
        k = 2 if metric.ranks else 3
        truth = names[np.r_[:k, rng.integers(0, k, 30 - k)]]
        output = output if metric.ranks else names[rng.integers(0, rng.integers(1, 5), 30)]
    expected = metric.function(
        truth, output, **{"average": metric.average} if metric.average else {}
    )
    assert metric.value(truth, output, k) == pytest.approx(expected)
    assert HeldOut.once(truth, output, np.arange(30), k).score(metric) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["balanced_accuracy", "f1_macro", "roc_auc", "kappa", "mcc"])
def test_rows_of_one_class_have_no_score(name):
    same = np.zeros(9, int)
    assert np.isnan(HeldOut.once(same, same, np.arange(9), 2).estimate(FOR_CLASSES[name])).all()


@pytest.mark.parametrize("n_right", [45, 86, 90])
def test_accuracy_has_the_exact_interval_of_its_units(n_right):
    truth, found = np.zeros(90, int), (np.arange(90) >= n_right).astype(int)
    exact = binomtest(n_right, 90).proportion_ci()
    for n_copies in 1, 5:
        rows = np.tile(np.arange(90), n_copies)
        estimate = HeldOut.once(truth[rows], found[rows], rows, 2).estimate(ACCURACY)
        assert estimate[1:] == pytest.approx(exact, abs=0.003)


def test_a_gain_is_a_paired_t_interval_over_units():
    ours, theirs = np.random.default_rng(0).exponential(size=(2, 40))
    rows = np.tile(np.arange(40), 3)
    first, second = (HeldOut.once(np.zeros(120), one[rows], rows, 0) for one in (ours, theirs))
    expected = ttest_rel(theirs, ours).confidence_interval()
    assert first.gain(second, MAE)[1:] == pytest.approx(expected)


def test_a_rare_class_that_is_always_found_is_still_in_doubt():
    truth = (np.arange(200) < 4).astype(int)
    found = HeldOut.once(truth, truth, np.arange(200), 2).estimate(FOR_CLASSES["balanced_accuracy"])
    assert found.low < 0.8


def test_intervals_cover_the_truth_with_groups():
    rng, unit, n_covered = np.random.default_rng(0), np.repeat(np.arange(25), 6), 0
    for _ in range(300):
        signal, noise = rng.normal(size=(2, 25))[:, unit]
        _, low, high = HeldOut.once(signal + noise, signal, unit, 0).estimate(FOR_NUMBERS["r2"])
        n_covered += low <= 0.5 <= high
    assert 0.92 <= n_covered / 300 <= 0.99
