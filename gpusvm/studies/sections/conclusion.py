"""Puts a workflow's report together: the answer first, and the methods last."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.report.page import number
from gpusvm.stats.held_out import Estimate
from gpusvm.studies.protocol.labels import count
from gpusvm.studies.protocol.outcome import Outcome, Pick, best
from gpusvm.studies.protocol.shuffles import Probe, shuffle_test
from gpusvm.studies.protocol.trial import Choice
from gpusvm.studies.target import class_names
from gpusvm.tables.model import Judging, TableModel

from . import answer, errors, methods, places
from .importance import importance
from .items import Items, settings
from .searches import candidates


def _summary(outcome: Outcome, others: dict[str, Estimate]) -> dict[str, Any]:
    trial, winner, tested = outcome.trial, outcome.winner, outcome.headline
    return {
        "model": winner.name,
        "best_params": {
            n: v.item() if isinstance(v, np.generic) else v for n, v in winner.params.items()
        },
        "metric": trial.metric.label,
        "cv_score": trial.metric.sign * winner.score,
        "test_score": tested.estimate.value,
        "test_interval": [tested.estimate.low, tested.estimate.high],
        "held_out": trial.problem.units.held_out,
        **places.summary(outcome, others),
        "task": "classification" if trial.classes else "regression",
        "n_rows": len(trial.y),
        "n_units": count(trial.problem.units.labels),
        "n_test_rows": len(tested.rows),
        "n_features": trial.using(winner.columns).X.shape[1],
        "n_classes": len(trial.classes),
        "n_folds": len(trial.cv),
        "n_outer_folds": len(tested.fits),
        "n_repeats": outcome.n_repeats if len(outcome.folds) > 1 else 0,
        "n_evals": sum(len(choice.results) for choice in trial.choices),
        "breaks": trial.breaks,
        "columns": trial.problem.data.roles,
        "seed": trial.seed,
        "device": ", ".join(trial.devices),
        "trainer": "cuml" if "cuml" in trial.trainers else "native",
    }


def _opening(outcome: Outcome, skill: answer.Skill, others: dict[str, Estimate]) -> list[str]:
    found = [answer.headline(outcome, skill), answer.what_was_held_out(outcome)]
    return [*found, answer.beside_a_trial(outcome, others)] if others else found


def brief_report(outcome: Outcome) -> Report:
    """Return only the answer, the summary and the candidates."""
    others = places.beside(outcome)
    sentences = _opening(outcome, answer.skill_of(outcome.headline), others)
    return Report("", sentences, [], _summary(outcome, others), candidates(outcome.trial), [])


def _baselines(outcome: Outcome) -> dict[str, Any]:
    if outcome.trial.classes:
        linear = LogisticRegression(max_iter=500)
        return {"logistic regression": linear, "commonest class": DummyClassifier()}
    return {"ridge regression": RidgeCV(np.logspace(-3, 4, 15)), "training mean": DummyRegressor()}


def _saved_model(outcome: Outcome, choice: Choice) -> tuple[TableModel, str]:
    trial = outcome.trial.using(choice.columns)
    problem = trial.problem
    try:
        model, rows = (
            trial.fit(choice.estimator, np.arange(problem.n_own)),
            f"all {problem.n_own:,} rows",
        )
    except ValueError:
        warnings.warn(f"The {choice.name} could not be fitted again on all the rows.", stacklevel=2)
        model, rows = trial.fit(choice.estimator), "the training rows"
    sentence = f"The saved model is the {choice.name}, fitted on {rows}."
    names, units = class_names(trial.breaks) if trial.breaks else [], problem.units
    judging = Judging(
        trial.metric.label, trial.breaks, names, list(units.columns), units.order == "forward"
    )
    return TableModel(model, problem.schema, str(problem.data.target.name), judging), sentence


def _result(outcome: Outcome, rows: dict[str, Estimate], about_model: str) -> Section:
    winner, metric = outcome.winner, outcome.trial.metric
    scores = pd.DataFrame(rows.values(), pd.Index(list(rows), name="model"))
    scores.columns = [metric.label, "low", "high"]
    unless = " unless a row says otherwise" if outcome.in_known_places else ""
    note = f"For {outcome.trial.problem.units.held_out}{unless}, with 95% intervals."
    tuned = f", with {settings(winner.params)}" if winner.params else ""
    chosen = (
        f"Cross-validation chose the {winner.name}{tuned}. Its mean {metric.label} over those"
        f" folds was {number(metric.sign * winner.score)}. That is the best of many, so quote the"
        f" held-out score. {about_model}"
    )
    figure = score_charts.intervals("Held-out scores", note, scores, f"held-out {metric.label}")
    return Section("Result", [figure, Table("Held-out scores", scores, note), chosen])


def conclude(
    title: str, outcome: Outcome, probe: Probe, sections: Sequence[Section], workflow: str, *,
    published: Items | None = None, storable: Pick = best, packages: Any = (),
) -> Report:  # fmt: skip
    """``storable`` picks the best contender that a model's file can hold."""
    trial, tested, problem = outcome.trial, outcome.headline, outcome.trial.problem
    trial.session.progress("Testing against baselines and shuffled labels")
    skill, others = answer.skill_of(tested), places.beside(outcome)
    baselines = {name: outcome.test_model(model) for name, model in _baselines(outcome).items()}
    linear, dummy = ((name, one.score) for name, one in baselines.items())
    gain = tested.held_out.gain(baselines[linear[0]].held_out, trial.metric)
    shuffles, published = shuffle_test(trial, probe), published or []
    saved = storable(trial, outcome.choices)
    model, about_model = _saved_model(outcome, saved)
    sentences = [
        *_opening(outcome, skill, others),
        answer.against_baselines(skill, gain, linear, dummy),
        answer.against_chance(skill, shuffles),
        *map(str, published[:1]),
    ]
    if saved is not outcome.winner:
        sentences.append(
            f"A model's file cannot hold the winner. {about_model} Held out, that one has"
            f" {trial.metric.label} {answer.in_words(outcome.test(storable).estimate)}."
        )
    rows = {outcome.winner.name: tested.estimate}
    rows |= {f"baseline: {name}": one.estimate for name, one in baselines.items()}
    rows |= {f"{outcome.winner.name}, {name}": estimate for name, estimate in others.items()}
    note = f"{errors.which_rows(outcome)}, numbered as in their file."
    listing = Table("Predictions", errors.predictions(outcome), note, folded=True)
    every = [
        _result(outcome, rows, about_model),
        places.section(outcome),
        Section("As published", published),
        *sections,
        Section("Held-out predictions", [*errors.errors(outcome), listing]),
        importance(outcome),
        Section("How the columns were read", [Table("Columns", problem.data.describe())]),
    ]
    figures = {
        "dummy_score": dummy[1],
        "linear_score": linear[1],
        "shuffled_p": shuffles.p if shuffles else np.nan,
    }
    return Report(
        title=f"{title}: {problem.data.target.name} in {problem.source}",
        answer=sentences,
        sections=[section for section in every if section.items],
        summary=_summary(outcome, others) | figures,
        results=candidates(trial),
        methods=[
            methods.data(outcome),
            methods.protocol(outcome),
            workflow,
            methods.statistics(outcome, shuffles),
            methods.software(trial.seed, ", ".join(trial.devices), *packages),
        ],
        model=model,
    )
