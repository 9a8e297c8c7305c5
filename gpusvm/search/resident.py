"""Keeps a swarm on the card: positions, updates, decoding, solving, votes and scores.

It serves PSO and DE, over C and γ, scored by accuracy. Each generation uploads its random numbers,
which the host draws so that a seed means the same everywhere, and downloads one small array.
"""

from collections.abc import Callable
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer

from gpusvm.devices import Buffer, Device
from gpusvm.engine.batch import LARGEST_C, Batch, most_ladders
from gpusvm.kernels.jobs import NOT_FINITE
from gpusvm.optimizers import DE, PSO
from gpusvm.svm.settings import check_parameters
from gpusvm.svm.svc import SVC

from .evaluator import Evaluator
from .families import group
from .metrics import metric_for
from .scoring import SINGLE
from .space import DECIMALS, EDGE, Space

Decoder = Callable[[Buffer], Buffer]


class DeviceGenerator:
    """Draws from a NumPy generator, and hands the numbers over on a device."""

    def __init__(self, rng: np.random.Generator, device: Device) -> None:
        self._rng, self._put, self.xp = rng, device.put, device.xp

    def random(self, *args: Any) -> Buffer:
        return self._put(self._rng.random(*args))

    def integers(self, *args: Any, **options: Any) -> Buffer:
        return self._put(self._rng.integers(*args, **options))


def _decoder(source: Any, device: Device) -> Decoder | None:
    """Return a distribution's ``ppf`` for device arrays, if it is one of the common kinds."""
    xp = device.xp
    if isinstance(source, list):
        if not all(isinstance(value, Real) for value in source):
            return None
        values = device.put(np.array(source, float))
        return lambda u: values[(u * len(source)).astype(np.int64)]
    kind = getattr(getattr(source, "dist", None), "name", None)
    if kind not in ("uniform", "loguniform", "reciprocal", "expon"):
        return None
    (low, high), median = map(float, source.support()), float(source.median())
    if kind == "uniform":
        return lambda u: low + u * (high - low)
    if kind == "expon":
        return lambda u: low + xp.log1p(-u) * ((low - median) / np.log(2).item())
    if low > 0 and np.isclose(median**2, low * high, rtol=1e-9, atol=0):  # it has not been shifted
        return lambda u: low * xp.exp(u * np.log(high / low).item())
    return None


class Resident:
    """One batch with a ladder for each particle, solved again in each generation."""

    _optimizer: Any

    def __init__(self, evaluate: Evaluator, space: Space, decoders: dict[str, Decoder]) -> None:
        self._evaluate, self._space, self._decoders = evaluate, space, decoders
        self._device = evaluate.batched.bench.device

    @classmethod
    def start(
        cls, evaluate: Evaluator, space: Space, optimizer: Any, max_evals: int, rng: Any
    ) -> "Resident | None":
        """Start the optimiser on the card, or return None, with the generator untouched."""
        bench, task = evaluate.batched.bench, evaluate.task
        if not (bench.device.is_card and type(optimizer) in (PSO, DE) and len(space.parts) == 1):
            return None
        if bench.trainer == "cuml" or task.return_train_score or evaluate.journal:
            return None
        prefix, sources = evaluate.route.prefix, space.parts[0]
        decoders: dict[str, Any] = {n: _decoder(s, bench.device) for n, s in sources.items()}
        if not set(sources) <= {f"{prefix}C", f"{prefix}gamma"} or not all(decoders.values()):
            return None
        self = cls(evaluate, space, {n.removeprefix(prefix): d for n, d in decoders.items()})
        try:
            if not self._prepare(optimizer.size(max_evals)):
                return None
        except (ValueError, MemoryError):  # the usual path reports the one and survives the other
            return None
        self._optimizer = optimizer
        self._optimizer.start(space.n_dims, max_evals, DeviceGenerator(rng, bench.device))
        return self

    def _prepare(self, population: int) -> bool:
        evaluate, scorer, task = self._evaluate, self._evaluate.batched, self._evaluate.task
        ends = [
            {
                name: end(source if isinstance(source, list) else source.ppf([EDGE, 1 - EDGE]))
                for name, source in self._space.parts[0].items()
            }
            for end in (min, max)
        ]
        least, most = map(evaluate.resolve, ends)
        if isinstance(least, str) or isinstance(most, str) or most.kind is not SVC:
            return False
        for resolved in least, most:
            check_parameters(resolved.parameters, "SVC")
        sample, (clan,) = scorer.sample(SVC), group([(0, most)])
        accuracy, metrics = (
            metric_for(get_scorer("accuracy"), False, sample.targets),
            scorer.metrics(sample),
        )
        if (
            metrics != {SINGLE: accuracy}
            or task.routed.score[SINGLE]
            or most.parameters["break_ties"]
        ):
            return False
        block = self._block = scorer.block(clan, sample.partition()[0])
        if len(block.indices) < len(task.splits):
            return False
        if population > most_ladders(self._device, block.pairs, block.folds, 1):
            return False
        ladders = [block.ladder(clan.families[0])] * population
        scorer.tabulate(block, population)
        self._batch = Batch(self._device, block.pairs, block.folds, ladders)
        tests = self._tests = block.electorate("test")
        self._truth = self._device.put(sample.targets.values[tests.rows].astype(np.int32))
        self._ends = self._device.put(np.array(tests.bounds[1:]) - 1)
        self._sizes = self._device.put(np.diff(tests.bounds).astype(float))
        return True

    def step(self, left: int) -> NDArray[np.float64]:
        """Score a generation and tell the optimiser. Returns the first ``left`` mean scores."""
        started, xp, batch, evaluate = perf_counter(), self._device.xp, self._batch, self._evaluate
        points = xp.clip(self._optimizer.ask(), EDGE, 1 - EDGE)
        for place, (name, decode) in enumerate(self._decoders.items()):
            values = decode(points[:, place])[:, None]
            if name == "C":
                batch.Cs[...] = xp.minimum(values, LARGEST_C)
            else:
                batch.gammas[...] = values
        self._device.retrying(batch.solve)
        solved = perf_counter()
        right = xp.cumsum(batch.decide(self._tests)[:, 0] == self._truth, axis=1)[:, self._ends]
        right[:, 1:] = right[:, 1:] - right[:, :-1]
        scores, status = right / self._sizes, batch.status()[:, :, 0]
        failed = status.max(axis=1) == NOT_FINITE
        self._optimizer.tell(xp.where(failed, np.nan, xp.around(scores.mean(axis=1), DECIMALS)))

        packet = self._device.get(xp.concatenate([scores, status.astype(float), points], axis=1))
        n_folds = len(self._block.indices)
        scores, status, points = np.split(packet[:left], [n_folds, 2 * n_folds], axis=1)
        rows = evaluate.results.add(self._space.decode(points))
        evaluate.results.table("test", SINGLE)[rows] = scores
        places = np.array([range(len(rows)), [0] * len(rows), rows])
        evaluate.batched.conclude(self._block, batch, places, status[:, :, None], started, solved)
        evaluate.results.finish(rows)
        evaluate.n_batched += len(rows)
        evaluate.advance(rows, len(rows))
        return evaluate.results.means(rows)
