"""Scores for each environment or held-out value, and the scores that stand beside a trial's."""

from typing import Any

import numpy as np
import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Section, Table
from gpusvm.stats.held_out import Estimate
from gpusvm.studies.protocol.labels import number
from gpusvm.studies.protocol.outcome import Outcome

from .items import Items

KNOWN, WITHIN = "new rows in known environments", "within new environments"
MOST_DRAWN = 40


def scores_by_place(outcome: Outcome) -> pd.DataFrame | None:
    units, tested, metric = outcome.trial.problem.units, outcome.headline, outcome.trial.metric
    if units.places is None:
        return None
    names, rows = units.places.to_numpy()[tested.every_row], {}
    for name in pd.unique(names[np.argsort(units.labels[tested.every_row], kind="stable")]):
        own = tested.held_out.where(names == name)
        first = own.where(own.repeat == 0)
        rows[name] = {"rows": len(first.truth), metric.label: own.score(metric)}
        if not outcome.trial.classes:
            varies = np.ptp(first.truth) > 0 and np.ptp(first.output) > 0
            rows[name] |= {
                "mean": first.truth.mean(),
                "bias": np.mean(own.output - own.truth),
                "r": np.corrcoef(first.truth, first.output)[0, 1] if varies else np.nan,
            }
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name=units.places.name))


def beside(outcome: Outcome) -> dict[str, Estimate]:
    """Return a trial's scores for other questions than the headline's."""
    if (known := outcome.in_known_places) is None:
        return {}
    tested, metric = outcome.headline, outcome.trial.metric
    places = number(outcome.trial.problem.units.places)[tested.every_row]
    if outcome.trial.classes:
        within = tested.held_out.mean_over(places, metric)
    else:
        within = tested.held_out.within(places).estimate(metric)
    return {KNOWN: known.headline.estimate, WITHIN: within}


def score_of_places(outcome: Outcome) -> float:
    """Score new rows in known environments by each one's training mean, or commonest class."""
    known, names = outcome.in_known_places, outcome.trial.problem.units.places
    if known is None or names is None:
        return np.nan
    trial, test, places = known.trial, known.folds[0].test, names.to_numpy()
    y = pd.Series(trial.y == max(trial.classes) if trial.metric.ranks else trial.y).iloc[
        trial.train
    ]
    is_voted = bool(trial.classes) and not trial.metric.ranks
    typical = (lambda own: own.mode()[0]) if is_voted else pd.Series.mean
    output = (
        y.groupby(places[trial.train]).agg(typical).reindex(places[test], fill_value=typical(y))
    )
    return trial.metric.value(trial.y[test], output.tolist(), len(trial.classes))


def summary(outcome: Outcome, others: dict[str, Estimate]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if (table := scores_by_place(outcome)) is not None:
        found["held_out_scores"] = table[outcome.trial.metric.label].to_dict()
    if others:
        found["known_environments_score"] = others[KNOWN].value
        found["environments_alone_score"] = score_of_places(outcome)
        found["within_environments_score"] = others[WITHIN].value
    return found


def section(outcome: Outcome) -> Section:
    items: Items = []
    if (table := scores_by_place(outcome)) is None:
        return Section("", items)
    title, label = f"Scores by {table.index.name}", outcome.trial.metric.label
    note = "Each was held out. A dash is a score that its rows cannot support."
    if not outcome.trial.classes:
        note += (
            " Bias is the mean of predicted less observed. R² counts that against the model, and"
            " Pearson's r does not."
        )
    shown = label if outcome.trial.classes else "r"
    if len(drawn := table[[shown]].dropna()) in range(1, MOST_DRAWN + 1):
        about = "The correlation of observed and predicted within each." if shown == "r" else note
        items.append(score_charts.intervals(title, about, drawn, f"held-out {shown}"))
    return Section(title, [*items, Table(title, table, note)])
