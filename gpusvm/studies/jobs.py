"""Runs a study's independent jobs here, on all cores or on a cluster, and stores their results."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from gpusvm.devices import Limits, n_threads, open_device
from gpusvm.sweeps.cluster import Crew

from .notes import noting
from .options import Options
from .session import Session

Named = tuple[str, Any]


def _run(function: Callable[[Any], Any], limits: Limits | None, job: Named) -> Named:
    """Return a job's result with its warnings, which another process could not show."""
    notes: list[str] = []
    with noting(notes, is_shown=False), (limits or Limits.current()).applied():
        found = function(job[1])
    return job[0], found | {"warnings": list(dict.fromkeys(notes))}


def _died(job: Named) -> Named:
    return job[0], {"error": "It killed every worker that tried it, perhaps for lack of memory."}


def _finished(function: Any, jobs: list[Named], options: Options, in_turn: bool) -> Iterator[Named]:
    limits, waiting = options.limits(), iter(jobs)
    if options.client:
        with Crew(options.client, partial(_run, function, None), limits) as crew:
            yield from (found for _, found in crew.run(lambda _: next(waiting, None), _died))
    elif in_turn:
        yield from map(partial(_run, function, limits), jobs)
    else:
        count = max(2, n_threads(None))  # with one, joblib would run them in this process
        share = replace(limits, n_jobs=1, memory_limit=open_device("cpu").budget // count)
        work = delayed(partial(_run, function, share))
        yield from Parallel(count, return_as="generator_unordered")(map(work, jobs))


def run_jobs(
    session: Session, name: str, function: Callable[[Any], Any], jobs: Mapping[str, Any],
    in_turn: bool = False, part: str = "", is_shown: bool = True,
) -> list[Any]:  # fmt: skip
    """Return each named job's result. Jobs that can each use all the cores run ``in_turn``.

    A result must suit JSON. Unless it has an "error", it is stored, and never computed again.
    """
    section, options = session.section(part + name), session.options
    stored = section.batches() if section else []
    done = {key: found for (key, found), _ in stored if key in jobs}
    left = [job for job in jobs.items() if job[0] not in done]
    with closing(_finished(function, left, options, in_turn)) as finished:  # type: ignore[type-var]
        for key, found in session.bar(finished, name, len(jobs), len(done), is_shown):
            done[key] = found
            if section and "error" not in found:
                section.add((key, found))
    for message in (one for key in jobs for one in done[key].get("warnings", ())):
        warnings.warn(message, stacklevel=2)
    return [done[key] for key in jobs]
