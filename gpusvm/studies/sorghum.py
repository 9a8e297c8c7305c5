"""The sorghum study: DOSC, checks for curvature, six reductions, and a least-squares SVM."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.stats import loguniform
from sklearn import metrics
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import kneighbors_graph

from gpusvm import LSSVC, LSSVR, GridSearchCV
from gpusvm.features import DOSC, ClassicalMDS, LaplacianEigenmaps
from gpusvm.features.encoder import SpreadScaler
from gpusvm.optimizers import CoarseToFine
from gpusvm.report import data_charts, score_charts
from gpusvm.report.document import Report, Section, Table
from gpusvm.stats import nonlinearity_tests
from gpusvm.tables.names import listed
from gpusvm.tables.roles import Dataset

from . import parts
from .conclusion import conclude
from .options import Options
from .session import Session, Source
from .trial import Choice, Trial
from .verdict import Verdict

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
    grids = [
        {"dosc__n_components": [0]},
        {"dosc__n_components": [1, 2, 4, 6], "dosc__tol": tolerances},
    ]
    dosc = DOSC(task="classification" if trial.classes else "regression")
    pipeline = _pipeline(
        trial, dosc, clone(REDUCTIONS["PCA"]).set_params(n_components=min(20, largest))
    )
    return trial.search("DOSC", pipeline, [grid | ROUGH for grid in grids])


def _connecting_count(trial: Trial, before: Any) -> int:
    """Return the fewest neighbours that hold every fold's graph together."""
    count = 2
    for rows in [trial.train, *(trial.train[train] for train, _ in trial.cv)]:
        X = clone(before).fit_transform(trial.X[rows], trial.y[rows])
        while count < len(X) - 1 and connected_components(kneighbors_graph(X, count))[0] > 1:
            count += 1 + count // 15 * count // 8
    return count


def _reduce(
    trial: Trial, name: str, dosc: Any, counts: list[int], dimensions: list[int]
) -> tuple[Choice, Choice]:
    """Choose k and the dimension with a rough grid of C and γ, and then refine those."""
    grids = [{"reduce__n_components": dimensions}]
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
    own = {"optimizer": CoarseToFine((11, 10), 17), "max_evals": 399}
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


def _grid(trial: Trial, choice: Choice, rows: str, columns: str) -> pd.DataFrame:
    """Return the best score for each pair of two settings."""
    found = (
        pd.DataFrame(list(choice.results["params"])).reindex(columns=[rows, columns]).fillna("any")
    )
    best = (
        choice.results["mean_test_score"].groupby([found[rows], found[columns]], sort=False).max()
    )
    return trial.metric.sign * best.unstack(sort=False)


def _diagnostics(trial: Trial, corrected: Any, best: Choice) -> parts.Items:
    task = "classification" if trial.classes else "regression"
    found = nonlinearity_tests(corrected, trial.y[trial.train], task=task, random_state=trial.seed)
    linear = clone(best.estimator).set_params(model__kernel="linear")
    plain = trial.search(
        "linear LS-SVM on PCA", linear, {"model__C": np.logspace(-2, 5, 8).tolist()}
    )
    scores = {
        one.name: {f"CV {trial.metric.label}": trial.metric.sign * one.score}
        for one in (plain, best)
    }
    names = {
        "durbin_watson": "Durbin-Watson d",
        "durbin_watson_p": "its p",
        "runs_z": "runs z",
        "runs_p": "its p ",
        "quadratic": "PC1² term",
        "quadratic_p": "its p  ",
    }
    note = (
        "Residuals of a linear fit to five principal components of the corrected training spectra. Curvature "
        "shows as a d well below 2 and a negative z."
        + " For classes these only describe."
        * bool(trial.classes)
    )
    return [
        Table(
            "Tests for curvature", found.tests.rename(columns=names).rename_axis("response"), note
        ),
        data_charts.partial_residuals(
            "Augmented partial residuals",
            "A bend in the fitted curve suggests curvature.",
            found.partial_residuals,
        ),
        parts.table(
            "Linear against RBF",
            "The direct check of whether a curved model is needed.",
            scores,
            "model",
        ),
    ]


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
        "DOSC, which learns from the target, and Isomap were fitted to all spectra before a split that "
        "ignored groups, and C and γ were chosen by leave-one-out. The score with shuffled labels is all leak."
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
        own = session.options
        dataset, axis = _channels(session.dataset(session.read(data, **own.reading), target))
        trial = Trial(dataset, session)
        trial.examine()
        fewest = min(len(train) for train, _ in trial.cv)
        largest, label = max(1, min(fewest - 2, len(axis) - 1)), f"CV {trial.metric.label}"
        correction = _correction(trial, largest)
        dosc, least = (
            correction.estimator["dosc"],
            _connecting_count(trial, correction.estimator[:2]),
        )
        wanted, dimensions = (
            (ALL_NEIGHBOURS, ALL_DIMENSIONS) if own.published_budgets else (NEIGHBOURS, DIMENSIONS)
        )
        counts = [k for k in wanted if least <= k < fewest]
        counts = (
            counts
            if len(counts) > 1
            else sorted({min(k, fewest - 1) for k in (*counts, least, least * 3 // 2)})
        )
        found = {}
        for name in REDUCTIONS:
            try:
                found[name] = _reduce(
                    trial, name, dosc, counts, sorted({min(d, largest) for d in dimensions})
                )
            except ValueError as error:
                session.pass_on(error)
                warnings.warn(f"{name} cannot be used on these spectra: {error}", stacklevel=2)
        tuned = {name: fine for name, (_, fine) in found.items()}
        verdict = Verdict(trial, max(tuned.values(), key=lambda one: one.score))

        X, (labels, classes) = trial.X[trial.train], parts.shades(trial)
        models, rows, curves = {n: trial.fit(one.estimator) for n, one in tuned.items()}, {}, {}
        for name, model in models.items():
            rows[name] = (
                dict.fromkeys(["k"])
                | tuned[name].params
                | {label: trial.metric.sign * tuned[name].score}
            )
            rows[name][f"held-out {trial.metric.label}"] = trial.score(model, trial.test)
            if trial.classes:
                lines, areas = parts.class_curves(
                    trial, model, metrics.precision_recall_curve, metrics.average_precision_score
                )
                curves[name], rows[name]["MAP"] = (
                    {c: line[::-1] for c, line in lines.items()},
                    np.mean([*areas.values()]),
                )
        versions = {
            "raw": verdict.model[0].transform(X),
            "corrected": verdict.model[:2].transform(X),
        }
        grids = {
            n: _grid(trial, rough, "reduce__n_neighbors", "reduce__n_components").rename_axis(
                index="k", columns="dimension"
            )
            for n, (rough, _) in found.items()
        }
        skipped = (
            f" With fewer than {least} neighbours a graph falls apart, so those settings were skipped."
            * (least > min(wanted))
        )
        chosen = parts.table(
            "Chosen settings",
            "Held-out scores describe; they took no part in the choice. MAP is the mean average precision.",
            rows,
            "reduction",
        )
        chosen.frame["k"] = chosen.frame["k"].astype("Int64")
        matrices = {
            n: pd.crosstab(trial.y[trial.test], m.predict(trial.X[trial.test])).reindex(
                index=classes, columns=classes, fill_value=0
            )
            for n, m in models.items()
            if trial.classes
        }
        sections = [
            Section("Reductions", [
                chosen,
                score_charts.score_grids("Score over k and dimension", f"The best of a rough grid of C and γ. LTSA needs k above the dimension.{skipped}", grids, label),
                *parts.landscape(trial, verdict.winner),
                parts.convergence(trial, {name: [one] for name, one in tuned.items()}),
                data_charts.embeddings("Embeddings", "The first two coordinates of the training spectra. DOSC has seen their labels, so this shows more separation than new spectra will.", {n: m[:3].transform(X) for n, m in models.items()}, labels[trial.train], classes),
                *([
                    score_charts.curves("Precision against recall", "Each class against the rest, on held-out rows.", curves, "recall", "precision", drawstyle="steps-post"),
                    Table("Confusion matrices", pd.concat(matrices, names=["reduction", "actual"]), "Held-out rows, with predicted classes in columns."),
                ] if trial.classes else []),
            ]),
            Section("Spectra", [
                *parts.classes_cut(trial),
                data_charts.spectra("Raw and corrected spectra", f"Training rows: each class's mean, and its middle 80%. They were centred, and DOSC removed {dosc.n_components} components.", axis, versions, labels[trial.train], classes),
                Table("DOSC settings", _grid(trial, correction, "dosc__tol", "dosc__n_components").rename_axis(index="tolerance").rename(columns="{} removed".format), f"{label} with PCA and an LS-SVM, by the number of components removed."),
            ]),
            Section("Curvature", _diagnostics(trial, versions["corrected"], tuned["PCA"])),
        ]  # fmt: skip
        workflow = (
            f"Direct orthogonal signal correction (DOSC) removed {dosc.n_components} components with tolerance "
            f"{dosc.tol:g}, as CV chose. The spectra were then reduced by {', '.join(tuned)}, with k in {counts} "
            f"and up to {min(max(dimensions), largest)} dimensions, and scaled to unit total variance.{skipped} An RBF "
            "least-squares SVM was tuned on each, over C from 2⁻⁵ to 2¹⁵ and γ from 2⁻¹⁵ to 2³. DOSC learns from "
            "the target, so the whole pipeline was fitted again in every fold, in place of closed-form "
            "leave-one-out. The reduction with the best CV score was then tested."
        )
        published = _as_published(trial, verdict.score, largest) if own.as_published else None
        return session.finish(conclude("Spectra", verdict, sections, workflow, published=published))
