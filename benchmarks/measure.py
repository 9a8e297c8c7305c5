"""Time, peak memory and hardware."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import psutil
from sklearn.utils.parallel import Parallel, delayed

from gpusvm.devices import n_threads


def start_workers() -> None:
    """Peers are not charged for starting joblib's processes, or for importing libraries there."""
    modules = "sklearn.svm, sklearn.pipeline" + ", sklearnex.svm" * bool(find_spec("sklearnex"))
    exec(f"import {modules}")
    Parallel(-1)(
        delayed(exec)(f"import time, {modules}; time.sleep(0.01)")
        for _ in range(8 * n_threads(None))
    )


def _resident(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measured(run: Callable[[], Any], interval: float = 0.05) -> tuple[Any, float, float]:
    """Return a call's result, its seconds, and the most MB added to this process and workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    samples, done = [_resident(processes)], threading.Event()

    def sample() -> None:
        while not done.wait(interval):
            samples.append(_resident(processes))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        started = perf_counter()
        result = run()
        seconds = perf_counter() - started
    finally:
        done.set()
        sampler.join()
    return result, seconds, (max(samples) - samples[0]) / 1e6


def hardware(cpu: dict[str, Any]) -> str:
    vectors = next(
        (flag for flag in ("avx512f", "avx2", "asimd") if flag in cpu.get("flags", ())), ""
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    forced = os.environ.get("OPENBLAS_CORETYPE")
    return (
        f"{cpu.get('brand_raw')} {vectors}, {n_threads(None)} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {libraries}"
        + (f"; OpenBLAS forced to {forced}" if forced else "")
    )
