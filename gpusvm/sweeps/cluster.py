"""Hands parts of some work to Dask workers, each of which gets the shared data once.

A worker runs one part at a time, on all its threads or on its card. The data is kept on the
worker itself: Dask would drop a scattered copy between generations, with all that was built on it.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any, Self
from uuid import uuid4

from joblib import parallel_config
from sklearn import config_context, get_config

from gpusvm.devices import Limits
from gpusvm.devices.base import MEMORY_SHARE
from gpusvm.devices.memory import available_memory

MOST_KEPT = 4  # on a worker, in case clients die before they have cleared theirs away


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


def _work(token: str, part: bytes, rank: int) -> tuple[str, Any]:
    """Return this worker's address, and the result in a list: an empty one if it lacks the data."""
    worker = _distributed().get_worker()
    shelf, lock = _shelf(worker)
    with lock:
        if (found := shelf.get(token)) is None:
            return worker.address, []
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
            return worker.address, [function(pickle.loads(part))]


class Crew:
    """``function`` goes to each worker once, with the data that it holds, and may keep state."""

    def __init__(self, client: Any, function: Callable[[Any], Any], limits: Limits) -> None:
        if not isinstance(client, _distributed().Client):
            raise ValueError(f"client must be a distributed.Client or None; got {client!r}.")
        from cloudpickle import dumps

        self._client, self._token, self._dumps = client, uuid4().hex, dumps
        self._payload = dumps((function, limits, get_config()))
        self._stocked: set[str] = set()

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

    def _submit(self, part: Any, worker: str, workers: list[str]) -> Any:
        host = worker.rpartition(":")[0]
        rank = [other for other in workers if other.rpartition(":")[0] == host].index(worker)
        return self._client.submit(
            _work, self._token, self._dumps(part), rank,
            key=f"gpusvm-{uuid4().hex}", workers=[worker], allow_other_workers=True,
        )  # fmt: skip

    def run(
        self, next_part: Callable[[int], Any], stand_in: Callable[[Any], Any] | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each part with its result, as they finish.

        ``next_part`` is told how many workers there are, and returns None when it has no more.
        Dask moves the part of a worker that dies to another one. If it kills several,
        ``stand_in`` gives its result, or else that is an error.
        """
        running: dict[Any, tuple[Any, str]] = {}
        again: list[Any] = []
        finishing, is_over = _distributed().as_completed(loop=self._client.loop), False
        try:
            while True:
                workers = self.workers() if again or not is_over else []
                idle = sorted(set(workers) - {worker for _, worker in running.values()})
                if new := [worker for worker in idle if worker not in self._stocked]:
                    self._client.run(
                        _stock, self._token, self._payload, workers=new, on_error="ignore"
                    )
                    self._stocked.update(new)
                for worker in idle:
                    part = again.pop() if again else next_part(len(workers))
                    if is_over := part is None:
                        break
                    future = self._submit(part, worker, workers)
                    running[future] = part, worker
                    finishing.add(future)
                if not running:
                    return
                future = next(finishing)
                part, worker = running.pop(future)
                try:
                    worker, results = future.result()
                except _distributed().KilledWorker:
                    if stand_in is None:
                        raise RuntimeError(
                            "One part of the work has killed several workers, perhaps for lack of "
                            "memory. Lower memory_limit, or give them more."
                        ) from None
                    results = [stand_in(part)]
                if results:
                    yield part, results[0]
                else:
                    self._stocked.discard(worker)
                    again.append(part)
        finally:
            if running:
                with suppress(Exception):
                    self._client.cancel(list(running))
