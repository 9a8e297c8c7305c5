"""Checks by simulation that 95% intervals cover the truth, and that noise seldom passes for skill.

    python -m benchmarks.calibration [--runs 200] [--first-seed 0] [DESIGN ...]

Each run draws a table, and validates an RBF SVM on it as ``tune`` does, with no option that names
its units. The truth is the saved model's score on 6,000 fresh rows. Half of the runs have a target
that the features do not tell, and those also take the shuffled-label test. To keep it short, a
search scores 10 candidates, validation is repeated twice, and a test has 19 shuffles, with which
p ≤ 0.05 has the same size as with 99.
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
from gpusvm.studies.protocol.trial import Habits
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


def run(design, seed):
    """Return whether the interval covers the truth, its width, and for noise the p-value."""
    rng, strength = np.random.default_rng(seed), seed % 2 if design.has_truth else 0
    table = design.draw(rng, design.n_rows, strength)
    options = Options(
        metric=design.metric, repeats=design.repeats, max_evals=10, seed=seed, verbose=False
    )
    with Session("tune", table, options) as session:
        problem = load(table, "y", options)
        outcome = Validation(problem, session, Habits()).run(partial(choose, "rbf"))
        final, found = outcome.trial, {}
        if not strength:
            found["alarm"] = shuffles.shuffle_test(final, svm_probe(final)).p <= 0.05
        if design.has_truth:
            model = final.fit(outcome.winner.estimator, np.arange(len(table)))
            fresh = design.draw(rng, FRESH_ROWS, strength)
            output = final.metric.output(model, problem.schema.encode(fresh))
            truth = _truth(
                final.metric, fresh.y.to_numpy(), output, outcome.headline.held_out.drifts
            )
            _, low, high = outcome.headline.estimate
            found |= {"cover": low <= truth <= high, "width": high - low}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("designs", nargs="*", choices=DESIGNS, metavar="DESIGN")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    given, missed = parser.parse_args(), False
    shuffles.N_SHUFFLES = 19
    warnings.showwarning = lambda *_: None
    print(
        "| design | rows | metric | cover | median width | p ≤ 0.05 on noise |\n|---|--:|---|--:|--:|--:|"
    )
    for name in given.designs or DESIGNS:
        design, seeds = DESIGNS[name], range(given.first_seed, given.first_seed + given.runs)
        runs = pd.DataFrame([run(design, seed) for seed in seeds], dtype=float)
        cover, alarms = runs.reindex(columns=["cover", "alarm"]).mean()
        marks = [
            " **missed**" if bad else ""
            for bad in (cover < LEAST_COVER, alarms > MOST_FALSE_ALARMS)
        ]
        interval = (
            f"{cover:.1%}{marks[0]} | {runs.width.median():.2f}" if design.has_truth else " | "
        )
        print(
            f"| {name} | {design.n_rows} | {design.metric} | {interval} | {alarms:.1%}{marks[1]} |",
            flush=True,
        )
        missed |= any(marks)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
