"""Measures how long work takes on this machine's card and on its CPU, once, and keeps the result.

Each device is timed on a few generated problems. A time is then a sum of a load's terms, each at a
rate fitted to those timings.
"""

import hashlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from gpusvm.devices import Device
from gpusvm.devices.cpu import Cpu, usable_cores
from gpusvm.devices.cuda import Cuda
from gpusvm.kernels.sources import source_digest

from .batching import solve_ladders
from .decisions import Electorate
from .folds import Folds, Pairs
from .ladders import Ladder, Ladders
from .load import Load
from .operands import KernelFunction, Operands

# Rows, features, classes, values of γ, and folds.
TRAINING = [
    (60, 4, 2, 1, 1), (240, 8, 3, 32, 20), (4000, 8, 2, 1, 1), (4000, 128, 2, 1, 1),
    (3000, 8, 4, 8, 5), (16_000, 16, 2, 1, 1),
]  # fmt: skip
# Rows, features, and whether the matrix is copied to the host.
GRAMS = [(50, 4, True), (4000, 8, False), (4000, 64, False), (4000, 8, True)]
_TIME_A_START = """
import sys, time
from gpusvm.engine.placement import open_device, verdict
started = time.perf_counter()
verdict(open_device(sys.argv[1]))
print(time.perf_counter() - started)
"""


class Rates(NamedTuple):
    card_name: str
    start: float  # seconds for a process to import CuPy, open the card and check it
    card: list[list[float]]  # for the terms of a load without problems, and of one with some
    cpu: list[list[float]]

    def card_seconds(self, load: Load) -> float:
        return self.start + float(np.dot(self.card[load.problems > 0], load.terms()))

    def cpu_seconds(self, load: Load) -> float:
        return float(np.dot(self.cpu[load.problems > 0], load.terms()))


def _train(device: Device, n: int, d: int, k: int, n_gammas: int, n_folds: int) -> Load:
    rng, labels = np.random.default_rng(0), np.arange(n) % k
    X = rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[labels] / np.sqrt(d)
    fold = np.arange(n) // k % max(n_folds, 2) == np.arange(n_folds)[:, None]
    folds = Folds(device, np.where(fold & (n_folds > 1), 0.0, 1.0))
    operands = Operands.of_features(device, X, centre=True)
    operands.tabulate(n_gammas, k, device.budget / 8)
    ladders = [
        Ladder([(operands, KernelFunction("rbf", gamma))], np.ones((1, k)), [3.0], 1e-3, -1)
        for gamma in np.geomspace(0.5 / d, 1 / d, n_gammas).tolist()
    ]
    pairs = Pairs.of_classes(device, labels, k, np.arange(n))
    tests = Electorate(device, [np.flatnonzero(held) for held in fold], k)
    for _, batch in solve_ladders(device, pairs, folds, Ladders.of(ladders)):
        device.get(batch.decide(tests) if n_folds > 1 else batch.status())
    return Load.of_training(n, d, k, n_gammas * n_folds)


def _gram(device: Device, n: int, d: int, is_copied: bool) -> Load:
    operands = Operands.of_features(
        device, np.random.default_rng(0).normal(size=(n, d)), centre=True
    )
    K = operands.gram(KernelFunction("rbf", 1 / d), np.float64)
    device.get(K if is_copied else K[:1])
    return Load(n * n, d, result_bytes=K.nbytes * is_copied)


def _fit(probes: list[Callable[[], Load]]) -> list[float]:
    """Return the rates that come nearest to each probe's time, in proportion to that time."""
    shares = []
    for probe in probes:
        probe()  # which may load code
        started = perf_counter()
        shares.append(np.divide(probe().terms(), perf_counter() - started))
    scale = np.max(shares, axis=0).clip(1e-300)
    return (nnls(shares / scale, np.ones(len(shares)))[0] / scale).tolist()


def _rates_of(device: Device) -> list[list[float]]:
    with device:
        kinds = (_gram, GRAMS), (_train, TRAINING)
        return [_fit([partial(probe, device, *size) for size in sizes]) for probe, sizes in kinds]


def _start_seconds(card: Device) -> float:
    """Time it in a new process, since this one has done part of it, or had to translate the PTX."""
    command = [sys.executable, "-c", _TIME_A_START, card.name]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
    return float(said.split()[-1])


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpusvm")


def path() -> Path:
    """Return the file for this machine and these kernels. Machines may share a home folder."""
    machine = platform.node(), usable_cores(), os.environ.get("CUDA_VISIBLE_DEVICES")
    name = hashlib.sha256(repr((machine, source_digest())).encode()).hexdigest()[:16]
    return folder() / f"rates-{name}.json"


_unsaved: dict[Path, Rates] = {}  # where nothing can be written, they last as long as the process


def kept() -> Rates | None:
    try:
        return Rates(**json.loads(path().read_text()))
    except (OSError, ValueError, TypeError):
        return _unsaved.get(path())


def measure(card: Device) -> Rates:
    """Measure a card that has passed its self-check, free of the caller's limits."""
    devices = Cuda(card.index), Cpu(usable_cores())
    rates = _unsaved[path()] = Rates(card.model, _start_seconds(card), *map(_rates_of, devices))
    with suppress(OSError):
        path().parent.mkdir(parents=True, exist_ok=True)
        path().write_text(json.dumps(rates._asdict()))
    return rates
