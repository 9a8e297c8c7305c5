"""Ranks a suite's methods, and puts its report together."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.report.page import p_value
from gpusvm.stats import rank_methods
from gpusvm.studies.protocol.problem import Problem
from gpusvm.studies.sections.items import Items, table_of
from gpusvm.studies.sections.methods import software
from gpusvm.tables.names import listed

from .plan import Plan


def _leaders(ranks: pd.Series, among: str) -> str:
    *others, last = map(str, ranks.index[np.isclose(ranks, ranks.iloc[0])])
    if len(others) + 1 == len(ranks):
        return f"There is a tie among all {among}."
    who = f"{', '.join(others)} and {last} tie for" if others else f"{last} has"
    return f"{who} the best mean rank, {ranks.iloc[0]:.2f}, among {among}."


def _what_was_held_out(problems: dict[str, Problem]) -> str:
    names: dict[str, list[str]] = {}
    for name, problem in problems.items():
        names.setdefault(problem.units.held_out, []).append(name)
    return f"Held out: {'; '.join(f'{what} in {listed(own)}' for what, own in names.items())}."


def _ranking(results: pd.DataFrame, n_seeds: int) -> tuple[list[str], Items, dict[str, Any]]:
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
    blocks_in_words = f"{len(table)} {unit if len(table) > 1 else unit.removesuffix('s')}"
    sentences = [
        _leaders(ranks, f"{len(ranks)} methods on {blocks_in_words}"),
        (
            f"Friedman's test finds {'a' if p < 0.05 else 'no clear'} difference among them (χ² ="
            f" {statistic:.2f}, {p_value(p)}). Two mean ranks must be"
            f" {found.critical_difference:.2f} apart to differ by Nemenyi's test."
        ),
    ]
    if by_seed and n_seeds > 1:
        sentences.append(
            "Seeds of one data set share its rows, so these tests overstate the evidence."
        )
    shown = pd.concat([ranks, ranks - half, ranks + half, found.methods["letters"]], axis=1)
    note = (
        "Rank 1 is best, and a method that failed ranks last. Methods that share a letter do not"
        " differ at 0.05."
    )
    items: Items = [
        score_charts.intervals(
            "Mean ranks",
            f"{note} Each line spans Nemenyi's critical difference.",
            shown,
            "mean rank",
        ),
        Table("Mean ranks", found.methods.rename_axis("method"), note),
        table_of(
            "Friedman's test", "", {"Friedman": {"χ²": statistic, "p": p, unit: len(table)}}, "test"
        ),
        Table(
            "Post-hoc tests",
            found.pairs,
            "Nemenyi's test on mean ranks, and Wilcoxon's signed-rank test with Holm's adjustment.",
        ),
    ]
    return sentences, items, {"mean_ranks": ranks.to_dict(), "friedman_p": p}


def suite_report(
    plan: Plan, problems: dict[str, Problem], results: pd.DataFrame, title: str
) -> Report:
    failed, done = results[results["error"].notna()], results[results["error"].isna()]
    for dataset, own in failed.groupby("dataset", sort=False):
        warnings.warn(
            f"{len(own)} searches failed on {dataset}, with {', '.join(own['model'].unique())}."
            " The table of results gives each one's error.",
            stacklevel=2,
        )
    if done.empty:
        raise ValueError(
            f"Every cell of the suite failed. The first error: {failed['error'].iloc[0]}"
        )
    answer, ranking, figures = _ranking(results, len(plan.seeds))
    if len(failed):
        answer.append(f"{len(failed):,} of the {len(results):,} searches failed.")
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
    held_out = {
        name: {"held out": one.units.held_out, "why": one.units.reason}
        for name, one in problems.items()
    }
    answer.append(_what_was_held_out(problems))
    note = "Means over seeds and outer folds."
    scores: Items = [
        score_charts.points(
            "Score against time",
            note,
            dict(list(panels.items())[:12]),
            "seconds for one search",
            "held-out score",
        ),
        Table("Scores", means, note),
        table_of("What was held out", "", held_out, "dataset"),
    ]
    tidy, devices = results.drop(columns=["sign", "method"]), ", ".join(done["device"].unique())
    methods = [
        (
            f"Each data set was cut into up to {plan.folds} outer folds for each seed, which"
            " all methods shared, with each of its units on one side. On each fold's"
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
