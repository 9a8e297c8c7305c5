"""Times something of ours beside its peers, and records the result for the report."""

import signal
from timeit import repeat

import numpy as np

from .measure import measured, start_workers

SECONDS = 3  # a contender is repeated for about this long


def _give_up(*_):
    raise TimeoutError


def time_peers(runs, starts_workers=True):
    """Yield each peer's name, result, median seconds and peak memory.

    One that is still running well after the fastest has finished is stopped, and has no result.
    """
    limit = 0
    for name, run in runs.items():
        signal.signal(signal.SIGALRM, _give_up)
        if starts_workers:
            start_workers()
        signal.setitimer(signal.ITIMER_REAL, limit)
        try:
            result, seconds, mb = measured(run)
        except TimeoutError:
            yield name, None, limit, 0
            continue
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        more = repeat(run, number=1, repeat=min(max(4, int(0.3 / seconds)), int(SECONDS / seconds)))
        seconds = np.median(more or [seconds])
        limit = min(limit or np.inf, 1.1 * seconds + 1)
        yield name, result, seconds, mb


def record(benchmark, pytestconfig, name, target, run, peers, gap, group="methods"):
    """``gap(ours, theirs)`` says how far a peer's result is from ours."""
    if group != "commands":  # which start afresh anyway
        run()
    found, seconds, mb = measured(run, 0.002)
    benchmark.group = group
    benchmark.pedantic(run, rounds=int(np.clip(1 / seconds, 1 + 2 * (seconds < SECONDS), 500)))
    benchmark.extra_info.update(name=name, target=target, mb=mb)
    if peers and not pytestconfig.option.no_peers:
        benchmark.extra_info["peers"] = timed = {
            name: {
                "seconds": seconds,
                "mb": mb,
                "gap": None if result is None else gap(found, result),
            }
            for name, result, seconds, mb in time_peers(peers, group != "commands")
        }
        benchmark.extra_info["gap"] = next(iter(timed.values()))["gap"]
        assert benchmark.extra_info["gap"] <= 0.005
