"""Fast hyperparameter searches for support vector machines, with LIBSVM's answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .search.grid import GridSearchCV, RandomizedSearchCV
    from .search.population import SearchCV
    from .svm.gram import gram
    from .svm.svc import SVC

__all__ = ["SVC", "GridSearchCV", "RandomizedSearchCV", "SearchCV", "gram"]

# Loaded on first use, so that `gpusvm --help` does not wait for scikit-learn.
_HOMES = {
    "GridSearchCV": ".search.grid",
    "RandomizedSearchCV": ".search.grid",
    "SearchCV": ".search.population",
    "SVC": ".svm.svc",
    "gram": ".svm.gram",
}


def __getattr__(name: str) -> Any:
    if name == "optimizers":
        return import_module(".optimizers", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusvm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
