"""The classes that a model's file may name, and how each is taken apart and rebuilt.

Our own are stored whole. Of scikit-learn's, only the parameters and the documented attributes are
stored. Where a class also has private state, it is first fitted on a few stored rows, so that
whichever version is installed makes its own.
"""

import inspect
import warnings
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import FunctionTransformer

from gpusvm.search.base import BaseSearch
from gpusvm.search.scoring import Scoring
from gpusvm.svm.model import Model

from .libsvm import from_scikit_learn

_HOMES = {
    "gpusvm": "SVC SVR LSSVC LSSVR AccuracyWeightedEnsemble NeuroFuzzyClassifier GridSearchCV "
    "RandomizedSearchCV SearchCV",
    "gpusvm.features": "BinnedTest ClassicalMDS CuckooSelector DOSC JenksBinner "
    "LaplacianEigenmaps MRMR ReliefF",
    "gpusvm.features.encoder": "SpreadScaler TableEncoder",
    "gpusvm.optimizers": "BOA Bayes CoarseToFine DE GA GreyWolf PSO RandomPoints SalpSwarm",
    "gpusvm.engine.operands": "KernelFunction",
    "gpusvm.svm.model": "Model",
    "gpusvm.tables.model": "Judging Schema TableModel",
    "sklearn.compose": "ColumnTransformer",
    "sklearn.decomposition": "KernelPCA PCA TruncatedSVD",
    "sklearn.feature_selection": "SelectKBest SelectPercentile VarianceThreshold chi2 f_classif "
    "f_regression mutual_info_classif mutual_info_regression",
    "sklearn.impute": "SimpleImputer",
    "sklearn.manifold": "Isomap LocallyLinearEmbedding",
    "sklearn.model_selection": "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut "
    "RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold "
    "StratifiedShuffleSplit TimeSeriesSplit",
    "sklearn.neighbors": "NearestNeighbors",
    "sklearn.pipeline": "Pipeline",
    "sklearn.preprocessing": "FunctionTransformer MaxAbsScaler MinMaxScaler Normalizer "
    "OneHotEncoder OrdinalEncoder QuantileTransformer RobustScaler StandardScaler",
    "sklearn.svm": "SVC SVR",
}
# A file names a class by its package and its own name, so that ours may move between modules.
KINDS = {
    f"{home.partition('.')[0]}.{name}": home for home in _HOMES for name in _HOMES[home].split()
}
_NOT_STORED = {"client", "checkpoint", "memory", "scorer_"}  # they belong to a run, or are remade


def _find(name: str) -> Any:
    return getattr(import_module(KINDS[name]), name.partition(".")[2])


def _parameters(value: Any) -> dict[str, Any]:
    """Return the constructor's arguments that differ from its defaults, which may change."""
    own = vars(value) | getattr(value, "cvargs", {})  # where a repeated splitter keeps n_splits
    return {
        name: own[name]
        for name, about in inspect.signature(type(value)).parameters.items()
        if name in own.keys() - _NOT_STORED
        and not (type(own[name]) is type(about.default) and own[name] == about.default)
    }


def _primer(fitted: Any) -> Any:
    """Return rows on which a scikit-learn class learns its private state again, if it has any."""
    match type(fitted).__name__:
        case "OneHotEncoder" | "OrdinalEncoder":
            if fitted.min_frequency or fitted.max_categories:
                raise ValueError("An encoder that pools rare categories cannot be saved.")
            n = max(map(len, fitted.categories_))
            return [np.resize(levels, n) for levels in fitted.categories_]
        case "SimpleImputer":
            rows = np.c_[fitted.statistics_, fitted.statistics_]
            if fitted.add_indicator:
                rows[fitted.indicator_.features_, 1] = fitted.missing_values
            return list(rows)
        case "NearestNeighbors":
            return fitted._fit_X
        case "KernelPCA" if fitted.kernel == "precomputed":  # a kernel with the same column means
            means = fitted._centerer.K_fit_rows_
            return means + means[:, None] - means.mean() + np.eye(len(means)) - 1 / len(means)
        case "KernelPCA":
            return fitted.X_fit_
    return None


def take_apart(value: Any) -> tuple[str, Any, Any, Any]:
    """Return a class's name, its parameters, its attributes, and its primer."""
    kind = value if inspect.isfunction(value) else type(value)
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    if name not in KINDS or _find(name) is not kind:
        raise ValueError(
            f"{kind.__module__}.{kind.__qualname__} cannot be saved as data. Of a search, save "
            "best_estimator_ alone; or use pickle, which may not open in another version."
        )
    if kind is value:
        return name, None, None, None
    if isinstance(value, tuple):
        return name, value._asdict(), {}, None  # type: ignore[attr-defined]
    if name.startswith("gpusvm."):
        return name, None, {n: v for n, v in vars(value).items() if n not in _NOT_STORED}, None
    if KINDS[name] == "sklearn.svm" and hasattr(value, "support_"):
        return take_apart(from_scikit_learn(value))
    learnt = {n: v for n, v in vars(value).items() if n.endswith("_") and not n.startswith("_")}
    learnt.pop("indicator_", None)  # an imputer's, which its primer restores
    if wanted := getattr(value, "_sklearn_output_config", None):
        learnt["output"] = wanted.get("transform")
    return name, _parameters(value), learnt, _primer(value) if "n_features_in_" in learnt else None


def _prime(fresh: Any, learnt: dict[str, Any], primer: Any) -> None:
    names, is_router = learnt.get("feature_names_in_"), "transformers_" in learnt
    if is_router:
        given, stand_in = fresh.transformers, FunctionTransformer()
        parts = [
            (n, one if one == "drop" else stand_in, c) for n, one, c in learnt["transformers_"]
        ]
        remainder, primer = fresh.remainder, np.zeros((1, learnt["n_features_in_"]))
        fresh.transformers = [part for part in parts if part[0] != "remainder"]
        fresh.remainder = remainder if isinstance(remainder, str) else stand_in
    if isinstance(primer, list):  # columns, which may differ in type
        primer = pd.DataFrame(dict(enumerate(primer)))
    if names is not None and not sp.issparse(primer):
        primer = pd.DataFrame(primer).set_axis(names, axis=1)
    with warnings.catch_warnings(action="ignore"):
        fresh.fit(primer)
    if is_router:
        fresh.transformers, fresh.remainder = given, remainder


def put_together(name: str, parameters: Any, attributes: Any, primer: Any) -> Any:
    kind = _find(name)
    if inspect.isfunction(kind):
        return kind
    if parameters is None:
        fresh = object.__new__(kind)
        defaults = inspect.signature(kind).parameters  # for those added since, or not stored
        vars(fresh).update({n: p.default for n, p in defaults.items() if p.default is not p.empty})
    else:
        known = inspect.signature(kind).parameters.keys() - _NOT_STORED  # memory reads pickles
        fresh = kind(**{n: value for n, value in parameters.items() if n in known})
        if primer is not None or "transformers_" in attributes:
            _prime(fresh, attributes, primer)
        if output := attributes.pop("output", None):
            fresh.set_output(transform=output)
    if attributes:
        vars(fresh).update(attributes)
    if isinstance(fresh, BaseSearch) and "cv_results_" in attributes:
        fresh.scorer_ = Scoring(fresh.estimator, fresh.scoring).given
    if isinstance(fresh, Model):
        fresh.check()
    return fresh
