"""The kernels' entry points on the CPU. Each takes a job's address and a team's number."""

from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

from .caching import cached
from .jobs import RUNNERS
from .pointers import from_address
from .sources import source_digest

run: Any = None  # each entry point has its own of these two
cast: Any = None


@cache
def entry(job: type) -> Any:
    # Numba's disk cache misses edits to other files, but its key includes what a function closes
    # over. So an entry closes over a digest of all the sources, and over nothing that varies.
    digest, (module, name, _) = source_digest(), RUNNERS[job]

    def enter(address: int, team: int) -> int:
        run(cast(address), team)
        return digest

    own = {"run": getattr(import_module(f"{__package__}.{module}"), name)}
    scope = globals() | own | {"cast": from_address(job)}
    function = FunctionType(enter.__code__, scope, name, closure=enter.__closure__)
    function.__qualname__ = name
    return cached(error_model="numpy", no_cfunc_wrapper=True)(function)
