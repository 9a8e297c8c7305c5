"""The paragraphs that say how a result was reached."""

import platform
from collections import Counter
from typing import Any

import numpy as np

from gpusvm.stats.held_out import N_PERIODS, OVERLAP
from gpusvm.storage.files import versions
from gpusvm.studies.protocol.outcome import Outcome, best
from gpusvm.studies.protocol.shuffles import Shuffles


def software(seed: Any, devices: str, *more: str) -> str:
    found = versions("gpusvm", "scikit-learn", "numpy", "scipy", "numba", "pandas", *more)
    listing = ", ".join(f"{name} {version}" for name, version in found.items())
    return (
        f"Seed: {seed}. Device: {devices}. Software: Python {platform.python_version()}, {listing}."
    )


def data(outcome: Outcome) -> str:
    trial, problem = outcome.trial, outcome.trial.problem
    task = f"{len(trial.classes)} classes" if trial.classes else "a regression"
    if trial.breaks:
        source = "Fisher-Jenks breaks of the training rows"
        source = "given thresholds" if trial.options.thresholds else source
        task += f", cut at {source}: {', '.join(f'{value:.5g}' for value in trial.breaks)}"
    return (
        f"The data were {problem.n_own:,} rows of {problem.source}, with {trial.X.shape[1]:,}"
        f" features, and {problem.data.target.name} as the target ({task})."
        f" {int(np.isnan(trial.X).sum()):,} cells were missing. A missing number became the median,"
        " and categories were one-hot encoded with a level for missing. This, scaling and every"
        " other learnt step were fitted on each fold's training rows alone."
    )


def protocol(outcome: Outcome) -> str:
    trial, tested, label = outcome.trial, outcome.headline, outcome.trial.metric.label
    units = trial.problem.units
    start = f"The score is for {units.held_out}. {units.reason}"
    choice = f"by {label} in {len(trial.cv)}-fold cross-validation (CV), split in the same way"
    if trial.pools_variance:
        choice += " and with each fold's errors against the variance of all its rows"
    if len(outcome.folds) == 1:
        return (
            f"{start} {len(tested.rows):,} rows were held out, and took no part in any choice."
            f" Settings were chosen on {len(trial.train):,} other rows, {choice}."
        )
    score = "The score is that of all their predictions together"
    if trial.metric.ranks:
        score = "The score is the mean of the folds' own"
    elif tested.held_out.drifts and label == "R²":
        score += ", against each period's own mean"
    if outcome.n_repeats > 1:
        score += f", averaged over {outcome.n_repeats} repeats with new folds"
    found = (
        f"{start} Each of {len(tested.fits)} outer folds was held out in turn, and the whole choice"
        f" was made again without it, {choice}. {score}. The saved model was chosen in the same"
        " way on all the rows."
    )
    winners = Counter(best(fold.trial, fold.choices).name for fold in outcome.folds)
    if set(winners) != {outcome.winner.name}:
        counts = ", ".join(f"the {name} in {count}" for name, count in winners.most_common())
        found += (
            f" The folds chose {counts}, so the score is that of choosing, and not of one model."
        )
    return found


def statistics(outcome: Outcome, shuffles: Shuffles | None) -> str:
    is_in_time = outcome.headline.held_out.drifts
    units = f"each of {N_PERIODS} periods" if is_in_time else "whole units"
    overlap = (
        f", times {OVERLAP} because folds share training rows" if len(outcome.folds) > 1 else ""
    )
    form = (
        "Clopper and Pearson's on the effective number of units"
        if outcome.trial.classes
        else "a t interval for the logarithm of the error"
    )
    if len(outcome.folds) > 1 and not outcome.trial.classes:
        form += ", with an allowance for fitting the model again"
    found = (
        f"Variances come from a jackknife that leaves out {units}{overlap}. A score's interval is"
        f" {form}, and a gain's is a t interval."
    )
    if shuffles is None:
        return found
    how = "rotated the targets in time" if is_in_time else "swapped the targets of whole units"
    n_settings = np.prod([len(values) for values in shuffles.probe.grid.values()])
    return (
        f"{found} The shuffled-label test searched {n_settings} fixed settings of the"
        f" {shuffles.probe.name} on {shuffles.n_rows:,} training rows. It then {how}"
        f" {len(shuffles.scores)} times, repeated that search, and compared the best CV scores."
    )
