"""Runs data sets x models x optimisers x seeds by nested validation, and ranks the methods."""

import warnings
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.stats import rank_methods
from gpusvm.studies.jobs import run_jobs
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import software
from gpusvm.studies.session import Session
from gpusvm.sweeps.checkpoint import CheckpointError
from gpusvm.sweeps.fingerprints import describe, digest
from gpusvm.tables.roles import Dataset

from .plan import Plan

UNTUNED = "none"
NOT_TAKEN = (
    "reading", "metric", "folds", "optimizer", "max_evals", "seed", "published_budgets",
    "as_published",
)  # fmt: skip
COLUMNS = "metric", "score", "cv_score", "seconds", "n_evals", "best_params", "device", "error"


class Job(NamedTuple):
    dataset: str
    model: str
    optimizer: str
    seed: int
    fold: int


def _run(plan: Plan, data: dict[str, Dataset], session: Session, job: Job) -> dict[str, Any]:
    """Tune on one outer fold's training rows, and score on the rest."""
    source = next(one for one in plan.datasets if one.name == job.dataset)
    model = next(one for one in plan.models if one.name == job.model)
    own = session.varied(**source.options, seed=job.seed, folds=plan.inner_folds, verbose=False)
    try:
        trial = Trial(data[job.dataset], own, outer=(job.fold, plan.folds))
        estimator, space = model.build(trial)
        how: Any = {"optimizer": job.optimizer, "max_evals": plan.max_evals} if space else {}
        choice = trial.search(repr(tuple(job)), trial.pipeline(estimator), space, **how)
        score = trial.score(trial.fit(choice.estimator), trial.test)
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
        "best_params": parts.settings(choice.params),
        "device": next(iter(trial.devices)),
    }


def _load(plan: Plan, session: Session) -> dict[str, Dataset]:
    """Read every data set, and report all of the plan's mistakes before any search."""
    data, mistakes = {}, []
    for source in plan.datasets:
        own = session.varied(**source.options, seed=plan.seeds[0], folds=plan.inner_folds)
        own.source = source.name
        try:
            data[source.name] = own.dataset(source.table(), source.target)
            trial = Trial(data[source.name], own, outer=(0, plan.folds))
        except (ValueError, TypeError, OSError) as error:
            mistakes.append(f"Data set {source.name}: {error}")
            continue
        trial.examine()
        for model in plan.models:
            try:
                model.check(trial)
            except (ValueError, TypeError) as error:
                mistakes.append(f"Model {model.name} on {source.name}: {error}")
    if mistakes:
        raise ValueError(f"{session.source} cannot be run. {' '.join(mistakes)}")
    return data


def _check_checkpoint(plan: Plan, data: dict[str, Dataset], session: Session) -> None:
    """More data sets, models, optimisers or seeds may join, but stored ones may not change."""
    session.claim("folds", folds=plan.folds, inner_folds=plan.inner_folds)
    settings = {f"model {one.name}": describe(one) for one in plan.models}
    for source in plan.datasets:
        found = data[source.name]
        content = digest(found.features, found.target, found.groups)
        settings[f"data set {source.name}"] = f"#{content} {describe(source.options)}"
    for name, value in settings.items():
        session.claim(name, **{name: value})


def _ranking(results: pd.DataFrame, n_seeds: int) -> tuple[list[str], parts.Items, dict[str, Any]]:
    by_seed = results["dataset"].nunique() == 1
    blocks = ["dataset", "seed"] if by_seed else ["dataset"]
    merits = (results["sign"] * results["score"]).groupby(
        [results[n] for n in (*blocks, "method")], sort=False
    )
    table = (
        merits.agg(lambda own: own.mean(skipna=False))
        .unstack()
        .dropna(how="all")
        .dropna(axis=1, how="all")
    )
    if table.shape[1] < 2:
        return ["Only one method has scores, so there is nothing to rank."], [], {}
    found, unit = rank_methods(table), "seeds" if by_seed else "data sets"
    (statistic, p), ranks, half = (
        found.friedman,
        found.methods["mean_rank"],
        found.critical_difference / 2,
    )
    sentences = [
        (
            f"{ranks.index[0]} has the best mean rank, {ranks.iloc[0]:.2f}, among {len(ranks)}"
            f" methods on {len(table)} {unit}."
        ),
        (
            f"Friedman's test finds {'a' if p < 0.05 else 'no clear'} difference among them (χ² ="
            f" {statistic:.2f}, p = {p:.3f}). Two mean ranks must be"
            f" {found.critical_difference:.2f} apart to differ by Nemenyi's test."
        ),
    ]
    sentences += [
        "Seeds of one data set share its rows, so these tests overstate the evidence."
    ] * (by_seed and n_seeds > 1)
    shown = pd.concat([ranks, ranks - half, ranks + half, found.methods["letters"]], axis=1)
    note = (
        "Rank 1 is best, and a method that failed ranks last. Methods that share a letter do not"
        " differ at 0.05."
    )
    items: parts.Items = [
        score_charts.intervals(
            "Mean ranks",
            f"{note} Each line spans Nemenyi's critical difference.",
            shown,
            "mean rank",
        ),
        Table("Mean ranks", found.methods.rename_axis("method"), note),
        parts.table(
            "Friedman's test", "", {"Friedman": {"χ²": statistic, "p": p, unit: len(table)}}, "test"
        ),
        Table(
            "Post-hoc tests",
            found.pairs,
            "Nemenyi's test on mean ranks, and Wilcoxon's signed-rank test with Holm's adjustment.",
        ),
    ]
    return sentences, items, {"mean_ranks": ranks.to_dict(), "friedman_p": p}


def _report(plan: Plan, results: pd.DataFrame, title: str) -> Report:
    failed, done = results[results["error"].notna()], results[results["error"].isna()]
    for (dataset, error), own in failed.groupby(["dataset", "error"], sort=False):
        warnings.warn(
            f"{len(own)} searches failed on {dataset}, with {', '.join(own['model'].unique())}:"
            f" {error}",
            stacklevel=2,
        )
    if done.empty:
        raise ValueError(
            f"Every cell of the suite failed. The first error: {failed['error'].iloc[0]}"
        )
    answer, ranking, figures = _ranking(results, len(plan.seeds))
    answer += [f"{len(failed):,} of the {len(results):,} searches failed."] * (len(failed) > 0)
    means = done.groupby(["dataset", "metric", "method"], sort=False).agg(
        score=("score", "mean"),
        sd=("score", "std"),
        seconds=("seconds", "mean"),
        searches=("score", "size"),
    )
    panels = {
        f"{dataset}: {metric}": own.droplevel([0, 1])[["seconds", "score"]]
        for (dataset, metric), own in means.groupby(level=[0, 1], sort=False)
    }
    note = "Means over seeds and outer folds."
    scores: parts.Items = [
        score_charts.points(
            "Score against time",
            note,
            dict(list(panels.items())[:12]),
            "seconds for one search",
            "held-out score",
        ),
        Table("Scores", means, note),
    ]
    tidy, devices = results.drop(columns=["sign", "method"]), ", ".join(done["device"].unique())
    methods = [
        (
            f"Each data set was cut into {plan.folds} stratified outer folds for each seed, which"
            " all methods shared, with groups and copies of a row on one side. On each fold's"
            f" training rows, an optimiser scored {plan.max_evals} candidates by"
            f" {plan.inner_folds}-fold cross-validation, and the best was scored once on the other"
            " rows. Imputing, scaling and encoding were fitted inside the folds. Ranks compare"
            " each data set's mean held-out score."
        ),
        software(", ".join(map(str, plan.seeds)), devices),
    ]
    summary = figures | {
        "n_searches": len(results),
        "n_failed": len(failed),
        "n_evals": int(done["n_evals"].sum()),
        "device": devices,
    }
    sections = [
        Section("Ranks", ranking),
        Section("Scores", scores),
        Section("Every search", [Table("Results", tidy)]),
    ]
    return Report(title, answer, [one for one in sections if one.items], summary, tidy, methods)


def suite(path: str | PathLike[str], **options: Any) -> Report:
    """Run the suite that a TOML file describes. A search that fails does not stop the others."""
    plan = Plan.read(Path(path))
    with Session("suite", path, Options(**options)) as session:
        session.options.refuse("A suite, whose file sets its searches,", *NOT_TAKEN)
        data = _load(plan, session)
        _check_checkpoint(plan, data, session)
        every = [
            Job(source.name, model.name, optimizer, seed, fold)
            for source in plan.datasets
            for model in plan.models
            for optimizer in (plan.optimizers if model.is_tuned else [UNTUNED])
            for seed in plan.seeds
            for fold in range(plan.folds)
        ]
        jobs = {repr((*job, plan.max_evals)): job for job in every}
        found = run_jobs(
            session, "Searches", partial(_run, plan, data, session), jobs, in_turn=True
        )
        rows = [job._asdict() | outcome for job, outcome in zip(every, found, strict=True)]
        results = (
            pd.DataFrame(rows)
            .reindex(columns=[*Job._fields, *COLUMNS, "sign"])
            .astype({"n_evals": "Int64"})
        )
        tuned = results["model"] + " with " + results["optimizer"]
        results["method"] = np.where(results["optimizer"] == UNTUNED, results["model"], tuned)
        return session.finish(_report(plan, results, f"Suite: {Path(path).name}"))
