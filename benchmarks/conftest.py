"""Options, and the table of ratios that ends a run."""

from pathlib import Path

import pytest

from .report import summary


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(0))


def pytest_addoption(parser):
    parser.addoption(
        "--data", type=Path, help="the folder of real data sets; without it they are skipped"
    )
    parser.addoption(
        "--quick", action="store_true", help="only short workloads on bundled and generated data"
    )
    parser.addoption(
        "--no-peers", action="store_true", help="time gpusvm alone, and check no scores"
    )


def pytest_terminal_summary(terminalreporter, config):
    session = config._benchmarksession
    runs = [
        {"group": b.group, "name": b.name, "stats": b.stats.as_dict(), "extra_info": b.extra_info}
        for b in session.benchmarks
        if b.stats.data
    ]
    if runs:
        terminalreporter.write_line(summary(runs, session.get_machine_info()["cpu"]))
