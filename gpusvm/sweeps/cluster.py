"""Hands parts of some work to Dask workers, each of which gets the shared data once.

A worker runs one part at a time, on all its threads or on its card. The data is kept on the
worker itself: Dask would drop a scattered copy between generations, with all that was built on it.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple, Self
from uuid import uuid4

from joblib import parallel_config
from sklearn import config_context, get_config

from gpusvm.devices import Limits
from gpusvm.devices.base import MEMORY_SHARE
from gpusvm.devices.memory import available_memory

MOST_KEPT = 4  # on a worker, in case clients die before they have cleared theirs away
MOST_DEATHS = 3  # of workers that held one part, before the part counts as their cause
WATCH = 0.5  # seconds between looks at which workers are alive, while no part finishes


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise ValueError(
            'A cluster needs Dask. Install gpusvm\'s extra: pip install ".[dask]" in its folder.'
        ) from error
    return distributed


def connect(address: str) -> Any:
    distributed = _distributed()
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address}: {error}") from None


def _shelf(worker: Any) -> tuple[dict[str, Any], Any]:
    return vars(worker).setdefault("_gpusvm", ({}, Lock()))


def _stock(token: str, payload: bytes | None, dask_worker: Any) -> None:
    shelf, _ = _shelf(dask_worker)
    shelf.pop(token, None)
    if payload is not None:
        shelf[token] = payload
    for oldest in list(shelf)[:-MOST_KEPT]:
        del shelf[oldest]


def _work(token: str, part: bytes, rank: int) -> list[Any]:
    """Return the result in a list: an empty one if this worker lacks the data."""
    worker = _distributed().get_worker()
    shelf, lock = _shelf(worker)
    with lock:
        if (found := shelf.get(token)) is None:
            return []
        if isinstance(found, bytes):
            found = shelf[token] = pickle.loads(found)
        function, limits, config = found
        room = min(worker.memory_manager.memory_limit or float("inf"), available_memory())
        own = replace(
            limits,
            n_jobs=limits.n_jobs or worker.state.nthreads,
            memory_limit=limits.memory_limit or int(MEMORY_SHARE * room),
            rank=rank,
        )
        with own.applied(), config_context(**config), parallel_config("threading"):
            return [function(pickle.loads(part))]


def _give_up(_: Any) -> Any:
    raise RuntimeError(
        "One part of the work has killed several workers, perhaps for lack of memory. Lower "
        "memory_limit, or give them more."
    )


class _Attempt(NamedTuple):
    part: Any
    deaths: int = 0  # of the workers that have tried it


class Crew:
    """``function`` goes to each worker once, with the data that it holds, and may keep state."""

    def __init__(self, client: Any, function: Callable[[Any], Any], limits: Limits) -> None:
        if not isinstance(client, _distributed().Client):
            raise ValueError(f"client must be a distributed.Client or None; got {client!r}.")
        from cloudpickle import dumps

        self._client, self._token, self._dumps = client, uuid4().hex, dumps
        self._payload = dumps((function, limits, get_config()))
        self._stocked: set[str] = set()
        self._running: dict[str, tuple[Future[list[Any]], _Attempt]] = {}  # by worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the cluster may be gone, which is then the error to show
            self._client.run(_stock, self._token, None, on_error="ignore")

    def workers(self) -> list[str]:
        if not (found := self._client.nthreads()):
            warnings.warn("The Dask cluster has no workers. Waiting for one.", stacklevel=2)
            self._client.wait_for_workers(1)
        return sorted(found) or self.workers()

    def _submit(self, part: Any, worker: str, workers: list[str]) -> Future[list[Any]]:
        host = worker.rpartition(":")[0]
        rank = [other for other in workers if other.rpartition(":")[0] == host].index(worker)
        executor = self._client.get_executor(workers=[worker], pure=False)
        return executor.submit(_work, self._token, self._dumps(part), rank)

    def _stock(self, workers: list[str]) -> None:
        if new := [worker for worker in workers if worker not in self._stocked]:
            self._client.run(_stock, self._token, self._payload, workers=new, on_error="ignore")
            self._stocked.update(new)

    def run(
        self, next_part: Callable[[int], Any], stand_in: Callable[[Any], Any] = _give_up
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each part with its result, as they finish.

        ``next_part`` is told how many workers there are, and returns None when it has no more.
        The part of a worker that dies goes to another. If it kills several, ``stand_in`` gives its
        result. Dask is not left to move it, since it never does if no worker was alive just then.
        """
        again: list[_Attempt] = []
        is_over = False
        try:
            while self._running or again or not is_over:
                workers = self.workers() if again or not is_over else []
                idle = [worker for worker in workers if worker not in self._running]
                self._stock(idle)
                for worker in idle:
                    attempt = again.pop() if again else _Attempt(next_part(len(workers)))
                    if is_over := attempt.part is None:
                        break
                    self._running[worker] = self._submit(attempt.part, worker, workers), attempt
                for (part, deaths), results in self._collect():
                    if results:
                        yield part, results[0]
                    elif deaths > MOST_DEATHS:
                        yield part, stand_in(part)
                    else:
                        again.append(_Attempt(part, deaths))
        finally:
            while self._running:
                _, (future, _) = self._running.popitem()
                future.cancel()

    def _collect(self) -> Iterator[tuple[_Attempt, list[Any]]]:
        """Wait a moment. Yield the attempts that have ended, with their result if they have one."""
        done, _ = wait([future for future, _ in self._running.values()], WATCH, FIRST_COMPLETED)
        alive = set(self._running if done or not self._running else self._client.nthreads())
        for worker, (future, attempt) in list(self._running.items()):
            if future not in done and worker in alive:
                continue
            del self._running[worker]
            results = []
            if future in done and not isinstance(future.exception(), _distributed().KilledWorker):
                results = future.result()
            else:
                future.cancel()
                attempt = attempt._replace(deaths=attempt.deaths + 1)
            if not results:
                self._stocked.discard(worker)
            yield attempt, results
