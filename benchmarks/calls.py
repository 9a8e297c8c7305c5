"""Single calls from Python, beside what a user would otherwise call. None was tuned to."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
import sklearn.model_selection
import sklearn.svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import gpusvm

LIBRARIES = {"gpusvm": "gpusvm", "scikit-learn": "sklearn.svm"}
LIBRARIES |= {"sklearnex": "sklearnex.svm"} if find_spec("sklearnex") else {}
MOST_ROWS = 50_000  # for LIBSVM, which is far behind sklearnex by then, and cannot be stopped
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def differing(ours: Any, theirs: Any) -> float:
    """Return the share of labels that differ, or the mean gap between numbers."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    return float(np.mean(np.abs(ours - theirs) if ours.dtype.kind == "f" else ours != theirs))


class Call(NamedTuple):
    """``runs`` has ours first. ``gap`` says how far a peer's result is from ours."""

    runs: dict[str, Callable[[], Any]]
    target: float = 1.0
    gap: Callable[[Any, Any], float] = differing


def table(n: int, d: int = 20, k: int = 2, **more: Any) -> tuple[Any, Any]:
    """With k = 0, a regression."""
    if not k:
        return tuple(map(scale, make_friedman1(n, d, noise=1, random_state=1)))
    options = {"n_informative": min(d, 8), "n_redundant": 0, "class_sep": 1.5, "random_state": 1}
    X, y = make_classification(n, d, n_classes=k, **options | more)
    return scale(X), y


def text(n: int) -> tuple[Any, Any]:
    """Zipf's words from 30,000, of which a tenth depend on one of four topics."""
    rng = np.random.default_rng(1)
    y, words = rng.integers(4, size=n), (30_000 ** rng.random((n, 100))).astype(np.int32)
    words += (rng.random(words.shape) < 0.1) * 50 * y[:, None].astype(np.int32)
    starts = np.arange(0, words.size + 1, 100, dtype=np.int32)
    counts = sp.csr_matrix((np.ones(words.size), words.ravel(), starts), (n, 30_200))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


def _models(y: Any, options: dict[str, Any]) -> dict[str, Any]:
    kind = "SVR" if y.dtype.kind == "f" else "SVC"
    return {name: getattr(import_module(home), kind)(**options) for name, home in LIBRARIES.items()}


def fit(data: tuple[Any, Any], **options: Any) -> Call:
    X, y = data
    runs = {name: partial(model.fit, X, y) for name, model in _models(y, options).items()}
    if len(y) > MOST_ROWS and "sklearnex" in runs:
        del runs["scikit-learn"]
    return Call(runs, 2, lambda a, b: differing(a.predict(X[:2000]), b.predict(X[:2000])))


def predict(data: tuple[Any, Any], n_rows: int, method: str = "predict", **options: Any) -> Call:
    X, y = data
    rng = np.random.default_rng(0)
    rows = X[rng.integers(len(y), size=n_rows)]
    rows = rows if sp.issparse(rows) else rows + 0.3 * rng.normal(size=rows.shape)
    models = {name: model.fit(X, y) for name, model in _models(y, options).items()}
    runs = {name: partial(getattr(model, method), rows) for name, model in models.items()}
    if method == "predict_proba":  # whose sigmoids rest on each library's own random folds
        return Call(runs, 2, lambda a, b: differing(a, b) / 10)
    return Call(runs, 2)


def validate(call: Callable[..., Any], data: tuple[Any, Any], **options: Any) -> Call:
    """``call(library, svm, X, y, n_jobs=...)`` returns scores."""
    return Call(
        {
            name: (
                partial(call, gpusvm, model, *data)
                if name == "gpusvm"
                else partial(call, sklearn.model_selection, model, *data, n_jobs=-1)
            )
            for name, model in _models(data[1], options).items()
        }
    )


def _scores(cv: Any, library: Any, svm: Any, X: Any, y: Any, **more: Any) -> Any:
    return library.cross_val_score(svm, X, y, cv=cv, **more).mean()


def _grid(scoring: Any, library: Any, svm: Any, X: Any, y: Any, **more: Any) -> Any:
    search = library.GridSearchCV(svm, {"C": [0.1, 1, 10, 100]}, cv=FOLDS, scoring=scoring, **more)
    return search.fit(X, y).best_score_ / (10 if scoring == "neg_log_loss" else 1)


def _nested(library: Any, svm: Any, X: Any, y: Any, **more: Any) -> Any:
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.005, 0.05]}
    search = library.GridSearchCV(make_pipeline(StandardScaler(), svm), grid, cv=FOLDS, **more)
    return library.cross_val_score(search, X, y, cv=FOLDS).mean()


def _permutations(library: Any, svm: Any, X: Any, y: Any, **more: Any) -> Any:
    return library.permutation_test_score(svm, X, y, cv=FOLDS, **more)[1].mean()


def own_scorer(model: Any, X: Any, y: Any) -> float:
    return np.mean(model.predict(X) == y)


def _searches(estimator: Any, grid: Any, data: Any, **options: Any) -> Call:
    """Change one import, and nothing else."""

    def run(library: Any) -> float:
        return library.GridSearchCV(estimator, grid, **options).fit(*data).best_score_

    return Call(
        {"gpusvm": partial(run, gpusvm), "scikit-learn": partial(run, sklearn.model_selection)}
    )


def _gram(n: int, d: int) -> Call:
    X = table(n, d)[0]
    runs = {"gpusvm": partial(gpusvm.gram, X), "scikit-learn": partial(rbf_kernel, X)}
    return Call(runs, gap=lambda a, b: differing(a[:50], b[:50]))


def _least_squares(n: int) -> Call:
    X, y = table(n, 10, 0)
    models = {
        "gpusvm": gpusvm.LSSVR(gamma=0.1),
        "KernelRidge": KernelRidge(kernel="rbf", gamma=0.1),
    }
    runs = {name: partial(model.fit, X, y) for name, model in models.items()}
    return Call(runs, 2, lambda a, b: abs(a.score(X, y) - b.score(X, y)))


def _least_squares_search(n: int) -> Call:
    data, Cs, gammas = table(n, 10, 0), np.logspace(-1, 2, 4), [0.03, 0.1]
    ours = gpusvm.GridSearchCV(gpusvm.LSSVR(), {"C": Cs, "gamma": gammas}, refit=False)
    grid, ridge = {"alpha": 1 / Cs, "gamma": gammas}, KernelRidge(kernel="rbf")
    theirs = sklearn.model_selection.GridSearchCV(ridge, grid, refit=False, n_jobs=-1)
    runs = {"gpusvm": partial(ours.fit, *data), "KernelRidge": partial(theirs.fit, *data)}
    return Call(runs, gap=lambda a, b: abs(a.best_score_ - b.best_score_))


@cache
def scratch() -> Path:
    return Path(mkdtemp(prefix="gpusvm-bench-"))


def sheet(n: int, d: int, k: int = 3) -> pd.DataFrame:
    X, y = table(n, d, k)
    frame = pd.DataFrame(X.round(5)).add_prefix("trait_")
    return frame.assign(
        line=[f"L{row}" for row in range(n)], y=np.char.add("c", y.astype(str)) if k else y
    )


def _read(n: int, d: int, suffix: str, **options: Any) -> Call:
    frame, path = sheet(n, d), scratch() / f"table.{suffix}"
    kind = {"xlsx": "excel", "parquet": "parquet"}.get(suffix, "csv")
    getattr(frame, f"to_{kind}")(path, index=False, **options)
    options |= {"engine": "calamine"} if kind == "excel" else {}
    theirs = partial(getattr(pd, f"read_{kind}"), path, **options)
    runs = {"gpusvm": partial(gpusvm.read_table, path), "pandas": theirs}
    return Call(runs, gap=lambda a, b: differing(a.iloc[:, :d], b.iloc[:, :d]))


def _store() -> Call:
    X, y = table(20_000, 100, 3)
    model, path = make_pipeline(StandardScaler(), gpusvm.SVC()).fit(X, y), scratch() / "model"

    def run(save: Any, load: Any) -> Any:
        save(model, path)
        return load(path)[-1].dual_coef_

    ours, theirs = partial(run, gpusvm.save, gpusvm.load), partial(run, joblib.dump, joblib.load)
    return Call({"gpusvm": ours, "joblib": theirs})


CALLS: dict[str, Callable[[], Call]] = {
    "fit 30 x 4": lambda: fit(table(30, 4)),
    "fit 300 x 20": lambda: fit(table(300)),
    "fit 300 x 20, 3 classes": lambda: fit(table(300, 20, 3)),
    "fit 3,000 x 20": lambda: fit(table(3000)),
    "fit 3,000 x 20, 10 classes": lambda: fit(table(3000, 20, 10)),
    "fit 3,000 x 500": lambda: fit(table(3000, 500)),
    "fit 30,000 x 20": lambda: fit(table(30_000)),
    "fit 100,000 x 10": lambda: fit(table(100_000, 10)),
    "fit 1,000,000 x 5, few support vectors": lambda: fit(
        table(1_000_000, 5, flip_y=0, class_sep=3)
    ),
    "fit 10,000 x 20, linear": lambda: fit(table(10_000), kernel="linear"),
    "fit 10,000 x 10, regression": lambda: fit(table(10_000, 10, 0)),
    "fit 3,000 x 20, probabilities": lambda: fit(table(3000, 20, 3), probability=True),
    "fit 4,000 texts": lambda: fit(text(4000), kernel="linear"),
    "predict 1 row, small model": lambda: predict(table(300), 1),
    "predict 1 row": lambda: predict(table(5000), 1),
    "predict 100 rows": lambda: predict(table(5000), 100),
    "predict 10,000 rows": lambda: predict(table(5000), 10_000),
    "predict 10,000 rows, 10 classes": lambda: predict(table(5000, 20, 10), 10_000),
    "predict 10,000 rows, 500 features": lambda: predict(table(3000, 500), 10_000),
    "predict 1,000,000 rows": lambda: predict(table(1000, 10), 1_000_000),
    "predict 100,000 rows, linear": lambda: predict(table(3000), 100_000, kernel="linear"),
    "predict 10,000 rows, regression": lambda: predict(table(5000, 10, 0), 10_000),
    "predict 10,000 probabilities": lambda: predict(
        table(3000, 20, 5), 10_000, "predict_proba", probability=True
    ),
    "predict 4,000 texts": lambda: predict(text(2000), 4000),
    "cross_val_score 150 rows": lambda: validate(partial(_scores, FOLDS), table(150, 4, 3)),
    "cross_val_score 5,000 rows": lambda: validate(partial(_scores, FOLDS), table(5000)),
    "leave-one-out 500 rows": lambda: validate(partial(_scores, LeaveOneOut()), table(500)),
    "nested 1,000 rows": lambda: validate(_nested, table(1000, 20, 3)),
    "100 permutations, 300 rows": lambda: validate(_permutations, table(300)),
    "search 2,000 texts": lambda: validate(partial(_grid, None), text(2000), kernel="linear"),
    "search by log loss": lambda: validate(
        partial(_grid, "neg_log_loss"), table(1000, 20, 3), probability=True
    ),
    "search by own scorer": lambda: validate(partial(_grid, own_scorer), table(1000, 20, 3)),
    "search scikit-learn's SVC, with refit": lambda: _searches(
        sklearn.svm.SVC(), {"C": [1, 10], "gamma": [0.01, 0.1]}, table(5000), n_jobs=-1
    ),
    "search a forest": lambda: _searches(
        RandomForestClassifier(30, random_state=0), {"max_depth": [3, 6, 9]}, table(1000), n_jobs=-1
    ),
    "gram 5,000 x 20": lambda: _gram(5000, 20),
    "gram 3,000 x 1,000": lambda: _gram(3000, 1000),
    "LSSVR fit 4,000 rows": lambda: _least_squares(4000),
    "LSSVR search, 4,000 rows": lambda: _least_squares_search(4000),
    "read CSV, 200 x 12": lambda: _read(200, 10, "csv"),
    "read CSV, 500,000 x 22": lambda: _read(500_000, 20, "csv"),
    "read CSV, decimal commas": lambda: _read(200_000, 20, "csv", sep=";", decimal=","),
    "read CSV, 300 x 10,000": lambda: _read(300, 10_000, "csv"),
    "read Excel, 20,000 x 22": lambda: _read(20_000, 20, "xlsx"),
    "read Parquet, 500,000 x 22": lambda: _read(500_000, 20, "parquet"),
    "save and load": _store,
}
