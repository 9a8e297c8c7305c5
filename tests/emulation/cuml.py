"""A stand-in for ``cuml.svm`` that keeps cuML 26.10's documented contract, on top of LIBSVM."""

import sys
from types import ModuleType

import numpy as np
import sklearn.svm
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier


def make_cuml(max_steps=-1):
    """With ``max_steps``, fits stall early and say nothing, as cuML's can."""
    svm = ModuleType("cuml.svm")
    svm.fits, svm.error = [], None
    sys.modules["cupy"].pool.allocator = lambda n_bytes: None  # importing it installs RMM's

    class Base(BaseEstimator):
        def _train(self, kind, X, y, sample_weight, **options):
            X, y, weights = (a.get() if hasattr(a, "get") else a for a in (X, y, sample_weight))
            assert self.kernel != "precomputed" or X.shape[0] == X.shape[1]
            assert len(X) >= 2
            svm.fits.append((self.kernel, X.shape))
            names = "C", "kernel", "degree", "gamma", "coef0", "tol"
            options |= {name: getattr(self, name) for name in names}
            model, self.fit_status_ = kind(max_iter=max_steps, **options), 0
            if svm.error:
                raise svm.error
            if kind is sklearn.svm.SVC and len(set(y)) > 2:  # and then it keeps no dual solution
                scheme = {"ovo": OneVsOneClassifier, "ovr": OneVsRestClassifier}
                self._fitted = scheme[self.decision_function_shape](model).fit(X, y)
            else:
                self._fitted = model.fit(X, y, weights)
                order = np.argsort(self._fitted.support_)  # not grouped by class
                self.support_ = self._fitted.support_[order]
                self.dual_coef_ = self._fitted.dual_coef_[:, order].astype(np.float32)
            return self

        def predict(self, X):
            return self._fitted.predict(X)

    class SVC(ClassifierMixin, Base):
        def __init__(
            self, *, C=1.0, kernel="rbf", degree=3, gamma="scale", coef0=0.0, tol=1e-3,
            cache_size=1024.0, max_iter=-1, nochange_steps=1000, verbose=False, output_type=None,
            random_state=None, class_weight=None, decision_function_shape="ovo",
        ):  # fmt: skip
            vars(self).update({k: v for k, v in locals().items() if k != "self"})

        def fit(self, X, y, sample_weight=None):
            return self._train(sklearn.svm.SVC, X, y, sample_weight, class_weight=self.class_weight)

    class SVR(RegressorMixin, Base):
        def __init__(
            self, *, C=1.0, kernel="rbf", degree=3, gamma="scale", coef0=0.0, tol=1e-3, epsilon=0.1,
            cache_size=1024.0, max_iter=-1, nochange_steps=1000, verbose=False, output_type=None,
        ):  # fmt: skip
            vars(self).update({k: v for k, v in locals().items() if k != "self"})

        def fit(self, X, y, sample_weight=None):
            return self._train(sklearn.svm.SVR, X, y, sample_weight, epsilon=self.epsilon)

    svm.SVC, svm.SVR = SVC, SVR
    cuml = ModuleType("cuml")
    cuml.__version__, cuml.svm = "stand-in", svm
    return {"cuml": cuml, "cuml.svm": svm}
