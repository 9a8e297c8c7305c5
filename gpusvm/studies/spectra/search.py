"""What the sorghum study chooses: a correction, then a reduction, then a least-squares SVM."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.neighbors import kneighbors_graph

from gpusvm import LSSVC, LSSVR
from gpusvm.features import DOSC, ClassicalMDS, LaplacianEigenmaps
from gpusvm.features.encoder import SpreadScaler
from gpusvm.optimizers import CoarseToFine
from gpusvm.studies.protocol.outcome import Choices
from gpusvm.studies.protocol.shuffles import Probe
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.sweeps.checkpoint import Mismatch

REDUCTIONS = {
    "PCA": PCA(svd_solver="full"),
    "MDS": ClassicalMDS(),
    "Isomap": Isomap(eigen_solver="dense"),
    "LLE": LocallyLinearEmbedding(eigen_solver="dense"),
    "LTSA": LocallyLinearEmbedding(eigen_solver="dense", method="ltsa"),
    "Laplacian eigenmaps": LaplacianEigenmaps(),
}
NEIGHBOURS, DIMENSIONS = (3, 7, 11, 15), (2, 5, 10, 20, 40)
ALL_NEIGHBOURS, ALL_DIMENSIONS = range(2, 16), (*range(2, 10), *range(10, 61, 5))
ROUGH = {"model__C": [1.0, 100.0, 1e4], "model__gamma": [0.03, 0.3, 3.0]}
FINE = {"model__C": loguniform(2.0**-5, 2.0**15), "model__gamma": loguniform(2.0**-15, 2.0**3)}


class Steps(NamedTuple):
    """The searches that led to each reduction's tuned model."""

    correction: Choice
    counts: list[int]  # of neighbours
    skipped: str
    dimensions: list[int]
    rough: dict[str, Choice]
    tuned: Choices


def most_dimensions(trial: Trial) -> int:
    return max(1, min(min(len(train) for train, _ in trial.cv) - 2, trial.X.shape[1] - 1))


def _pipeline(trial: Trial, dosc: Any, reduction: Any, kernel: str = "rbf") -> Any:
    model = (LSSVC if trial.classes else LSSVR)(kernel=kernel)
    return trial.pipeline(
        ("dosc", dosc), ("reduce", reduction), ("spread", SpreadScaler()), model, scale=False
    )


def _correction(trial: Trial, largest: int) -> Choice:
    """Choose DOSC's components and tolerance. That is absolute, so some follow the data's scale."""
    X = trial.pipeline(None, scale=False)[0].fit_transform(trial.X[trial.train])
    scale = float(np.linalg.norm(X - X.mean(axis=0), 2))
    tolerances = sorted({1e-3, *(float(f"{scale * share:.2g}") for share in (1e-4, 1e-3, 1e-2))})
    grids: list[Any] = [
        {"dosc__n_components": [0]},
        {"dosc__n_components": [1, 2, 4, 6], "dosc__tol": tolerances},
    ]
    dosc = DOSC(task="classification" if trial.classes else "regression")
    pipeline = _pipeline(
        trial, dosc, clone(REDUCTIONS["PCA"]).set_params(n_components=min(20, largest))
    )
    return trial.search("DOSC", pipeline, [grid | ROUGH for grid in grids])


def _counts(trial: Trial, correction: Choice, wanted: Any) -> tuple[list[int], str]:
    """Return numbers of neighbours that hold every fold's graph together, and what was skipped."""
    least, fewest = 2, min(len(train) for train, _ in trial.cv)
    for rows in [trial.train, *(trial.train[train] for train, _ in trial.cv)]:
        X = clone(correction.estimator[:2]).fit_transform(trial.X[rows], trial.y[rows])
        while least < len(X) - 1 and connected_components(kneighbors_graph(X, least))[0] > 1:
            least += 1 + least // 16
    counts = [k for k in wanted if least <= k < fewest]
    if len(counts) < 2:
        counts = sorted({min(k, fewest - 1) for k in (*counts, least, least * 3 // 2)})
    skipped = f" With fewer than {least} neighbours a graph falls apart, so those were skipped."
    return counts, skipped if least > min(wanted) else ""


def _reduce(
    trial: Trial, name: str, dosc: Any, counts: list[int], dimensions: list[int]
) -> tuple[Choice, Choice]:
    """Choose k and the dimension with a rough grid of C and γ, and then refine those."""
    grids: list[Any] = [{"reduce__n_components": dimensions}]
    if "n_neighbors" in REDUCTIONS[name].get_params():
        grids = [
            {
                "reduce__n_neighbors": [k],
                "reduce__n_components": [d for d in dimensions if name != "LTSA" or d < k],
            }
            for k in counts
        ]
    grids = [grid | ROUGH for grid in grids if grid["reduce__n_components"]]
    rough = trial.search(
        f"{name}: k and dimension",
        _pipeline(trial, dosc, REDUCTIONS[name]),
        grids,
        error_score=np.nan,
    )
    own: Any = {"optimizer": CoarseToFine((11, 10), 17), "max_evals": 399}
    if trial.options.optimizer or trial.options.max_evals:
        own = {
            "optimizer": trial.options.optimizer or "refine",
            "max_evals": trial.options.max_evals or 399,
        }
    fine = trial.search(f"LS-SVM on {name}", rough.estimator, FINE, **own)
    shape = {
        new: rough.params[old]
        for old, new in (("n_neighbors", "k"), ("n_components", "dimension"))
        if old in rough.params
    }
    return rough, fine._replace(params=shape | fine.params)


def search(trial: Trial) -> Steps:
    is_full, largest = trial.options.published_budgets, most_dimensions(trial)
    dimensions = sorted({min(d, largest) for d in (ALL_DIMENSIONS if is_full else DIMENSIONS)})
    correction = _correction(trial, largest)
    counts, skipped = _counts(trial, correction, ALL_NEIGHBOURS if is_full else NEIGHBOURS)
    dosc, rough, tuned = correction.estimator["dosc"], {}, {}
    for name in REDUCTIONS:
        try:
            rough[name], tuned[name] = _reduce(trial, name, dosc, counts, dimensions)
        except ValueError as error:
            if name == "PCA" or isinstance(error, Mismatch):
                raise
            where = (
                "these spectra" if trial.is_final else "the training rows of some held-out folds"
            )
            warnings.warn(f"{name} cannot be used on {where}.", stacklevel=2)
    return Steps(correction, counts, skipped, dimensions, rough, tuned)


def probe(trial: Trial) -> Probe:
    reduction = clone(REDUCTIONS["PCA"]).set_params(n_components=min(10, most_dimensions(trial)))
    return Probe("LS-SVM on PCA", _pipeline(trial, "passthrough", reduction), ROUGH)
