"""The kernels' entry points on the CPU. Each takes a job's address and a team's number."""

from typing import Any

from .caching import cached
from .chains import run_solve
from .decide import run_decide
from .gram import run_gram
from .jobs import DecideJob, GramJob, SolveJob
from .pointers import from_address
from .sources import source_digest

_gram_job, _solve_job, _decide_job = map(from_address, (GramJob, SolveJob, DecideJob))


def _entries(digest: int) -> dict[type, Any]:
    # Numba's disk cache misses edits to other files, but its key includes what a function closes
    # over. So each entry closes over a digest of all the sources.
    def gram(address: int, team: int) -> int:
        run_gram(_gram_job(address), team)
        return digest

    def solve(address: int, team: int) -> int:
        run_solve(_solve_job(address), team)
        return digest

    def decide(address: int, team: int) -> int:
        run_decide(_decide_job(address), team)
        return digest

    jit = cached(error_model="numpy", no_cfunc_wrapper=True)
    return {GramJob: jit(gram), SolveJob: jit(solve), DecideJob: jit(decide)}


ENTRIES = _entries(source_digest())
