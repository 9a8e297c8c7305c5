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
from gpusvm.devices import Limits, open_device
from gpusvm.devices.cuda import Cuda, open_cupy
from gpusvm.engine import placement, rates, rounds
from gpusvm.engine.load import Load
from gpusvm.engine.operands import FEATURES_PER_LOOKUP
from gpusvm.kernels import jobs
from gpusvm.optimizers import PSO

from . import workloads
from .contenders import REFERENCE, Work, ours, peers
from .report import TOLERANCE
from .watch import watching

MARK = "figures: "
MOST_KEPT = 2**20  # values of an input that is kept in float64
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
    X, y = np.asarray(X, float), np.unique(y, return_inverse=True)[1]
    np.savez(OPTIONS.input, X=X.astype(np.float32) if X.size > MOST_KEPT else X, y=y)
    return X, y


def on_each_device(run, warm_up, load):
    """Time ``run(device)``, and return the card's result and seconds."""
    found, seconds = {}, {}
    for device in "cuda", "cpu":
        warm_up(device)
        found[device], seconds[device] = timed(partial(run, device))
        report(**{f"{device}_seconds": seconds[device]})
        if device == "cuda":
            with watching(Cuda, timed=not OPTIONS.rehearse) as counts:
                run(device)
            report(profile={name: round(count, 1) for name, count in counts.items()})
    report(cpu_ratio=seconds["cpu"] / seconds["cuda"])
    if not OPTIONS.rehearse:  # "auto" counts a card's start, as a new process must
        chosen = placement.run_on(Limits(), load, lambda device: device.name.partition(":")[0])
        whole = {"cpu": seconds["cpu"], "cuda": seconds["cuda"] + rates.kept().start}
        report(auto=chosen, auto_over_best_ratio=whole[chosen] / min(whole.values()))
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

    n_fits = n_evals * cv.get_n_splits()
    work = Load.of_training(*X.shape, y.max() + 1, n_fits, generations)
    results, seconds = on_each_device(run, partial(run, n=1), work)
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

    work = Load.of_training(len(X), FEATURES_PER_LOOKUP, 2, len(grid["C"]) * cv.get_n_splits())
    scores, seconds = on_each_device(run, partial(run, grid={"C": [1e-3]}), work)
    report(torchkm=bool(find_spec("torchkm")))
    beside_peers(scores, seconds, 1, Work(scale(X), y, grid, cv), ("TorchKM",))


def one_fit():
    X, y = load(None, 50_000, 50, 2)

    def run(device, n=None):
        return gpusvm.SVC(device=device, trainer="native").fit(X[:n], y[:n])

    on_each_device(run, partial(run, n=600), Load.of_training(*X.shape, 2))


def gram():
    import cupy

    X = np.random.default_rng(0).normal(size=(size(30_000, 9), 16)).astype(np.float32)

    def formula(rows):
        squares = (rows * rows).sum(axis=1)
        return cupy.exp((squares[:, None] + squares - 2 * (rows @ rows.T)) * (-1 / 16))

    with cupy.cuda.Device(0):
        on_card, wait = cupy.asarray(X), cupy.cuda.get_current_stream().synchronize
        K = gpusvm.gram(on_card)
        np.testing.assert_allclose(K[-5:].get(), rbf_kernel(X[-5:].astype(float), X), rtol=1e-6)
        seconds, formula_seconds = (
            min(timed(lambda: (run(on_card).size, wait()))[1] for _ in range(size(7, 1)))  # noqa: B023
            for run in (gpusvm.gram, formula)
        )
    report(cuda_seconds=seconds, cupy_seconds=formula_seconds, cupy_ratio=formula_seconds / seconds)


def doctor():
    found = examine()
    report(**found)
    assert [card["fault"] for card in found["cards"][:1]] == [None]
    if not OPTIONS.rehearse:
        report(rates=rates.measure(open_device("cuda"))._asdict())


def generation():
    """One generation of each swarm, for the profiler."""
    placement._verdicts[open_cupy()[0], "cuda:0"] = None  # its launches would come first
    for source, shape, folds, C, gamma in (
        (workloads.wheat, (243, 8, 3), (10, 5), 1, 0.06),
        (workloads.table(*workloads.BEANS), (13_611, 16, 7), (5, 1), 140, 0.02),
    ):
        X, y = load(source, *shape)
        cv = RepeatedStratifiedKFold(n_splits=size(folds[0], 2), n_repeats=size(folds[1], 1))
        grid = workloads.rbf([C], gamma * np.linspace(1, 1.1, size(50, 1)))
        ours(Work(scale(X), y, grid, cv), device="cuda")


def tour():
    """Reach every kernel and every path in the solver, briefly, for the sanitizers."""
    placement.SELF_CHECK_SECONDS = 1e9  # they slow a kernel a hundredfold
    X, y = workloads.generated(size(700, 12), 3, 2)(Path())
    for rows in slice(size(90, 8)), slice(None):
        ours(Work(X[rows], y[rows], {"C": [1, 300], "gamma": [0.05]}, size(4, 2)), device="cuda")
    gpusvm.SVC(kernel="sigmoid", device="cuda").fit(X, y)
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
    STEPS = BENCHMARKS | {"doctor": doctor, "tour": tour, "generation": generation}
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--data")
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument("--rehearse", action="store_true")
    parser.parse_args(namespace=OPTIONS)
    if OPTIONS.rehearse:
        from tests.emulation.card import Card
        from tests.emulation.cupy import make_cupy

        cupy = sys.modules["cupy"] = make_cupy(Card())
        sys.modules["cupyx"], jobs.BLOCK, rounds.LOADING_WARPS = cupy.extras, 64, 2
        if OPTIONS.step != "doctor":
            placement._verdicts[cupy, "cuda:0"] = None
    # A step's input is written first and removed last, so that it outlives a hang or a crash.
    OPTIONS.input = OPTIONS.out / f"{OPTIONS.step}.npz"
    STEPS[OPTIONS.step]()
    OPTIONS.input.unlink(missing_ok=True)
