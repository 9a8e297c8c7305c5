"""The sorghum study: DOSC, checks for curvature, six reductions, and a least-squares SVM."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import kneighbors_graph

from gpusvm import LSSVC, LSSVR, GridSearchCV
from gpusvm.features import DOSC, ClassicalMDS, LaplacianEigenmaps
from gpusvm.features.encoder import SpreadScaler
from gpusvm.optimizers import CoarseToFine
from gpusvm.report.document import Report, Section
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.verdict import Verdict
from gpusvm.studies.session import Session, Source
from gpusvm.tables.names import listed
from gpusvm.tables.roles import Dataset

from .sections import corrected_spectra, diagnostics, reductions, score_grids

MOST_ROWS, LEAST_CHANNELS = 5000, 10  # every step takes time in the cube of the rows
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


def _channels(data: Dataset) -> tuple[Dataset, Any]:
    """Keep the columns that are named by wavelength, if there are such. Return their positions."""
    numbers = list(data.features.select_dtypes("number"))
    found = {n: re.fullmatch(r"\D{0,12}?(\d+(?:[.,]\d+)?)[^\d]{0,6}1?", n) for n in numbers}
    axis = {name: float(match[1].replace(",", ".")) for name, match in found.items() if match}
    if len(axis) < max(LEAST_CHANNELS, 0.9 * len(numbers)):
        axis = {name: place for place, name in enumerate(numbers, 1)}
    if len(axis) < 3 or len(data.target) > MOST_ROWS:
        raise ValueError(
            f"This study takes up to {MOST_ROWS:,} spectra, one in each row, with three numeric "
            f"columns or more; got {len(data.target):,} rows and {len(axis)} such columns."
        )
    if others := [name for name in data.features if name not in axis]:
        warnings.warn(
            f"These columns are no part of a spectrum, and are left out: {listed(others)}.",
            stacklevel=2,
        )
    roles = data.roles | dict.fromkeys(others, "no part of a spectrum (left out)")
    return replace(data, features=data.features[list(axis)], roles=roles), np.array(
        list(axis.values())
    )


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
    return counts, skipped * (least > min(wanted))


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


def _as_published(trial: Trial, score: float, largest: int) -> parts.Items:
    def run(y: Any) -> float:
        X = trial.pipeline(None, scale=False)[0].fit_transform(trial.X)
        X = DOSC(task="classification" if trial.classes else "regression").fit_transform(X, y)
        X = SpreadScaler().fit_transform(
            Isomap(
                n_neighbors=min(10, largest), n_components=min(10, largest), eigen_solver="dense"
            ).fit_transform(X)
        )
        X, X_test, y, y_test = parts.halves(trial, 2 / 9, X, y)
        grid = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
        model, scoring = (
            (LSSVC(), "accuracy") if trial.classes else (LSSVR(), "neg_mean_squared_error")
        )
        search = GridSearchCV(model, grid, cv=LeaveOneOut(), scoring=scoring).fit(X, y)
        return trial.metric.value(y_test, trial.metric.output(search, X_test))

    shuffled = np.random.default_rng(trial.seed).permutation(trial.y)
    faults = (
        "DOSC, which learns from the target, and Isomap were fitted to all spectra before the"
        " split, and C and γ were chosen by leave-one-out. The score with shuffled labels is all"
        " leak."
    )
    with warnings.catch_warnings(action="ignore"):
        found = {
            "DOSC, Isomap and LS-SVM": run(trial.y),
            "the same with shuffled labels": run(shuffled),
        }
    return parts.as_published(trial, score, faults, found)


def spectra(data: Source, target: str, **options: Any) -> Report:
    """Correct spectra by DOSC, reduce them in six ways, and tune a least-squares SVM on each."""
    with Session("spectra", data, Options(**options)) as session:
        dataset, axis = _channels(session.dataset(data, target))
        trial, is_full = Trial(dataset, session).begin(), session.options.published_budgets
        fewest = min(len(train) for train, _ in trial.cv)
        largest = max(1, min(fewest - 2, len(axis) - 1))
        dimensions = sorted({min(d, largest) for d in (ALL_DIMENSIONS if is_full else DIMENSIONS)})
        correction = _correction(trial, largest)
        dosc = correction.estimator["dosc"]
        counts, skipped = _counts(trial, correction, ALL_NEIGHBOURS if is_full else NEIGHBOURS)
        rough, tuned = {}, {}
        for name in REDUCTIONS:
            try:
                rough[name], tuned[name] = _reduce(trial, name, dosc, counts, dimensions)
            except ValueError as error:
                if name == "PCA":
                    raise
                warnings.warn(f"{name} cannot be used on these spectra: {error}", stacklevel=2)
        verdict = Verdict(trial, max(tuned.values(), key=lambda one: one.score))

        search = [
            score_grids(trial, rough, skipped),
            *parts.landscape(trial, verdict.winner),
            parts.convergence(trial, {name: [one] for name, one in tuned.items()}),
        ]
        sections = [
            Section("Reductions", reductions(trial, tuned) + search),
            Section("Spectra", corrected_spectra(verdict, correction, axis)),
            Section("Curvature", diagnostics(verdict, tuned["PCA"])),
        ]
        workflow = (
            f"Direct orthogonal signal correction (DOSC) removed {dosc.n_components} components "
            f"with tolerance {dosc.tol:g}, as CV chose. The spectra were then reduced by "
            f"{', '.join(tuned)}, with k in {counts} and up to {dimensions[-1]} dimensions, and "
            f"scaled to unit total variance.{skipped} An RBF least-squares SVM was tuned on each, "
            "over C from 2⁻⁵ to 2¹⁵ and γ from 2⁻¹⁵ to 2³. DOSC learns from the target, so the "
            "whole pipeline was fitted again in every fold, in place of closed-form "
            "leave-one-out. The reduction with the best CV score was then tested."
        )
        is_asked = session.options.as_published
        published = _as_published(trial, verdict.score, largest) if is_asked else None
        return session.finish(conclude("Spectra", verdict, sections, workflow, published=published))
