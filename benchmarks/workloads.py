"""The searches that are timed. Features are standardised beforehand unless a pipeline does it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import arff
from scipy.stats import loguniform
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.model_selection import ParameterSampler, RepeatedKFold, RepeatedStratifiedKFold
from sklearn.preprocessing import scale

from .contenders import Work

type Data = tuple[Any, Any]


@dataclass
class Workload:
    name: str
    group: str
    source: Callable[[Path], Data]
    grid: Any = None  # by default 4 values of C by 3 of γ, about 1 / n_features
    folds: int = 5
    repeats: int = 1
    target: float = 1.0  # the ratio to reach over the fastest peer
    pipeline: bool = False
    scoring: str | None = None
    nested: bool = False
    swarm: dict[str, int] = field(default_factory=dict)  # if set, ``grid`` is a space for PSO
    quick: bool = False  # needs no data folder, and takes the peers seconds

    def load(self, folder: Path) -> Work:
        X, y = self.source(folder)
        X, y = np.asarray(X, float), np.asarray(y)
        gammas = [g / X.shape[1] for g in (0.1, 1, 10)]
        grid, regression = (
            self.grid or {"C": [0.1, 1, 10, 100], "gamma": gammas},
            y.dtype.kind == "f",
        )
        splitter = RepeatedKFold if regression else RepeatedStratifiedKFold
        cv = splitter(n_splits=self.folds, n_repeats=self.repeats, random_state=0)
        y = scale(y) if regression else np.unique(y, return_inverse=True)[1]
        return Work(
            X if self.pipeline else scale(X), y, grid, cv, self.pipeline, self.scoring, self.nested
        )


def table(name: str, target: str, n_rows: int | None = None) -> Callable[[Path], Data]:
    def read(folder: Path) -> Data:
        rows = pd.read_csv(folder / name)
        rows = rows.sample(n_rows, random_state=0) if n_rows else rows
        return rows.drop(columns=target), rows[target].to_numpy(str)

    return read


def wheat(folder: Path) -> Data:
    rows = pd.read_csv(folder / "wheat_traits.csv", index_col="genotype")
    tertile = pd.qcut(rows.pop("grain_yield_dt_ha"), 3, labels=False)
    return rows, tertile


def rice(folder: Path) -> Data:
    rows = pd.DataFrame(arff.loadarff(folder / "as_saved" / "Rice_Cammeo_Osmancik.arff")[0])
    return rows.drop(columns="Class"), rows["Class"]


def barley_sites(folder: Path) -> Data:
    rows = pd.read_csv(folder / "barley_traits.csv").drop(columns="line")
    site = rows.pop("env").to_numpy(str)
    return rows.fillna(rows.median()), site


def barley_markers(folder: Path) -> Data:
    markers = pd.read_csv(folder / "barley_markers.csv", index_col="line").fillna(0.5)
    rows = pd.read_csv(folder / "barley_traits.csv").dropna(subset="yield")
    rows = rows[rows["line"].isin(markers.index)]
    return markers.loc[rows["line"]], rows["yield"] > rows.groupby("env")["yield"].transform(
        "median"
    )


def digits(_: Path) -> Data:
    return load_digits(return_X_y=True)


def generated(n: int, d: int = 20, k: int = 2, **options: Any) -> Callable[[Path], Data]:
    options = {"n_informative": min(d, 10), "n_redundant": 0, "random_state": 0} | options
    return lambda _: make_classification(n, d, n_classes=k, **options)


def friedman(n: int) -> Callable[[Path], Data]:
    def make(_: Path) -> Data:
        X, y = make_friedman1(n, noise=1, random_state=0)
        return X, scale(y)

    return make


def barley_yield(folder: Path) -> Data:
    rows = pd.read_csv(folder / "barley_traits.csv").drop(columns="line").dropna(subset="yield")
    rows, y = pd.get_dummies(rows.drop(columns="yield")), rows["yield"].astype(float)
    return rows.fillna(rows.median()), y


def one_hot(_: Path) -> Data:
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=(3000, 12))
    effect = rng.normal(size=(12, 8))[np.arange(12), codes].sum(axis=1) + rng.normal(size=3000)
    return np.eye(8)[codes].reshape(3000, -1), np.digitize(effect, np.quantile(effect, [0.3, 0.7]))


def duplicated(folder: Path) -> Data:
    X, y = generated(300, 10)(folder)
    rng = np.random.default_rng(0)
    rows = rng.integers(300, size=4000)
    return X[rows], y[rows] ^ (rng.random(4000) < 0.1)


def rbf(Cs: Any, gammas: Any) -> dict[str, list[float]]:
    return {"C": list(map(float, Cs)), "gamma": list(map(float, gammas))}


BEANS, SATIMAGE = ("dry_bean.csv", "Class"), ("satimage.csv.gz", "classes")
LETTER, SHUTTLE = ("letter.csv.gz", "lettr"), ("shuttle.csv.gz", "Class")
FORAGES, WIDE_C = ("spectra_forages.csv.gz", "forage_type"), np.logspace(-1, 3, 5)
SWARM_SPACE = {"C": loguniform(0.01, 1000), "gamma": loguniform(0.01, 1000)}
DRAWS = ParameterSampler(
    {"C": loguniform(0.1, 100), "gamma": loguniform(1e-3, 1)}, 16, random_state=0
)
LINEAR = {"kernel": ["linear"], "C": [0.01, 0.1, 1, 10]}
POLY = {"kernel": ["poly"], "C": [0.1, 1, 10, 100], "degree": [2, 3], "gamma": [0.05], "coef0": [1]}

WORKLOADS = [
    Workload(
        "wheat", "grids", wheat, rbf(np.logspace(-2, 3, 6), np.logspace(-3, 1, 9)), 10, 5, 100
    ),
    Workload(
        "forages",
        "grids",
        table(*FORAGES),
        rbf(np.logspace(-1, 4, 6), np.logspace(-5, -1, 5)),
        10,
        target=20,
    ),
    Workload("satimage", "grids", table(*SATIMAGE), rbf(WIDE_C, [0.003, 0.03, 0.3]), target=20),
    Workload("beans", "grids", table(*BEANS), rbf(WIDE_C, [0.001, 0.01, 0.1, 1]), target=25),
    Workload("letter", "grids", table(*LETTER), rbf([1, 10, 100], [0.03, 0.3]), 3, target=15),
    Workload("shuttle", "grids", table(*SHUTTLE), rbf([1, 10, 100], [0.1, 1]), 3, target=20),
    Workload(
        "wheat_pso",
        "swarm",
        wheat,
        SWARM_SPACE,
        10,
        5,
        150,
        swarm={"population": 50, "generations": 1000},
    ),
    Workload("digits", "tables", digits, target=8, quick=True),
    Workload("rice", "tables", rice, target=8),
    Workload("barley_sites", "tables", barley_sites, target=8),
    Workload("barley_markers", "tables", barley_markers, target=8),
    Workload("letter_5000", "tables", table(*LETTER, 5000), target=8),
    Workload("shuttle_12000", "tables", table(*SHUTTLE, 12000), target=8),
    Workload("digits_pipeline", "drop-in", digits, pipeline=True, target=8, quick=True),
    Workload("rice_pipeline", "drop-in", rice, pipeline=True, target=8),
    Workload("barley_svr", "drop-in", barley_yield, target=8),
    Workload("friedman_svr", "drop-in", friedman(2000), target=8),
    Workload("rice_linear", "drop-in", rice, LINEAR, target=8),
    Workload("digits_linear", "drop-in", digits, LINEAR, target=8, quick=True),
    Workload("rice_polynomial", "drop-in", rice, POLY, target=8),
    Workload("digits_polynomial", "drop-in", digits, POLY, target=8, quick=True),
    # These three should keep half of the plain search's ratio, whose own target is 20.
    Workload("rice_roc_auc", "drop-in", rice, scoring="roc_auc", target=10),
    Workload("digits_f1_macro", "drop-in", digits, scoring="f1_macro", target=10, quick=True),
    Workload("rice_nested", "drop-in", rice, nested=True, target=10),
    Workload("noisy", "unlike", generated(4000, flip_y=0.6)),
    Workload("imbalanced", "unlike", generated(8000, weights=[0.99])),
    Workload("one_hot", "unlike", one_hot),
    Workload("duplicates", "unlike", duplicated),
    Workload("5000_features", "unlike", generated(500, 5000), quick=True),
    Workload("100_classes", "unlike", generated(3000, k=100, n_informative=12, class_sep=2)),
    Workload("30_rows", "unlike", generated(30, 5), quick=True),
    Workload(
        "random_search",
        "unlike",
        generated(2000, k=3),
        [{n: [v] for n, v in c.items()} for c in DRAWS],
        quick=True,
    ),
    Workload(
        "linear",
        "unlike",
        generated(2000, k=3),
        LINEAR,
        quick=True,
    ),
    Workload("polynomial", "unlike", generated(2000, k=3), POLY, quick=True),
    Workload(
        "huge_c", "unlike", generated(1500, 6, flip_y=0.1), rbf([1e3, 1e4, 1e5], [0.01, 0.1, 1])
    ),
]
