"""The steps of ci/gpu. Each prints its figures as it gets them, the card's first."""

import argparse
import json
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.stats import loguniform
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import gpusvm
from gpusvm.cli.doctor import examine
from gpusvm.engine import placement
from gpusvm.optimizers import PSO

from . import workloads
from .contenders import REFERENCE, Work, ours, peers
from .report import TOLERANCE

MARK = "figures: "
OPTIONS = argparse.Namespace(rehearse=False, data=None)


def report(**figures):
    """No time taken under emulation is a figure."""
    kept = {
        k: v
        for k, v in figures.items()
        if not (OPTIONS.rehearse and k.endswith(("seconds", "ratio")))
    }
    print(MARK + json.dumps(kept), flush=True)


def timed(run):
    started = perf_counter()
    return run(), perf_counter() - started


def size(real, rehearsed):
    return rehearsed if OPTIONS.rehearse else real


def load(source, n, d, k):
    """Return a real table if there is a data folder, or else a generated one of its shape."""
    real = source and OPTIONS.data and not OPTIONS.rehearse
    report(data="real" if real else "generated")
    X, y = (source if real else workloads.generated(size(n, 18), size(d, 4), size(k, 2)))(
        Path(OPTIONS.data or "")
    )
    return np.asarray(X, float), np.unique(y, return_inverse=True)[1]


def on_each_device(run, warm_up, devices=("cuda", "cpu", "auto")):
    """Time ``run(device)``, and return the card's result and seconds."""
    found, seconds = {}, {}
    for device in devices:
        warm_up("cpu" if device == "auto" else device)
        found[device], seconds[device] = timed(partial(run, device))
        report(**{f"{device}_seconds": seconds[device]})
    if "auto" in seconds:
        report(auto_over_best_ratio=seconds["auto"] / min(seconds["cuda"], seconds["cpu"]))
    report(cpu_ratio=seconds["cpu"] / seconds["cuda"])
    return found["cuda"], seconds["cuda"]


def beside_peers(scores, seconds, share, work, names):
    """Time the peers on a grid that is ``share`` of the work, and compare the card's scores."""
    for name, peer in peers(work).items():
        if name in names:
            expected, taken = timed(partial(peer, work))
            gap = float(np.abs(expected - scores).max())
            report(
                **{
                    f"{name}_seconds": taken / share,
                    f"{name}_ratio": taken / share / seconds,
                    f"{name}_gap": gap,
                }
            )
            assert name != REFERENCE or gap <= TOLERANCE


def swarm(source, shape, gammas, Cs, folds, generations, n_sampled, pipeline=False):
    X, y = load(source, *shape)
    X, prefix = (X, "svc__") if pipeline else (scale(X), "")
    cv = RepeatedStratifiedKFold(
        n_splits=size(folds[0], 2), n_repeats=size(folds[1], 1), random_state=0
    )
    model = make_pipeline(StandardScaler(), gpusvm.SVC()) if pipeline else gpusvm.SVC()
    space = {f"{prefix}C": loguniform(*Cs), f"{prefix}gamma": loguniform(*gammas)}

    n_evals = size(50 * generations, 4)

    def run(device, n=n_evals):
        return gpusvm.SearchCV(
            model, space, optimizer=PSO(size(50, 4)), max_evals=n, patience=None, cv=cv,
            refit=False, random_state=0, device=device,
        ).fit(X, y).cv_results_  # fmt: skip

    results, seconds = on_each_device(
        run, partial(run, n=1), ("cuda", "cpu") if pipeline else ("cuda", "cpu", "auto")
    )
    rows = list({tuple(c.values()): row for row, c in enumerate(results["params"])}.values())
    sample = np.random.default_rng(0).choice(rows, min(n_sampled, len(rows)), replace=False)
    grid = [
        {name: [results["params"][row][prefix + name]] for name in ("C", "gamma")} for row in sample
    ]
    scores, share = results["mean_test_score"][sample], len(sample) / len(rows)
    beside_peers(scores, seconds, share, Work(X, y, grid, cv, pipeline), (REFERENCE, "cuML"))


def c_path():
    X, y = load(None, 10_000, 100, 2)
    cv = RepeatedStratifiedKFold(n_splits=size(10, 2), n_repeats=1, random_state=0)
    grid = workloads.rbf(np.logspace(-3, 3, size(50, 2)), [1 / X.shape[1]])

    def run(device, grid=grid):
        return ours(Work(scale(X), y, grid, cv), device=device)

    scores, seconds = on_each_device(run, partial(run, grid={"C": [1e-3]}))
    report(torchkm=bool(find_spec("torchkm")))
    beside_peers(scores, seconds, 1, Work(scale(X), y, grid, cv), ("TorchKM",))


def one_fit():
    X, y = load(None, 50_000, 50, 2)

    def run(device, n=None):
        return gpusvm.SVC(device=device, trainer="native").fit(X[:n], y[:n])

    on_each_device(run, partial(run, n=600))


def gram():
    import cupy

    X = np.random.default_rng(0).normal(size=(size(30_000, 9), 16)).astype(np.float32)
    with cupy.cuda.Device(0):
        on_card, wait = cupy.asarray(X), cupy.cuda.get_current_stream().synchronize
        K = gpusvm.gram(on_card)
        np.testing.assert_allclose(K[-5:].get(), rbf_kernel(X[-5:].astype(float), X), rtol=1e-6)
        seconds = min(timed(lambda: gpusvm.gram(on_card).size)[1] for _ in range(size(5, 1)))
        copying = min(timed(lambda: (K.copy().size, wait()))[1] for _ in range(5))
    # A copy reads and writes the matrix, and the kernel only writes it.
    report(cuda_seconds=seconds, copy_seconds=copying, bandwidth_ratio=copying / 2 / seconds)


def doctor():
    found = examine()
    report(**found)
    assert [card["fault"] for card in found["cards"][:1]] == [None]


def tour():
    """Reach every kernel and every path in the solver, briefly, for the sanitizers."""
    placement.SELF_CHECK_SECONDS = 1e9  # they slow a kernel a hundredfold
    X, y = workloads.generated(size(700, 12), 3, 2)(Path())
    for rows in slice(size(90, 8)), slice(None):
        ours(Work(X[rows], y[rows], {"C": [1, 300], "gamma": [0.05]}, size(4, 2)), device="cuda")
    gpusvm.LSSVC(kernel="hybrid", device="cuda").fit(X[:40], y[:40]).predict(X[:5])
    gpusvm.SVR(device="cuda").fit(X[:40], X[:40, 0]).predict(X[:5])


BEANS = partial(
    swarm, workloads.table(*workloads.BEANS), (13_611, 16, 7), (1e-3, 1), (0.1, 1000), (5, 1), 20, 6
)
BENCHMARKS = {
    "wheat_pso": partial(
        swarm, workloads.wheat, (243, 8, 3), (0.01, 1000), (0.01, 1000), (10, 5), 1000, 50
    ),
    "beans_pso": BEANS,
    "beans_pipeline": partial(BEANS, pipeline=True),
    "gram": gram,
    "one_fit": one_fit,
    "c_path": c_path,
}

if __name__ == "__main__":
    STEPS = BENCHMARKS | {"doctor": doctor, "tour": tour}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--data")
    parser.add_argument("--rehearse", action="store_true")
    parser.parse_args(namespace=OPTIONS)
    if OPTIONS.rehearse:
        from tests.emulation.card import Card
        from tests.emulation.cupy import make_cupy

        cupy = sys.modules["cupy"] = make_cupy(Card())
        if OPTIONS.step != "doctor":
            placement._verdicts[cupy, "cuda:0"] = None
    STEPS[OPTIONS.step]()
