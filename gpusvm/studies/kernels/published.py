"""The wheat study's own protocol, with its leaks."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold

from gpusvm import SVC, SearchCV
from gpusvm.models.ensemble import six_kernels
from gpusvm.studies.protocol.outcome import Outcome
from gpusvm.studies.sections.items import Items
from gpusvm.studies.sections.published import as_published, halves
from gpusvm.studies.target import cut, jenks_breaks

from .search import ENSEMBLE, KERNELS, PUBLISHED


def published(outcome: Outcome, budget: int) -> Items:
    trial = outcome.trial
    y, classes = trial.y, trial.classes
    if trial.breaks and not trial.options.thresholds:
        y, classes, _ = cut(
            trial.problem.data.target,
            jenks_breaks(trial.problem.data.target, len(trial.breaks) + 1),
        )
    X = clone(trial.pipeline(None)[0]).fit_transform(trial.X)
    X, X_test, y, y_test = halves(outcome, 0.2, X, y)
    models = {KERNELS[name]: svm.set_params(coef0=0).fit(X, y) for name, svm in six_kernels()}
    found = {name: trial.metric.output(model, X_test) for name, model in models.items()}
    votes, k = np.array([model.predict(X_test) for model in models.values()]), len(classes)
    weights = (votes == y_test).mean(axis=1) + 1e-12
    if trial.metric.ranks:  # the weight of the votes for the class that decision values favour
        found[ENSEMBLE] = np.average(votes == max(classes), axis=0, weights=weights)
    else:
        ranks = np.average([pd.Index(classes).get_indexer(own) for own in votes], 0, weights)
        found[ENSEMBLE] = np.array(classes)[(ranks * k / (k - 1)).astype(int).clip(max=k - 1)]
    cv = RepeatedStratifiedKFold(
        n_splits=len(trial.cv), n_repeats=1 + 4 * (len(y) <= 500), random_state=trial.seed
    )
    space = dict.fromkeys(["C", "gamma"], loguniform(0.01, 1000))
    for name in PUBLISHED:
        search = SearchCV(
            SVC(), space, optimizer=name.lower(), max_evals=budget, cv=cv, random_state=trial.seed
        )
        with warnings.catch_warnings(action="ignore"):  # the range is the publication's
            found[f"RBF SVM tuned by {name}"] = trial.metric.output(search.fit(X, y), X_test)
    scores = {name: trial.metric.value(y_test, own, len(classes)) for name, own in found.items()}
    faults = (
        "Breaks and scaling were learnt from all rows, the ensemble weighted test predictions by"
        " test accuracy, and the best model was picked on the test rows."
    )
    return as_published(outcome, faults, {"best on the test rows": max(scores.values())} | scores)
