"""Counts that stand in for timings where there is no card, and an estimate built from them.

    python -m benchmarks.counts --data FOLDER

It needs ``ptxas`` and ``nvdisasm``, from the packages nvidia-cuda-nvcc and nvidia-cuda-nvdisasm.
The swarms run a card's rounds on the CPU, with an H100's shared memory.
"""

import argparse
import re
import shutil
import subprocess
import sysconfig
import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np
from gpusvm.kernels.sources import ptx_path
from scipy.stats import loguniform
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import gpusvm
from gpusvm.devices import Device, Mirror
from gpusvm.devices.cpu import Cpu
from gpusvm.engine.batch import Batch
from gpusvm.engine.operands import Operands
from gpusvm.kernels import jobs
from gpusvm.optimizers import BY_NAME, PSO
from gpusvm.search.pace import Pace
from gpusvm.search.space import Space

from . import workloads
from .watch import around, field, watching

POPULATION, WHEAT_LANES = 50, 6  # wheat's 162 variables take six for each lane
H100_SHARED_BYTES = 227 * 1024
# The estimate's assumptions. An H100 has 132 multiprocessors, which each issue four instructions
# in a cycle at 1.75 GHz, and moves 3 TB/s.
ISSUED = 0.5 * 132 * 4 * 1.75e9  # instructions of a warp in a second, at half of the peak
MOVED, BYTES_PER_VALUE = 0.7 * 3e12, 24  # a value's product is read; it is written, and read again
STEP_SECONDS, GENERAL_STEP_SECONDS = 1e-6, 10e-6  # for a step that has nothing to overlap with
LAUNCH_SECONDS = 50e-6  # a small launch is a chain of a hundred waits for memory


def tool(name):
    packaged = Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/bin/{name}")
    return shutil.which(name) or next(packaged, name)


def machine_code():
    """Return the chip kernel's registers and spilled bytes, and the instructions of its step."""
    with tempfile.TemporaryDirectory() as folder:
        cubin, ptx = Path(folder, "chip.cubin"), ptx_path(jobs.ChipJob, jobs.WARP)
        command = [tool("ptxas"), "-v", "-arch=sm_90", ptx, "-o", cubin]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        listing = subprocess.check_output([tool("nvdisasm"), "-c", cubin], text=True)
    code, labels, loops = [], {}, []
    for label, instruction in re.findall(r"(?m)^(\.\w+):|^\s+/\*\w+\*/\s+(.*?) ;", listing):
        labels[label] = len(code)
        code += [instruction] if instruction else []
        if (jump := re.search(r"BRA.*\((\.\w+)\)", instruction)) and jump[1] in labels:
            loops.append(code[labels[jump[1]] :])
    # A step divides once for each of a lane's variables, and has no loop inside it.
    steps = (loop for loop in loops if "".join(loop).count("MUFU.RCP ") == WHEAT_LANES)
    registers, spilled = (re.search(rf"(\d+) {x}", said)[1] for x in ("registers", "bytes spill"))
    return int(registers), int(spilled), min(steps, key=len)


def as_a_card():
    """Make the CPU solve in rounds, and keep a table of inner products as a card would."""
    stack = ExitStack()
    stack.enter_context(mock.patch.object(Cpu, "shared_bytes", H100_SHARED_BYTES))
    stack.enter_context(mock.patch("gpusvm.engine.batching.SOLUTION_BYTES_PER_TEAM", 2**32))

    def tabulate(real, operands, *args):
        with mock.patch.object(operands.device, "is_card", True):
            real(operands, *args)

    stack.enter_context(around(Operands, "tabulate", tabulate))
    return stack


def swarm(X, y, model, space, generations, repeats, **options):
    splitter = RepeatedKFold if y.dtype.kind == "f" else RepeatedStratifiedKFold
    warnings.filterwarnings("ignore", "The best .* edge of its range")
    return gpusvm.SearchCV(
        model, space, max_evals=POPULATION * generations, patience=None, refit=False,
        cv=splitter(n_splits=10 if repeats > 1 else 5, n_repeats=repeats, random_state=0),
        random_state=0, device="cpu", **{"optimizer": PSO(POPULATION)} | options,
    ).fit(X, y)  # fmt: skip


def host_cost(X, y, model, space, **options):
    """Return the median milliseconds and uploads of a generation, when its launches do nothing.

    A batch that is loaded again keeps its last results. CuPy's own time for a call is left out.
    """
    marks, state = [], Counter()

    def decode(real, *args):
        marks.append((perf_counter(), state["uploads"]))
        return real(*args)

    def load(real, batch, ladders):
        state["is idle"] = getattr(batch, "n_moves", None) == batch.device.n_moves
        return real(batch, ladders)

    def upload(real, *args):
        state["uploads"] += 1
        return real(*args)

    def work(real, *args):
        return None if state["is idle"] else real(*args)

    with ExitStack() as stack:
        for owner, name, wrapper in (
            (Space, "decode", decode), (Batch, "load", load), (Mirror, "send", upload),
            (Device, "put", upload), (Cpu, "launch", work), (Cpu, "multiply", work),
        ):  # fmt: skip
            stack.enter_context(around(owner, name, wrapper))
        swarm(X, y, model, space, 400, 5, **options)
    seconds, uploads = np.median(np.diff(marks, axis=0), axis=0)
    return 1e3 * seconds, uploads


def host_costs(X, y):
    space = {"C": loguniform(0.5, 2), "gamma": loguniform(0.03, 0.1)}  # where the swarm settles
    piped = make_pipeline(StandardScaler(), gpusvm.SVC())
    for name in sorted(BY_NAME.keys() - {"bayes", "refine"}):  # which has only two generations
        yield name, host_cost(X, y, gpusvm.SVC(), space, optimizer=BY_NAME[name](POPULATION))
    yield "pso, SVR", host_cost(X[:, 1:], X[:, 0], gpusvm.SVR(), space)
    yield "pso, scaled", host_cost(X, y, piped, {f"svc__{n}": v for n, v in space.items()})
    with tempfile.TemporaryDirectory() as folder:
        yield "pso, checkpoint", host_cost(X, y, gpusvm.SVC(), space, checkpoint=Path(folder, "c"))


def count_work(search, n_rows):
    """Return a search's counts, with those of the products in its decisions."""

    def decide(real, batch, rows, **options):
        n_support, n_held = field(batch, "n_support"), np.diff(rows.bounds)[:, None, None]
        terms, k = int((n_support * n_held).sum()), batch.pairs.n_classes
        counts["multiply-adds in decisions"] += 2 * terms // k  # a winner's duels, at least
        counts["multiply-adds of dense decisions"] += (
            n_rows * int(n_held.sum()) * (k - 1) * len(n_support)
        )
        return real(batch, rows, **options)

    with as_a_card(), watching(Cpu) as counts, around(Batch, "decide", decide):
        search()
    return counts


def count_a_sample(X, y, candidates, cv):
    """Count one generation's worth of a swarm's candidates, taken evenly, and scale that up."""
    step = len(candidates) // POPULATION
    grid = [{name: [value] for name, value in one.items()} for one in candidates[::step]]
    search = gpusvm.GridSearchCV(gpusvm.SVC(), grid, cv=cv, refit=False, device="cpu")
    with mock.patch.object(Pace, "size", lambda _, n_left, *__: n_left):  # as on a card
        counts = count_work(partial(search.fit, X, y), len(X))
    return Counter({name: step * count for name, count in counts.items()})


def estimate(counts, step_instructions, host_seconds):
    """Return seconds by part. Steps take their instructions' time, or their longest chain's."""
    issued = counts["steps of the chip"] * step_instructions / ISSUED
    return {
        "steps": max(issued, counts["steps in a row of the chip"] * STEP_SECONDS),
        "kernel rows": counts["kernel values in rounds"] * BYTES_PER_VALUE / MOVED,
        "general solver": counts["steps in a row of the general solver"] * GENERAL_STEP_SECONDS,
        "launches": LAUNCH_SECONDS
        * sum(n for name, n in counts.items() if "launches" in name and "Solve" not in name),
        "host": host_seconds,
    }


def show(name, counts, step_instructions, host_seconds):
    print(f"The {name} swarm:", *(f"  {k}: {v:.3g}" for k, v in counts.items()), sep="\n")
    bulk = sum(n for key, n in counts.items() if key.startswith("multiply-adds in"))
    print(f"  share in BLAS: {counts['multiply-adds in BLAS'] / bulk:.0%} (target 90%)")
    parts = estimate(counts, step_instructions, host_seconds)
    listed = ", ".join(f"{part} {seconds:.2f}" for part, seconds in parts.items())
    print(f"  ESTIMATE for an H100, not a timing: {sum(parts.values()):.1f} s ({listed})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    registers, spilled, step = machine_code()
    outside = sum(bool(re.search(r"\b(LD|ST|ATOM|RED)[GL]?\b", line)) for line in step)
    print(f"Registers on sm_90: {registers} (target 64), with {spilled} bytes spilled (target 0)")
    print(f"Accesses to global or local memory in a step on wheat: {outside} (target 0)")
    print(f"Machine instructions in that step: {len(step)} (target 400)")

    tables = workloads.wheat(folder), workloads.table(*workloads.BEANS)(folder)
    wheat, beans = ((scale(X), np.unique(y, return_inverse=True)[1]) for X, y in tables)
    beans_space = {"C": loguniform(0.1, 1000), "gamma": loguniform(1e-3, 1)}
    with as_a_card():
        print("The host in a generation of the wheat swarm (targets 0.3 ms and 1 upload):")
        costs = dict(host_costs(*wheat))
        for name, (milliseconds, uploads) in costs.items():
            print(f"  {name}: {milliseconds:.2f} ms, {uploads:g} upload")
    counts = count_work(
        partial(swarm, *wheat, gpusvm.SVC(), workloads.SWARM_SPACE, 1000, 5), len(wheat[0])
    )
    show("wheat", counts, len(step), 1000 * costs["pso"][0] / 1e3)
    found = swarm(*beans, gpusvm.SVC(), beans_space, 20, 1)
    counts = count_a_sample(*beans, found.cv_results_["params"], found.cv)
    show("Dry Bean", counts, len(step), 20 * costs["pso"][0] / 1e3)


if __name__ == "__main__":
    main()
