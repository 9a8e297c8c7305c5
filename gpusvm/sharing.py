"""Lets the steps of a pipeline keep work for the length of one search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import joblib

MOST_KEPT, MOST_BYTES = 256, 2**28
_kept: ContextVar[dict[str, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def sharing(kept: dict[str, Any] | None = None) -> Iterator[None]:
    token = _kept.set({} if kept is None else kept)
    try:
        yield
    finally:
        _kept.reset(token)


def shared[T](inputs: Any, n_bytes: int, compute: Callable[[], T]) -> T:
    """Return ``compute()``, or within a search its earlier result for equal inputs.

    ``n_bytes`` is about the size of the result.
    """
    if (kept := _kept.get()) is None:
        return compute()
    if (key := joblib.hash(inputs)) not in kept:
        while kept and len(kept) >= min(MOST_KEPT, MOST_BYTES // n_bytes):
            del kept[next(iter(kept))]
        kept[key] = compute()
    return kept[key]
