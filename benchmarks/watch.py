"""Counts what the engine does in a piece of work, and on a real card times each kernel."""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from gpusvm.devices import column
from gpusvm.engine.batch import Batch
from gpusvm.engine.rounds import Rounds
from gpusvm.kernels import jobs


@contextmanager
def around(owner, name, wrapper):
    """Call ``wrapper(real, *args)`` in the place of a method."""
    real = getattr(owner, name)
    with mock.patch.object(owner, name, lambda *args, **more: wrapper(real, *args, **more)):
        yield


def field(batch, name):
    """Return a field of each fold's machines, (n_ladders, n_folds, n_rungs, n_pairs)."""
    return np.array(batch.device.get(column(batch._machines, jobs.Machine, name)[:, :-1]))


@contextmanager
def watching(kind, timed=False):
    """Yield counts for devices of one class. With ``timed``, milliseconds join them at the end."""
    counts, events, solving, after_rounds = Counter(), [], [], []

    def timing(name, call):
        counts[f"launches of {name}"] += 1
        if not timed:
            return call()
        start, end = (sys.modules["cupy"].cuda.Event() for _ in range(2))
        start.record()
        call()
        end.record()
        events.append((name, start, end))

    def launch(real, device, job, *args):
        timing(job.__name__, lambda: real(device, job, *args))

    def multiply(real, device, left, right, out):
        counts["multiply-adds in BLAS"] += out.size * left.shape[-1]
        counts["kernel values in rounds"] += right.size * (right.ndim == 3)
        timing("BLAS", lambda: real(device, left, right, out))

    def run(real, rounds, progress):
        found = real(rounds, progress)
        after_rounds.append(field(solving[0], "steps"))
        counts["problems"] += found[..., 1:].size
        counts["problems left to the general solver"] += int((found[..., 1:] != jobs.SOLVED).sum())
        return found

    def solve(real, batch):
        """Steps "in a row" are those of each batch's longest problem."""
        after_rounds.clear()
        solving[:] = [batch]
        steps = field(real(batch), "steps")
        on_chip = np.minimum(after_rounds[0], steps) if after_rounds else 0 * steps
        for name, taken in ("chip", on_chip), ("general solver", steps - on_chip):
            counts[f"steps of the {name}"] += int(taken.sum())
            counts[f"steps in a row of the {name}"] += int(taken.max())
        n = batch.pairs.variables.n  # each step moves two rows, which the gradient may take once
        counts["multiply-adds in the general solver"] += int(
            (np.minimum(2 * (steps - on_chip), n) * n).sum()
        )
        return batch

    with ExitStack() as stack:
        for owner, name, wrapper in (
            (kind, "launch", launch),
            (kind, "multiply", multiply),
            (Rounds, "run", run),
            (Batch, "solve", solve),
        ):
            stack.enter_context(around(owner, name, wrapper))
        yield counts
    for name, start, end in events:
        end.synchronize()
        counts[f"milliseconds in {name}"] += sys.modules["cupy"].cuda.get_elapsed_time(start, end)
