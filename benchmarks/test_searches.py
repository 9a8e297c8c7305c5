"""Each search, timed beside its peers."""

from functools import partial

import numpy as np
import pytest

from gpusvm import SVC, SearchCV
from gpusvm.optimizers import PSO

from .contenders import Work, ours, peers
from .measure import measured
from .peers import SECONDS, time_peers
from .report import TOLERANCE
from .workloads import WORKLOADS

SAMPLE = 100  # of a swarm's candidates, for the peers


def swarm(work, population, generations):
    X, y, space, cv, *_ = work
    options = {"max_evals": population * generations, "patience": None, "random_state": 0}
    return (
        SearchCV(SVC(), space, optimizer=PSO(population), cv=cv, refit=False, **options)
        .fit(X, y)
        .cv_results_
    )


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    "workload", WORKLOADS, ids=lambda workload: f"{workload.group}-{workload.name}"
)
def test_search(benchmark, pytestconfig, workload):
    if pytestconfig.option.quick and not workload.quick:
        pytest.skip("not in the quick form")
    try:
        work = workload.load(pytestconfig.option.data or pytestconfig.rootpath / "no data")
    except FileNotFoundError:
        pytest.skip("needs --data")
    run = partial(ours, work)
    if workload.swarm:
        run = partial(swarm, work, **workload.swarm)
    ours(Work(np.eye(200), np.arange(200) % 3, {"gamma": [1, 2]}, 2))  # loads the kernels
    benchmark.group = workload.group
    _, seconds, mb = measured(run, 0.002 if not workload.swarm else 0.05)
    scores = benchmark.pedantic(
        run, rounds=int(np.clip(SECONDS / seconds, 1 if seconds > 10 else 3, 15))
    )
    info = benchmark.extra_info
    info.update(name=workload.name, target=workload.target, mb=mb)
    if pytestconfig.option.no_peers:
        return

    scale = 1.0
    if workload.swarm:  # peers score a sample, and are charged only for distinct candidates
        rows = list({tuple(c.values()): row for row, c in enumerate(scores["params"])}.values())
        sample = np.random.default_rng(0).choice(rows, SAMPLE, replace=False)
        grid = [{name: [value] for name, value in scores["params"][row].items()} for row in sample]
        scores, scale = scores["mean_test_score"][sample], len(rows) / SAMPLE
        info["note"] = f"; scaled from {SAMPLE} of {len(rows):,} distinct candidates"
        work = work._replace(grid=grid)
    timed = list(time_peers({name: partial(peer, work) for name, peer in peers(work).items()}))
    expected = timed[0][1]
    info["gap"] = np.abs(scores - expected).max()
    info["peers"] = {
        name: {
            "seconds": seconds * scale,
            "mb": mb,
            "gap": None if found is None else np.nan_to_num(np.abs(found - expected), nan=1).max(),
        }
        for name, found, seconds, mb in timed
    }
    assert info["gap"] <= TOLERANCE
