"""scikit-learn's models, and the boosters of the ``boost`` extra, as the studies set them up."""

import warnings
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn import discriminant_analysis, ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from gpusvm.parameters import store

BOOSTERS = {
    "XGBoost": ("xgboost", "XGBClassifier", {}),
    "LightGBM": ("lightgbm", "LGBMClassifier", {"verbose": -1}),
}


class Booster(ClassifierMixin, BaseEstimator):
    """Numbers the classes from 0, as XGBoost needs them."""

    name: str
    random_state: int

    def __init__(self, name: str, random_state: int) -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any) -> Self:
        module, kind, options = BOOSTERS[self.name]
        self.classes_, codes = np.unique(y, return_inverse=True)
        model = getattr(import_module(module), kind)(
            n_jobs=1, random_state=self.random_state, **options
        )
        self.model_ = model.fit(X, codes)
        return self

    def predict_proba(self, X: Any) -> Any:
        with warnings.catch_warnings(
            action="ignore"
        ):  # LightGBM names columns, then misses the names
            return self.model_.predict_proba(X)

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def fourteen(seed: int) -> dict[str, Any]:
    """Return the dry bean study's baselines that are installed, with their libraries' defaults."""
    models = {
        "extra trees": ensemble.ExtraTreesClassifier(random_state=seed),
        "random forest": ensemble.RandomForestClassifier(random_state=seed),
        "gradient boosting": ensemble.GradientBoostingClassifier(random_state=seed),
        "AdaBoost": ensemble.AdaBoostClassifier(random_state=seed),
        "decision tree": DecisionTreeClassifier(random_state=seed),
        "logistic regression": LogisticRegression(max_iter=1000),
        "ridge classifier": RidgeClassifier(),
        "k nearest neighbours": KNeighborsClassifier(),
        "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
        "QDA": discriminant_analysis.QuadraticDiscriminantAnalysis(),
        "naive Bayes": GaussianNB(),
        "commonest class": DummyClassifier(),
    }
    absent = []
    for name, (module, *_) in BOOSTERS.items():
        try:
            import_module(module)
            models[name] = Booster(name, seed)
        except (ImportError, OSError):
            absent.append(name)
    if absent:
        warnings.warn(
            f"The leaderboard lacks {' and '.join(absent)}. Install gpusvm's extra for them: "
            'pip install ".[boost]" in its folder.',
            stacklevel=2,
        )
    return models
