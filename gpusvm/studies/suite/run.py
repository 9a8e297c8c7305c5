"""Runs data sets x models x optimisers x seeds by nested validation."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusvm.report.document import Report
from gpusvm.studies.jobs import run_jobs
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.copies import exact_copies
from gpusvm.studies.protocol.labels import count
from gpusvm.studies.protocol.problem import Problem, load
from gpusvm.studies.protocol.trial import Habits
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections.items import settings
from gpusvm.studies.session import Session
from gpusvm.sweeps.checkpoint import CheckpointError
from gpusvm.sweeps.fingerprints import describe, digest

from .plan import Plan
from .report import suite_report

type Validations = dict[tuple[str, int], Validation]  # by data set and seed

UNTUNED = "none"
NOT_TAKEN = (
    "reading", "metric", "folds", "repeats", "optimizer", "max_evals", "seed", "published_budgets",
    "as_published",
)  # fmt: skip
COLUMNS = "metric", "score", "cv_score", "seconds", "n_evals", "best_params", "device", "error"


class Job(NamedTuple):
    dataset: str
    model: str
    optimizer: str
    seed: int
    fold: int


def _run(plan: Plan, validations: Validations, job: Job) -> dict[str, Any]:
    """Tune on one outer fold's training rows, and score on the rest."""
    model = next(one for one in plan.models if one.name == job.model)
    validation = validations[job.dataset, job.seed]
    trial, test = validation.trials[job.fold], validation.outer[job.fold].test
    try:
        estimator, space = model.build(trial)
        how: Any = {"optimizer": job.optimizer, "max_evals": plan.max_evals} if space else {}
        choice = trial.search(
            repr(tuple(job)), trial.pipeline(estimator), space, is_listed=False, **how
        )
        score = trial.score(trial.fit(choice.estimator), test)
    except Exception as error:
        if isinstance(error, CheckpointError):
            raise
        return {"error": f"{type(error).__name__}: {error}"}
    # A search that was resumed took longer than this call did.
    stored = choice.results[["mean_fit_time", "mean_score_time"]].to_numpy().sum() * len(trial.cv)
    return {
        "metric": trial.metric.label,
        "sign": trial.metric.sign,
        "score": score,
        "cv_score": trial.metric.sign * choice.score,
        "seconds": max(choice.seconds, float(stored) if model.kernel else 0),
        "n_evals": len(choice.results),
        "best_params": settings(choice.params),
        "device": next(iter(trial.devices)),
    }


def _prepare(plan: Plan, session: Session) -> Validations:
    """Read and split every data set, and report all of the plan's mistakes before any search."""
    found, mistakes = {}, []
    habits = Habits(outer_folds=plan.folds, most_repeats=1)
    for source in plan.datasets:
        try:
            options = replace(session.options, **source.options, folds=plan.inner_folds)
            if options.hold_out is None and options.test is None:
                options.repeats = 1
            problem = load(source.table(), source.target, options, source.name)
            for seed in plan.seeds:
                own = replace(options, seed=seed)
                validation = found[source.name, seed] = Validation(
                    problem, session, habits, own, is_final=False
                )
        except (ValueError, TypeError, OSError) as error:
            mistakes.append(f"Data set {source.name}: {error}")
            continue
        session.say(problem.describe())
        validation.examine()
        for model in plan.models:
            try:
                model.check(validation.final)
            except (ValueError, TypeError) as error:
                mistakes.append(f"Model {model.name} on {source.name}: {error}")
    if mistakes:
        raise ValueError(f"{session.source} cannot be run. {' '.join(mistakes)}")
    return found


def _check_checkpoint(plan: Plan, problems: dict[str, Problem], session: Session) -> None:
    """More data sets, models, optimisers or seeds may join, but stored ones may not change."""
    session.claim("folds", folds=plan.folds, inner_folds=plan.inner_folds)
    described = {f"model {one.name}": describe(one) for one in plan.models}
    for source in plan.datasets:
        problem = problems[source.name]
        data, units = problem.data, problem.units
        # Exact copies follow from the features, so only other units have to be named.
        is_plain = count(units.labels) == count(exact_copies(problem.X, data.target))
        groups = None if is_plain and not units.columns else units.labels
        content = digest(data.features, data.target, groups)
        described[f"data set {source.name}"] = f"#{content} {describe(source.options)}"
    for name, value in described.items():
        session.claim(name, **{name: value})


def _jobs(plan: Plan, validations: Validations) -> list[Job]:
    """A fold whose held-out rows cannot support the metric has no search."""
    return [
        Job(source.name, model.name, optimizer, seed, fold)
        for source in plan.datasets
        for model in plan.models
        for optimizer in (plan.optimizers if model.is_tuned else [UNTUNED])
        for seed in plan.seeds
        for fold in validations[source.name, seed].scorable()
    ]


def suite(path: str | PathLike[str], **options: Any) -> Report:
    """Run the suite that a TOML file describes. A search that fails does not stop the others."""
    own, plan = Options(**options), Plan.read(Path(path))
    own.refuse("A suite, whose file sets its searches,", *NOT_TAKEN)
    with Session("suite", path, own) as session:
        validations = _prepare(plan, session)
        problems = {name: one.problem for (name, _), one in validations.items()}
        _check_checkpoint(plan, problems, session)
        jobs = {repr((*job, plan.max_evals)): job for job in _jobs(plan, validations)}
        found = run_jobs(session, "Searches", partial(_run, plan, validations), jobs, in_turn=True)
        rows = [job._asdict() | one for job, one in zip(jobs.values(), found, strict=True)]
        results = (
            pd.DataFrame(rows)
            .reindex(columns=[*Job._fields, *COLUMNS, "sign"])
            .astype({"n_evals": "Int64"})
        )
        tuned = results["model"] + " with " + results["optimizer"]
        results["method"] = np.where(results["optimizer"] == UNTUNED, results["model"], tuned)
        return session.finish(suite_report(plan, problems, results, f"Suite: {Path(path).name}"))
