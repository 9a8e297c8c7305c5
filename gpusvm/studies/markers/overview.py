"""The report that sets side by side the studies for each site or stress."""

import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Report, Section
from gpusvm.report.page import number
from gpusvm.studies.sections.items import table_of


def overview(by: str, reports: dict[str, Report]) -> Report:
    first = next(iter(reports.values()))
    label = f"held-out {first.summary['metric']}"
    columns = {
        "model": "model",
        "n_rows": "rows",
        "held_out": "held out",
        "linear_score": "linear baseline",
        "dummy_score": "dummy",
        "shuffled_p": "shuffled p",
        "markers_only_score": "markers alone",
    }
    rows = {
        name: {
            label: one["test_score"],
            "low": one["test_interval"][0],
            "high": one["test_interval"][1],
        }
        | {new: one[old] for old, new in columns.items() if old in one}
        for name, one in ((name, report.summary) for name, report in reports.items())
    }
    table = table_of(f"Scores by {by}", "Low and high are the 95% interval.", rows, by)
    scores, median = table.frame[label], table.frame.median(numeric_only=True)
    answer = [
        (
            f"Over {len(rows)} values of {by}, the median {label} is {number(scores.median())},"
            f" from {number(scores.min())} to {number(scores.max())}."
        ),
        (
            "The medians of the linear baseline and the dummy are"
            f" {number(median['linear baseline'])} and {number(median['dummy'])}."
            f" {(table.frame['shuffled p'] <= 0.05).sum()} of the {len(rows)} pass the"
            " shuffled-label test at 0.05."
        ),
    ]
    figure = score_charts.intervals(
        table.title, "Lines are 95% intervals.", table.frame.iloc[:, :3], label
    )
    summaries = pd.DataFrame([one.summary for one in reports.values()])
    summary = first.summary | summaries[["cv_score", "test_score"]].median().to_dict()
    summary = {
        n: summary[n]
        for n in ("metric", "cv_score", "test_score", "n_features", "seed", "device", "trainer")
    }
    summary |= {n: int(summaries[n].sum()) for n in ("n_rows", "n_evals")}
    summary |= {
        "best_params": dict(zip(reports, summaries["best_params"], strict=True)),
        "parts": {n: one.summary for n, one in reports.items()},
    }
    results = pd.concat(
        [one.results for one in reports.values()], keys=reports, names=["part", None]
    ).reset_index(0)
    methods = [
        f"The study was repeated for each {by}. Each has its own report, methods and model.",
        first.methods[-1],
    ]
    return Report(
        f"Markers, by {by}",
        answer,
        [Section("Result", [figure, table])],
        summary,
        results,
        methods,
        parts=reports,
    )
