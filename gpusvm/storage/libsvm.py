"""Copies one of scikit-learn's fitted SVMs into ours, whose stored form does not change."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from gpusvm.engine.folds import class_pairs
from gpusvm.engine.ladders import Solution
from gpusvm.search.route import native_class, native_parameters
from gpusvm.svm.base import Trained
from gpusvm.svm.model import Model
from gpusvm.svm.settings import kernel_function


def from_scikit_learn(theirs: Any) -> Any:
    kind, classifies = native_class(theirs), is_classifier(theirs)
    ours = kind(**native_parameters(theirs, kind))
    k = len(theirs.classes_) if classifies else 2
    sign = -1 if classifies and k == 2 else 1
    dual = sign * (
        theirs.dual_coef_.toarray() if sp.issparse(theirs.dual_coef_) else theirs.dual_coef_
    )
    labels = (
        np.repeat(np.arange(k), theirs.n_support_) if classifies else np.zeros(dual.shape[1], int)
    )
    coef = dual
    if classifies:  # a support vector has a row of dual for each class but its own
        pairs = zip(*class_pairs(k), strict=True)
        coef = sp.vstack(
            [
                sp.csr_array([(labels == i) * dual[j - 1] + (labels == j) * dual[i]])
                for i, j in pairs
            ]
        )
    vectors = None if theirs.kernel == "precomputed" else theirs.support_vectors_
    function = kernel_function(vars(ours), float(theirs._gamma))
    intercept = sign * theirs.intercept_
    model = Model(function, k, theirs.support_, labels, vectors, sp.csr_array(coef), intercept)
    unused: Any = None
    steps, status = np.atleast_1d(theirs.n_iter_), np.zeros(1, int)
    solution = Solution(unused, unused, unused, intercept, status, unused, steps)
    described = (theirs.classes_, theirs.class_weight_) if classifies else (unused, unused)
    ours._adopt(Trained(model, solution, *described, theirs.shape_fit_, "cpu", "libsvm"))
    for name in {"n_features_in_", "feature_names_in_", "fit_status_"} & set(vars(theirs)):
        setattr(ours, name, getattr(theirs, name))
    if hasattr(theirs, "predict_proba"):
        ours.probA_, ours.probB_ = theirs._probA, theirs._probB
    return ours
