"""Compiles functions for the CPU, and keeps the code between runs wherever that can be done."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached(**options: Any) -> Callable[[Any], Any]:
    """Numba tries ``NUMBA_CACHE_DIR``, the package's folder, and the user's cache folder."""

    def decorate(function: Any) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # none can be written to, so each process compiles for itself
            return njit(nogil=True, **options)(function)

    return decorate
