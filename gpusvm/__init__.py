"""Fast hyperparameter searches for support vector machines, with LIBSVM's answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models.ensemble import AccuracyWeightedEnsemble
    from .models.fuzzy import NeuroFuzzyClassifier
    from .search.grid import GridSearchCV, RandomizedSearchCV
    from .search.population import SearchCV
    from .search.validation import cross_val_score, cross_validate, permutation_test_score
    from .storage.files import load, save
    from .svm.gram import gram
    from .svm.least_squares import LSSVC, LSSVR
    from .svm.svc import SVC
    from .svm.svr import SVR
    from .tables.reading import read_table

__all__ = [
    "LSSVC",
    "LSSVR",
    "SVC",
    "SVR",
    "AccuracyWeightedEnsemble",
    "GridSearchCV",
    "NeuroFuzzyClassifier",
    "RandomizedSearchCV",
    "SearchCV",
    "cross_val_score",
    "cross_validate",
    "gram",
    "load",
    "permutation_test_score",
    "read_table",
    "save",
]

# Loaded on first use, so that `gpusvm --help` does not wait for scikit-learn.
_HOMES = {
    "AccuracyWeightedEnsemble": ".models.ensemble",
    "LSSVC": ".svm.least_squares",
    "LSSVR": ".svm.least_squares",
    "NeuroFuzzyClassifier": ".models.fuzzy",
    "GridSearchCV": ".search.grid",
    "RandomizedSearchCV": ".search.grid",
    "SearchCV": ".search.population",
    "SVC": ".svm.svc",
    "SVR": ".svm.svr",
    "cross_val_score": ".search.validation",
    "cross_validate": ".search.validation",
    "gram": ".svm.gram",
    "load": ".storage.files",
    "permutation_test_score": ".search.validation",
    "read_table": ".tables.reading",
    "save": ".storage.files",
}


def __getattr__(name: str) -> Any:
    if name in ("features", "optimizers", "stats", "studies"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusvm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
