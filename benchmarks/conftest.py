"""Options, and the table of ratios that ends a run."""

from pathlib import Path

import pytest
from sklearn.utils.parallel import Parallel, delayed

from .report import summary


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


@pytest.fixture(scope="session", autouse=True)
def started_workers():
    """Peers are not charged for starting joblib's processes."""
    Parallel(-1)(delayed(exec)("import sklearn.svm") for _ in range(64))


def pytest_terminal_summary(terminalreporter, config):
    session = config._benchmarksession
    runs = [
        {"group": b.group, "name": b.name, "stats": b.stats.as_dict(), "extra_info": b.extra_info}
        for b in session.benchmarks
        if b.stats.data
    ]
    if runs:
        terminalreporter.write_line(summary(runs, session.get_machine_info()["cpu"]))
