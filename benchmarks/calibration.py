"""Checks by simulation that 95% intervals cover the truth, and that noise seldom passes for skill.

    python -m benchmarks.calibration [--runs 200] [--first-seed 0] [DESIGN ...]

Each run draws a table, and validates an RBF SVM on it as ``tune`` does, with no option that names
its units. The truth is the saved model's score on 6,000 fresh rows. Half of the runs have a target
that the features do not tell. Twice as many such tables take the shuffled-label test. To keep it
short, a search scores 10 candidates, validation is repeated twice, and a test has 19 shuffles, with
which p ≤ 0.05 has the same size as with 99.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from gpusvm.stats.metrics import Metric
from gpusvm.studies.options import Options
from gpusvm.studies.protocol import shuffles
from gpusvm.studies.protocol.problem import load
from gpusvm.studies.protocol.trial import Habits, Trial
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.session import Session
from gpusvm.studies.spaces import svm_probe
from gpusvm.studies.tune import choose

LEAST_COVER, MOST_FALSE_ALARMS = 0.93, 0.07
N_FEATURES, FRESH_ROWS, PERIOD = 5, 6000, 30


def _table(X, noise, strength, **more):
    y = strength * (X[:, 0] + 0.5 * X[:, 1]) + noise
    return pd.DataFrame(X).add_prefix("x").assign(y=y, **more)


def plain(rng, n, strength):
    return _table(rng.normal(size=(n, N_FEATURES)), rng.normal(size=n), strength)


def grouped(rng, n, strength):
    """Subjects have 2 to 8 rows, which share most of their features' and their target's noise."""
    subject = np.repeat(np.arange(n), rng.integers(2, 9, n))[:n]
    values = 0.9 * rng.normal(size=(n, N_FEATURES + 1))[subject]
    values += 0.44 * rng.normal(size=values.shape)
    return _table(values[:, 1:], values[:, 0], strength, subject_id=[f"S{s}" for s in subject])


def trial(rng, n, strength):
    """Twenty lines grow in each environment, which shifts their features and their target."""
    place, line = np.divmod(np.arange(n), 20)
    values = rng.normal(size=(n, N_FEATURES + 1))[place] + 0.6 * rng.normal(
        size=(n, N_FEATURES + 1)
    )
    names = {"place": [f"E{p}" for p in place], "line": [f"G{g}" for g in line]}
    return _table(values[:, 1:], values[:, 0], strength, **names)


def in_time(rng, n, strength, memory=0.9):
    """Features and noise follow their own past. With a memory of 1 they are random walks."""
    steps = rng.normal(size=(n + 100, N_FEATURES + 1))
    values = lfilter([1], [1, -memory], steps, axis=0)[100:]
    return _table(
        values[:, 1:], values[:, 0], strength, date=pd.date_range("2000-01-01", periods=n)
    )


def two_classes(draw, rng, n, strength):
    table = draw(rng, n, strength)
    return table.assign(y=np.where(table.y > 0, "a", "b"))


def rare_class(rng, n, strength):
    """One row in twelve, which lie apart from the others."""
    table, is_rare = plain(rng, n, 0), rng.permutation(n) < n // 12
    return table.assign(
        x0=table.x0 + 2.5 * strength * is_rare, y=np.where(is_rare, "rare", "usual")
    )


class Design(NamedTuple):
    draw: Callable[..., pd.DataFrame]
    n_rows: int
    metric: str
    repeats: int = 2
    has_truth: bool = True


DESIGNS = {
    "plain, classes": Design(partial(two_classes, plain), 100, "accuracy"),
    "plain, numbers": Design(plain, 100, "r2"),
    "plain, one split": Design(plain, 300, "mae", repeats=0),
    "grouped, classes": Design(partial(two_classes, grouped), 150, "accuracy"),
    "grouped, numbers": Design(grouped, 150, "r2"),
    "trial": Design(trial, 240, "r2"),
    "rare class": Design(rare_class, 120, "balanced_accuracy"),
    "rare class, AUC": Design(rare_class, 120, "roc_auc"),
    "in time": Design(in_time, 300, "r2"),
    "random walks": Design(partial(in_time, memory=1), 300, "r2", has_truth=False),
}


def _truth(metric: Metric, y, output, drifts):
    if drifts:  # R² is against each period's own mean
        level = pd.Series(y).groupby(np.arange(len(y)) // PERIOD).transform("mean").to_numpy()
        y, output = y - level, output - level
    return metric.function(y, output)


def _options(design, seed):
    return Options(
        metric=design.metric, repeats=design.repeats, max_evals=10, seed=seed, verbose=False
    )


def interval(design, seed):
    """Return whether the interval covers the truth, and its width."""
    rng, strength = np.random.default_rng(seed), seed % 2
    table = design.draw(rng, design.n_rows, strength)
    options = _options(design, seed)
    validation = Validation(load(table, "y", options), Session("tune", table, options), Habits())
    outcome = validation.run(partial(choose, "rbf"))
    final, fresh = outcome.trial, design.draw(rng, FRESH_ROWS, strength)
    model = final.fit(outcome.winner.estimator, np.arange(len(table)))
    output = final.metric.output(model, final.problem.schema.encode(fresh))
    truth = _truth(final.metric, fresh.y.to_numpy(), output, outcome.headline.held_out.drifts)
    _, low, high = outcome.headline.estimate
    return low <= truth <= high, high - low


def is_false_alarm(design, seed):
    table = design.draw(np.random.default_rng([seed, 1]), design.n_rows, 0)
    options = _options(design, seed)
    session, rows = Session("tune", table, options), np.arange(len(table))
    final = Trial(load(table, "y", options), session, options, Habits(), rows, seed=seed)
    return shuffles.shuffle_test(final, svm_probe(final)).p <= 0.05


def _share(share, is_met):
    return f"{share:.1%}" if is_met else f"{share:.1%} **missed**"


def row(name, first_seed, n_runs):
    design, cells = DESIGNS[name], ["", ""]
    if design.has_truth:
        covers, widths = np.transpose([interval(design, first_seed + n) for n in range(n_runs)])
        cells = [_share(covers.mean(), covers.mean() >= LEAST_COVER), f"{np.median(widths):.2f}"]
    alarms = np.mean([is_false_alarm(design, first_seed + n) for n in range(2 * n_runs)])
    cells.append(_share(alarms, alarms <= MOST_FALSE_ALARMS))
    return f"| {name} | {design.n_rows} | {design.metric} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("designs", nargs="*", choices=DESIGNS, metavar="DESIGN")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    given, missed = parser.parse_args(), False
    shuffles.N_SHUFFLES = 19
    warnings.simplefilter("ignore")
    print("| design | rows | metric | cover | median width | p ≤ 0.05 on noise |")
    print("|---|--:|---|--:|--:|--:|")
    for name in given.designs or DESIGNS:
        print(line := row(name, given.first_seed, given.runs), flush=True)
        missed |= "missed" in line
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
