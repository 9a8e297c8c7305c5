"""Puts a result into words that claim no more than its numbers do."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from gpusvm.report.page import number, p_value
from gpusvm.stats.held_out import Estimate
from gpusvm.stats.metrics import FOR_NUMBERS
from gpusvm.studies.protocol.outcome import Outcome, Tested
from gpusvm.studies.protocol.shuffles import Shuffles

from .places import KNOWN, WITHIN, score_of_places, scores_by_place

type Skill = Literal["none", "unclear", "clear"]


def in_words(estimate: Estimate) -> str:
    if np.isnan(estimate.low):
        return f"{number(estimate.value)} (too few units for an interval)"
    return (
        f"{number(estimate.value)} (95% interval {number(estimate.low)} to {number(estimate.high)})"
    )


def skill_of(tested: Tested) -> Skill:
    """Compare with the best single answer for the held-out rows, or in time, for each period."""
    own, metric = tested.held_out, tested.metric
    parts = own.fold if own.drifts else own.repeat
    best = "median" if metric == FOR_NUMBERS["mae"] else "mean"
    constant = (
        pd.Series(own.truth)
        .groupby(parts)
        .transform((lambda classes: classes.mode()[0]) if own.n_classes else best)
    )
    output = np.zeros(len(parts)) if metric.ranks else np.array(constant.tolist())
    rival = replace(own, output=output)
    gain = own.gain(rival, metric)
    if not gain.value > 1e-12:
        return "none"
    # A score's own interval must agree, though a paired gain is the sharper test of an error.
    is_above = metric.sign < 0 or tested.estimate.low > rival.score(metric)
    return "clear" if gain.low > 0 and is_above else "unclear"


def headline(outcome: Outcome, skill: Skill) -> str:
    problem, name = outcome.trial.problem, outcome.winner.name
    score = f"{outcome.trial.metric.label} {in_words(outcome.headline.estimate)}"
    start, target = f"For {problem.units.held_out}, the {name}", problem.data.target.name
    rival = (
        "one answer for each period" if outcome.headline.held_out.drifts else "a constant answer"
    )
    if skill == "none":
        why = f"{rival.capitalize()} does as well."
        return f"{start} shows no skill in predicting {target}: {score}. {why}"
    doubt = f", so {rival} might do as well" if skill == "unclear" else ""
    return f"{start} predicts {target} with {score}{doubt}."


def what_was_held_out(outcome: Outcome) -> str:
    units, n_tested = outcome.trial.problem.units, len(outcome.headline.rows)
    rows = "Every row was" if n_tested == len(units.labels) else f"{n_tested:,} rows were"
    how = "once, after every choice had been made"
    if len(outcome.folds) > 1:
        how = f"by nested validation in {len(outcome.headline.fits)} folds"
        how += f", repeated {outcome.n_repeats} times" if outcome.n_repeats > 1 else ""
    found = f"Held out: {units.held_out}. {units.reason} {rows} tested {how}."
    if not outcome.counted[1]:
        found += " So few cannot show how others would differ: the interval is for these alone."
    return found


def beside_a_trial(outcome: Outcome, others: dict[str, Estimate]) -> str:
    label = outcome.trial.metric.label
    within = (
        "as the mean of their own scores"
        if outcome.trial.classes
        else "once each one's mean is taken from the observed and predicted values"
    )
    table = scores_by_place(outcome)
    r = table["r"].mean() if table is not None and "r" in table else np.nan
    found = (
        f"For {KNOWN}, {label} is {in_words(others[KNOWN])}, and the environments alone"
        f" give {number(score_of_places(outcome))}. {WITHIN.capitalize()}, {within}, it is"
        f" {in_words(others[WITHIN])}."
    )
    return found if np.isnan(r) else f"{found} The mean correlation within them is {number(r)}."


def against_baselines(
    skill: Skill, gain: Estimate, linear: tuple[str, float], dummy: tuple[str, float]
) -> str:
    guessing = f"Always answering with the {dummy[0]} scores {number(dummy[1])}."
    if skill == "none" and not gain.high < 0:  # to beat a model that is also useless means nothing
        return f"{linear[0].capitalize()} scores {number(linear[1])}. {guessing}"
    verdict = "not clearly different from"
    if gain.low > 0 or gain.high < 0:
        verdict = "better than" if gain.low > 0 else "worse than"
    return (
        f"The model is {verdict} {linear[0]}, which scores {number(linear[1])}: its gain is"
        f" {in_words(gain)}. {guessing}"
    )


def against_chance(skill: Skill, found: Shuffles | None) -> str:
    if found is None:
        return "There are too few rows or groups for a shuffled-label test."
    start = (
        f"A small search on {found.n_rows:,} rows scores {number(found.real)} in cross-validation,"
        f" against {number(found.scores.mean())} on average with shuffled labels"
        f" ({p_value(found.p)}, {len(found.scores)} shuffles)"
    )
    if found.p > 0.05:
        return (
            start
            + {
                "none": ".",
                "unclear": ", so the result could be chance.",
                "clear": ", so that test does not confirm the result.",
            }[skill]
        )
    return (
        start
        + {
            "none": ", but that did not carry over to the held-out rows.",
            "unclear": ", so the features hold some signal.",
            "clear": ", so the result is unlikely to be chance.",
        }[skill]
    )
